/*
 * topk.h
 *		The k nearest rows seen so far, for each of a number of queries.
 */
#ifndef CKNN_TOPK_H
#define CKNN_TOPK_H

#include <math.h>
#include <stddef.h>

#include "kernel/assertion.h"

/*
 * The start of whatever the host keeps about a training row.  A row is shared by all
 * the queries that it is near, and is discarded when the last lets go.
 */
typedef struct CknnRow
{
	int nrefs;
} CknnRow;

typedef struct CknnRowMethods CknnRowMethods;
struct CknnRowMethods
{
	/* Orders rows at equal distances. */
	int (*compare)(const CknnRowMethods *self, const CknnRow *a, const CknnRow *b);
	void (*discard)(CknnRowMethods *self, CknnRow *row);
};

typedef struct CknnHit
{
	double distance;
	CknnRow *row;
} CknnHit;

/* Each query has k slots, holding a heap whose root is its farthest hit. */
typedef struct CknnTopK
{
	CknnRowMethods *methods;
	int nqueries;
	int k;
	int *nhits;
	CknnHit *hits;
} CknnTopK;

extern void cknn_topk_init(CknnTopK *topk, CknnRowMethods *methods, int nqueries,
						   int k);

/* Keeps the row, with a reference, if it is among the query's k nearest so far. */
extern void cknn_topk_offer(CknnTopK *topk, int query, double distance, CknnRow *row);

/* Puts a query's hits in rank order.  Nothing may be offered to it afterwards. */
extern CknnHit *cknn_topk_rank(CknnTopK *topk, int query);

static inline CknnHit *
cknn_topk_hits(const CknnTopK *topk, int query)
{
	CKNN_ASSERT(query >= 0 && query < topk->nqueries);
	return topk->hits + (size_t) query * topk->k;
}

/* A view of some of the queries */
static inline CknnTopK
cknn_topk_slice(const CknnTopK *topk, int first, int count)
{
	CKNN_ASSERT(count >= 0 && first + count <= topk->nqueries);
	return (CknnTopK){topk->methods, count, topk->k, topk->nhits + first,
					  cknn_topk_hits(topk, first)};
}

/* A row farther than this cannot enter.  One at just this distance can, by its id. */
static inline double
cknn_topk_radius(const CknnTopK *topk, int query)
{
	if (topk->nhits[query] < topk->k)
		return INFINITY;
	return cknn_topk_hits(topk, query)->distance;
}

static inline void
cknn_row_release(CknnRowMethods *methods, CknnRow *row)
{
	CKNN_ASSERT(row->nrefs > 0);
	if (--row->nrefs == 0)
		methods->discard(methods, row);
}

#endif
