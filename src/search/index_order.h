/*
 * index_order.h
 *		One query's nearest rows, by ORDER BY distance on an index.
 */
#ifndef CKNN_INDEX_ORDER_H
#define CKNN_INDEX_ORDER_H

#include "search/route.h"

/* Starting and ending the statement, apart from its index scans */
#define CKNN_ORDERED_STATEMENT_NS 10000

/* Searches for some of a block's queries, one after another */
typedef struct CknnOrdered
{
	CknnBlock *block;
	CknnRowType row_type;
	int probes;		 /* 0 for exact answers */
	double spent_ns; /* by all of them */

	/* Of the latest search */
	const CknnQuery *query;
	CknnTopK topk;
	const List *indexes; /* the OIDs of the indexes that it used */
} CknnOrdered;

extern CknnOrdered cknn_ordered_begin(CknnBlock *block, int probes);

/*
 * The least that the block's first query should take, or CKNN_NEVER_NS unless the
 * planner takes its order from an index
 */
extern double cknn_ordered_least_ns(CknnBlock *block);

/*
 * Fills topk.  Returns false if there is no index, if spent_ns would pass the
 * allowance, or if the neighbors' ids and targets are too long.
 */
extern bool cknn_ordered_search(CknnOrdered *ordered, const CknnQuery *query,
								double allowance_ns);

#endif
