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
	int nuseful; /* rows since it was tightened that were surely within the span */
	int due;	 /* how many of those to wait for */
	float span;	 /* of its radius */
} CknnShortlist;

/*
 * At least the span of a query's radius, given upper bounds on some rows' spans.  They
 * need room as for cknn_bound_of_rank().
 */
extern float cknn_radius_span(const CknnFrame *frame, const CknnTopK *topk,
							  float *highs, int count);

/* The rows that a shortlist needs room for */
extern int cknn_shortlist_capacity(int k);

/*
 * Lowers the span as far as the list and the query's hits allow, and drops the rows
 * beyond it.  Returns false if too many are left, so that they must be measured now.
 */
extern bool cknn_shortlist_tighten(CknnShortlist *list, const CknnFrame *frame,
								   const CknnTopK *topk, int query);

/* Empties it, once its rows have been offered to the query. */
extern void cknn_shortlist_clear(CknnShortlist *list, const CknnFrame *frame,
								 const CknnTopK *topk, int query);

#endif
