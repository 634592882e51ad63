/*
 * store.c
 *		Rows kept in memory, for queries that come one at a time.
 *
 * This is a scan with the roles exchanged: the rows form the panels, and each query
 * passes over them.  Speed then depends on the bytes read.  Codes are a quarter the
 * size of floats, so the int8 filter helps and the BLAS filter would not.  Once the
 * caller has had the rows clustered, a query reads only the clusters in reach.
 */
#include "quantize/store.h"

#include "kernel/queue.h"
#include "knn/quantized.h"
#include "quantize/clusters.h"

/* Chunks double up to this size, so that a small store stays small. */
#define MAX_CHUNK_NBYTES ((size_t) 2 * 1024 * 1024)
#define MIN_CHUNK_ROWS 8

/* If the filter keeps most rows for a query, this many later queries skip it. */
#define FILTER_PAUSE 32

#define ROWS_PER_CLUSTER (4 * CKNN_PANEL)
#define MAX_CLUSTERS 256

typedef struct Chunk
{
	struct Chunk *next;
	int capacity;
	int nrows;
	float *vectors;
	CknnRow **rows;
} Chunk;

typedef struct Slot
{
	const float *vector;
	CknnRow *row;
} Slot;

/* Slots that are searched together.  The first starts a panel. */
typedef struct Range
{
	int first;
	int count;
} Range;

struct CknnStore
{
	CknnSpace space;
	int nrows;
	Chunk *first;
	Chunk *last;

	Slot *slots;

	bool has_filter;
	int paused_for;
	CknnFrame frame;
	CknnQuantized query;
	CknnQuantized quantized;

	CknnClusters clusters; /* their count is 0 if they would not help */
	Range *ranges;
	bool is_clustered;
};

CknnStore *
cknn_store_create(const CknnSpace *space)
{
	CknnStore *store = CKNN_ALLOC(CknnStore, 1);

	*store = (CknnStore){.space = *space};
	return store;
}

void
cknn_store_add(CknnStore *store, const float *vector, CknnRow *row)
{
	size_t ndims = store->space.ndims;
	Chunk *chunk = store->last;

	CKNN_ASSERT(store->slots == NULL);
	CKNN_ASSERT(store->nrows < CKNN_MAX_STORE_ROWS);
	if (chunk == NULL || chunk->nrows == chunk->capacity)
	{
		size_t most =
			1 + MAX_CHUNK_NBYTES / (sizeof(float) * ndims + sizeof(CknnRow *));
		size_t capacity =
			CKNN_MIN((size_t) CKNN_MAX(store->nrows, MIN_CHUNK_ROWS), most);

		chunk = CKNN_ALLOC(Chunk, 1);
		*chunk = (Chunk){.capacity = (int) capacity,
						 .vectors = cknn_host_alloc(ndims, sizeof(float) * capacity),
						 .rows = CKNN_ALLOC(CknnRow *, capacity)};
		*(store->last != NULL ? &store->last->next : &store->first) = chunk;
		store->last = chunk;
	}
	memcpy(chunk->vectors + chunk->nrows * ndims, vector, sizeof(float) * ndims);
	chunk->rows[chunk->nrows++] = row;
	store->nrows++;
}

static bool
can_filter(const CknnStore *store)
{
	return store->space.kernel.filter == CKNN_FILTER_INT8 &&
		   cknn_metric_uses_dots(store->space.metric) && store->nrows > CKNN_PANEL;
}

static int
count_clusters(const CknnStore *store)
{
	int count = CKNN_MIN(store->nrows / ROWS_PER_CLUSTER, MAX_CLUSTERS);

	if (store->space.kernel.filter == CKNN_FILTER_NONE ||
		!cknn_metric_uses_dots(store->space.metric) || count < 2)
		return 0;
	return count;
}

static int
count_slots(const CknnStore *store)
{
	return store->nrows + CKNN_PANEL * count_clusters(store);
}

size_t
cknn_store_finish_nbytes(const CknnStore *store)
{
	size_t codes_nbytes =
		can_filter(store) ? cknn_quantized_codes_nbytes(store->space.ndims) : 0;

	return (count_slots(store) + CKNN_PANEL) * (sizeof(Slot) + codes_nbytes) +
		   sizeof(float) * count_clusters(store) * store->space.ndims;
}

static void
fill_slot(CknnStore *store, int number, Slot slot)
{
	cknn_host_check_interrupts();
	CKNN_ASSERT(number < count_slots(store));
	store->slots[number] = slot;
	if (store->has_filter)
		cknn_quantized_set(&store->quantized, number, slot.vector);
}

void
cknn_store_finish(CknnStore *store)
{
	size_t ndims = store->space.ndims;
	int nclusters = count_clusters(store);
	const Chunk *largest = store->last;
	int nfilled = 0;

	store->slots = CKNN_ALLOC(Slot, count_slots(store));
	store->ranges = CKNN_ALLOC_ZERO(Range, nclusters);
	store->clusters = (CknnClusters){store->space, nclusters,
									 cknn_host_alloc(nclusters, sizeof(float) * ndims)};

	store->has_filter = can_filter(store);
	if (store->has_filter)
	{
		for (const Chunk *chunk = store->first; chunk != NULL; chunk = chunk->next)
			largest = chunk->nrows > largest->nrows ? chunk : largest;
		cknn_frame_init(&store->frame, &store->space, largest->vectors, largest->nrows);
		cknn_quantized_init(&store->query, &store->frame, CKNN_QUANTIZED_CODES,
							store->space.ndims, 1);
		cknn_quantized_init(&store->quantized, &store->frame, CKNN_QUANTIZED_PANELS,
							store->space.ndims, count_slots(store));
	}
	for (const Chunk *chunk = store->first; chunk != NULL; chunk = chunk->next)
		for (int i = 0; i < chunk->nrows; i++)
			fill_slot(store, nfilled++,
					  (Slot){chunk->vectors + i * ndims, chunk->rows[i]});
}

