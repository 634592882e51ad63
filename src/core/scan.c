/*
 * scan.c
 *		The exact k nearest of a stream of rows, for a block of queries.
 *
 * Rows collect in a buffer.  Each time that it gains a tile, which fits the cache, a
 * filter compares the tile with the queries, and discards the pairs that are provably
 * farther apart than the query's k-th distance so far.  The rest go on a shortlist.
 * When that or the buffer is full, the pairs still in the running get an exact
 * distance, and only that decides.
 *
 * With a gate, a pair that it does not admit never reaches the shortlist, where it
 *would shrink the query's radius.  A tile is then sorted by rank, so that a panel of
 *queries can skip whole groups of rows.
 */
#include "core/scan.h"

#include "core/host.h"
#include "core/shortlist.h"

/* With fewer queries, sketching a row costs more than its exact distances. */
#define MIN_FILTERED_QUERIES 4

#define MAX_TILE_ROWS 384
#define MAX_TILE_GROUPS (MAX_TILE_ROWS / CKNN_GROUP)
#define MAX_BUFFER_ROWS (64 * MAX_TILE_ROWS)

/* The memory that a filter needs however few rows it holds: a frame and one panel */
#define OVERHEAD_NBYTES(ndims) ((16 + CKNN_PANEL) * (ndims))

/*
 * A tile's rows are visited this many apart.  In a sorted table each row could
 * otherwise be nearer than the last, and none would be discarded.  It is a prime near
 * the tile's golden section.
 */
#define VISIT_STRIDE 239

/* Queries in one call of sgemm.  Each call copies the tile, so it needs many. */
#define BLAS_QUERIES (4 * CKNN_PANEL)

/*
 * The int8 filter gives way to BLAS when it keeps too many pairs: more than one in
 * TOLERATED_SHARE, plus TOLERATED_MULTIPLE times those that shrank a radius.
 */
#define TOLERATED_SHARE 32
#define TOLERATED_MULTIPLE 8

/* Prefetch the vectors of the pair this far ahead, up to this many floats of each. */
#define PREFETCH_PAIRS 2
#define PREFETCH_FLOATS 128

typedef struct Filter
{
	CknnSketch queries;
	CknnSketch rows;
	bool has_queries;
} Filter;

struct CknnScan
{
	const CknnSpace *space;
	const float *queries;
	CknnTopK *topk;
	int64_t nexact;

	/* The buffer, which has no capacity if there is no filter */
	int capacity;
	int nrows;
	float *vectors;
	CknnRow **rows;

	/* The tile is the buffer's rows from nfiltered on. */
	int tile_capacity;
	int nfiltered;
	int nslots;
	int *visits; /* the row in each slot of a sketch */
	int ngroups;
	uint8_t groups[MAX_TILE_GROUPS]; /* in the order that they are visited */

	const CknnGate *gate; /* may be NULL */
	int nconditions;
	int32_t *ranks;		/* for each row of the tile, one for each condition */
	CknnRange *spreads; /* the same for each group of slots */

	CknnFrame frame;
	Filter int8;
	Filter blas;
	float *dots;
	CknnShortlist shortlist;

	/* How the int8 filter is doing */
	int64_t nkept;
	int64_t nuseful; /* of those, the pairs that shrank a radius */
	int64_t ntiles;
	int64_t int8_from; /* the tile at which to try it again */
};

size_t
cknn_scan_query_nbytes(int ndims, int k)
{
	return sizeof(float) * ndims + 2 * cknn_sketch_codes_nbytes(ndims) +
		   cknn_shortlist_query_nbytes(k) + sizeof(CknnHit) * k;
}

static void
init_filter(CknnScan *scan, Filter *filter, CknnSketchKind queries, CknnSketchKind rows)
{
	cknn_sketch_init(&filter->queries, &scan->frame, queries, scan->topk->nqueries);
	cknn_sketch_init(&filter->rows, &scan->frame, rows, scan->tile_capacity);
}

