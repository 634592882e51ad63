/*
 * route_index.c
 *		The route that asks an index for the nearest rows.
 *
 * A few queries are searched one by one, by ORDER BY distance.  When a scope has more,
 * they share the index's pages, and each page is read once for all.  A short search
 * gives each query k rows that pass its conditions, and their distance is a radius
 * within which its true neighbors lie.  The search aggregate then runs as in a scan,
 * but on just the rows that may be in those ranges, so the answers are a scan's.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "index/budget.h"
#include "index/entry_scan.h"
#include "model/rows.h"
#include "pg/catalog.h"
#include "pg/guc.h"
#include "pg/planning.h"
#include "search/aggregation.h"
#include "search/request.h"
#include "search/route.h"
#include "search/scoped.h"

/* Sorting a row of a partition that has no index, beyond reading it */
#define SORT_ROW_NS 200

/* Starting and ending the statement, apart from its index scans */
#define STATEMENT_NS 10000

/* The ranges that are found first, to estimate the cost of all */
#define NSAMPLED 8

/* The most searches, one by one, that a batch is judged by */
#define NJUDGED 32

/* The clusters that are searched for a range's radius */
#define RANGE_PROBES 1

/* A range holds about this many times the rows that are wanted. */
#define RANGE_EXCESS 4

/* Planning the aggregate's statement, for each index */
#define PLANNING_NS 200000

/*
 * Multiples of the route's allowance.  A batch goes on if its sample is within the
 * first, and gives way at the second.  Both exceed 1, since an estimate from a sample
 * needs less room for error than route.c leaves.
 */
#define ESTIMATE_FACTOR 1.6
#define LIMIT_FACTOR 2.2

/* A call with more queries is exact even under cknn.probes, and may share pages. */
#define FEW_QUERIES 16

/* When the index is forced, no scan is estimated, so a search counts as this many. */
#define FORCED_NSCANS (1.0 / 256)

/* A search of cached rows takes this share of a scan, so a cache saves the rest. */
#define CACHED_NSCANS (1.0 / 200)

/* Searches for some of a block's queries, one after another */
typedef struct Ordered
{
	CknnBlock *block;
	CknnRowType row_type;
	int probes;		 /* 0 for exact answers */
	double spent_ns; /* by all of them */

	/* Of the latest search */
	const CknnQuery *query;
	CknnTopK topk;
	const List *indexes; /* the OIDs of the indexes that it used */
} Ordered;

typedef struct Collector
{
	CknnRowType *type;
	CknnTopK *topk;
	MemoryContext context;
	CknnEntryScan *direct; /* may be NULL */
	int64 nrows;
	bool is_too_long; /* the scan refuses such rows, or takes fewer queries at once */
} Collector;

/* The block's first queries, which have one scope, on their way to sharing pages */
typedef struct Sharing
{
	Ordered ordered;
	int count;
	const CknnQuery **queries; /* those that have vectors */
	CknnAggregation aggregation;
	double share_ns; /* of the allowance, for each query */
	int nfound;		 /* ranges */
} Sharing;

/*
 * Sorting by id as well would keep PostgreSQL 15 from using the index, so this fetches
 * every row that ties for last place, and the top k chooses among them.
 */
static void
write_statement(CknnStatement *statement, void *arg)
{
	const Ordered *ordered = arg;
	const CknnBlock *block = ordered->block;
	const CknnModel *model = block->predictor->model;

	cknn_rows_begin(statement, model);
	cknn_rows_select(
		statement, model,
		psprintf("%s, %s %s %s", cknn_columns_sql(cknn_rows_fields(model)),
				 cknn_rows_indexed_sql(model),
				 cknn_operator_sql(model->metric == CKNN_METRIC_COSINE ? "<=>" : "<->"),
				 cknn_statement_bind_later(statement, cknn_vector_type())));
	Assert(statement->params->numParams == 1); /* as CknnOutline expects */
	cknn_conditions_restrict(statement, &block->predictor->conditions,
							 cknn_conditions_nbound(ordered->query->operands));
	cknn_scoped_restrict(statement, block->predictor, ordered->query->scope);
	appendStringInfo(&statement->sql, " ORDER BY %d FETCH FIRST %d ROWS WITH TIES",
					 block->predictor->row_type.nfields + 1, block->k);
	statement->is_serial = true;
}