static void
sort_into_clusters(void *arg)
{
	CknnStore *store = arg;
	size_t ndims = store->space.ndims;
	int npoints = store->clusters.count * CKNN_SAMPLES_PER_CLUSTER;
	float *points = cknn_host_alloc(npoints, sizeof(float) * ndims);
	int *nearest = CKNN_ALLOC(int, store->nrows);
	Slot *unsorted = memcpy(CKNN_ALLOC(Slot, store->nrows), store->slots,
							sizeof(Slot) * store->nrows);
	int first = 0;

	/* Fit clusters to a sample, and find each row's. */
	for (int i = 0; i < npoints; i++)
		cknn_point(&store->space,
				   store->slots[(int64_t) i * store->nrows / npoints].vector,
				   points + i * ndims);
	cknn_clusters_fit(&store->clusters, points, npoints);
	for (int done = 0; done < store->nrows; done += npoints)
	{
		int count = CKNN_MIN(npoints, store->nrows - done);

		for (int i = 0; i < count; i++)
			cknn_point(&store->space, store->slots[done + i].vector,
					   points + i * ndims);
		cknn_clusters_assign(&store->clusters, points, count, nearest + done);
	}

	for (int i = 0; i < store->nrows; i++)
		store->ranges[nearest[i]].count++;
	for (int i = 0; i < store->clusters.count; i++)
	{
		int count = store->ranges[i].count;

		store->ranges[i] = (Range){first, 0};
		first += CKNN_ROUND_UP(count, CKNN_PANEL);
	}
	for (int i = 0; i < store->nrows; i++)
	{
		Range *range = &store->ranges[nearest[i]];

		fill_slot(store, range->first + range->count++, unsorted[i]);
	}
}

void
cknn_store_cluster(CknnStore *store)
{
	if (store->is_clustered || store->clusters.count == 0)
		return;
	cknn_host_with_scratch(sort_into_clusters, store);
	store->is_clustered = true;
}

static bool
uses_filter(const CknnStore *store)
{
	return store->has_filter && store->paused_for == 0;
}

static void
follow_radius(CknnStore *store, const CknnTopK *topk)
{
	cknn_quantized_set_radius(
		&store->query, 0, cknn_frame_scale(&store->frame, cknn_topk_radius(topk, 0)));
}

static int64_t
search_range(CknnStore *store, Range range, const CknnStoreQuery *query, CknnTopK *topk)
{
	int64_t nexact = 0;

	for (; range.count > 0; range.first += CKNN_PANEL, range.count -= CKNN_PANEL)
	{
		uint64_t kept = UINT64_MAX;

		if (uses_filter(store))
		{
			CknnCodes panel = cknn_quantized_from(&store->quantized, range.first);
			float dots[CKNN_PANEL];

			if (store->space.kernel.routines->filter_codes(
					&panel, &store->query.set, &(int){0}, 1, store->query.nruns, &kept,
					dots) == 0)
				continue;
		}
		cknn_host_check_interrupts();
		if (range.count < CKNN_PANEL)
			kept &= (UINT64_C(1) << range.count) - 1;
		for (; kept != 0; kept &= kept - 1)
		{
			Slot slot = store->slots[range.first + __builtin_ctzll(kept)];
			double distance;

			if (query->admits != NULL && !query->admits(slot.row, query->arg))
				continue;
			distance = cknn_distance(&store->space, query->vector, slot.vector);
			if (distance <= cknn_topk_radius(topk, 0))
				cknn_topk_offer(topk, 0, distance, slot.row);
			nexact++;
		}
		if (uses_filter(store))
			follow_radius(store, topk);
	}
	return nexact;
}

int64_t
cknn_store_search(CknnStore *store, const CknnStoreQuery *query, CknnTopK *topk)
{
	int64_t nexact = 0;

	CKNN_ASSERT(store->slots != NULL);
	CKNN_ASSERT(topk->nqueries == 1);
	if (uses_filter(store))
	{
		cknn_quantized_set(&store->query, 0, query->vector);
		follow_radius(store, topk);
	}
	if (store->is_clustered)
	{
		float *point = CKNN_ALLOC(float, store->space.ndims);
		const CknnClusters *clusters = &store->clusters;
		double dists_sq[MAX_CLUSTERS];
		CknnQueued items[MAX_CLUSTERS];
		CknnQueue queue = {0, items};
		CknnNearCenters near;

		cknn_point(&store->space, query->vector, point);
		near = cknn_clusters_measure(clusters, point, dists_sq);
		for (int i = 0; i < clusters->count; i++)
			cknn_queue_push(&queue, dists_sq[i], i);
		while (queue.count > 0)
		{
			CknnQueued next = cknn_queue_pop(&queue);
			double radius = cknn_point_radius(&store->space, cknn_topk_radius(topk, 0));

			if (cknn_clusters_bound(clusters, &near, next.number, next.key, radius) <=
				radius)
				nexact += search_range(store, store->ranges[next.number], query, topk);
		}
	}
	else
		nexact = search_range(store, (Range){0, store->nrows}, query, topk);

	if (uses_filter(store) && nexact > store->nrows - store->nrows / 4)
		store->paused_for = FILTER_PAUSE;
	else if (store->paused_for > 0)
		store->paused_for--;
	return nexact;
}
