/*
 * index.c
 *		The route that asks an index for each query's nearest rows.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "index/budget.h"
#include "model/rows.h"
#include "route/route.h"
#include "search/scoped.h"
#include "server/catalog.h"

/* A larger batch shares a scan, and so is exact even under cknn.probes. */
#define MAX_QUERIES 16

/* Starting and ending the statement, apart from its index scans */
#define STATEMENT_NS 10000

/*
 * There is no estimate to go by when the index is forced, so assume this share of a
 * scan.
 */
#define FORCED_NSCANS (1.0 / 256)

/* Sorting a row of a partition that has no index, beyond reading it */
#define SORT_ROW_NS 200

typedef struct Collector
{
	CknnRowType *type;
	CknnTopK topk;
	MemoryContext context;
	int64 nrows;
	bool is_too_long; /* the scan refuses such rows, or takes fewer queries at once */
} Collector;

/*
 * Sorting by id as well would keep PostgreSQL 15 from using the index, so this fetches
 * every row that ties for last place, and the top k chooses among them.
 */
static void
write_statement(CknnStatement *statement, void *arg)
{
	const CknnBlock *block = arg;
	const CknnModel *model = block->predictor->model;

	cknn_rows_begin(statement, model);
	cknn_rows_select(
		statement, model,
		psprintf("%s, %s %s %s", cknn_rows_fields_sql(model),
				 cknn_rows_indexed_sql(model),
				 cknn_operator_sql(model->metric == CKNN_METRIC_COSINE ? "<=>" : "<->"),
				 cknn_statement_bind_later(statement, cknn_vector_type())));
	cknn_conditions_restrict(statement, &block->predictor->conditions,
							 cknn_conditions_nbound(block->queries->operands));
	cknn_scoped_restrict(statement, block->predictor, block->queries->scope);
	appendStringInfo(&statement->sql, " ORDER BY %d FETCH FIRST %d ROWS WITH TIES",
					 block->predictor->row_type.nfields + 1, block->k);
	statement->is_serial = true;
}

/*
 * For the first query.  Returns NULL unless the planner takes its order from an
 * index.
 */
static CknnPrepared *
prepare(CknnBlock *block)
{
	int variant = block->k * (CKNN_MAX_CONDITIONS + 1) +
				  cknn_conditions_nbound(block->queries->operands);
	CknnPlanKey key = cknn_scoped_key(block->predictor, &block->queries->scope,
									  write_statement, variant);
	CknnPrepared *prepared = cknn_prepare(&key, block);

	return prepared->outline.nordered > 0 ? prepared : NULL;
}

/* The user has turned off one of the steps that the planner's alternative needs. */
static bool
is_forced(void)
{
	return !enable_seqscan || !enable_sort;
}

/* The work that an index's budget does not count */
static double
unindexed_ns(const CknnBlock *block, const CknnOutline *outline)
{
	return STATEMENT_NS + outline->unordered_ns +
		   outline->unordered_nrows * (SORT_ROW_NS + block->predictor->vector_ns);
}

/* This is hopeful: it takes the rows that pass the conditions to be spread evenly. */
static double
query_ns(const CknnBlock *block, const CknnOutline *outline)
{
	int ndims = cknn_vector_ndims(block->queries->vector);
	double nrows = outline->ordered_table_nrows;
	double nfetched = nrows * Min(block->k / Max(outline->ordered_nrows, 1), 1);

	return unindexed_ns(block, outline) +
		   outline->nordered *
			   cknn_index_least_ns(nrows / outline->nordered, ndims, 0) +
		   nfetched *
			   (cknn_fetch_ns(ndims) + CKNN_RETURN_NS + block->predictor->vector_ns);
}

