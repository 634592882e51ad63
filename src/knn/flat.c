/*
 * flat.c
 *		The exact k nearest of a stream of rows, for a block of queries.
 *
 * Rows collect in a buffer.  In very few dimensions, tree.c searches it.  Otherwise
 * pairs go through candidate_filter.c, in one of two orders.  pruned.c waits until the
 * buffer is full, and skips most pairs, where the data allows that.  Failing that, this
 * file tests every pair, each time that the buffer gains a tile of rows.  A tile's
 * codes fit the cache, and every panel of queries passes over them.
 *
 * In a sorted table each row could be nearer than the last, and none would be
 * discarded.  So a tile's rows are visited in a scattered order.  With a match mask
 * they are sorted by rank instead, which lets a panel of queries skip whole groups, and
 * it is the groups whose order is scattered.
 */
#include "knn/flat.h"

#include "knn/pruned.h"
#include "knn/tree.h"

/* With fewer queries, quantizing a row costs more than its exact distances. */
#define MIN_FILTERED_QUERIES 4

#define MAX_TILE_ROWS 384
#define MAX_TILED_ROWS (64 * MAX_TILE_ROWS)
#define MAX_BUFFERED_ROWS 65536

/*
 * A scan that shares its stream first searches when it has FIRST_PART of its expected
 * rows, and then after each LATER_PART.  Rows fill the buffer far faster than they are
 * searched, so in a parallel scan the first process to start could otherwise take them
 * all.
 */
#define FIRST_PART 0.7
#define LATER_PART 0.0625
#define MIN_SHARED_ROWS 2048

/* The memory that a filter needs however few rows it holds: a frame and one panel */
#define OVERHEAD_NBYTES(ndims) ((size_t) (16 + CKNN_PANEL) * (ndims))

/* A prime near the golden section of a full tile */
#define VISIT_STRIDE 239

#define MAX_GROUPS (MAX_TILE_ROWS / CKNN_GROUP)

typedef struct Tile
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
} Tile;

struct CknnFlatScan
{
	const CknnSpace *space;
	const float *queries;
	CknnTopK *topk;
	const CknnMatchMask *match_mask; /* may be NULL */
	int64_t nexact;					 /* without a candidate filter */

	CknnCandidateFilter filter;
	CknnBuffer buffer;
	int capacity;		/* 0 if rows are measured as they come */
	int tiled_capacity; /* the capacity once tiles take over */
	int tile_capacity;
	double share; /* of the stream's rows; infinite if they are all this scan's */
	double nflushed;

	bool uses_tree;
	CknnPrunedScan *pruned; /* NULL until the first flush */
	Tile *tile;				/* NULL until tiles take over, which is for good */
	int nfiltered;			/* the buffer's rows that have been in a tile */
};

size_t
cknn_flat_query_nbytes(int ndims, int k, double max_distance)
{
	return sizeof(float) * ndims + 2 * cknn_quantized_codes_nbytes(ndims) +
		   cknn_pruned_vector_nbytes(ndims) + cknn_filter_list_nbytes(k) +
		   sizeof(CknnHeap) +
		   sizeof(CknnHit) * cknn_topk_first_capacity(k, max_distance);
}

/* Fills order with the count numbers from first on, in a scattered order. */
static void
scatter(int *order, int first, int count)
{
	int stride = count % VISIT_STRIDE == 0 ? 1 : VISIT_STRIDE;

	for (int i = 0; i < count; i++)
		order[i] = first + i * stride % count;
}

static const int32_t *
ranks_of(const Tile *tile, int row)
{
	return tile->filter->buffer->ranks + (size_t) row * tile->nconditions;
}

/* Rows of equal ranks stay scattered. */
static int
compare_rows(const void *left, const void *right, void *arg)
{
	const Tile *tile = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;
	const int32_t *a_ranks = ranks_of(tile, a);
	const int32_t *b_ranks = ranks_of(tile, b);

	for (int i = 0; i < tile->nconditions; i++)
		if (a_ranks[i] != b_ranks[i])
			return a_ranks[i] < b_ranks[i] ? -1 : 1;
	return a * VISIT_STRIDE % MAX_TILE_ROWS - b * VISIT_STRIDE % MAX_TILE_ROWS;
}

