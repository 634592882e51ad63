/*
 * route_fetch.c
 *		The route that reads a few rows and measures them itself.
 *
 * Setting up the search aggregate, and packing its request and its result, take longer
 * than a scan of a small model does.  To the user this is a scan like any other.
 */
#include "postgres.h"

#include "knn/flat.h"
#include "pg/guc.h"
#include "search/route.h"
#include "search/scoped.h"

/* The limits of this route.  On more rows, the aggregate or an index is faster. */
#define MAX_ROWS 100
#define MAX_READ_NS 20000
#define MAX_RELATIONS 8

typedef struct Measurer
{
	CknnRowType type;
	MemoryContext context;
	CknnSpace space;
	CknnTopK topk;
	CknnFlatScan *scan;
	const Datum *current;
	int64 nrows;
	bool is_too_long; /* the scan refuses such rows */
} Measurer;

static double
estimate_ns(CknnBlock *block)
{
	CknnPredictor *predictor = block->predictor;
	CknnPrepared *prepared;

	/* Planning for every scope, or on many partitions, costs more than this saves. */
	if (block->count > 1 || predictor->layout.shards.count > 0 ||
		list_length(predictor->layout.relations) > MAX_RELATIONS ||
		cknn_scoped_has_own_plan(predictor, block->queries->scope))
		return CKNN_NEVER_NS;
	prepared = block->fetch = cknn_scoped_prepare_matches(predictor, block->queries);
	if (prepared->outline.nrows > MAX_ROWS ||
		prepared->outline.unordered_ns > MAX_READ_NS ||
		cknn_prepared_nworkers(prepared) > 0)
		return CKNN_NEVER_NS;
	return CKNN_FREE_NS;
}

static CknnRow *
make_current_row(void *arg, int number)
{
	Measurer *measurer = arg;

	return cknn_row_make(&measurer->type, measurer->current, measurer->context);
}

static bool
measure_row(TupleTableSlot *slot, void *arg)
{
	Measurer *measurer = arg;
	const CknnVector *vector =
		cknn_row_read(&measurer->type, slot, measurer->space.ndims);

	if (vector == NULL)
		return true;
	measurer->current = slot->tts_values;
	measurer->nrows++;
	cknn_flat_add(measurer->scan, 0, vector->values, NULL, make_current_row, measurer);
	measurer->is_too_long =
		measurer->type.live_nbytes > cknn_row_limit_nbytes(measurer->topk.k, 1);
	return !measurer->is_too_long;
}

static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	const CknnModel *model = block->predictor->model;
	const CknnQuery *query = block->queries;
	Measurer measurer = {
		block->predictor->row_type,
		CurrentMemoryContext,
		{cknn_kernel, model->metric, model->power, cknn_vector_ndims(query->vector)}};

	measurer.type.live_nbytes = 0;
	cknn_topk_init(&measurer.topk, &measurer.type.methods, 1, block->k,
				   block->max_distance);
	measurer.scan = cknn_flat_begin_plain(&measurer.space, query->vector->values,
										  &measurer.topk, 0);
	cknn_prepared_run(block->fetch, cknn_scoped_values(block->predictor, query, 0),
					  measure_row, &measurer);
	if (measurer.is_too_long)
		return CKNN_GAVE_WAY;

	cknn_flat_flush(measurer.scan);
	block->stats->rows_scanned += measurer.nrows;
	block->stats->exact_distances += cknn_flat_nexact(measurer.scan);
	block->nscans++;
	cknn_block_answer(block, cknn_ranked_neighbors(&measurer.topk, 0));
	return CKNN_ANSWERED;
}

const CknnRoute cknn_fetch_route = {
	.name = "scan", .estimate_ns = estimate_ns, .search = search};