CknnScan *
cknn_scan_begin(const CknnSpace *space, const float *queries, CknnTopK *topk,
				size_t buffer_nbytes)
{
	CknnScan *scan = CKNN_ALLOC(CknnScan, 1);
	size_t ndims = space->ndims;
	size_t slot_nbytes =
		sizeof(float) * (ndims + BLAS_QUERIES) + cknn_sketch_codes_nbytes(space->ndims);
	size_t spare_nbytes =
		buffer_nbytes - CKNN_MIN(buffer_nbytes, OVERHEAD_NBYTES(ndims));
	size_t tile = CKNN_MIN(spare_nbytes / 2 / slot_nbytes, MAX_TILE_ROWS);
	size_t capacity = (spare_nbytes - tile * slot_nbytes) / (sizeof(float) * ndims);

	*scan = (CknnScan){.space = space, .queries = queries, .topk = topk};
	if (space->kernel.filter == CKNN_FILTER_NONE ||
		!cknn_metric_uses_dots(space->metric) ||
		topk->nqueries < MIN_FILTERED_QUERIES || tile < 2)
		return scan;

	/*
	 * Limit the buffer by the number of hits wanted.  A longer buffer saves some exact
	 * distances, but with few queries that is less than the cost of touching new
	 * memory.
	 */
	capacity = CKNN_MIN(
		capacity, CKNN_MIN(MAX_BUFFER_ROWS, tile + (size_t) topk->nqueries * topk->k));
	scan->capacity = (int) (capacity - capacity % tile);
	scan->tile_capacity = (int) tile;

	/* Later calls may come in short-lived memory, so both filters get theirs now. */
	scan->vectors = cknn_host_alloc(scan->capacity, sizeof(float) * ndims);
	scan->rows = CKNN_ALLOC(CknnRow *, scan->capacity);
	scan->visits = CKNN_ALLOC(int, tile);
	scan->dots = cknn_host_alloc(BLAS_QUERIES, sizeof(float) * tile);
	cknn_shortlist_init(&scan->shortlist, topk->nqueries, topk->k);
	cknn_frame_init(&scan->frame, space, queries, topk->nqueries);
	init_filter(scan, &scan->blas, CKNN_SKETCH_FLOATS, CKNN_SKETCH_FLOATS);
	if (space->kernel.filter == CKNN_FILTER_INT8)
		init_filter(scan, &scan->int8, CKNN_SKETCH_PANELS, CKNN_SKETCH_CODES);
	return scan;
}

void
cknn_scan_set_gate(CknnScan *scan, const CknnGate *gate)
{
	size_t nconditions = cknn_gate_nconditions(gate);
	size_t ngroups = CKNN_ROUND_UP(scan->tile_capacity, CKNN_GROUP) / CKNN_GROUP;

	CKNN_ASSERT(scan->nrows == 0 && nconditions > 0);
	scan->gate = gate;
	scan->nconditions = (int) nconditions;
	if (scan->capacity == 0)
		return;
	scan->ranks = CKNN_ALLOC(int32_t, scan->tile_capacity * nconditions);
	scan->spreads = CKNN_ALLOC(CknnRange, ngroups * nconditions);
}

/* The row must be in the tile. */
static int32_t *
row_ranks(const CknnScan *scan, int row)
{
	return scan->ranks + (size_t) (row - scan->nfiltered) * scan->nconditions;
}

static CknnRange *
group_spread(const CknnScan *scan, int group)
{
	return scan->spreads + (size_t) group * scan->nconditions;
}

/* False if no query of the panel that starts at first admits a row of the group */
static bool
may_want(const CknnScan *scan, int first, int group)
{
	return scan->gate == NULL ||
		   cknn_gate_panel_may_admit(scan->gate, first, group_spread(scan, group));
}

static const float *
query_vector(const CknnScan *scan, int query)
{
	return scan->queries + (size_t) query * scan->space->ndims;
}

static const float *
row_vector(const CknnScan *scan, int row)
{
	return scan->vectors + (size_t) row * scan->space->ndims;
}

static void
update_radius(CknnScan *scan, int query)
{
	double radius = cknn_shortlist_radius(&scan->shortlist, query);

	if (scan->int8.has_queries)
		cknn_sketch_set_radius(&scan->int8.queries, query, radius);
	if (scan->blas.has_queries)
		cknn_sketch_set_radius(&scan->blas.queries, query, radius);
}

