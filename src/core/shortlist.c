/*
 * shortlist.c
 *		Pairs that a filter kept, waiting for their exact distances.
 *
 * Rows are appended, and the radius is found again only after every few.  That lets in
 * some more rows than a heap would, but each costs far less.
 */
#include "core/shortlist.h"

#include "core/host.h"
#include "core/select.h"

#define SHORT_CAPACITY 32

#define MIN_STEP 3
#define CAPACITY(k) (3 * (k) + 4 * MIN_STEP)

int
cknn_shortlist_capacity(int k)
{
	return k <= CKNN_MAX_BOUNDED_K ? CAPACITY(k) : SHORT_CAPACITY;
}

/* The useful rows to add between one tightening and the next */
static int
step(const CknnShortlist *list, const CknnTopK *topk, int query)
{
	int nmissing = topk->k - topk->heaps[query].count - list->count;

	if (topk->k > CKNN_MAX_BOUNDED_K)
		return isinf(list->span) ? 2 * CKNN_MIN_HITS : SHORT_CAPACITY;
	if (!isinf(topk->max_distance))
		nmissing = 0;
	return CKNN_MAX(nmissing, 0) + topk->k / 2 + MIN_STEP;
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

static float
bound_span(const CknnShortlist *list, const CknnFrame *frame, const CknnTopK *topk,
		   int query)
{
	const CknnHeap *heap = &topk->heaps[query];
	float highs[CAPACITY(CKNN_MAX_BOUNDED_K) + CKNN_MAX_BOUNDED_K + CKNN_BOX_POINTS];

	for (int i = 0; i < list->count; i++)
		highs[i] = list->rows[i].spans.high;
	for (int i = 0; i < heap->count; i++)
		highs[list->count + i] = cknn_frame_span(frame, heap->hits[i].distance);
	return cknn_radius_span(frame, topk, highs, list->count + heap->count);
}

bool
cknn_shortlist_tighten(CknnShortlist *list, const CknnFrame *frame,
					   const CknnTopK *topk, int query)
{
	int nkept = 0;

	if (topk->k > CKNN_MAX_BOUNDED_K)
		return false;
	list->span = fminf(list->span, bound_span(list, frame, topk, query));
	for (int i = 0; i < list->count; i++)
	{
		list->rows[nkept] = list->rows[i];
		nkept += list->rows[i].spans.low <= list->span;
	}
	list->count = nkept;
	list->nuseful = 0;
	list->due = step(list, topk, query);
	return nkept + list->due <= CAPACITY(topk->k);
}

void
cknn_shortlist_clear(CknnShortlist *list, const CknnFrame *frame, const CknnTopK *topk,
					 int query)
{
	list->span =
		fminf(list->span, cknn_frame_span(frame, cknn_topk_radius(topk, query)));
	list->count = list->nuseful = 0;
	list->due = step(list, topk, query);
}
