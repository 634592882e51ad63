/*
 * scan.c
 *		The exact k nearest of a stream of rows, for a block of queries.
 *
 * Rows collect in a tile that fits the cache.  A filter compares the tile with the
 * queries and discards the pairs that are provably farther apart than the query's k-th
 * distance so far.  The rest get an exact distance, and only that decides.
 */
#include "core/scan.h"

#include <string.h>

#include "core/host.h"
#include "core/sketch.h"

/* With fewer queries, sketching a row costs more than its exact distances. */
#define MIN_FILTERED_QUERIES 4

#define MAX_TILE_ROWS 384
#define FIRST_TILE_ROWS 6

/* Queries for each call of sgemm, which must repay its packing of the tile */
#define BLAS_QUERIES (4 * CKNN_PANEL)

struct CknnScan
{
	const CknnSpace *space;
	const float *queries;
	CknnTopK *topk;
	int64_t nexact;

	/* The rest is used only with a filter. */
	CknnFilter filter;
	CknnFrame frame;
	CknnSketch query_sketch;
	CknnSketch row_sketch;
	float *dots;

	int capacity;
	int flush_at;
	int nrows;
	float *vectors;
	CknnRow **rows;
	uint64_t *kept; /* for each row, the queries of one panel that keep it */
};

static double
query_distance(CknnScan *scan, int query, const float *vector)
{
	scan->nexact++;
	return cknn_distance(scan->space,
						 scan->queries + (size_t) query * scan->space->ndims, vector);
}

static void
begin_filter(CknnScan *scan, int capacity)
{
	size_t ndims = scan->space->ndims;
	int nqueries = scan->topk->nqueries;

	scan->filter = scan->space->kernel.filter;
	scan->capacity = capacity;
	scan->flush_at = CKNN_MIN(FIRST_TILE_ROWS, capacity);
	scan->vectors = CKNN_ALLOC(float, (size_t) capacity *ndims);
	scan->rows = CKNN_ALLOC(CknnRow *, capacity);
	scan->kept = CKNN_ALLOC(uint64_t, capacity);

	/* sift() reads a whole panel, even past the last query. */
	scan->dots = CKNN_ALLOC(float, (size_t) capacity *BLAS_QUERIES);
	memset(scan->dots, 0, sizeof(float) * capacity * BLAS_QUERIES);

	cknn_frame_init(&scan->frame, scan->space, scan->queries, nqueries);
	cknn_sketch_init(&scan->row_sketch, &scan->frame, capacity);
	cknn_sketch_init(&scan->query_sketch, &scan->frame, nqueries);
	for (int query = 0; query < nqueries; query++)
		cknn_sketch_set(&scan->query_sketch, query, scan->queries + query * ndims,
						cknn_topk_radius(scan->topk, query));
}

CknnScan *
cknn_scan_begin(const CknnSpace *space, const float *queries, CknnTopK *topk,
				size_t buffer_nbytes)
{
	CknnScan *scan = CKNN_ALLOC(CknnScan, 1);
	size_t row_nbytes = sizeof(float) * (2 * space->ndims + BLAS_QUERIES);
	size_t capacity = CKNN_MIN(buffer_nbytes / row_nbytes, MAX_TILE_ROWS);

	*scan = (CknnScan){.space = space, .queries = queries, .topk = topk};
	if (space->kernel.filter != CKNN_FILTER_NONE &&
		space->metric == CKNN_METRIC_EUCLIDEAN &&
		topk->nqueries >= MIN_FILTERED_QUERIES && capacity > 1)
		begin_filter(scan, (int) capacity);
	return scan;
}

/* Decides the pairs in scan->kept, for the panel that starts at query first. */
static void
rescore_panel(CknnScan *scan, int first)
{
	int count = scan->topk->nqueries - first;
	uint64_t present = count < CKNN_PANEL ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
	uint64_t changed = 0;

	for (int row = 0; row < scan->nrows; row++)
		for (uint64_t bits = scan->kept[row] & present; bits != 0; bits &= bits - 1)
		{
			int member = __builtin_ctzll(bits);
			int query = first + member;
			double distance = query_distance(
				scan, query, scan->vectors + (size_t) row * scan->space->ndims);

			if (distance > cknn_topk_radius(scan->topk, query))
				continue;
			cknn_topk_offer(scan->topk, query, distance, scan->rows[row]);
			changed |= UINT64_C(1) << member;
		}

	for (; changed != 0; changed &= changed - 1)
	{
		int query = first + __builtin_ctzll(changed);

		cknn_sketch_set_radius(&scan->query_sketch, query,
							   cknn_topk_radius(scan->topk, query));
	}
	cknn_host_check_interrupts();
}

static void
filter_with_blas(CknnScan *scan)
{
	const CknnSketch *queries = &scan->query_sketch;
	const CknnSketch *rows = &scan->row_sketch;
	int ndims = scan->space->ndims;

	for (int first = 0; first < scan->topk->nqueries; first += BLAS_QUERIES)
	{
		int count = CKNN_MIN(BLAS_QUERIES, scan->topk->nqueries - first);

		cknn_blas_dots(rows->values, scan->nrows,
					   queries->values + (size_t) first * ndims, count, ndims,
					   scan->dots);
		for (int panel = 0; panel < count; panel += CKNN_PANEL)
		{
			for (int row = 0; row < scan->nrows; row++)
				scan->kept[row] = scan->space->kernel.routines->sift(
					scan->dots + (size_t) row * count + panel,
					cknn_sketch_bounds(queries, first + panel), rows->bounds.reach[row],
					rows->bounds.offset[row]);
			rescore_panel(scan, first + panel);
		}
	}
}

void
cknn_scan_flush(CknnScan *scan)
{
	if (scan->nrows == 0)
		return;

	for (int row = 0; row < scan->nrows; row++)
		cknn_sketch_set(&scan->row_sketch, row,
						scan->vectors + (size_t) row * scan->space->ndims, 0);
	filter_with_blas(scan);

	for (int row = 0; row < scan->nrows; row++)
		cknn_row_release(scan->topk->methods, scan->rows[row]);
	scan->nrows = 0;

	/* Radii shrink only between tiles, and fastest at the start, so tiles start small.
	 */
	scan->flush_at = CKNN_MIN(2 * scan->flush_at, scan->capacity);
}

static void
add_unfiltered(CknnScan *scan, const float *vector, CknnMakeRow make_row, void *arg)
{
	CknnRow *row = NULL;

	for (int query = 0; query < scan->topk->nqueries; query++)
	{
		double distance = query_distance(scan, query, vector);

		if (distance > cknn_topk_radius(scan->topk, query))
			continue;
		if (row == NULL)
			row = make_row(arg);
		cknn_topk_offer(scan->topk, query, distance, row);
	}
	if (row != NULL)
		cknn_row_release(scan->topk->methods, row);
}

void
cknn_scan_add(CknnScan *scan, const float *vector, CknnMakeRow make_row, void *arg)
{
	size_t ndims = scan->space->ndims;

	if (scan->filter == CKNN_FILTER_NONE)
	{
		add_unfiltered(scan, vector, make_row, arg);
		return;
	}
	memcpy(scan->vectors + scan->nrows * ndims, vector, ndims * sizeof(float));
	scan->rows[scan->nrows++] = make_row(arg);
	if (scan->nrows == scan->flush_at)
		cknn_scan_flush(scan);
}

int64_t
cknn_scan_nexact(const CknnScan *scan)
{
	return scan->nexact;
}
