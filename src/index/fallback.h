/*
 * fallback.h
 *		Finishing an index scan by reading the table from end to end.
 */
#ifndef CKNN_FALLBACK_H
#define CKNN_FALLBACK_H

#include "index/order.h"
#include "index/tids.h"

typedef struct CknnFallback CknnFallback;

/* The estimated cost of reading the table once, in the units of budget.h */
extern double cknn_fallback_ns(const CknnOrder *order);

/*
 * The fallback returns, in order, every row of the index that is not in the list, which
 * it takes over.  Its sort spills to disk beyond max_nbytes.
 */
extern CknnFallback *cknn_fallback_begin(const CknnOrder *order, CknnTidList returned,
										 Size max_nbytes);

/* Passes a row to cknn_order_return(), or returns false at the end. */
extern bool cknn_fallback_next(CknnFallback *fallback);

extern void cknn_fallback_end(CknnFallback *fallback);

#endif
