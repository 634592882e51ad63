/*
 * scan.c
 *		The exact k nearest of a stream of rows, for a block of queries.
 *
 * Rows collect in a tile that fits the cache.  A filter compares the tile with the
 * queries and discards the pairs that are provably farther apart than the query's k-th
 * distance so far.  The rest get an exact distance, and only that decides.
 */
#include "core/scan.h"

#include "core/host.h"
#include "core/sketch.h"

/* With fewer queries, sketching a row costs more than its exact distances. */
#define MIN_FILTERED_QUERIES 4

#define MAX_TILE_ROWS 384

/*
 * A tile's rows are visited this many apart.  In a sorted table each row could
 * otherwise be nearer than the last, and none would be discarded.  It is a prime near
 * the tile's golden section.
 */
#define VISIT_STRIDE 239

/* Queries for each call of sgemm, which must repay its packing of the tile */
#define BLAS_QUERIES (4 * CKNN_PANEL)

/*
 * The int8 filter is worth having while it lets through in vain no more than this share
 * of all pairs, plus this multiple of those that it had to.
 */
#define TOLERATED_SHARE 32
#define TOLERATED_MULTIPLE 4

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
	int64_t nwithin; /* of those, the ones within their query's radius */

	/* The tile, which has no capacity if there is no filter */
	int capacity;
	int nrows;
	float *vectors;
	CknnRow **rows;
	int *visits; /* the row in each slot of a sketch */

	CknnFrame frame;
	Filter int8;
	Filter blas;
	float *dots;
	int64_t ntiles;
	int64_t int8_from; /* the tile at which to try it again */
};

CknnScan *
cknn_scan_begin(const CknnSpace *space, const float *queries, CknnTopK *topk,
				size_t buffer_nbytes)
{
	CknnScan *scan = CKNN_ALLOC(CknnScan, 1);
	size_t row_nbytes = sizeof(float) * (2 * space->ndims + BLAS_QUERIES) +
						cknn_sketch_codes_nbytes(space->ndims);
	size_t capacity = CKNN_MIN(buffer_nbytes / row_nbytes, MAX_TILE_ROWS);

	*scan = (CknnScan){.space = space, .queries = queries, .topk = topk};
	if (space->kernel.filter == CKNN_FILTER_NONE ||
		space->metric != CKNN_METRIC_EUCLIDEAN ||
		topk->nqueries < MIN_FILTERED_QUERIES || capacity < 2)
		return scan;

	scan->capacity = (int) capacity;
	scan->vectors = CKNN_ALLOC(float, (size_t) space->ndims *capacity);
	scan->rows = CKNN_ALLOC(CknnRow *, capacity);
	scan->visits = CKNN_ALLOC(int, capacity);
	cknn_frame_init(&scan->frame, space, queries, topk->nqueries);

	/* Only here is the host's memory sure to last.  What goes unused stays untouched.
	 */
	cknn_sketch_init(&scan->blas.queries, &scan->frame, CKNN_SKETCH_FLOATS,
					 topk->nqueries);
	cknn_sketch_init(&scan->blas.rows, &scan->frame, CKNN_SKETCH_FLOATS,
					 scan->capacity);
	scan->dots = CKNN_ALLOC(float, (size_t) BLAS_QUERIES *capacity);
	if (space->kernel.filter == CKNN_FILTER_INT8)
	{
		cknn_sketch_init(&scan->int8.queries, &scan->frame, CKNN_SKETCH_PANELS,
						 topk->nqueries);
		cknn_sketch_init(&scan->int8.rows, &scan->frame, CKNN_SKETCH_CODES,
						 scan->capacity);
	}
	return scan;
}

static const float *
query_vector(const CknnScan *scan, int query)
{
	return scan->queries + (size_t) query * scan->space->ndims;
}

static const float *
tile_vector(const CknnScan *scan, int slot)
{
	return scan->vectors + (size_t) scan->visits[slot] * scan->space->ndims;
}

/* The queries are sketched only when a filter is first used, and most scans use one. */
static void
prepare(const CknnScan *scan, Filter *filter)
{
	for (int query = 0; !filter->has_queries && query < scan->topk->nqueries; query++)
		cknn_sketch_set(&filter->queries, query, query_vector(scan, query),
						cknn_topk_radius(scan->topk, query));
	filter->has_queries = true;
	for (int slot = 0; slot < scan->nrows; slot++)
		cknn_sketch_set(&filter->rows, slot, tile_vector(scan, slot), 0);
}

/* Decides one row for the queries that kept it, of the panel that starts at first. */
static void
rescore(CknnScan *scan, int slot, int first, uint64_t kept)
{
	for (kept &= cknn_panel_members(scan->topk->nqueries - first); kept != 0;
		 kept &= kept - 1)
	{
		int query = first + __builtin_ctzll(kept);
		double distance = cknn_distance(scan->space, query_vector(scan, query),
										tile_vector(scan, slot));
		double radius = cknn_topk_radius(scan->topk, query);

		scan->nexact++;
		if (distance > radius)
			continue;
		scan->nwithin++;
		cknn_topk_offer(scan->topk, query, distance, scan->rows[scan->visits[slot]]);

		radius = cknn_topk_radius(scan->topk, query);
		if (scan->int8.has_queries)
			cknn_sketch_set_radius(&scan->int8.queries, query, radius);
		if (scan->blas.has_queries)
			cknn_sketch_set_radius(&scan->blas.queries, query, radius);
	}
}