/* See index/entry_scan.c. */
static void
write_direct(CknnStatement *statement, void *arg)
{
	const Ordered *ordered = arg;
	CknnPredictor *predictor = ordered->block->predictor;

	cknn_rows_begin(statement, predictor->model);
	cknn_statement_read_by(
		statement, (CknnRangePlan){predictor->fit_indexes, .is_ordered = true}, false);
	cknn_rows_select(statement, predictor->model,
					 cknn_columns_sql(cknn_rows_fields(predictor->model)));
	cknn_conditions_restrict(statement, &predictor->conditions,
							 cknn_conditions_nbound(ordered->query->operands));
	cknn_scoped_restrict(statement, predictor, ordered->query->scope);
	statement->is_serial = true;
}

/* Returns NULL unless the planner takes the query's order from an index. */
static CknnPrepared *
prepare(Ordered *ordered, const CknnQuery *query)
{
	const CknnBlock *block = ordered->block;
	int variant =
		block->k * (CKNN_MAX_CONDITIONS + 1) + cknn_conditions_nbound(query->operands);
	CknnPlanKey key =
		cknn_scoped_key(block->predictor, &query->scope, write_statement, variant);
	CknnPrepared *prepared;

	ordered->query = query;
	if (block->predictor->fit_indexes != NIL)
	{
		CknnPlanKey direct =
			cknn_scoped_key(block->predictor, &query->scope, write_direct,
							cknn_conditions_nbound(query->operands));

		prepared = cknn_prepare(&direct, ordered);
		if (prepared->outline.is_direct)
			return prepared;
	}
	prepared = cknn_prepare(&key, ordered);
	return prepared->outline.ordered_indexes != NIL ? prepared : NULL;
}

/* The work that an index's budget does not count */
static double
unindexed_ns(const CknnBlock *block, const CknnOutline *outline)
{
	return STATEMENT_NS + outline->unordered_ns +
		   outline->unordered_nrows * (SORT_ROW_NS + block->predictor->vector_ns);
}

static Ordered
begin_ordered(CknnBlock *block, int probes)
{
	Ordered ordered = {block, block->predictor->row_type, probes};

	ordered.row_type.live_nbytes = 0;
	return ordered;
}

/*
 * The least that the block's first query should take, or CKNN_NEVER_NS unless the
 * planner takes its order from an index.  It takes the rows that match to be spread
 * evenly.
 */
static double
least_ns(CknnBlock *block)
{
	const CknnPrepared *prepared = prepare(&(Ordered){block}, block->queries);
	int ndims = cknn_vector_ndims(block->queries->vector);
	int nindexes;
	double nrows;
	double nfetched;

	if (prepared == NULL)
		return CKNN_NEVER_NS;
	nindexes = list_length(prepared->outline.ordered_indexes);
	nrows = prepared->outline.ordered_table_nrows;
	nfetched = nrows * Min(block->k / Max(prepared->outline.ordered_nrows, 1), 1);
	return unindexed_ns(block, &prepared->outline) +
		   nindexes * cknn_index_least_ns(nrows / nindexes, ndims) +
		   nfetched *
			   (CKNN_RETURN_NS +
				(prepared->outline.is_direct && block->predictor->has_whole_vectors
					 ? CKNN_LONE_ENTRY_NS
					 : cknn_fetch_ns(ndims) + block->predictor->vector_ns));
}

/*
 * The slot holds the row's fields, and unless the scan is direct, the distance.  The
 * nearest rows of each table come first.
 */
static bool
collect_row(TupleTableSlot *slot, void *arg)
{
	Collector *collector = arg;
	CknnEntryScan *direct = collector->direct;
	CknnRowType *type = collector->type;
	double distance;
	CknnRow *row;

	if ((direct == NULL && slot->tts_isnull[type->nfields]) ||
		!cknn_row_is_complete(type, slot->tts_isnull))
		return true;
	distance = direct != NULL ? direct->distance
							  : DatumGetFloat8(slot->tts_values[type->nfields]);
	if (distance > cknn_topk_radius(collector->topk, 0))
		return false;
	collector->nrows++;
	cknn_row_check_id(&type->id, slot->tts_isnull);
	row = cknn_row_make(type, slot->tts_values, collector->context);
	cknn_topk_offer(collector->topk, 0, distance, row);
	if (direct != NULL)
		direct->radius = cknn_topk_radius(collector->topk, 0);
	cknn_row_release(&type->methods, row);
	collector->is_too_long =
		type->live_nbytes > cknn_row_limit_nbytes(collector->topk->k, 1);
	return !collector->is_too_long;
}

