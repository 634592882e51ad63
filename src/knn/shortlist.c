/*
 * shortlist.c
 *		Pairs that a filter kept, waiting for their exact distances.
 *
 * Rows are appended, and the radius is found again only after every few.  That lets in
 * some more rows than a heap would, but each costs far less.
 */
#include "knn/shortlist.h"

#include "kernel/host.h"
#include "knn/select.h"

#define SHORT_CAPACITY 32

/* Coarse codes keep many rows that are just beyond the radius. */
#define EXTRA_CAPACITY 64

/* The upper bounds to add between one tightening and the next */
#define STEP(k) ((k) / 3 + 2)

int
cknn_shortlist_capacity(int k)
{
	return SHORT_CAPACITY + (k <= CKNN_MAX_BOUNDED_K ? 3 * k + EXTRA_CAPACITY : 0);
}

int
cknn_shortlist_max_highs(int k)
{
	return CKNN_BOX_POINTS +
		   (k <= CKNN_MAX_BOUNDED_K ? k + 2 * STEP(k) : SHORT_CAPACITY);
}

/* Without a max_distance, there is no radius to find until k rows are known. */
static int
next_due(const CknnShortlist *list, const CknnTopK *topk, int query)
{
	int nuncounted = list->has_hits ? 0 : topk->heaps[query].count;
	int nmissing = isinf(topk->max_distance) ? topk->k - nuncounted - list->nhighs : 0;

	if (topk->k > CKNN_MAX_BOUNDED_K)
		return isinf(list->span) ? 2 * CKNN_MIN_HITS : SHORT_CAPACITY;
	return list->nhighs + CKNN_MAX(nmissing, 0) + STEP(topk->k);
}

float
cknn_radius_span(const CknnFrame *frame, const CknnTopK *topk, float *highs, int count)
{
	const CknnRoutines *routines = frame->space->kernel.routines;
	float high = cknn_bound_of_rank(routines, highs, count, topk->k);
	double radius = cknn_frame_distance(frame, high);

	if (radius > topk->max_distance && topk->k > CKNN_MIN_HITS)
	{
		high = fminf(high, cknn_bound_of_rank(routines, highs, count, CKNN_MIN_HITS));
		radius = fmax(topk->max_distance, cknn_frame_distance(frame, high));
	}
	return cknn_frame_span(frame, radius);
}

/*
 * If many upper bounds tie, some are dropped.  That is safe, as it can only make a
 * later span larger.
 */
void
cknn_shortlist_tighten(CknnShortlist *list, const CknnFrame *frame,
					   const CknnTopK *topk, int query)
{
	const CknnHeap *heap = &topk->heaps[query];
	int nkept = 0;

	CKNN_ASSERT(topk->k <= CKNN_MAX_BOUNDED_K);
	for (int i = 0; !list->has_hits && i < heap->count; i++)
		list->highs[list->nhighs++] = cknn_frame_span(frame, heap->hits[i].distance);
	list->has_hits = true;
	CKNN_ASSERT(list->nhighs + CKNN_BOX_POINTS <= cknn_shortlist_max_highs(topk->k));
	list->span =
		fminf(list->span, cknn_radius_span(frame, topk, list->highs, list->nhighs));
	for (int i = 0; i < list->nhighs; i++)
	{
		list->highs[nkept] = list->highs[i];
		nkept += list->highs[i] <= list->span;
	}
	list->nhighs = CKNN_MIN(nkept, topk->k + STEP(topk->k));
	list->due = next_due(list, topk, query);
}

void
cknn_shortlist_prune(CknnShortlist *list)
{
	int nkept = 0;

	for (int i = 0; i < list->count; i++)
	{
		list->rows[nkept] = list->rows[i];
		nkept += list->rows[i].spans.low <= list->span;
	}
	list->count = nkept;
}

void
cknn_shortlist_clear(CknnShortlist *list, const CknnFrame *frame, const CknnTopK *topk,
					 int query)
{
	list->span =
		fminf(list->span, cknn_frame_span(frame, cknn_topk_radius(topk, query)));
	list->count = list->nhighs = 0;
	list->has_hits = false;
	list->due = next_due(list, topk, query);
}
