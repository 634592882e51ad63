/*
 * tile.c
 *		Searching a buffer of rows by testing every pair, a tile of rows at a time.
 *
 * A tile's sketch fits the cache, and every panel of queries passes over it.
 *
 * In a sorted table each row could be nearer than the last, and none would be
 * discarded.  So rows are visited in a scattered order.  With a gate they are sorted by
 * rank instead, which lets a panel of queries skip whole groups, and it is the groups
 * whose order is scattered.
 */
#include "core/tile.h"

#include "core/host.h"

/* A prime near the golden section of a full tile */
#define VISIT_STRIDE 239

#define MAX_GROUPS (CKNN_MAX_TILE_ROWS / CKNN_GROUP)

struct CknnTile
{
	CknnSieve *sieve;
	int capacity;
	CknnSketch codes; /* these have no frame until they are first needed */
	CknnSketch floats;

	int nslots;
	int *rows;	 /* the buffer's, in each slot */
	int *wanted; /* the slots that are being tested */

	/* With a gate */
	int nconditions;
	int groups[MAX_GROUPS]; /* in the order that they are visited */
	CknnRange *spreads; /* for each group and condition, a range that holds its ranks */

	int64_t ntiles;
	int64_t codes_from; /* the tile at which to try the int8 filter again */
};

static int
count_groups(int nrows)
{
	return CKNN_ROUND_UP(nrows, CKNN_GROUP) / CKNN_GROUP;
}

/* Fills order with the count numbers from first on, in a scattered order. */
static void
scatter(int *order, int first, int count)
{
	int stride = count % VISIT_STRIDE == 0 ? 1 : VISIT_STRIDE;

	for (int i = 0; i < count; i++)
		order[i] = first + i * stride % count;
}

CknnTile *
cknn_tile_create(CknnSieve *sieve, int capacity)
{
	CknnTile *tile = CKNN_ALLOC(CknnTile, 1);
	size_t nconditions = sieve->gate != NULL ? cknn_gate_nconditions(sieve->gate) : 0;

	CKNN_ASSERT(capacity <= CKNN_MAX_TILE_ROWS);
	*tile = (CknnTile){sieve,
					   capacity,
					   .rows = CKNN_ALLOC(int, capacity),
					   .wanted = CKNN_ALLOC(int, capacity),
					   .nconditions = (int) nconditions,
					   .spreads =
						   CKNN_ALLOC(CknnRange, count_groups(capacity) * nconditions)};
	for (int i = 0; i < capacity; i++)
		tile->wanted[i] = i;
	cknn_sieve_open(sieve, 0, sieve->topk->nqueries);
	return tile;
}

static const int32_t *
ranks_of(const CknnTile *tile, int row)
{
	return tile->sieve->buffer->ranks + (size_t) row * tile->nconditions;
}

/* Rows of equal ranks stay scattered. */
static int
compare_rows(const void *left, const void *right, void *arg)
{
	const CknnTile *tile = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;
	const int32_t *a_ranks = ranks_of(tile, a);
	const int32_t *b_ranks = ranks_of(tile, b);

	for (int i = 0; i < tile->nconditions; i++)
		if (a_ranks[i] != b_ranks[i])
			return a_ranks[i] < b_ranks[i] ? -1 : 1;
	return a * VISIT_STRIDE % CKNN_MAX_TILE_ROWS -
		   b * VISIT_STRIDE % CKNN_MAX_TILE_ROWS;
}

static void
sort_by_ranks(CknnTile *tile)
{
	cknn_host_sort(tile->rows, tile->nslots, sizeof(int), compare_rows, tile);
	scatter(tile->groups, 0, count_groups(tile->nslots));
	for (int slot = 0; slot < tile->nslots; slot++)
	{
		const int32_t *ranks = ranks_of(tile, tile->rows[slot]);
		CknnRange *spread =
			tile->spreads + (size_t) (slot / CKNN_GROUP) * tile->nconditions;

		for (int i = 0; i < tile->nconditions; i++)
		{
			if (slot % CKNN_GROUP == 0)
				spread[i] = (CknnRange){CKNN_END_RANK, 0};
			spread[i].low = CKNN_MIN(spread[i].low, ranks[i]);
			spread[i].end = CKNN_MAX(spread[i].end, ranks[i] + 1);
		}
	}
}