/*
 * Fills topk.  Returns false if there is no index, if spent_ns would pass the
 * allowance, or if the neighbors' ids and targets are too long.
 */
static bool
search_ordered(Ordered *ordered, const CknnQuery *query, double allowance_ns)
{
	CknnBlock *block = ordered->block;
	Collector collector = {&ordered->row_type, &ordered->topk, CurrentMemoryContext};
	CknnIndexUsage before = cknn_index_usage;
	CknnPrepared *prepared = prepare(ordered, query);
	Datum *values = cknn_scoped_values(block->predictor, query, 1);
	CknnIndexBudget *budget;
	CknnEntryScan direct;

	if (prepared == NULL)
		return false;
	cknn_topk_init(&ordered->topk, &ordered->row_type.methods, 1, block->k,
				   block->max_distance);
	ordered->spent_ns += unindexed_ns(block, &prepared->outline);
	budget = cknn_index_budget_create(query->vector, allowance_ns - ordered->spent_ns);
	budget->probes = ordered->probes;
	budget->nwanted = block->k + 1;
	budget->vector_ns = block->predictor->vector_ns;
	budget->filter_ns = cknn_conditions_row_ns(query->operands);
	values[0] = PointerGetDatum(budget->query);
	if (prepared->outline.is_direct)
	{
		direct = (CknnEntryScan){0, budget, cknn_topk_radius(&ordered->topk, 0)};
		SET_VARSIZE(&direct, sizeof(direct));
		prepared->read_by = collector.direct = &direct;
		values++;
	}
	else
		budget->filter_ns += budget->vector_ns;

	if (cknn_prepared_run(prepared, values, collect_row, &collector) < 0)
		return false;
	ordered->spent_ns += budget->spent_ns;
	ordered->indexes = prepared->outline.ordered_indexes;
	if (budget->overran || collector.is_too_long)
		return false;
	block->stats->rows_scanned +=
		Max(cknn_index_usage.entries_read - before.entries_read, collector.nrows);
	block->stats->exact_distances +=
		Max(cknn_index_usage.rows_measured - before.rows_measured, collector.nrows);
	return true;
}

/* Returns false once the searches have used their own shares and a few more. */
static bool
find_radius(Sharing *sharing, int number, MemoryContext scratch)
{
	Ordered *ordered = &sharing->ordered;
	CknnRangePlan *plan = &sharing->aggregation.range_plan;
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool is_found;

	ordered->row_type.live_nbytes = 0;
	is_found = search_ordered(ordered, sharing->queries[number],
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

/* The sample's ranges have the numbers that are multiples of the step. */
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
	plan->nrows = (double) ranges->count * RANGE_EXCESS *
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
find_radii(Sharing *sharing)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn range",
												  ALLOCSET_DEFAULT_SIZES);
	int step = (sharing->count + NSAMPLED - 1) / NSAMPLED;
	bool pays = true;

	for (int i = 0; pays && i < sharing->count; i += step)
		pays = find_radius(sharing, i, scratch);
	pays = pays && estimate_sharing_ns(sharing, step) <=
					   ESTIMATE_FACTOR * sharing->count * sharing->share_ns;
	for (int i = 0; pays && i < sharing->count; i++)
		pays = i % step == 0 || find_radius(sharing, i, scratch);
	MemoryContextDelete(scratch);
	return pays;
}

/*
 * Answers the block's first count queries that have vectors, all of one scope, and adds
 * to *spent_ns.  share_ns is each one's part of the route's allowance.  It frees
 * everything but the answers, since a block may have many scopes, each with its own
 * plan.
 */
static CknnOutcome
search_sharing(CknnBlock *block, int count, double share_ns, double *spent_ns)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn sharing",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int ndims = cknn_vector_ndims(block->queries->vector);
	CknnRangeQueries *ranges = cknn_range_queries_create(count, ndims);
	Sharing sharing = {begin_ordered(block, RANGE_PROBES),
					   count,
					   palloc(sizeof(CknnQuery *) * count),
					   {block->predictor, block->queries, .ranges = ranges},
					   share_ns};
	CknnAggregation *aggregation = &sharing.aggregation;
	CknnOutcome outcome = CKNN_GAVE_WAY;
	bool is_ready;

	for (int i = 0; i < count;)
	{
		const CknnQuery *query = &block->queries[aggregation->count++];

		if (query->vector == NULL)
			continue;
		memcpy(cknn_range_queries_vector(ranges, i), query->vector->values,
			   sizeof(float) * ndims);
		sharing.queries[i++] = query;
	}
	ranges->row_ns = cknn_fetch_ns(ndims) + block->predictor->vector_ns +
					 count * cknn_scan_pair_ns(block);
	is_ready = find_radii(&sharing) && cknn_aggregation_prepare(aggregation);
	ranges->allowance_ns = LIMIT_FACTOR * count * share_ns - sharing.ordered.spent_ns;
	MemoryContextSwitchTo(caller);

	*spent_ns += sharing.ordered.spent_ns;
	if (is_ready && !cknn_aggregation_run(aggregation, block))
		outcome = CKNN_TOO_MANY;
	else if (is_ready)
	{
		*spent_ns += aggregation->range_plan.total_ns;
		outcome = ranges->gave_way ? CKNN_GAVE_WAY : CKNN_ANSWERED;
	}
	if (outcome == CKNN_ANSWERED)
		cknn_aggregation_answer(aggregation, block);
	MemoryContextDelete(context);
	return outcome;
}

