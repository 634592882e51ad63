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

/* For a larger k, rows are measured as soon as a short list of them is full. */
#define CKNN_MAX_BOUNDED_K 256

typedef struct CknnCandidateRow
{
	CknnSpans spans;
	int row;
} CknnCandidateRow;

/* One query's */
typedef struct CknnShortlist
{
	CknnCandidateRow *rows;
	int count;
	float span; /* of its radius */

	/* Upper bounds that are within the span, each of a different row or hit */
	float *highs;
	int nhighs;
	int due;	   /* how many call for tightening the span */
	bool has_hits; /* whether those of the query's hits are among them yet */
} CknnShortlist;

/*
 * At least the span of a query's radius, given upper bounds on some rows' spans.  They
 * need room as for cknn_bound_of_rank().
 */
extern float cknn_radius_span(const CknnFrame *frame, const CknnTopK *topk,
							  float *highs, int count);

/* The rows, and the upper bounds, that a shortlist needs room for */
extern int cknn_shortlist_capacity(int k);
extern int cknn_shortlist_max_highs(int k);

/* Lowers the span as far as the upper bounds allow.  k must be a bounded one. */
extern void cknn_shortlist_tighten(CknnShortlist *list, const CknnFrame *frame,
								   const CknnTopK *topk, int query);

/* Drops the rows beyond the span. */
extern void cknn_shortlist_prune(CknnShortlist *list);

/* Empties it, once its rows have been offered to the query. */
extern void cknn_shortlist_clear(CknnShortlist *list, const CknnFrame *frame,
								 const CknnTopK *topk, int query);

#endif