static void
sift_panel(CknnScan *scan, int first)
{
	CknnCodes panel = cknn_sketch_from(&scan->int8.queries, first);

	for (int slot = 0; slot < scan->nrows; slot += CKNN_GROUP)
	{
		CknnCodes group = cknn_sketch_from(&scan->int8.rows, slot);
		uint64_t kept[CKNN_GROUP];

		if (scan->space->kernel.routines->sift_codes(&panel, &group, CKNN_GROUP,
													 scan->int8.rows.nruns, kept) == 0)
			continue;
		for (int i = 0; i < CKNN_MIN(CKNN_GROUP, scan->nrows - slot); i++)
			if (kept[i] != 0)
				rescore(scan, slot + i, first, kept[i]);
	}
}

/*
 * Returns how many queries it got through.  It stops early if codes are too coarse for
 * this data.  They do better as radii shrink, so it tries again, ever more seldom.
 */
static int
filter_with_int8(CknnScan *scan)
{
	int64_t nexact = scan->nexact;
	int64_t nwithin = scan->nwithin;
	int done = 0;

	prepare(scan, &scan->int8);
	while (done < scan->topk->nqueries)
	{
		int64_t npairs;

		cknn_host_check_interrupts();
		sift_panel(scan, done);
		done += CKNN_PANEL;
		npairs = (int64_t) CKNN_MIN(done, scan->topk->nqueries) * scan->nrows;
		if (scan->nexact - nexact >
			npairs / TOLERATED_SHARE +
				(1 + TOLERATED_MULTIPLE) * (scan->nwithin - nwithin))
		{
			scan->int8_from = 2 * scan->ntiles;
			break;
		}
	}
	return done;
}

static void
filter_with_blas(CknnScan *scan, int first)
{
	const CknnSketch *queries = &scan->blas.queries;
	const CknnSketch *rows = &scan->blas.rows;
	int ndims = scan->space->ndims;

	/* sift() reads a whole panel, even past the last query. */
	if (!scan->blas.has_queries)
		memset(scan->dots, 0, sizeof(float) * BLAS_QUERIES * scan->capacity);
	prepare(scan, &scan->blas);

	for (; first < scan->topk->nqueries; first += BLAS_QUERIES)
	{
		int count = CKNN_MIN(BLAS_QUERIES, scan->topk->nqueries - first);

		cknn_blas_dots(rows->values, scan->nrows,
					   queries->values + (size_t) first * ndims, count, ndims,
					   scan->dots);
		for (int panel = 0; panel < count; panel += CKNN_PANEL)
		{
			CknnBounds bounds = cknn_sketch_from(queries, first + panel).bounds;

			cknn_host_check_interrupts();
			for (int slot = 0; slot < scan->nrows; slot++)
				rescore(scan, slot, first + panel,
						scan->space->kernel.routines->sift(
							scan->dots + (size_t) slot * count + panel, bounds,
							rows->set.bounds.reach[slot],
							rows->set.bounds.offset[slot]));
		}
	}
}

void
cknn_scan_flush(CknnScan *scan)
{
	int stride = scan->nrows % VISIT_STRIDE == 0 ? 1 : VISIT_STRIDE;
	int done = 0;

	if (scan->nrows == 0)
		return;
	for (int slot = 0; slot < scan->nrows; slot++)
		scan->visits[slot] = slot * stride % scan->nrows;

	if (++scan->ntiles >= scan->int8_from &&
		scan->space->kernel.filter == CKNN_FILTER_INT8)
		done = filter_with_int8(scan);
	if (done < scan->topk->nqueries)
		filter_with_blas(scan, done);

	for (int row = 0; row < scan->nrows; row++)
		cknn_row_release(scan->topk->methods, scan->rows[row]);
	scan->nrows = 0;
}

static void
add_unfiltered(CknnScan *scan, const float *vector, CknnMakeRow make_row, void *arg)
{
	CknnRow *row = NULL;

	for (int query = 0; query < scan->topk->nqueries; query++)
	{
		double distance = cknn_distance(scan->space, query_vector(scan, query), vector);

		if (distance > cknn_topk_radius(scan->topk, query))
			continue;
		if (row == NULL)
			row = make_row(arg);
		cknn_topk_offer(scan->topk, query, distance, row);
	}
	scan->nexact += scan->topk->nqueries;
	if (row != NULL)
		cknn_row_release(scan->topk->methods, row);
}

void
cknn_scan_add(CknnScan *scan, const float *vector, CknnMakeRow make_row, void *arg)
{
	size_t ndims = scan->space->ndims;

	if (scan->capacity == 0)
	{
		add_unfiltered(scan, vector, make_row, arg);
		return;
	}
	memcpy(scan->vectors + scan->nrows * ndims, vector, ndims * sizeof(float));
	scan->rows[scan->nrows++] = make_row(arg);
	if (scan->nrows == scan->capacity)
		cknn_scan_flush(scan);
}

int64_t
cknn_scan_nexact(const CknnScan *scan)
{
	return scan->nexact;
}
