/*
 * shortlist.c
 *		Pairs that a filter kept, waiting for their exact distances.
 */
#include "core/shortlist.h"

#include "core/host.h"

/* Enough that pruning usually frees most of the list */
#define PAIRS_PER_QUERY(k) (4 * (size_t) (k) + 12)

size_t
cknn_shortlist_query_nbytes(int k)
{
	return sizeof(double) * k + sizeof(CknnPair) * PAIRS_PER_QUERY(k);
}

void
cknn_shortlist_init(CknnShortlist *list, int nqueries, int k)
{
	size_t nbounds = (size_t) nqueries * k;

	*list = (CknnShortlist){
		.k = k, .capacity = nqueries * PAIRS_PER_QUERY(k) + (size_t) 2 * CKNN_PANEL};
	list->pairs = CKNN_ALLOC(CknnPair, list->capacity);
	list->bounds = CKNN_ALLOC(double, nbounds);
	for (size_t i = 0; i < nbounds; i++)
		list->bounds[i] = INFINITY;
}

bool
cknn_shortlist_add(CknnShortlist *list, int query, int row, CknnInterval distance)
{
	double *heap = list->bounds + (size_t) query * list->k;
	bool shrinks = distance.high < heap[0];
	double sinking = CKNN_MIN(distance.high, heap[0]);
	int slot = 0;

	CKNN_ASSERT(list->npairs < list->capacity);
	CKNN_ASSERT(distance.low <= distance.high);
	list->pairs[list->npairs++] = (CknnPair){distance.low, query, row};

	/* Sift down to a leaf with no early exit, which would be a mispredicted branch. */
	for (int child = 1; child < list->k; child = 2 * slot + 1)
	{
		child += heap[CKNN_MIN(child + 1, list->k - 1)] > heap[child];
		heap[slot] = CKNN_MAX(sinking, heap[child]);
		sinking = CKNN_MIN(sinking, heap[child]);
		slot = child;
	}
	heap[slot] = sinking;
	return shrinks;
}

void
cknn_shortlist_prune(CknnShortlist *list)
{
	size_t nkept = 0;

	for (size_t i = 0; i < list->npairs; i++)
	{
		CknnPair pair = list->pairs[i];

		list->pairs[nkept] = pair;
		nkept += pair.at_least <= cknn_shortlist_radius(list, pair.query);
	}
	list->npairs = nkept;
}

/*
 * The hits are a max-heap like the bounds, so they can be copied in order.  A query
 * with fewer than k hits keeps its bounds.
 */
void
cknn_shortlist_tighten(CknnShortlist *list, const CknnTopK *topk, int query)
{
	for (int i = 0; topk->nhits[query] == list->k && i < list->k; i++)
		list->bounds[(size_t) query * list->k + i] =
			cknn_topk_hits(topk, query)[i].distance;
}