static double
estimate_ns(CknnBlock *block)
{
	const CknnPrepared *prepared;

	if (!block->predictor->may_have_index || block->call_nqueries > MAX_QUERIES)
		return CKNN_NEVER_NS;
	if (is_forced())
		return prepare(block) != NULL ? CKNN_FREE_NS : CKNN_NEVER_NS;

	/* Save the planning if the rows are too few for any index to pay. */
	if (cknn_route_allowance_ns(block) <
		block->count * (STATEMENT_NS + CKNN_SCAN_START_NS))
		return CKNN_NEVER_NS;
	prepared = prepare(block);
	return prepared != NULL ? block->count * query_ns(block, &prepared->outline)
							: CKNN_NEVER_NS;
}

/* The slot holds the row's fields and the distance.  The nearest rows come first. */
static bool
collect_row(TupleTableSlot *slot, void *arg)
{
	Collector *collector = arg;
	CknnRowType *type = collector->type;
	CknnRow *row;

	if (slot->tts_isnull[type->nfields] ||
		!cknn_row_is_complete(type, slot->tts_isnull))
		return true;
	if (DatumGetFloat8(slot->tts_values[type->nfields]) >
		cknn_topk_radius(&collector->topk, 0))
		return false;
	collector->nrows++;
	cknn_row_check_id(&type->id, slot->tts_isnull);
	row = cknn_row_make(type, slot->tts_values, collector->context);
	cknn_topk_offer(&collector->topk, 0,
					DatumGetFloat8(slot->tts_values[type->nfields]), row);
	cknn_row_release(&type->methods, row);
	collector->is_too_long =
		type->live_nbytes > cknn_row_limit_nbytes(collector->topk.k, 1);
	return !collector->is_too_long;
}

/* Answers the first query, unless that would take *spent_ns past the allowance. */
static bool
search_first(CknnBlock *block, CknnRowType *type, double allowance_ns, double *spent_ns)
{
	CknnPrepared *prepared = prepare(block);
	Collector collector = {type, .context = CurrentMemoryContext};
	CknnIndexUsage before = cknn_index_usage;
	Datum *values = cknn_scoped_values(block->predictor, block->queries, 1);
	CknnIndexBudget *budget;

	if (prepared == NULL)
		return false;
	*spent_ns += unindexed_ns(block, &prepared->outline);
	budget = cknn_index_budget_create(block->queries->vector, allowance_ns - *spent_ns);
	budget->vector_ns = budget->filter_ns = block->predictor->vector_ns;
	budget->filter_ns += cknn_conditions_row_ns(block->queries->operands);
	values[0] = PointerGetDatum(budget->query);
	cknn_topk_init(&collector.topk, &collector.type->methods, 1, block->k,
				   block->max_distance);
	cknn_prepared_run(prepared, values, collect_row, &collector);
	*spent_ns += budget->spent_ns;
	if (budget->overran || collector.is_too_long)
		return false;

	block->stats->rows_scanned +=
		Max(cknn_index_usage.entries_read - before.entries_read, collector.nrows);
	block->stats->exact_distances +=
		Max(cknn_index_usage.rows_measured - before.rows_measured, collector.nrows);
	cknn_block_answer(block, cknn_ranked_neighbors(&collector.topk, 0));
	return true;
}

/*
 * A scan takes about as long for the last query as for all of them.  So a block gives
 * way early, once its queries have used their own shares and one more.
 */
static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	double scan_ns = isinf(allowance_ns) ? 0 : cknn_scan_route.estimate_ns(block);
	double share_ns = allowance_ns / (block->count + 1);
	double spent_ns = 0;
	int nshares = 2;
	CknnRowType type = block->predictor->row_type;

	type.live_nbytes = 0;
	while (block->count > 0 &&
		   search_first(block, &type, nshares * share_ns, &spent_ns))
		nshares++;
	block->nscans += scan_ns > 0 ? spent_ns / scan_ns : FORCED_NSCANS;
	return block->count == 0 ? CKNN_ANSWERED : CKNN_GAVE_WAY;
}

const CknnRoute cknn_index_route = {.name = "index",
									.obeys_probes = true,
									.estimate_ns = estimate_ns,
									.search = search};
