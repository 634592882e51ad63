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
 * A pair that the gate does not admit never reaches the shortlist, where it would
 * shrink the query's radius.
 */
#include "core/scan.h"

#include "core/host.h"
#include "core/shortlist.h"
#include "core/tile.h"

/* With fewer queries, sketching a row costs more than its exact distances. */
#define MIN_FILTERED_QUERIES 4

#define MAX_BUFFER_ROWS (64 * CKNN_MAX_TILE_ROWS)

/* The memory that a filter needs however few rows it holds: a frame and one panel */
#define OVERHEAD_NBYTES(ndims) ((16 + CKNN_PANEL) * (ndims))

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
	const CknnGate *gate; /* may be NULL */
	int64_t nexact;

	/* The buffer, which has no capacity if there is no filter */
	int capacity;
	int nrows;
	float *vectors;
	CknnRow **rows;

	/* The tile is the buffer's rows from nfiltered on. */
	int nfiltered;
	CknnTile tile;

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
	cknn_sketch_init(&filter->rows, &scan->frame, rows, scan->tile.capacity);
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
	size_t tile = CKNN_MIN(spare_nbytes / 2 / slot_nbytes, CKNN_MAX_TILE_ROWS);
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

	/* Later calls may come in short-lived memory, so both filters get theirs now. */
	scan->vectors = cknn_host_alloc(scan->capacity, sizeof(float) * ndims);
	scan->rows = CKNN_ALLOC(CknnRow *, scan->capacity);
	cknn_tile_init(&scan->tile, (int) tile);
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
	CKNN_ASSERT(scan->nrows == 0);
	scan->gate = gate;
	if (scan->capacity > 0)
		cknn_tile_set_gate(&scan->tile, gate);
}

/* The buffer's row that is in a slot of the tile */
static int
slot_row(const CknnScan *scan, int slot)
{
	return scan->nfiltered + scan->tile.rows[slot];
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
		kept &= cknn_gate_mask(scan->gate, first,
							   cknn_tile_ranks(&scan->tile, scan->tile.rows[slot]));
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
			cknn_shortlist_add(list, query, slot_row(scan, slot),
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
	for (int slot = 0; slot < scan->tile.nslots; slot++)
		cknn_sketch_set(&filter->rows, slot, row_vector(scan, slot_row(scan, slot)), 0);
}

static void
sift_panel(CknnScan *scan, int first)
{
	CknnCodes panel = cknn_sketch_from(&scan->int8.queries, first);
	_Alignas(CKNN_CACHE_LINE) float dots[CKNN_GROUP][CKNN_PANEL];
	uint64_t kept[CKNN_GROUP];

	for (int turn = 0; turn < scan->tile.ngroups; turn++)
	{
		int slot = CKNN_GROUP * scan->tile.groups[turn];
		CknnCodes group;

		if (!cknn_tile_may_admit(&scan->tile, first, scan->tile.groups[turn]))
			continue;
		group = cknn_sketch_from(&scan->int8.rows, slot);

		if (scan->space->kernel.routines->sift_codes(&panel, &group, CKNN_GROUP,
													 scan->int8.rows.nruns, kept,
													 (float *) dots) == 0)
			continue;
		for (int i = 0; i < CKNN_MIN(CKNN_GROUP, scan->tile.nslots - slot); i++)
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
		npairs = (int64_t) CKNN_MIN(done, scan->topk->nqueries) * scan->tile.nslots;
		if (scan->nkept > npairs / TOLERATED_SHARE + TOLERATED_MULTIPLE * scan->nuseful)
		{
			scan->int8_from = 2 * scan->ntiles;
			break;
		}
	}
	return done;
}

/*
 * Each slot's products with the panel that starts at first are stride after the
 * last's.
 */
static void
sift_dots(CknnScan *scan, int first, const float *dots, size_t stride)
{
	CknnBounds panel = cknn_sketch_from(&scan->blas.queries, first).bounds;
	const CknnBounds *rows = &scan->blas.rows.set.bounds;

	for (int turn = 0; turn < scan->tile.ngroups; turn++)
	{
		int slot = CKNN_GROUP * scan->tile.groups[turn];
		int end = CKNN_MIN(slot + CKNN_GROUP, scan->tile.nslots);

		if (!cknn_tile_may_admit(&scan->tile, first, scan->tile.groups[turn]))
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
		memset(scan->dots, 0, sizeof(float) * BLAS_QUERIES * scan->tile.capacity);
	prepare(scan, &scan->blas);

	for (; first < scan->topk->nqueries; first += BLAS_QUERIES)
	{
		int count = CKNN_MIN(BLAS_QUERIES, scan->topk->nqueries - first);
		CknnRange slots = cknn_tile_wanted_slots(&scan->tile, first, count);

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

static void
filter_tile(CknnScan *scan)
{
	int done = 0;

	cknn_tile_arrange(&scan->tile, scan->nrows - scan->nfiltered);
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
		memcpy(cknn_tile_ranks(&scan->tile, scan->nrows - scan->nfiltered), ranks,
			   sizeof(int32_t) * scan->tile.nconditions);
	scan->rows[scan->nrows++] = make_row(arg);
	if (scan->nrows == scan->capacity)
		cknn_scan_flush(scan);
	else if (scan->nrows - scan->nfiltered == scan->tile.capacity)
		filter_tile(scan);
}

int64_t
cknn_scan_nexact(const CknnScan *scan)
{
	return scan->nexact;
}
