/*
 * topk.c
 *		The k nearest rows seen so far, for each of a number of queries.
 */
#include "knn/topk.h"

#define FIRST_CAPACITY 16

/* Hits are sorted through buckets if their number is in this range. */
#define MIN_BUCKETED_HITS 12
#define MAX_BUCKETED_HITS 1024

/* A fuller bucket means ties or an outlier, which would slow an insertion sort. */
#define MAX_BUCKET_HITS 24

/* Ties fall to the smaller id, so the order of arrival cannot change an answer. */
static inline bool
hit_precedes(const CknnTopK *topk, CknnHit a, CknnHit b)
{
	if (a.distance != b.distance)
		return a.distance < b.distance;
	return topk->methods->compare(topk->methods, a.row, b.row) < 0;
}

int
cknn_topk_first_capacity(int k, double max_distance)
{
	return isinf(max_distance) ? k : CKNN_MIN(k, FIRST_CAPACITY);
}

void
cknn_topk_init(CknnTopK *topk, CknnRowMethods *methods, int nqueries, int k,
			   double max_distance)
{
	int capacity = cknn_topk_first_capacity(k, max_distance);
	int nsorted = CKNN_MIN(3 * k, MAX_BUCKETED_HITS);
	CknnHit *all = capacity == k ? CKNN_ALLOC(CknnHit, (size_t) nqueries * k) : NULL;

	CKNN_ASSERT(nqueries >= 0 && k > 0 && max_distance >= 0);
	*topk = (CknnTopK){methods,
					   nqueries,
					   k,
					   max_distance,
					   CKNN_ALLOC(CknnHeap, nqueries),
					   CKNN_ALLOC(CknnHitRoom, 1)};
	*topk->room = (CknnHitRoom){SIZE_MAX, false, CKNN_ALLOC(CknnHit, 2 * nsorted),
								CKNN_ALLOC(int, 2 * nsorted + 1)};
	for (size_t i = 0; i < (size_t) nqueries; i++)
		topk->heaps[i] =
			(CknnHeap){all != NULL ? all + i * k
								   : cknn_host_resize(NULL, capacity, sizeof(CknnHit)),
					   0, capacity};
}

/* Returns false if there is no room for a heap of so many hits. */
static bool
reserve(const CknnTopK *topk, CknnHeap *heap, int count)
{
	CknnHitRoom *room = topk->room;
	int capacity = heap->capacity;

	if (count <= capacity)
		return true;
	while (capacity < count)
		capacity = CKNN_MIN(2 * capacity, topk->k);
	room->ran_out |= (size_t) (capacity - heap->capacity) > room->nspare;
	if (room->ran_out)
		return false;
	room->nspare -= capacity - heap->capacity;
	heap->hits = cknn_host_resize(heap->hits, capacity, sizeof(CknnHit));
	heap->capacity = capacity;
	return true;
}

void
cknn_topk_offer(CknnTopK *topk, int query, double distance, CknnRow *row)
{
	CknnHeap *heap = &topk->heaps[query];
	CknnHit hit = {distance, row};
	bool has_room = heap->count < topk->k &&
					(heap->count < CKNN_MIN_HITS ||
					 CKNN_MAX(distance, heap->hits->distance) <= topk->max_distance);

	CKNN_ASSERT(distance >= 0);
	if (has_room && reserve(topk, heap, heap->count + 1))
	{
		CknnHit *hits = heap->hits;
		int slot = heap->count++;

		row->nrefs++;
		for (; slot > 0 && hit_precedes(topk, hits[(slot - 1) / 2], hit);
			 slot = (slot - 1) / 2)
			hits[slot] = hits[(slot - 1) / 2];
		hits[slot] = hit;
	}
	else if (hit_precedes(topk, hit, heap->hits[0]))
	{
		CknnHit *hits = heap->hits;
		CknnRow *evicted = hits[0].row;
		int count = heap->count;
		int slot = 0;

		/* Put the hit in place of the root, and restore the heap. */
		row->nrefs++;
		for (int child = 1; child < count; child = 2 * slot + 1)
		{
			if (child + 1 < count && hit_precedes(topk, hits[child], hits[child + 1]))
				child++;
			if (!hit_precedes(topk, hit, hits[child]))
				break;
			hits[slot] = hits[child];
			slot = child;
		}
		hits[slot] = hit;
		cknn_row_release(topk->methods, evicted);
	}
}

