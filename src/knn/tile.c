/*
 * tile.c
 *		Searching a buffer of rows by testing every pair, a tile of rows at a time.
 *
 * A tile's quantized set fits the cache, and every panel of queries passes over it.
 *
 * In a sorted table each row could be nearer than the last, and none would be
 * discarded.  So rows are visited in a scattered order.  With a match mask they are
 * sorted by rank instead, which lets a panel of queries skip whole groups, and it is
 * the groups whose order is scattered.
 */
#include "knn/tile.h"

/* A prime near the golden section of a full tile */
#define VISIT_STRIDE 239

#define MAX_GROUPS (CKNN_MAX_TILE_ROWS / CKNN_GROUP)

struct CknnTile
{
	CknnCandidateFilter *filter;
	int capacity;
	CknnQuantized codes; /* these have no frame until they are first needed */
	CknnQuantized floats;

	int nslots;
	int *rows;	 /* the buffer's, in each slot */
	int *wanted; /* the slots that are being tested */

	/* With a match mask */
	int nconditions;
	int groups[MAX_GROUPS]; /* in the order that they are visited */
	CknnRankRange *spreads; /* for each group and condition, holds its ranks */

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
cknn_tile_create(CknnCandidateFilter *filter, int capacity)
{
	CknnTile *tile = CKNN_ALLOC(CknnTile, 1);
	size_t nconditions =
		filter->match_mask != NULL ? cknn_mask_nconditions(filter->match_mask) : 0;

	CKNN_ASSERT(capacity <= CKNN_MAX_TILE_ROWS);
	*tile = (CknnTile){
		filter,
		capacity,
		.rows = CKNN_ALLOC(int, capacity),
		.wanted = CKNN_ALLOC(int, capacity),
		.nconditions = (int) nconditions,
		.spreads = CKNN_ALLOC(CknnRankRange, count_groups(capacity) * nconditions)};
	for (int i = 0; i < capacity; i++)
		tile->wanted[i] = i;
	cknn_filter_open(filter, 0, filter->topk->nqueries);
	return tile;
}

static const int32_t *
ranks_of(const CknnTile *tile, int row)
{
	return tile->filter->buffer->ranks + (size_t) row * tile->nconditions;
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
		CknnRankRange *spread =
			tile->spreads + (size_t) (slot / CKNN_GROUP) * tile->nconditions;

		for (int i = 0; i < tile->nconditions; i++)
		{
			if (slot % CKNN_GROUP == 0)
				spread[i] = (CknnRankRange){CKNN_END_RANK, 0};
			spread[i].low = CKNN_MIN(spread[i].low, ranks[i]);
			spread[i].end = CKNN_MAX(spread[i].end, ranks[i] + 1);
		}
	}
}

/* The slots that any of the queries from first on may admit */
static CknnSlots
wanted_slots(CknnTile *tile, const CknnQuantized *quantized, int first, int nqueries)
{
	CknnSlots slots = {quantized, tile->rows, tile->wanted};

	if (tile->nconditions == 0)
	{
		slots.count = tile->nslots;
		return slots;
	}
	for (int turn = 0; turn < count_groups(tile->nslots); turn++)
	{
		const CknnRankRange *spread =
			tile->spreads + (size_t) tile->groups[turn] * tile->nconditions;
		int slot = CKNN_GROUP * tile->groups[turn];
		int end = CKNN_MIN(slot + CKNN_GROUP, tile->nslots);

		for (int panel = first; panel < first + nqueries && slot < end;
			 panel += CKNN_PANEL)
			if (cknn_mask_panel_may_admit(tile->filter->match_mask, panel, spread))
				while (slot < end)
					tile->wanted[slots.count++] = slot++;
	}
	return slots;
}

static void
quantize_rows(const CknnTile *tile, CknnQuantized *quantized, CknnQuantizedKind kind)
{
	const CknnCandidateFilter *filter = tile->filter;
	int ndims = filter->frame.space->ndims;

	if (quantized->frame == NULL)
		cknn_quantized_init(quantized, &filter->frame, kind, ndims, tile->capacity);
	for (int slot = 0; slot < tile->nslots; slot++)
		cknn_quantized_set(quantized, slot,
						   filter->buffer->vectors + (size_t) tile->rows[slot] * ndims);
}

/*
 * Returns how many queries it got through.  It stops early if codes are too coarse for
 * this data.  They do better as radii shrink, so they are tried again once the scan has
 * seen twice as many tiles.
 */
static int
filter_with_codes(CknnTile *tile)
{
	CknnCandidateFilter *filter = tile->filter;
	int rank = cknn_filter_seed_rank(filter->topk);
	bool wants_seeds = tile->ntiles == 1 && filter->match_mask == NULL &&
					   filter->topk->nqueries >= CKNN_PANEL && rank > 0 &&
					   tile->nslots >= 3 * rank;
	int done = 0;

	quantize_rows(tile, &tile->codes, CKNN_QUANTIZED_CODES);
	for (int first = 0; wants_seeds && first < filter->topk->nqueries;
		 first += CKNN_PANEL)
	{
		cknn_host_check_interrupts();
		cknn_filter_begin_seed(filter);
		cknn_filter_codes(filter, first,
						  wanted_slots(tile, &tile->codes, first, CKNN_PANEL));
		cknn_filter_end_seed(filter, first, CKNN_FORM_PANELS);
	}
	filter->yield = (CknnYield){0};
	for (; done < filter->topk->nqueries; done += CKNN_PANEL)
	{
		if (cknn_filter_wants_floats(filter))
			break;
		cknn_host_check_interrupts();
		cknn_filter_codes(filter, done,
						  wanted_slots(tile, &tile->codes, done, CKNN_PANEL));
	}
	if (cknn_filter_wants_floats(filter))
		tile->codes_from = 2 * tile->ntiles;
	return done;
}

void
cknn_tile_filter(CknnTile *tile, int first, int count)
{
	CknnCandidateFilter *filter = tile->filter;
	int nqueries = filter->topk->nqueries;
	int done = 0;

	CKNN_ASSERT(count > 0 && count <= tile->capacity);
	tile->nslots = count;
	scatter(tile->rows, first, count);
	if (tile->nconditions > 0)
		sort_by_ranks(tile);
	if (++tile->ntiles >= tile->codes_from &&
		filter->frame.space->kernel.filter == CKNN_FILTER_INT8)
		done = filter_with_codes(tile);

	if (done < nqueries)
		quantize_rows(tile, &tile->floats, CKNN_QUANTIZED_FLOATS);
	for (; done < nqueries; done += CKNN_BLAS_QUERIES)
	{
		int ntested = CKNN_MIN(CKNN_BLAS_QUERIES, nqueries - done);

		cknn_host_check_interrupts();
		cknn_filter_floats(filter, done, ntested,
						   wanted_slots(tile, &tile->floats, done, ntested));
	}
}
