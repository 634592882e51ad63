/*
 * scan.c
 *		The exact k nearest of a stream of rows, for a block of queries.
 *
 * Rows collect in a buffer.  In very few dimensions, tree.c searches it.  Otherwise
 * pairs go through sieve.c, in one of two orders.  tile.c tests every pair, each time
 * that the buffer gains a tile.  guide.c waits until the buffer is full, and skips most
 * pairs, where the data allows that.
 */
#include "core/scan.h"

#include "core/guide.h"
#include "core/host.h"
#include "core/tile.h"
#include "core/tree.h"

/* With fewer queries, sketching a row costs more than its exact distances. */
#define MIN_FILTERED_QUERIES 4

#define MAX_TILED_ROWS (64 * CKNN_MAX_TILE_ROWS)
#define MAX_BUFFERED_ROWS 65536

/*
 * A scan that shares its stream first searches when it has FIRST_PART of its expected
 * rows, and then after each LATER_PART: see is_full().
 */
#define FIRST_PART 0.7
#define LATER_PART 0.0625
#define MIN_SHARED_ROWS 2048

/* The memory that a filter needs however few rows it holds: a frame and one panel */
#define OVERHEAD_NBYTES(ndims) ((size_t) (16 + CKNN_PANEL) * (ndims))

struct CknnScan
{
	const CknnSpace *space;
	const float *queries;
	CknnTopK *topk;
	const CknnGate *gate; /* may be NULL */
	int64_t nexact;		  /* without a sieve */

	CknnSieve sieve;
	CknnBuffer buffer;
	int capacity;		/* 0 if rows are measured as they come */
	int tiled_capacity; /* the capacity once tiles take over */
	int tile_capacity;
	double share; /* of the stream's rows; infinite if they are all this scan's */
	double nflushed;

	bool uses_tree;
	CknnGuide *guide; /* NULL until the first flush */
	CknnTile *tile;	  /* NULL until tiles take over, which is for good */
	int nfiltered;	  /* the buffer's rows that have been in a tile */
};

size_t
cknn_scan_query_nbytes(int ndims, int k, double max_distance)
{
	return sizeof(float) * ndims + 2 * cknn_sketch_codes_nbytes(ndims) +
		   cknn_guide_vector_nbytes(ndims) + sizeof(CknnShortlist) + sizeof(CknnHeap) +
		   sizeof(CknnCandidateRow) * cknn_shortlist_capacity(k) +
		   sizeof(float) * cknn_shortlist_max_highs(k) +
		   sizeof(CknnHit) * cknn_topk_first_capacity(k, max_distance);
}

static void
use_tiles(CknnScan *scan)
{
	scan->tile = cknn_tile_create(&scan->sieve, scan->tile_capacity);
	scan->capacity = scan->tiled_capacity;
}

/* Sets the capacities, unless the memory is too little for a filter. */
static void
prepare_sieve(CknnScan *scan, size_t row_nbytes, size_t buffer_nbytes)
{
	const CknnTopK *topk = scan->topk;
	int ndims = scan->space->ndims;
	size_t codes_nbytes = cknn_sketch_codes_nbytes(ndims);
	size_t slot_nbytes = sizeof(float) * (ndims + CKNN_BLAS_QUERIES) + codes_nbytes;
	size_t spare_nbytes =
		buffer_nbytes - CKNN_MIN(buffer_nbytes, OVERHEAD_NBYTES(ndims));
	size_t tile = CKNN_MIN(spare_nbytes / 2 / slot_nbytes, CKNN_MAX_TILE_ROWS);
	size_t guided = (spare_nbytes - tile * slot_nbytes) /
					(row_nbytes + codes_nbytes + cknn_guide_vector_nbytes(ndims));

	/*
	 * Limit the buffer by the number of hits wanted.  A longer buffer saves some exact
	 * distances, but with few queries that is less than the cost of touching new
	 * memory.
	 */
	size_t tiled =
		CKNN_MIN(CKNN_MAX(guided, tile),
				 CKNN_MIN(MAX_TILED_ROWS, tile + (size_t) topk->nqueries * topk->k));

	if (tile < 2)
		return;
	scan->tile_capacity = (int) tile;
	scan->tiled_capacity = (int) (tiled - tiled % tile);
	cknn_sieve_init(&scan->sieve, scan->space, scan->queries, scan->topk, &scan->buffer,
					(int) tile);
	scan->sieve.gate = scan->gate;
	if (scan->gate == NULL && tile >= CKNN_GUIDE_SLOTS && guided >= tile &&
		cknn_guide_may_pay(&scan->sieve))
		scan->capacity = (int) CKNN_MIN(guided, MAX_BUFFERED_ROWS);
	else
		use_tiles(scan);
}

