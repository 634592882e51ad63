/*
 * topk.h
 *		The k nearest rows seen so far, for each of a number of queries.
 */
#ifndef CKNN_TOPK_H
#define CKNN_TOPK_H

#include "kernel/metric.h"

/*
 * A query keeps this many hits even beyond its max_distance.  Its remoteness needs
 * three, and under leave-one-out the query's own row is a fourth.
 */
#define CKNN_MIN_HITS 4

typedef struct CknnRowMethods CknnRowMethods;
struct CknnRowMethods
{
	/* Orders rows at equal distances. */
	int (*compare)(const CknnRowMethods *self, const CknnRow *a, const CknnRow *b);
	void (*discard)(CknnRowMethods *self, CknnRow *row);
};

/* One query's hits.  The root is the farthest. */
typedef struct CknnHeap
{
	CknnHit *hits;
	int count;
	int capacity;
} CknnHeap;

/* The memory that all the queries of a top k share */
typedef struct CknnHitRoom
{
	size_t nspare; /* slots by which heaps may still grow */
	bool ran_out;  /* if so, hits were lost, and the top k is of no use */

	/* For sorting */
	CknnHit *hits;
	int *starts;
} CknnHitRoom;

typedef struct CknnTopK
{
	CknnRowMethods *methods;
	int nqueries;
	int k;
	double max_distance; /* if it is finite, heaps start small and grow */
	CknnHeap *heaps;
	CknnHitRoom *room;
} CknnTopK;

/* The slots that a heap starts with */
extern int cknn_topk_first_capacity(int k, double max_distance);

/* Heaps may grow without limit until the caller sets room->nspare. */
extern void cknn_topk_init(CknnTopK *topk, CknnRowMethods *methods, int nqueries, int k,
						   double max_distance);

/* Keeps the row, with a reference, if it is among the query's k nearest so far. */
extern void cknn_topk_offer(CknnTopK *topk, int query, double distance, CknnRow *row);

/* The same for each of the hits, and faster if they are many */
extern void cknn_topk_offer_all(CknnTopK *topk, int query, const CknnHit *hits,
								int count);

/* Puts a query's hits in rank order.  Nothing may be offered to it afterwards. */
extern CknnHit *cknn_topk_rank(CknnTopK *topk, int query);

/* A row farther than this cannot enter.  One at just this distance can, by its id. */
static inline double
cknn_topk_radius(const CknnTopK *topk, int query)
{
	const CknnHeap *heap = &topk->heaps[query];

	CKNN_ASSERT(query >= 0 && query < topk->nqueries);
	if (heap->count == topk->k)
		return heap->hits->distance;
	if (heap->count < CKNN_MIN_HITS)
		return INFINITY;
	return heap->hits->distance > topk->max_distance ? heap->hits->distance
													 : topk->max_distance;
}

static inline void
cknn_row_release(CknnRowMethods *methods, CknnRow *row)
{
	CKNN_ASSERT(row->nrefs > 0);
	if (--row->nrefs == 0)
		methods->discard(methods, row);
}

#endif
