/*
 * topk.c
 *		The k nearest rows seen so far, for each of a number of queries.
 */
#include "core/topk.h"

#include <stdbool.h>

#include "core/host.h"

/* Ties fall to the smaller id, so the order of arrival cannot change an answer. */
static inline bool
hit_precedes(const CknnTopK *topk, CknnHit a, CknnHit b)
{
	if (a.distance != b.distance)
		return a.distance < b.distance;
	return topk->methods->compare(topk->methods, a.row, b.row) < 0;
}

/* Puts hit in place of the root, and restores the heap. */
static void
replace_root(const CknnTopK *topk, CknnHit *heap, int count, CknnHit hit)
{
	int slot = 0;

	for (int child = 1; child < count; child = 2 * slot + 1)
	{
		if (child + 1 < count && hit_precedes(topk, heap[child], heap[child + 1]))
			child++;
		if (!hit_precedes(topk, hit, heap[child]))
			break;
		heap[slot] = heap[child];
		slot = child;
	}
	heap[slot] = hit;
}

static void
append(const CknnTopK *topk, CknnHit *heap, int count, CknnHit hit)
{
	int slot = count;

	for (; slot > 0 && hit_precedes(topk, heap[(slot - 1) / 2], hit);
		 slot = (slot - 1) / 2)
		heap[slot] = heap[(slot - 1) / 2];
	heap[slot] = hit;
}

void
cknn_topk_init(CknnTopK *topk, CknnRowMethods *methods, int nqueries, int k)
{
	CKNN_ASSERT(nqueries >= 0 && k > 0);
	topk->methods = methods;
	topk->nqueries = nqueries;
	topk->k = k;
	topk->nhits = CKNN_ALLOC_ZERO(int, nqueries);
	topk->hits = CKNN_ALLOC(CknnHit, (size_t) nqueries * k);
}

void
cknn_topk_offer(CknnTopK *topk, int query, double distance, CknnRow *row)
{
	CknnHit *heap = cknn_topk_hits(topk, query);
	CknnHit hit = {distance, row};

	CKNN_ASSERT(distance >= 0);
	CKNN_ASSERT(topk->nhits[query] <= topk->k);
	if (topk->nhits[query] < topk->k)
	{
		row->nrefs++;
		append(topk, heap, topk->nhits[query]++, hit);
	}
	else if (hit_precedes(topk, hit, heap[0]))
	{
		CknnRow *evicted = heap[0].row;

		row->nrefs++;
		replace_root(topk, heap, topk->k, hit);
		cknn_row_release(topk->methods, evicted);
	}
}

CknnHit *
cknn_topk_rank(CknnTopK *topk, int query)
{
	CknnHit *heap = cknn_topk_hits(topk, query);

	for (int count = topk->nhits[query] - 1; count > 0; count--)
	{
		CknnHit last = heap[count];

		heap[count] = heap[0];
		replace_root(topk, heap, count, last);
	}
	return heap;
}