static void
sort_by_ranks(Tile *tile)
{
	cknn_host_sort(tile->rows, tile->nslots, sizeof(int), compare_rows, tile);
	scatter(tile->groups, 0, CKNN_DIVIDE_UP(tile->nslots, CKNN_GROUP));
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

static bool
may_admit(const Tile *tile, int first, int nqueries, int group)
{
	const CknnRankRange *spread = tile->spreads + (size_t) group * tile->nconditions;

	for (int panel = first; panel < first + nqueries; panel += CKNN_PANEL)
		if (cknn_mask_panel_may_admit(tile->filter->match_mask, panel, spread))
			return true;
	return false;
}

/* The slots that any of the queries from first on may admit */
static CknnSlots
wanted_slots(Tile *tile, const CknnQuantized *quantized, int first, int nqueries)
{
	CknnSlots slots = {quantized, tile->rows, tile->wanted};
	int ngroups = tile->nconditions > 0 ? CKNN_DIVIDE_UP(tile->nslots, CKNN_GROUP) : 0;

	if (tile->nconditions == 0)
		slots.count = tile->nslots;
	for (int turn = 0; turn < ngroups; turn++)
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
quantize_rows(const Tile *tile, CknnQuantized *quantized, CknnQuantizedKind kind)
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
filter_with_codes(Tile *tile)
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

static void
use_tiles(CknnFlatScan *scan)
{
	int capacity = scan->tile_capacity;
	size_t nconditions =
		scan->match_mask != NULL ? cknn_mask_nconditions(scan->match_mask) : 0;

	CKNN_ASSERT(capacity <= MAX_TILE_ROWS);
	scan->tile = CKNN_ALLOC(Tile, 1);
	*scan->tile =
		(Tile){&scan->filter,
			   capacity,
			   .rows = CKNN_ALLOC(int, capacity),
			   .wanted = CKNN_ALLOC(int, capacity),
			   .nconditions = (int) nconditions,
			   .spreads = CKNN_ALLOC(
				   CknnRankRange, CKNN_DIVIDE_UP(capacity, CKNN_GROUP) * nconditions)};
	for (int i = 0; i < capacity; i++)
		scan->tile->wanted[i] = i;
	cknn_filter_open(&scan->filter, 0, scan->topk->nqueries);
	scan->capacity = scan->tiled_capacity;
}

/* Sets the capacities, unless the memory is too little for a filter. */
static void
prepare_filter(CknnFlatScan *scan, size_t row_nbytes, size_t buffer_nbytes)
{
	const CknnTopK *topk = scan->topk;
	int ndims = scan->space->ndims;
	size_t codes_nbytes = cknn_quantized_codes_nbytes(ndims);
	size_t slot_nbytes = sizeof(float) * (ndims + CKNN_BLAS_QUERIES) + codes_nbytes;
	size_t spare_nbytes =
		buffer_nbytes - CKNN_MIN(buffer_nbytes, OVERHEAD_NBYTES(ndims));
	size_t tile = CKNN_MIN(spare_nbytes / 2 / slot_nbytes, MAX_TILE_ROWS);
	size_t pruned = (spare_nbytes - tile * slot_nbytes) /
					(row_nbytes + codes_nbytes + cknn_pruned_vector_nbytes(ndims));

	/*
	 * Limit the buffer by the number of hits wanted.  A longer buffer saves some exact
	 * distances, but with few queries that is less than the cost of touching new
	 * memory.
	 */
	size_t tiled =
		CKNN_MIN(CKNN_MAX(pruned, tile),
				 CKNN_MIN(MAX_TILED_ROWS, tile + (size_t) topk->nqueries * topk->k));

	if (tile < 2)
		return;
	scan->tile_capacity = (int) tile;
	scan->tiled_capacity = (int) (tiled - tiled % tile);
	cknn_filter_init(&scan->filter, scan->space, scan->queries, scan->topk,
					 &scan->buffer, (int) tile);
	scan->filter.match_mask = scan->match_mask;
	if (scan->match_mask == NULL && tile >= CKNN_PRUNED_SLOTS && pruned >= tile &&
		cknn_pruned_may_pay(&scan->filter))
		scan->capacity = (int) CKNN_MIN(pruned, MAX_BUFFERED_ROWS);
	else
		use_tiles(scan);
}

CknnFlatScan *
cknn_flat_begin(const CknnSpace *space, const float *queries, CknnTopK *topk,
				const CknnMatchMask *match_mask, size_t buffer_nbytes)
{
	CknnFlatScan *scan = CKNN_ALLOC(CknnFlatScan, 1);
	size_t ndims = space->ndims;
	size_t nconditions = match_mask != NULL ? cknn_mask_nconditions(match_mask) : 0;
	size_t row_nbytes = sizeof(float) * (ndims + nconditions) + sizeof(CknnRow *);

	*scan = (CknnFlatScan){space, queries, topk, match_mask, .share = INFINITY};
	scan->uses_tree = match_mask == NULL && cknn_tree_pays(space, topk->nqueries);
	if (scan->uses_tree)
		scan->capacity = (int) CKNN_MIN(
			buffer_nbytes / (row_nbytes + CKNN_TREE_ROW_NBYTES), MAX_BUFFERED_ROWS);
	else if (space->kernel.filter != CKNN_FILTER_NONE &&
			 cknn_metric_uses_dots(space->metric) &&
			 topk->nqueries >= MIN_FILTERED_QUERIES)
		prepare_filter(scan, row_nbytes, buffer_nbytes);
	if (scan->capacity > 0)
		scan->buffer =
			(CknnBuffer){0, cknn_host_alloc(scan->capacity, sizeof(float) * ndims),
						 CKNN_ALLOC(CknnRow *, scan->capacity),
						 CKNN_ALLOC(int32_t, scan->capacity * nconditions)};
	return scan;
}

void
cknn_flat_share(CknnFlatScan *scan, double nrows)
{
	scan->share = nrows;
}

/* Tests the buffer's new rows.  Those that are kept stay candidates. */
static void
filter_tiles(CknnFlatScan *scan)
{
	Tile *tile = scan->tile;
	int nqueries = scan->topk->nqueries;

	while (scan->nfiltered < scan->buffer.nrows && !scan->topk->room->ran_out)
	{
		int done = 0;

		tile->nslots = CKNN_MIN(scan->buffer.nrows - scan->nfiltered, tile->capacity);
		CKNN_ASSERT(tile->nslots > 0);
		scatter(tile->rows, scan->nfiltered, tile->nslots);
		if (tile->nconditions > 0)
			sort_by_ranks(tile);
		if (++tile->ntiles >= tile->codes_from &&
			scan->space->kernel.filter == CKNN_FILTER_INT8)
			done = filter_with_codes(tile);

		if (done < nqueries)
			quantize_rows(tile, &tile->floats, CKNN_QUANTIZED_FLOATS);
		for (; done < nqueries; done += CKNN_BLAS_QUERIES)
		{
			int count = CKNN_MIN(CKNN_BLAS_QUERIES, nqueries - done);

			cknn_host_check_interrupts();
			cknn_filter_floats(&scan->filter, done, count,
							   wanted_slots(tile, &tile->floats, done, count));
		}
		scan->nfiltered += tile->nslots;
	}
}

void
cknn_flat_flush(CknnFlatScan *scan)
{
	CknnBuffer *buffer = &scan->buffer;

	if (buffer->nrows == 0)
		return;
	if (!scan->uses_tree && scan->tile == NULL && scan->pruned == NULL)
	{
		scan->pruned = cknn_pruned_create(&scan->filter, scan->capacity);
		if (scan->pruned == NULL)
			use_tiles(scan);
	}

	if (scan->uses_tree)
		scan->nexact +=
			cknn_tree_search(scan->space, scan->queries, scan->topk, buffer);
	else if (scan->tile != NULL)
	{
		filter_tiles(scan);
		cknn_filter_decide(&scan->filter, 0, scan->topk->nqueries);
	}
	else if (!cknn_pruned_search(scan->pruned))
		use_tiles(scan);

	for (int row = 0; row < buffer->nrows; row++)
		cknn_row_release(scan->topk->methods, buffer->rows[row]);
	scan->nflushed += buffer->nrows;
	buffer->nrows = scan->nfiltered = 0;
}

static void
add_unfiltered(CknnFlatScan *scan, const float *vector, const int32_t *ranks,
			   CknnMakeRow make_row, void *arg)
{
	const float *own = scan->queries;
	CknnRow *row = NULL;
	uint64_t admitted = UINT64_MAX;

	for (int query = 0; query < scan->topk->nqueries;
		 query++, own += scan->space->ndims)
	{
		double radius = cknn_topk_radius(scan->topk, query);
		double distance;

		if (scan->match_mask != NULL && query % CKNN_PANEL == 0)
			admitted = cknn_mask_panel(scan->match_mask, query, ranks);
		if ((admitted >> query % CKNN_PANEL & 1) == 0 ||
			cknn_distance_exceeds(scan->space, own, vector, radius))
			continue;
		cknn_host_check_interrupts();
		scan->nexact++;
		distance = cknn_distance(scan->space, own, vector);
		if (distance > radius)
			continue;
		if (row == NULL)
			row = make_row(arg);
		cknn_topk_offer(scan->topk, query, distance, row);
	}

	if (row != NULL)
		cknn_row_release(scan->topk->methods, row);
}

void
cknn_flat_add(CknnFlatScan *scan, const float *vector, const int32_t *ranks,
			  CknnMakeRow make_row, void *arg)
{
	CknnBuffer *buffer = &scan->buffer;
	size_t ndims = scan->space->ndims;

	if (scan->match_mask != NULL && !cknn_mask_may_admit(scan->match_mask, ranks))
		return;
	if (scan->capacity == 0)
	{
		add_unfiltered(scan, vector, ranks, make_row, arg);
		return;
	}
	CKNN_ASSERT(buffer->nrows < scan->capacity);
	memcpy(buffer->vectors + buffer->nrows * ndims, vector, ndims * sizeof(float));
	if (scan->match_mask != NULL)
	{
		size_t nconditions = cknn_mask_nconditions(scan->match_mask);

		memcpy(buffer->ranks + buffer->nrows * nconditions, ranks,
			   sizeof(int32_t) * nconditions);
	}
	buffer->rows[buffer->nrows++] = make_row(arg);

	if (buffer->nrows == scan->capacity ||
		(scan->tile == NULL && buffer->nrows >= MIN_SHARED_ROWS &&
		 buffer->nrows >= LATER_PART * scan->share &&
		 buffer->nrows >= FIRST_PART * scan->share - scan->nflushed))
		cknn_flat_flush(scan);
	else if (scan->tile != NULL &&
			 buffer->nrows - scan->nfiltered == scan->tile_capacity)
		filter_tiles(scan);
}

int64_t
cknn_flat_nexact(const CknnFlatScan *scan)
{
	return scan->nexact + scan->filter.nexact;
}