static void
prefetch_pair(const CknnScan *scan, CknnPair pair)
{
	for (int i = 0; i < CKNN_MIN(scan->space->ndims, PREFETCH_FLOATS);
		 i += CKNN_CACHE_LINE / sizeof(float))
	{
		__builtin_prefetch(query_vector(scan, pair.query) + i);
		__builtin_prefetch(row_vector(scan, pair.row) + i);
	}
}

/*
 * Empties the shortlist into the top k.  Later pairs tend to be nearer, so they go
 * first.
 */
static void
decide(CknnScan *scan)
{
	CknnShortlist *list = &scan->shortlist;

	cknn_shortlist_prune(list);
	while (list->npairs > 0)
	{
		CknnPair pair = list->pairs[--list->npairs];
		double radius = cknn_topk_radius(scan->topk, pair.query);
		double distance;

		if (list->npairs >= PREFETCH_PAIRS)
			prefetch_pair(scan, list->pairs[list->npairs - PREFETCH_PAIRS]);
		if (pair.at_least > radius)
			continue;
		cknn_host_check_interrupts();
		scan->nexact++;
		distance = cknn_distance(scan->space, query_vector(scan, pair.query),
								 row_vector(scan, pair.row));
		CKNN_ASSERT(pair.at_least <= distance);
		if (distance <= radius)
			cknn_topk_offer(scan->topk, pair.query, distance, scan->rows[pair.row]);
	}
	for (int query = 0; query < scan->topk->nqueries; query++)
	{
		cknn_shortlist_tighten(list, scan->topk, query);
		update_radius(scan, query);
	}
}

/*
 * Shortlists one row for the queries that kept it, of the panel that starts at first.
 */
static void
keep(CknnScan *scan, const Filter *filter, int slot, int first, uint64_t kept,
	 const float *dots)
{
	CknnShortlist *list = &scan->shortlist;

	if (scan->gate != NULL)
		kept &= cknn_gate_mask(scan->gate, first, row_ranks(scan, scan->visits[slot]));
	if (list->npairs + CKNN_PANEL > list->capacity)
	{
		cknn_shortlist_prune(list);
		if (list->npairs > list->capacity / 2)
			decide(scan);
	}
	for (kept &= cknn_panel_members(scan->topk->nqueries - first); kept != 0;
		 kept &= kept - 1)
	{
		int member = __builtin_ctzll(kept);
		int query = first + member;

		scan->nkept++;
		scan->nuseful +=
			cknn_shortlist_add(list, query, scan->visits[slot],
							   cknn_sketch_distance(&filter->queries, query,
													&filter->rows, slot, dots[member]));
		update_radius(scan, query);
	}
}

/* The queries are sketched only when a filter is first used, and most scans use one. */
static void
prepare(const CknnScan *scan, Filter *filter)
{
	for (int query = 0; !filter->has_queries && query < scan->topk->nqueries; query++)
		cknn_sketch_set(&filter->queries, query, query_vector(scan, query),
						cknn_shortlist_radius(&scan->shortlist, query));
	filter->has_queries = true;
	for (int slot = 0; slot < scan->nslots; slot++)
		cknn_sketch_set(&filter->rows, slot, row_vector(scan, scan->visits[slot]), 0);
}

static void
sift_panel(CknnScan *scan, int first)
{
	CknnCodes panel = cknn_sketch_from(&scan->int8.queries, first);
	_Alignas(CKNN_CACHE_LINE) float dots[CKNN_GROUP][CKNN_PANEL];
	uint64_t kept[CKNN_GROUP];

	for (int turn = 0; turn < scan->ngroups; turn++)
	{
		int slot = CKNN_GROUP * scan->groups[turn];
		CknnCodes group;

		if (!may_want(scan, first, scan->groups[turn]))
			continue;
		group = cknn_sketch_from(&scan->int8.rows, slot);

		if (scan->space->kernel.routines->sift_codes(&panel, &group, CKNN_GROUP,
													 scan->int8.rows.nruns, kept,
													 (float *) dots) == 0)
			continue;
		for (int i = 0; i < CKNN_MIN(CKNN_GROUP, scan->nslots - slot); i++)
			if (kept[i] != 0)
				keep(scan, &scan->int8, slot + i, first, kept[i], dots[i]);
	}
}

