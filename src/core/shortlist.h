/*
 * shortlist.h
 *		Pairs that a filter kept, waiting for their exact distances.
 *
 * Most rows that are among the k nearest so far are displaced later.  A filter also
 * bounds their distances from above, and the k-th smallest of those bounds is a radius
 * nearly as good as the true one.  So exact distances can wait, and few are needed.
 */
#ifndef CKNN_SHORTLIST_H
#define CKNN_SHORTLIST_H

#include "core/sketch.h"
#include "core/topk.h"

typedef struct CknnPair
{
	double at_least; /* its distance */
	int query;
	int row;
} CknnPair;

typedef struct CknnShortlist
{
	int k;
	double *bounds; /* for each query, a heap of k upper bounds, the largest first */
	CknnPair *pairs;
	size_t npairs;
	size_t capacity;
} CknnShortlist;

/* What each query adds to a shortlist */
extern size_t cknn_shortlist_query_nbytes(int k);

extern void cknn_shortlist_init(CknnShortlist *list, int nqueries, int k);

/* Each pair may be added only once.  Returns true if the query's radius shrank. */
extern bool cknn_shortlist_add(CknnShortlist *list, int query, int row,
							   CknnInterval distance);

/* Drops the pairs that are now beyond their query's radius. */
extern void cknn_shortlist_prune(CknnShortlist *list);

/* Replaces a query's bounds with its exact distances, once no pair of it is waiting. */
extern void cknn_shortlist_tighten(CknnShortlist *list, const CknnTopK *topk,
								   int query);

static inline double
cknn_shortlist_radius(const CknnShortlist *list, int query)
{
	return list->bounds[(size_t) query * list->k];
}

#endif
