/*
 * route_scan.c
 *		The route that passes every row through the search aggregate.
 *
 * It takes the rows' vectors from an index that keeps them whole, where that pays.
 */
#include "postgres.h"

#include "pg/guc.h"
#include "pg/planning.h"
#include "search/aggregation.h"
#include "search/route.h"

/* Beyond what the plan counts: starting the executor, and passing it one row */
#define START_NS 10000
#define ROW_NS 50

/* The call that computes or detoasts a row's vector, whatever its length */
#define VECTOR_CALL_NS 100

/* Past so many queries, a block skips most of its pairs. */
#define SKIPPING_QUERIES 1000
#define UNSKIPPED_SHARE 0.4

/*
 * The aggregation's own pair_ns is higher: it assumes exact distances, so as to err
 * toward using workers.
 */
double
cknn_scan_pair_ns(const CknnBlock *block)
{
	double nskipping = Max(block->count - SKIPPING_QUERIES, 0);

	return cknn_kernel.pair_ns_per_dim * cknn_vector_ndims(block->queries->vector) *
		   (1 - (1 - UNSKIPPED_SHARE) * nskipping / block->count);
}

static double
aggregation_ns(const CknnBlock *block, const CknnAggregation *aggregation)
{
	const CknnPrepared *prepared = aggregation->prepared;
	const CknnOutline *outline = &prepared->outline;
	double row_ns =
		ROW_NS + prepared->row_ns +
		(block->predictor->vector_ns > 0 && !aggregation->takes_vectors ? VECTOR_CALL_NS
																		: 0);

	if (aggregation->row_nqueries > 1)
		row_ns -= aggregation->row_nqueries *
				  Max(aggregation->pair_ns - cknn_scan_pair_ns(block), 0);
	return START_NS +
		   cknn_planning_shared_ns(outline->unordered_ns + outline->nrows * row_ns,
								   cknn_prepared_nworkers(prepared));
}

static CknnAggregation *
make_aggregation(const CknnBlock *block, bool takes_vectors)
{
	CknnAggregation *aggregation = palloc(sizeof(CknnAggregation));

	*aggregation = (CknnAggregation){block->predictor, block->queries, block->count,
									 .range_plan = {block->predictor->fit_indexes},
									 .takes_vectors = takes_vectors};
	if (takes_vectors)
		aggregation->ranges =
			cknn_range_queries_create(0, cknn_vector_ndims(block->queries->vector));
	if (!cknn_aggregation_prepare(aggregation))
		elog(ERROR, "block has too many scopes");
	return aggregation;
}

/* The index is read in full, so another way may be better if few rows are wanted. */
static CknnAggregation *
prepare(CknnBlock *block)
{
	const CknnModel *model = block->predictor->model;

	if (block->scan != NULL)
		return block->scan;
	block->scan = make_aggregation(block, block->predictor->has_whole_vectors);
	if (block->scan->takes_vectors &&
		(model->scope != NULL || model->match != NIL || model->filter != NULL ||
		 block->scan->prepared->reads_settings))
	{
		CknnAggregation *plain = make_aggregation(block, false);

		if (aggregation_ns(block, plain) < aggregation_ns(block, block->scan))
			block->scan = plain;
	}
	return block->scan;
}

static double
estimate_ns(CknnBlock *block)
{
	return aggregation_ns(block, prepare(block));
}

static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	CknnAggregation *aggregation = prepare(block);
	bool did_fit;

	Assert(aggregation->queries == block->queries);
	did_fit = cknn_aggregation_run(aggregation, block);
	if (aggregation->takes_vectors && aggregation->ranges->gave_way)
	{
		aggregation = make_aggregation(block, false);
		did_fit = cknn_aggregation_run(aggregation, block);
	}
	if (!did_fit)
		return CKNN_TOO_MANY;
	cknn_aggregation_answer(aggregation, block);
	block->nscans++;
	block->took_vectors = aggregation->takes_vectors;
	return CKNN_ANSWERED;
}

const CknnRoute cknn_scan_route = {
	.name = "scan", .estimate_ns = estimate_ns, .search = search};
