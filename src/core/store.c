/*
 * store.c
 *		Rows kept in memory, for queries that come one at a time.
 *
 * This is a scan with the roles exchanged: the rows form the panels, and each query
 * passes over them.  Speed is then set by the bytes read, so the int8 filter gains a
 * factor of four, and the BLAS filter would gain nothing.
 */
#include "core/store.h"

#include "core/host.h"
#include "core/sketch.h"

/* Chunks double up to this size, so that a small store stays small. */
#define MAX_CHUNK_NBYTES ((size_t) 2 * 1024 * 1024)

/* After a query for which the filter kept most rows, this many go without it. */
#define FILTER_PAUSE 32

typedef struct Chunk
{
	struct Chunk *next;
	int capacity;
	int nrows;
	float *vectors;
	CknnRow **rows;
	CknnSketch sketch;
} Chunk;

struct CknnStore
{
	CknnSpace space;
	int64_t nrows;
	Chunk *first;
	Chunk *last;

	bool has_filter;
	int paused_for;
	CknnFrame frame;
	CknnSketch query;
};

CknnStore *
cknn_store_create(const CknnSpace *space)
{
	CknnStore *store = CKNN_ALLOC(CknnStore, 1);

	*store = (CknnStore){.space = *space};
	return store;
}

static void
add_chunk(CknnStore *store)
{
	size_t ndims = store->space.ndims;
	size_t most = MAX_CHUNK_NBYTES / (sizeof(float) * ndims + sizeof(CknnRow *));
	size_t capacity = CKNN_MIN((size_t) store->nrows, most);
	Chunk *chunk = CKNN_ALLOC(Chunk, 1);

	capacity = CKNN_MAX(capacity - capacity % CKNN_PANEL, CKNN_PANEL);
	*chunk = (Chunk){.capacity = (int) capacity,
					 .vectors = CKNN_ALLOC(float, (size_t) ndims *capacity),
					 .rows = CKNN_ALLOC(CknnRow *, capacity)};
	*(store->last != NULL ? &store->last->next : &store->first) = chunk;
	store->last = chunk;
}

static float *
chunk_vector(const CknnStore *store, const Chunk *chunk, int row)
{
	return chunk->vectors + (size_t) row * store->space.ndims;
}

void
cknn_store_add(CknnStore *store, const float *vector, CknnRow *row)
{
	Chunk *chunk;

	if (store->last == NULL || store->last->nrows == store->last->capacity)
		add_chunk(store);
	chunk = store->last;
	memcpy(chunk_vector(store, chunk, chunk->nrows), vector,
		   sizeof(float) * store->space.ndims);
	chunk->rows[chunk->nrows++] = row;
	store->nrows++;
}

static bool
can_filter(const CknnStore *store)
{
	return store->space.kernel.filter == CKNN_FILTER_INT8 &&
		   cknn_metric_uses_dots(store->space.metric) && store->nrows > CKNN_PANEL;
}

size_t
cknn_store_seal_nbytes(const CknnStore *store)
{
	return can_filter(store) ? (store->nrows + CKNN_PANEL) *
								   cknn_sketch_codes_nbytes(store->space.ndims)
							 : 0;
}

void
cknn_store_seal(CknnStore *store)
{
	const Chunk *largest = store->last;

	store->has_filter = can_filter(store);
	if (!store->has_filter)
		return;

	for (const Chunk *chunk = store->first; chunk != NULL; chunk = chunk->next)
		largest = chunk->nrows > largest->nrows ? chunk : largest;
	cknn_frame_init(&store->frame, &store->space, largest->vectors, largest->nrows);
	cknn_sketch_init(&store->query, &store->frame, CKNN_SKETCH_CODES, 1);

	for (Chunk *chunk = store->first; chunk != NULL; chunk = chunk->next)
	{
		cknn_host_check_interrupts();
		cknn_sketch_init(&chunk->sketch, &store->frame, CKNN_SKETCH_PANELS,
						 chunk->nrows);
		for (int row = 0; row < chunk->nrows; row++)
			cknn_sketch_set(&chunk->sketch, row, chunk_vector(store, chunk, row), 0);
	}
}

static int
search_panel(CknnStore *store, const Chunk *chunk, int first, bool use_filter,
			 const float *query, CknnTopK *topk)
{
	uint64_t kept = UINT64_MAX;
	int nexact = 0;

	if (use_filter)
	{
		CknnCodes panel = cknn_sketch_from(&chunk->sketch, first);
		float dots[CKNN_PANEL];

		if (store->space.kernel.routines->sift_codes(
				&panel, &store->query.set, 1, store->query.nruns, &kept, dots) == 0)
			return 0;
	}
	for (kept &= cknn_panel_members(chunk->nrows - first); kept != 0; kept &= kept - 1)
	{
		int row = first + __builtin_ctzll(kept);
		double distance =
			cknn_distance(&store->space, query, chunk_vector(store, chunk, row));

		if (distance <= cknn_topk_radius(topk, 0))
			cknn_topk_offer(topk, 0, distance, chunk->rows[row]);
		nexact++;
	}
	if (use_filter)
		cknn_sketch_set_radius(&store->query, 0, cknn_topk_radius(topk, 0));
	return nexact;
}

int64_t
cknn_store_search(CknnStore *store, const float *query, CknnTopK *topk)
{
	bool use_filter = store->has_filter && store->paused_for == 0;
	int64_t nexact = 0;

	if (use_filter)
		cknn_sketch_set(&store->query, 0, query, INFINITY);
	for (const Chunk *chunk = store->first; chunk != NULL; chunk = chunk->next)
	{
		cknn_host_check_interrupts();
		for (int first = 0; first < chunk->nrows; first += CKNN_PANEL)
			nexact += search_panel(store, chunk, first, use_filter, query, topk);
	}

	if (use_filter && nexact > store->nrows * 3 / 4)
		store->paused_for = FILTER_PAUSE;
	else if (store->paused_for > 0)
		store->paused_for--;
	return nexact;
}