static int
compare_hits(const void *left, const void *right, void *topk)
{
	const CknnHit *a = left;
	const CknnHit *b = right;
	const CknnRowMethods *methods = ((const CknnTopK *) topk)->methods;

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	return methods->compare(methods, a->row, b->row);
}

/*
 * Deals the hits into twice as many buckets, by distance, which leaves them nearly in
 * order.  A comparison sort would mispredict a branch at every other step.  Returns
 * false, having done nothing, if a bucket would be too full.
 */
static bool
deal(const CknnHitRoom *room, CknnHit *hits, int count)
{
	CknnHit *dealt = room->hits;
	int *starts = memset(room->starts, 0, sizeof(int) * (2 * count + 1));
	double low = hits[0].distance;
	double high = low;
	double scale;
	int fullest = 0;

	for (int i = 0; i < count; i++)
	{
		low = CKNN_MIN(low, hits[i].distance);
		high = CKNN_MAX(high, hits[i].distance);
	}
	scale = (2 * count - 1) / (high - low);
	if (isinf(scale))
		return false;
	for (int i = 0; i < count; i++)
	{
		int nheld = ++starts[(int) ((hits[i].distance - low) * scale) + 1];

		fullest = CKNN_MAX(fullest, nheld);
	}
	if (fullest > MAX_BUCKET_HITS)
		return false;
	for (int i = 1; i < 2 * count; i++)
		starts[i] += starts[i - 1];
	for (int i = 0; i < count; i++)
		dealt[starts[(int) ((hits[i].distance - low) * scale)]++] = hits[i];
	memcpy(hits, dealt, sizeof(CknnHit) * count);
	return true;
}

static void
sort_hits(CknnTopK *topk, CknnHit *hits, int count)
{
	if (count > MAX_BUCKETED_HITS ||
		(count >= MIN_BUCKETED_HITS && !deal(topk->room, hits, count)))
	{
		cknn_host_sort(hits, count, sizeof(CknnHit), compare_hits, topk);
		return;
	}

	/* They are few, or nearly in order, so sort by insertion. */
	for (int i = 1; i < count; i++)
	{
		CknnHit hit = hits[i];
		int slot = i;

		for (; slot > 0 && hit_precedes(topk, hit, hits[slot - 1]); slot--)
			hits[slot] = hits[slot - 1];
		hits[slot] = hit;
	}
}

/*
 * Sorts the old hits and the new together, and stores the nearest in descending order,
 * which is a valid heap.
 */
void
cknn_topk_offer_all(CknnTopK *topk, int query, const CknnHit *hits, int count)
{
	CknnHeap *heap = &topk->heaps[query];
	int most = CKNN_MIN(3 * topk->k, MAX_BUCKETED_HITS);
	CknnHit *all = topk->room->hits + most;
	int nall = heap->count + count;
	int nkept = CKNN_MIN(nall, topk->k);

	if (count < MIN_BUCKETED_HITS || 4 * count < heap->count || nall > most)
	{
		for (int i = 0; i < count; i++)
			cknn_topk_offer(topk, query, hits[i].distance, hits[i].row);
		return;
	}
	memcpy(all, heap->hits, sizeof(CknnHit) * heap->count);
	memcpy(all + heap->count, hits, sizeof(CknnHit) * count);
	sort_hits(topk, all, nall);
	while (nkept > CKNN_MIN_HITS && all[nkept - 1].distance > topk->max_distance)
		nkept--;
	if (!reserve(topk, heap, nkept))
		return;
	for (int i = 0; i < nkept; i++)
		all[i].row->nrefs++;
	for (int i = 0; i < heap->count; i++)
		cknn_row_release(topk->methods, heap->hits[i].row);
	for (int i = 0; i < nkept; i++)
		heap->hits[i] = all[nkept - 1 - i];
	heap->count = nkept;
}

CknnHit *
cknn_topk_rank(CknnTopK *topk, int query)
{
	CknnHit *hits = topk->heaps[query].hits;
	int count = topk->heaps[query].count;
	int nsorted = 1;

	for (int i = 0; i < count / 2; i++)
	{
		CknnHit hit = hits[i];

		hits[i] = hits[count - 1 - i];
		hits[count - 1 - i] = hit;
	}
	while (nsorted < count && hit_precedes(topk, hits[nsorted - 1], hits[nsorted]))
		nsorted++;
	if (nsorted < count)
		sort_hits(topk, hits, count);
	return hits;
}
