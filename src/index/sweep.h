/*
 * sweep.h
 *		Finishing an index scan by reading the table from end to end.
 */
#ifndef CKNN_SWEEP_H
#define CKNN_SWEEP_H

#include "index/order.h"
#include "index/tids.h"

typedef struct CknnSweep CknnSweep;

/* The estimated cost of reading the table once, in the units of budget.h */
extern double cknn_sweep_ns(const CknnOrder *order);

/*
 * The sweep returns, in order, every row of the index that is not in the list, which it
 * takes over.  Its sort spills to disk beyond max_nbytes.
 */
extern CknnSweep *cknn_sweep_begin(const CknnOrder *order, CknnTidList returned,
								   Size max_nbytes);

/* Passes a row to cknn_order_return(), or returns false at the end. */
extern bool cknn_sweep_next(CknnSweep *sweep);

extern void cknn_sweep_end(CknnSweep *sweep);

#endif
