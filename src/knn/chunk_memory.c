/*
 * chunk_memory.c
 *		How large a chunk should be, and where its arrays lie.
 */
#include "knn/chunk_memory.h"

#include "knn/candidate_filter.h"

/*
 * A longer chunk saves exact distances, since fewer early hits are displaced.  But a
 * page of new memory, and above all of shared memory, takes as long as dozens of those.
 * So a chunk gets NBYTES_PER_HIT for each hit that is wanted.
 */
#define NBYTES_PER_HIT 32
#define MAX_ROWS 65536

/*
 * It gets more if it would take many chunks anyway, or if they would be short for each
 * process or part.
 */
#define MANY_CHUNKS 128
#define SHORT_ROWS 4096
#define ROWS_PER_PROCESS 1024
#define ROWS_PER_PART 2048

/*
 * A chunk has at most this many times the rows that were guessed.  Shared memory costs
 * time even if it is not used.
 */
#define GUESS_FACTOR 8
#define SHARED_GUESS_FACTOR 1.1

#define MAX_FLOAT_ROWS 384

/* The memory that a filter needs however few rows it holds: a frame and one panel */
#define OVERHEAD_NBYTES(ndims) ((size_t) (16 + CKNN_PANEL) * (ndims))

/* What a process needs for each row: its pointer, and some room for seeds */
#define PRIVATE_ROW_NBYTES (sizeof(CknnRow *) + sizeof(int))

size_t
cknn_chunks_query_nbytes(int ndims, int k, double max_distance, int nqueries)
{
	size_t kept =
		sizeof(CknnHeap) + sizeof(CknnHit) * cknn_topk_first_capacity(k, max_distance) +
		2 * cknn_quantized_codes_nbytes(ndims) + sizeof(float) * ndims +
		sizeof(CknnBoxPoint) + CKNN_MAX_PREFIX_DIMS + sizeof(CknnCandidateList);

	return kept * nqueries +
		   cknn_filter_list_nbytes(k) * CKNN_MIN(nqueries, CKNN_TEAM_QUERIES);
}

static bool
can_filter(const CknnSpace *space)
{
	return space->kernel.filter != CKNN_FILTER_NONE &&
		   cknn_metric_uses_dots(space->metric);
}

bool
cknn_chunks_have_tree(const CknnQuerySet *queries, int nqueries)
{
	return queries->nconditions == 0 && cknn_tree_pays(&queries->space, nqueries);
}

int
cknn_chunks_largest_part(const CknnQuerySet *queries)
{
	int largest = 0;

	for (int i = 0; i < queries->nparts; i++)
		largest = CKNN_MAX(largest, queries->counts[i]);
	return largest;
}

bool
cknn_chunks_are_needless(const CknnQuerySet *queries)
{
	int largest = cknn_chunks_largest_part(queries);

	return !cknn_chunks_have_tree(queries, largest) &&
		   (!can_filter(&queries->space) || largest < CKNN_MIN_FILTERED_QUERIES);
}

bool
cknn_chunks_is_large(const CknnQuerySet *queries, const CknnChunkPlan *plan,
					 int nqueries)
{
	return cknn_chunks_have_tree(queries, nqueries) ||
		   (plan->may_prune && cknn_part_may_prune(&queries->space, nqueries));
}