static double
estimate_ns(CknnBlock *block)
{
	if (!block->predictor->may_have_index)
		return CKNN_NEVER_NS;

	/* The user may have turned off a step that a plan without the index would need. */
	if (!enable_seqscan || !enable_sort)
		return isinf(least_ns(block)) ? CKNN_NEVER_NS : CKNN_FREE_NS;

	/* Save the planning if the rows are too few for any index to pay. */
	if (cknn_route_allowance_ns(block) <
		block->count * (STATEMENT_NS + CKNN_SCAN_START_NS))
		return CKNN_NEVER_NS;
	return block->count * least_ns(block);
}

/*
 * The shares of the allowance that a block's first nsearched queries may use.  A scan
 * of the last few costs about as much as one of them all, so it is best to give way
 * early or not at all.  A few queries get their own shares, and those of half the block
 * besides, which leaves room for one hard query among easy ones.  Of more, the first
 * are a sample.
 */
static double
count_shares(int nqueries, int nsearched)
{
	int njudged = Min(nqueries / 2, NJUDGED);

	if (nqueries <= FEW_QUERIES)
		return Min(nsearched + nqueries / 2, nqueries) + 1;
	return nsearched <= njudged ? ESTIMATE_FACTOR * njudged : LIMIT_FACTOR * nsearched;
}

static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	double scan_ns = isinf(allowance_ns) ? 0 : cknn_scan_route.estimate_ns(block);
	double share_ns = allowance_ns / (block->count + 1);
	CknnScopes scopes =
		cknn_request_list_scopes(block->predictor, block->queries, block->count);
	Ordered ordered =
		begin_ordered(block, block->call_nqueries <= FEW_QUERIES ? cknn_probes : 0);
	CknnOutcome outcome = CKNN_ANSWERED;
	double sharing_ns = 0;
	int nqueries = block->count;
	int nsearched = 0;
	int ndims = cknn_vector_ndims(block->queries->vector);

	for (int scope = 0; block->count > 0 && outcome == CKNN_ANSWERED; scope++)
	{
		int count = scopes.count > 0 ? scopes.nqueries[scope] : 0;

		for (int i = 0; scopes.count == 0 && i < block->count; i++)
			count += block->queries[i].vector != NULL;

		/*
		 * A view could read the indexed table more than once, so it does not share.
		 * With whole vectors, an answer costs little more than a radius.
		 */
		if (count > FEW_QUERIES && !block->predictor->has_whole_vectors &&
			get_rel_relkind(block->predictor->model->source) != RELKIND_VIEW &&
			count * cknn_range_query_nbytes(ndims) <= cknn_work_mem_nbytes() / 4 &&
			sizeof(float) * ndims * count <= CKNN_MAX_REQUEST_NBYTES / 4)
			outcome = search_sharing(block, count, share_ns, &sharing_ns);
		else
			for (int i = 0; i < count && outcome == CKNN_ANSWERED; i++)
				if (search_ordered(&ordered, block->queries,
								   count_shares(nqueries, ++nsearched) * share_ns))
					cknn_block_answer(block, cknn_ranked_neighbors(&ordered.topk, 0));
				else
					outcome = CKNN_GAVE_WAY;
	}
	block->nscans +=
		scan_ns > 0 ? Max((ordered.spent_ns + sharing_ns) / scan_ns - CACHED_NSCANS, 0)
					: FORCED_NSCANS;
	return outcome;
}

const CknnRoute cknn_index_route = {.name = "index",
									.obeys_probes = true,
									.estimate_ns = estimate_ns,
									.search = search};