static bool
may_admit(const CknnTile *tile, int first, int nqueries, int group)
{
	for (int panel = first; panel < first + nqueries; panel += CKNN_PANEL)
		if (cknn_gate_panel_may_admit(tile->sieve->gate, panel,
									  tile->spreads +
										  (size_t) group * tile->nconditions))
			return true;
	return false;
}

/* The slots that any of the queries from first on may admit */
static CknnSlots
wanted_slots(CknnTile *tile, const CknnSketch *sketch, int first, int nqueries)
{
	CknnSlots slots = {sketch, tile->rows, tile->wanted};

	if (tile->nconditions == 0)
		slots.count = tile->nslots;
	for (int turn = 0; tile->nconditions > 0 && turn < count_groups(tile->nslots);
		 turn++)
	{
		int slot = CKNN_GROUP * tile->groups[turn];
		int end = CKNN_MIN(slot + CKNN_GROUP, tile->nslots);

		if (may_admit(tile, first, nqueries, tile->groups[turn]))
			while (slot < end)
				tile->wanted[slots.count++] = slot++;
	}
	return slots;
}

static void
sketch_rows(const CknnTile *tile, CknnSketch *sketch, CknnSketchKind kind)
{
	const CknnSieve *sieve = tile->sieve;
	int ndims = sieve->frame.space->ndims;

	if (sketch->frame == NULL)
		cknn_sketch_init(sketch, &sieve->frame, kind, ndims, tile->capacity);
	for (int slot = 0; slot < tile->nslots; slot++)
		cknn_sketch_set(sketch, slot,
						sieve->buffer->vectors + (size_t) tile->rows[slot] * ndims);
}

static bool
wants_seeds(const CknnTile *tile)
{
	const CknnTopK *topk = tile->sieve->topk;
	int rank = cknn_seed_rank(topk);

	return tile->ntiles == 1 && tile->sieve->gate == NULL &&
		   topk->nqueries >= CKNN_PANEL && rank > 0 && tile->nslots >= 3 * rank;
}

/*
 * Returns how many queries it got through.  It stops early if codes are too coarse for
 * this data.  They do better as radii shrink, so they are tried again once the scan has
 * seen twice as many tiles.
 */
static int
filter_with_codes(CknnTile *tile)
{
	CknnSieve *sieve = tile->sieve;
	int done = 0;

	sketch_rows(tile, &tile->codes, CKNN_SKETCH_CODES);
	for (int first = 0; wants_seeds(tile) && first < sieve->topk->nqueries;
		 first += CKNN_PANEL)
	{
		cknn_host_check_interrupts();
		cknn_sieve_begin_seed(sieve);
		cknn_sieve_codes(sieve, first,
						 wanted_slots(tile, &tile->codes, first, CKNN_PANEL));
		cknn_sieve_end_seed(sieve, first, CKNN_FORM_PANELS);
	}
	sieve->yield = (CknnYield){0};
	for (; done < sieve->topk->nqueries; done += CKNN_PANEL)
	{
		if (cknn_sieve_wants_floats(sieve))
			break;
		cknn_host_check_interrupts();
		cknn_sieve_codes(sieve, done,
						 wanted_slots(tile, &tile->codes, done, CKNN_PANEL));
	}
	if (cknn_sieve_wants_floats(sieve))
		tile->codes_from = 2 * tile->ntiles;
	return done;
}

static void
filter_with_floats(CknnTile *tile, int first)
{
	CknnSieve *sieve = tile->sieve;

	sketch_rows(tile, &tile->floats, CKNN_SKETCH_FLOATS);
	for (; first < sieve->topk->nqueries; first += CKNN_BLAS_QUERIES)
	{
		int count = CKNN_MIN(CKNN_BLAS_QUERIES, sieve->topk->nqueries - first);

		cknn_host_check_interrupts();
		cknn_sieve_floats(sieve, first, count,
						  wanted_slots(tile, &tile->floats, first, count));
	}
}

void
cknn_tile_filter(CknnTile *tile, int first, int count)
{
	int done = 0;

	CKNN_ASSERT(count > 0 && count <= tile->capacity);
	tile->nslots = count;
	scatter(tile->rows, first, count);
	if (tile->nconditions > 0)
		sort_by_ranks(tile);
	if (++tile->ntiles >= tile->codes_from &&
		tile->sieve->frame.space->kernel.filter == CKNN_FILTER_INT8)
		done = filter_with_codes(tile);
	if (done < tile->sieve->topk->nqueries)
		filter_with_floats(tile, done);
}
