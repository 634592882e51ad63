/*
 * index_batch.c
 *		Answering many queries through an index, with each page read once for all.
 *
 * A short search gives each query k rows that pass its conditions.  Their distance is
 * the radius of a ball that holds its true neighbors.  The search aggregate then runs
 * as in a scan, but on just the rows that may be in those balls, so the answers are a
 * scan's.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "index/budget.h"
#include "pg/guc.h"
#include "pg/planning.h"
#include "search/aggregation.h"
#include "search/index_batch.h"
#include "search/index_order.h"

/* The balls that are found first, to estimate the cost of all */
#define NSAMPLED 8

/* The clusters that are searched for a ball's radius */
#define BALL_PROBES 1

/* A ball holds about this many times the rows that are wanted. */
#define BALL_EXCESS 4

/* Planning the aggregate's statement, for each index */
#define PLANNING_NS 200000

/*
 * Multiples of the route's allowance.  Sharing is tried if its estimate is within the
 * first, and gives way at the second.  Both exceed 1, since an estimate from a sample
 * needs less room for error than route.c leaves.
 */
#define ESTIMATE_FACTOR 1.6
#define LIMIT_FACTOR 2.2

/* The block's first queries, which have one scope, on their way to sharing pages */
typedef struct Sharing
{
	CknnOrdered ordered;
	int count;
	const CknnQuery **queries; /* those that have vectors */
	CknnAggregation aggregation;
	double share_ns; /* of the allowance, for each query */
	int nfound;		 /* balls */
} Sharing;

/* A view is refused, since it could read the indexed table more than once. */
bool
cknn_sharing_is_possible(const CknnBlock *block, int count)
{
	const CknnPredictor *predictor = block->predictor;
	int ndims = cknn_vector_ndims(block->queries->vector);

	return predictor->layout.nshards == 0 &&
		   get_rel_relkind(predictor->model->source) != RELKIND_VIEW &&
		   count * cknn_range_query_nbytes(ndims) <= cknn_work_mem_nbytes() / 4 &&
		   sizeof(float) * ndims * count <= CKNN_MAX_REQUEST_NBYTES / 4;
}

/* Returns false once the searches have used their own shares and a few more. */
static bool
find_ball(Sharing *sharing, int number, MemoryContext scratch)
{
	CknnOrdered *ordered = &sharing->ordered;
	CknnRangePlan *plan = &sharing->aggregation.range_plan;
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool is_found;

	ordered->row_type.live_nbytes = 0;
	is_found = cknn_ordered_search(ordered, sharing->queries[number],
								   (++sharing->nfound + NSAMPLED) * sharing->share_ns);
	MemoryContextSwitchTo(caller);
	if (is_found)
	{
		sharing->aggregation.ranges->radii[number] =
			cknn_topk_radius(&ordered->topk, 0);
		if (!equal(ordered->indexes, plan->indexes))
			plan->indexes = list_concat_unique_oid(plan->indexes, ordered->indexes);
	}
	MemoryContextReset(scratch);
	return is_found;
}

/* The sample's balls have the numbers that are multiples of the step. */
static double
estimate_sharing_ns(Sharing *sharing, int step)
{
	const CknnBlock *block = sharing->ordered.block;
	CknnRangeQueries *ranges = sharing->aggregation.ranges;
	CknnRangePlan *plan = &sharing->aggregation.range_plan;
	CknnRangeQueries *sample =
		cknn_range_queries_create(sharing->nfound, ranges->ndims);
	CknnOutline outline = {0};
	ListCell *cell;

	for (int i = 0; i < sample->count; i++)
	{
		sample->radii[i] = ranges->radii[(Size) i * step];
		memcpy(cknn_range_queries_vector(sample, i),
			   cknn_range_queries_vector(ranges, i * step),
			   sizeof(float) * ranges->ndims);
	}
	plan->nrows = (double) ranges->count * BALL_EXCESS *
				  cknn_topk_first_capacity(block->k, block->max_distance);
	plan->total_ns = plan->nrows * ranges->row_ns;
	foreach(cell, plan->indexes)
		plan->total_ns +=
			cknn_range_queries_estimate_ns(sample, ranges->count, lfirst_oid(cell));

	outline.cost = plan->total_ns / CKNN_COST_UNIT_NS;
	return sharing->ordered.spent_ns / sample->count * ranges->count +
		   (double) PLANNING_NS * list_length(plan->indexes) +
		   cknn_planning_shared_ns(plan->total_ns, cknn_planning_nworkers(&outline, 0));
}

/* Returns false unless sharing pages should pay. */
static bool
find_balls(Sharing *sharing)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn ball",
												  ALLOCSET_DEFAULT_SIZES);
	int step = (sharing->count + NSAMPLED - 1) / NSAMPLED;
	bool pays = true;

	for (int i = 0; pays && i < sharing->count; i += step)
		pays = find_ball(sharing, i, scratch);
	pays = pays && estimate_sharing_ns(sharing, step) <=
					   ESTIMATE_FACTOR * sharing->count * sharing->share_ns;
	for (int i = 0; pays && i < sharing->count; i++)
		pays = i % step == 0 || find_ball(sharing, i, scratch);
	MemoryContextDelete(scratch);
	return pays;
}

static Sharing
begin_sharing(CknnBlock *block, int count, double share_ns)
{
	int ndims = cknn_vector_ndims(block->queries->vector);
	CknnRangeQueries *ranges = cknn_range_queries_create(count, ndims);
	Sharing sharing = {cknn_ordered_begin(block, BALL_PROBES),
					   count,
					   palloc(sizeof(CknnQuery *) * count),
					   {block->predictor, block->queries, .ranges = ranges},
					   share_ns};

	for (int i = 0; i < count;)
	{
		const CknnQuery *query = &block->queries[sharing.aggregation.count++];

		if (query->vector == NULL)
			continue;
		memcpy(cknn_range_queries_vector(ranges, i), query->vector->values,
			   sizeof(float) * ndims);
		sharing.queries[i++] = query;
	}
	ranges->row_ns = cknn_fetch_ns(ndims) + block->predictor->vector_ns +
					 count * cknn_scan_pair_ns(block);
	return sharing;
}

static CknnOutcome
answer(CknnBlock *block, Sharing *sharing)
{
	CknnAggregation *aggregation = &sharing->aggregation;

	aggregation->ranges->allowance_ns =
		LIMIT_FACTOR * sharing->count * sharing->share_ns - sharing->ordered.spent_ns;
	if (!cknn_aggregation_run(aggregation, block->k, block->max_distance,
							  block->row_budget_kb, block->stats))
		return CKNN_TOO_MANY;
	sharing->ordered.spent_ns += aggregation->range_plan.total_ns;
	if (aggregation->ranges->gave_way)
		return CKNN_GAVE_WAY;
	for (int i = 0; i < sharing->count; i++)
		cknn_block_answer(block, cknn_ranked_neighbors(&aggregation->topk, i));
	return CKNN_ANSWERED;
}

/*
 * Frees everything but the answers, since a block may have many scopes, each with its
 * own plan.
 */
CknnOutcome
cknn_sharing_search(CknnBlock *block, int count, double share_ns, double *spent_ns)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn sharing",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Sharing sharing = begin_sharing(block, count, share_ns);
	bool is_ready =
		find_balls(&sharing) && cknn_aggregation_prepare(&sharing.aggregation);
	CknnOutcome outcome;

	MemoryContextSwitchTo(caller);
	outcome = is_ready ? answer(block, &sharing) : CKNN_GAVE_WAY;
	*spent_ns += sharing.ordered.spent_ns;
	MemoryContextDelete(context);
	return outcome;
}