/*
 * Returns how many queries it got through.  It stops early if codes are too coarse for
 * this data.  They do better as radii shrink, so it is tried again once the scan has
 * seen twice as many tiles.
 */
static int
filter_with_int8(CknnScan *scan)
{
	int done = 0;

	prepare(scan, &scan->int8);
	scan->nkept = scan->nuseful = 0;
	while (done < scan->topk->nqueries)
	{
		int64_t npairs;

		cknn_host_check_interrupts();
		sift_panel(scan, done);
		done += CKNN_PANEL;
		npairs = (int64_t) CKNN_MIN(done, scan->topk->nqueries) * scan->nslots;
		if (scan->nkept > npairs / TOLERATED_SHARE + TOLERATED_MULTIPLE * scan->nuseful)
		{
			scan->int8_from = 2 * scan->ntiles;
			break;
		}
	}
	return done;
}

/* The slots that any of count queries from first on may want.  There may be none. */
static CknnRange
wanted_slots(const CknnScan *scan, int first, int count)
{
	CknnRange slots = {scan->nslots, 0};

	for (int panel = first; panel < first + count; panel += CKNN_PANEL)
		for (int group = 0; group < scan->ngroups; group++)
			if (may_want(scan, panel, group))
			{
				slots.low = CKNN_MIN(slots.low, CKNN_GROUP * group);
				slots.end = CKNN_MAX(slots.end, CKNN_GROUP * (group + 1));
			}
	slots.end = CKNN_MIN(slots.end, scan->nslots);
	return slots;
}

/* Each slot's products with the panel that starts at first are stride after the last's.
 */
static void
sift_dots(CknnScan *scan, int first, const float *dots, size_t stride)
{
	CknnBounds panel = cknn_sketch_from(&scan->blas.queries, first).bounds;
	const CknnBounds *rows = &scan->blas.rows.set.bounds;

	for (int turn = 0; turn < scan->ngroups; turn++)
	{
		int slot = CKNN_GROUP * scan->groups[turn];
		int end = CKNN_MIN(slot + CKNN_GROUP, scan->nslots);

		if (!may_want(scan, first, scan->groups[turn]))
			continue;
		for (; slot < end; slot++)
		{
			uint64_t kept = scan->space->kernel.routines->sift(
				dots + slot * stride, panel, rows->reach[slot], rows->offset[slot]);

			if (kept != 0)
				keep(scan, &scan->blas, slot, first, kept, dots + slot * stride);
		}
	}
}

static void
filter_with_blas(CknnScan *scan, int first)
{
	const CknnSketch *queries = &scan->blas.queries;
	const CknnSketch *rows = &scan->blas.rows;
	int ndims = scan->space->ndims;

	/* sift() reads a whole panel, even past the last query. */
	if (!scan->blas.has_queries)
		memset(scan->dots, 0, sizeof(float) * BLAS_QUERIES * scan->tile_capacity);
	prepare(scan, &scan->blas);

	for (; first < scan->topk->nqueries; first += BLAS_QUERIES)
	{
		int count = CKNN_MIN(BLAS_QUERIES, scan->topk->nqueries - first);
		CknnRange slots = wanted_slots(scan, first, count);

		cknn_host_check_interrupts();
		if (slots.low >= slots.end)
			continue;
		cknn_blas_dots(rows->values + (size_t) slots.low * ndims, slots.end - slots.low,
					   queries->values + (size_t) first * ndims, count, ndims,
					   scan->dots + (size_t) slots.low * count);
		for (int panel = 0; panel < count; panel += CKNN_PANEL)
			sift_dots(scan, first + panel, scan->dots + panel, count);
	}
}

/* Rows of equal ranks stay scattered. */
static int
compare_visits(const void *left, const void *right, void *arg)
{
	const CknnScan *scan = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;

	for (int i = 0; i < scan->nconditions; i++)
		if (row_ranks(scan, a)[i] != row_ranks(scan, b)[i])
			return row_ranks(scan, a)[i] < row_ranks(scan, b)[i] ? -1 : 1;
	return a * VISIT_STRIDE % MAX_TILE_ROWS - b * VISIT_STRIDE % MAX_TILE_ROWS;
}

