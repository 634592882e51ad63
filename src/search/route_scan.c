/*
 * route_scan.c
 *		The route that passes every row through the search aggregate.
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
	const CknnAggregation *aggregation = prepare(block);
	const CknnPrepared *prepared = aggregation->prepared;
	const CknnOutline *outline = &prepared->outline;
	double row_ns = ROW_NS + prepared->row_ns +
					(block->predictor->vector_ns > 0 ? VECTOR_CALL_NS : 0);

	if (aggregation->row_nqueries > 1)
		row_ns -= aggregation->row_nqueries *
				  Max(aggregation->pair_ns - cknn_scan_pair_ns(block), 0);
	return START_NS +
		   cknn_planning_shared_ns(outline->unordered_ns + outline->nrows * row_ns,
								   cknn_prepared_nworkers(prepared));
}

static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	CknnAggregation *aggregation = prepare(block);

	if (!cknn_aggregation_run(aggregation, block))
		return CKNN_TOO_MANY;
	cknn_aggregation_answer(aggregation, block);
	block->nscans++;
	return CKNN_ANSWERED;
}

const CknnRoute cknn_scan_route = {
	.name = "scan", .estimate_ns = estimate_ns, .search = search};
