/*
 * scan.c
 *		The route that passes every row through the search aggregate.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "route/route.h"
#include "search/aggregation.h"

/* Beyond what the plan counts: starting the executor, and passing it one row */
#define START_NS 10000
#define ROW_NS 50

/* The call that computes or detoasts a row's vector, whatever its length */
#define VECTOR_CALL_NS 100

static CknnAggregation *
prepare(CknnBlock *block)
{
	if (block->scan == NULL)
	{
		block->scan = palloc(sizeof(CknnAggregation));
		*block->scan =
			(CknnAggregation){block->predictor, block->queries, block->count};
		if (!cknn_aggregation_prepare(block->scan))
			elog(ERROR, "block has too many scopes");
	}
	Assert(block->scan->queries == block->queries);
	return block->scan;
}

static double
estimate_ns(CknnBlock *block)
{
	const CknnPrepared *prepared = prepare(block)->prepared;
	const CknnOutline *outline = &prepared->outline;
	int nworkers = cknn_prepared_nworkers(prepared);
	double row_ns = ROW_NS + prepared->row_ns +
					(block->predictor->vector_ns > 0 ? VECTOR_CALL_NS : 0);
	double serial_ns = outline->unordered_ns + outline->nrows * row_ns;

	if (nworkers == 0)
		return START_NS + serial_ns;
	return START_NS + parallel_setup_cost * CKNN_COST_UNIT_NS +
		   serial_ns / (nworkers + parallel_leader_participation);
}

static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	CknnAggregation *aggregation = prepare(block);

	if (!cknn_aggregation_run(aggregation, block->k, block->max_distance,
							  block->row_budget_kb, block->stats))
		return CKNN_TOO_MANY;
	for (int i = 0; i < aggregation->nqueries; i++)
		cknn_block_answer(block, cknn_ranked_neighbors(&aggregation->topk, i));
	block->nscans++;
	return CKNN_ANSWERED;
}

const CknnRoute cknn_scan_route = {
	.name = "scan", .estimate_ns = estimate_ns, .search = search};