/* Ranks may follow distances, so now it is the groups that are visited far apart. */
static void
sort_tile(CknnScan *scan)
{
	cknn_host_sort(scan->visits, scan->nslots, sizeof(int), compare_visits, scan);
	for (int slot = 0; slot < scan->nslots; slot++)
	{
		const int32_t *ranks = row_ranks(scan, scan->visits[slot]);
		CknnRange *spread = group_spread(scan, slot / CKNN_GROUP);

		for (int i = 0; i < scan->nconditions; i++)
		{
			if (slot % CKNN_GROUP == 0)
				spread[i] = (CknnRange){CKNN_END_RANK, 0};
			spread[i].low = CKNN_MIN(spread[i].low, ranks[i]);
			spread[i].end = CKNN_MAX(spread[i].end, ranks[i] + 1);
		}
	}
	for (int turn = 0; turn < scan->ngroups; turn++)
		scan->groups[turn] = turn * VISIT_STRIDE % scan->ngroups;
}

static void
filter_tile(CknnScan *scan)
{
	int nslots = scan->nslots = scan->nrows - scan->nfiltered;
	int stride = nslots % VISIT_STRIDE == 0 ? 1 : VISIT_STRIDE;
	int done = 0;

	CKNN_ASSERT(nslots > 0 && nslots <= scan->tile_capacity);
	for (int slot = 0; slot < nslots; slot++)
		scan->visits[slot] = scan->nfiltered + slot * stride % nslots;
	scan->ngroups = CKNN_ROUND_UP(nslots, CKNN_GROUP) / CKNN_GROUP;
	for (int turn = 0; turn < scan->ngroups; turn++)
		scan->groups[turn] = turn;
	if (scan->gate != NULL)
		sort_tile(scan);
	if (++scan->ntiles >= scan->int8_from &&
		scan->space->kernel.filter == CKNN_FILTER_INT8)
		done = filter_with_int8(scan);
	if (done < scan->topk->nqueries)
		filter_with_blas(scan, done);
	scan->nfiltered = scan->nrows;
}

void
cknn_scan_flush(CknnScan *scan)
{
	if (scan->nrows == 0)
		return;
	if (scan->nfiltered < scan->nrows)
		filter_tile(scan);
	decide(scan);
	for (int row = 0; row < scan->nrows; row++)
		cknn_row_release(scan->topk->methods, scan->rows[row]);
	scan->nrows = scan->nfiltered = 0;
}

static void
add_unfiltered(CknnScan *scan, const float *vector, const int32_t *ranks,
			   CknnMakeRow make_row, void *arg)
{
	CknnRow *row = NULL;
	uint64_t admitted = UINT64_MAX;

	for (int query = 0; query < scan->topk->nqueries; query++)
	{
		double radius = cknn_topk_radius(scan->topk, query);
		double distance;

		if (scan->gate != NULL && query % CKNN_PANEL == 0)
			admitted = cknn_gate_mask(scan->gate, query, ranks);
		if ((admitted >> query % CKNN_PANEL & 1) == 0 ||
			cknn_distance_exceeds(scan->space, query_vector(scan, query), vector,
								  radius))
			continue;
		cknn_host_check_interrupts();
		scan->nexact++;
		distance = cknn_distance(scan->space, query_vector(scan, query), vector);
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
cknn_scan_add(CknnScan *scan, const float *vector, const int32_t *ranks,
			  CknnMakeRow make_row, void *arg)
{
	size_t ndims = scan->space->ndims;

	if (scan->gate != NULL && !cknn_gate_may_admit(scan->gate, ranks))
		return;
	if (scan->capacity == 0)
	{
		add_unfiltered(scan, vector, ranks, make_row, arg);
		return;
	}
	CKNN_ASSERT(scan->nrows < scan->capacity);
	memcpy(scan->vectors + scan->nrows * ndims, vector, ndims * sizeof(float));
	if (scan->gate != NULL)
		memcpy(row_ranks(scan, scan->nrows), ranks,
			   sizeof(int32_t) * scan->nconditions);
	scan->rows[scan->nrows++] = make_row(arg);
	if (scan->nrows == scan->capacity)
		cknn_scan_flush(scan);
	else if (scan->nrows - scan->nfiltered == scan->tile_capacity)
		filter_tile(scan);
}

int64_t
cknn_scan_nexact(const CknnScan *scan)
{
	return scan->nexact;
}
