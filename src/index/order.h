/*
 * order.h
 *		The order that a scan was asked for.
 */
#ifndef CKNN_ORDER_H
#define CKNN_ORDER_H

#include "access/relscan.h"

#include "index/budget.h"
#include "index/key.h"

/*
 * Rows are ordered by their distance from the first query, then from the second, and so
 * on.  Infinity stands for a NULL distance, since two vectors are never infinitely far
 * apart.
 */
typedef struct CknnOrder
{
	IndexScanDesc desc;
	int nqueries;
	const CknnVector **queries; /* any may be NULL */
	int leading;				/* the first that is not NULL, or else the last */
	CknnSpace space;
	CknnIndexBudget *budget; /* never NULL */
	CknnIndexUsage *usage;
	CknnKeyReader *reader;
} CknnOrder;

/* Reads the scan's keys. */
extern CknnOrder *cknn_order_create(IndexScanDesc desc);

/* Finds a row's distance from each query.  vector may be NULL. */
extern void cknn_order_measure(const CknnOrder *order, const CknnVector *vector,
							   double *distances);

/* Makes this the row that the executor gets. */
extern void cknn_order_return(const CknnOrder *order, ItemPointerData tid,
							  const double *distances);

#endif
