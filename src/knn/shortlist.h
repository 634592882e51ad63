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

#include "knn/quantized.h"
#include "knn/topk.h"

/* For a larger k, rows are measured as soon as a short list of them is full. */
#define CKNN_MAX_BOUNDED_K 256

typedef struct CknnCandidateRow
{
	CknnSpans spans;
	int row;
} CknnCandidateRow;

/* One query's shortlist */
typedef struct CknnShortlist
{
	CknnCandidateRow *rows;
	int count;
	float span; /* of its radius */

	/* Upper bounds that are within the span, each of a different row or hit */
	float *highs;
	int nhighs;
	int due;	   /* the span is tightened when nhighs reaches this */
	bool has_hits; /* whether highs includes the query's hits yet */
} CknnShortlist;

/*
 * An upper bound on the span of a query's radius, from upper bounds on some rows'
 * spans.  highs needs room for the padding of cknn_bound_of_rank().
 */
extern float cknn_radius_span(const CknnFrame *frame, const CknnTopK *topk,
							  float *highs, int count);

/* The rows, and the upper bounds, that a shortlist needs room for */
extern int cknn_shortlist_capacity(int k);
extern int cknn_shortlist_max_highs(int k);

/*
 * Lowers the span as far as the upper bounds allow.  k must be at most
 * CKNN_MAX_BOUNDED_K.
 */
extern void cknn_shortlist_tighten(CknnShortlist *list, const CknnFrame *frame,
								   const CknnTopK *topk, int query);

/* Drops the rows beyond the span. */
extern void cknn_shortlist_prune(CknnShortlist *list);

/* Empties the list, once its rows have been offered to the top k. */
extern void cknn_shortlist_clear(CknnShortlist *list, const CknnFrame *frame,
								 const CknnTopK *topk, int query);

#endif