CknnChunkMemory
cknn_chunks_lay_out(const CknnQuerySet *queries, const CknnChunkPlan *plan,
					void *memory)
{
	const CknnSpace *space = &queries->space;
	int prefix_dims = plan->may_prune ? cknn_part_prefix_dims(space) : 0;
	size_t capacity = plan->capacity;
	int nqueries = queries->topk->nqueries;
	CknnArena arena = {memory};
	CknnChunkMemory laid = {0};
	int nslots;

	for (int i = 0; i < queries->nparts; i++)
		laid.nlarge += cknn_chunks_is_large(queries, plan, queries->counts[i]);

	/* A large part starts a block of points, and ends with slots to spare. */
	nslots =
		plan->capacity + laid.nlarge * (2 * CKNN_BOX_POINTS + CKNN_TREE_SPARE_SLOTS);

	laid.shared = CKNN_TAKE(&arena, CknnChunkState, 1);
	laid.parts = CKNN_TAKE(&arena, CknnSharedPart, queries->nparts);
	laid.large = CKNN_TAKE(&arena, int, laid.nlarge);
	laid.order = CKNN_TAKE(&arena, int, nqueries);
	laid.is_owned = CKNN_TAKE(&arena, bool, queries->nparts + nqueries / CKNN_PANEL);
	laid.stretches =
		CKNN_TAKE(&arena, CknnSpan, queries->nparts + capacity / CKNN_STRETCH_ROWS);
	laid.vectors = CKNN_TAKE(&arena, float, capacity * space->ndims);
	laid.ranks = CKNN_TAKE(&arena, int32_t, capacity * queries->nconditions);
	laid.part_of = CKNN_TAKE(&arena, int, capacity);
	laid.numbers = CKNN_TAKE(&arena, int, nslots);
	laid.spreads =
		CKNN_TAKE(&arena, CknnRankRange, (size_t) nslots * queries->nconditions);
	if (plan->float_rows > 0 && space->kernel.filter == CKNN_FILTER_INT8)
		laid.codes =
			cknn_quantized_place(&arena, space->ndims, nslots, prefix_dims > 0);
	if (prefix_dims > 0)
		laid.prefixes = cknn_quantized_place(&arena, prefix_dims, nslots, false);
	if (plan->may_prune)
	{
		laid.columns = cknn_arena_take(&arena, laid.nlarge,
									   sizeof(float) * cknn_rotation_nfloats(space));
		laid.points =
			cknn_arena_take(&arena, nslots, sizeof(float) * (cknn_box_dims(space) + 1));
	}
	if (cknn_chunks_have_tree(queries, cknn_chunks_largest_part(queries)))
		laid.trees = cknn_tree_place(&arena, nslots);
	laid.nbytes = arena.nbytes;
	return laid;
}

static size_t
measure_plan(const CknnQuerySet *queries, CknnChunkPlan plan, int capacity)
{
	plan.capacity = capacity;
	return cknn_chunks_lay_out(queries, &plan, NULL).nbytes;
}

CknnChunkPlan
cknn_chunks_plan(const CknnQuerySet *queries, int nprocesses, double nrows,
				 size_t own_nbytes, size_t max_nbytes)
{
	const CknnSpace *space = &queries->space;
	size_t float_nbytes = sizeof(float) * (space->ndims + CKNN_BLAS_QUERIES);
	size_t spare_nbytes =
		max_nbytes - CKNN_MIN(max_nbytes, OVERHEAD_NBYTES(space->ndims));
	int float_rows = (int) CKNN_MIN(spare_nbytes / 4 / float_nbytes, MAX_FLOAT_ROWS);
	int largest = cknn_chunks_largest_part(queries);
	double nhits = (double) queries->topk->nqueries * queries->topk->k;
	CknnChunkPlan plan = {nprocesses};
	size_t fixed_nbytes;
	size_t row_nbytes;
	double wanted;

	if (can_filter(space) && largest >= CKNN_MIN_FILTERED_QUERIES && float_rows > 0)
	{
		plan.float_rows = float_rows;
		max_nbytes = spare_nbytes - float_rows * float_nbytes;
		plan.may_prune = queries->nconditions == 0 && float_rows == MAX_FLOAT_ROWS &&
						 !cknn_chunks_have_tree(queries, largest) &&
						 cknn_part_may_prune(space, largest);
	}

	fixed_nbytes = measure_plan(queries, plan, 0);
	row_nbytes = (measure_plan(queries, plan, MAX_ROWS) - fixed_nbytes) / MAX_ROWS +
				 PRIVATE_ROW_NBYTES + own_nbytes;
	wanted = fmax(NBYTES_PER_HIT * nhits / (double) row_nbytes,
				  fmin(MAX_FLOAT_ROWS + nhits, SHORT_ROWS));
	wanted = fmax(wanted, fmax(nrows / MANY_CHUNKS,
							   fmax((nprocesses - 1) * ROWS_PER_PROCESS,
									(queries->nparts - 1.0) * ROWS_PER_PART)));

	if (nprocesses > 1 || nrows > 0)
		wanted = fmin(
			wanted, fmax((nprocesses > 1 ? SHARED_GUESS_FACTOR : GUESS_FACTOR) * nrows +
							 nprocesses * CKNN_MAX_SLAB_ROWS,
						 SHORT_ROWS));
	plan.capacity = (int) CKNN_MAX(
		CKNN_MIN((size_t) fmin(wanted, MAX_ROWS),
				 (max_nbytes - CKNN_MIN(max_nbytes, fixed_nbytes)) / row_nbytes),
		1);
	plan.nbytes = measure_plan(queries, plan, plan.capacity);
	return plan;
}