CknnScan *
cknn_scan_begin(const CknnSpace *space, const float *queries, CknnTopK *topk,
				const CknnGate *gate, size_t buffer_nbytes)
{
	CknnScan *scan = CKNN_ALLOC(CknnScan, 1);
	size_t ndims = space->ndims;
	size_t nconditions = gate != NULL ? cknn_gate_nconditions(gate) : 0;
	size_t row_nbytes = sizeof(float) * (ndims + nconditions) + sizeof(CknnRow *);

	*scan = (CknnScan){space, queries, topk, gate, .share = INFINITY};
	scan->uses_tree = gate == NULL && cknn_tree_pays(space, topk->nqueries);
	if (scan->uses_tree)
		scan->capacity = (int) CKNN_MIN(
			buffer_nbytes / (row_nbytes + CKNN_TREE_ROW_NBYTES), MAX_BUFFERED_ROWS);
	else if (space->kernel.filter != CKNN_FILTER_NONE &&
			 cknn_metric_uses_dots(space->metric) &&
			 topk->nqueries >= MIN_FILTERED_QUERIES)
		prepare_sieve(scan, row_nbytes, buffer_nbytes);
	if (scan->capacity > 0)
		scan->buffer =
			(CknnBuffer){0, cknn_host_alloc(scan->capacity, sizeof(float) * ndims),
						 CKNN_ALLOC(CknnRow *, scan->capacity),
						 CKNN_ALLOC(int32_t, scan->capacity * nconditions)};
	return scan;
}

void
cknn_scan_share(CknnScan *scan, double nrows)
{
	scan->share = nrows;
}

/*
 * Whether to search the buffer now.  Rows fill it far faster than they are searched, so
 * in a parallel scan the first process to start could take them all.  Each process
 * therefore stops to search at most of its share, and then after small parts.
 */
static bool
is_full(const CknnScan *scan)
{
	int nrows = scan->buffer.nrows;

	return nrows == scan->capacity ||
		   (scan->tile == NULL && nrows >= MIN_SHARED_ROWS &&
			nrows >= LATER_PART * scan->share &&
			nrows >= FIRST_PART * scan->share - scan->nflushed);
}

static void
filter_tiles(CknnScan *scan)
{
	while (scan->nfiltered < scan->buffer.nrows && !scan->topk->room->ran_out)
	{
		int count = CKNN_MIN(scan->buffer.nrows - scan->nfiltered, scan->tile_capacity);

		cknn_tile_filter(scan->tile, scan->nfiltered, count);
		scan->nfiltered += count;
	}
}

static void
flush_sieve(CknnScan *scan)
{
	if (scan->tile == NULL && scan->guide == NULL)
	{
		scan->guide = cknn_guide_create(&scan->sieve, scan->capacity);
		if (scan->guide == NULL)
			use_tiles(scan);
	}
	if (scan->tile != NULL)
	{
		filter_tiles(scan);
		cknn_sieve_decide(&scan->sieve, 0, scan->topk->nqueries);
	}
	else if (!cknn_guide_search(scan->guide))
		use_tiles(scan);
}

void
cknn_scan_flush(CknnScan *scan)
{
	CknnBuffer *buffer = &scan->buffer;

	if (buffer->nrows == 0)
		return;
	if (scan->uses_tree)
		scan->nexact +=
			cknn_tree_search(scan->space, scan->queries, scan->topk, buffer);
	else
		flush_sieve(scan);
	for (int row = 0; row < buffer->nrows; row++)
		cknn_row_release(scan->topk->methods, buffer->rows[row]);
	scan->nflushed += buffer->nrows;
	buffer->nrows = scan->nfiltered = 0;
}

static const float *
query_vector(const CknnScan *scan, int query)
{
	return scan->queries + (size_t) query * scan->space->ndims;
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
	CknnBuffer *buffer = &scan->buffer;
	size_t ndims = scan->space->ndims;

	if (scan->gate != NULL && !cknn_gate_may_admit(scan->gate, ranks))
		return;
	if (scan->capacity == 0)
	{
		add_unfiltered(scan, vector, ranks, make_row, arg);
		return;
	}
	CKNN_ASSERT(buffer->nrows < scan->capacity);
	memcpy(buffer->vectors + buffer->nrows * ndims, vector, ndims * sizeof(float));
	if (scan->gate != NULL)
	{
		size_t nconditions = cknn_gate_nconditions(scan->gate);

		memcpy(buffer->ranks + buffer->nrows * nconditions, ranks,
			   sizeof(int32_t) * nconditions);
	}
	buffer->rows[buffer->nrows++] = make_row(arg);
	if (is_full(scan))
		cknn_scan_flush(scan);
	else if (scan->tile != NULL &&
			 buffer->nrows - scan->nfiltered == scan->tile_capacity)
		filter_tiles(scan);
}

int64_t
cknn_scan_nexact(const CknnScan *scan)
{
	return scan->nexact + scan->sieve.nexact;
}
