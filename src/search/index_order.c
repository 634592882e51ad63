/*
 * index_order.c
 *		One query's nearest rows, by ORDER BY distance on an index.
 */
#include "postgres.h"

#include "index/budget.h"
#include "model/rows.h"
#include "pg/catalog.h"
#include "search/index_order.h"
#include "search/scoped.h"

/* Sorting a row of a partition that has no index, beyond reading it */
#define SORT_ROW_NS 200

typedef struct Collector
{
	CknnRowType *type;
	CknnTopK *topk;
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
	const CknnOrdered *ordered = arg;
	const CknnBlock *block = ordered->block;
	const CknnModel *model = block->predictor->model;

	cknn_rows_begin(statement, model);
	cknn_rows_select(
		statement, model,
		psprintf("%s, %s %s %s", cknn_rows_fields_sql(model),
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

/* Returns NULL unless the planner takes the query's order from an index. */
static CknnPrepared *
prepare(CknnOrdered *ordered, const CknnQuery *query)
{
	const CknnBlock *block = ordered->block;
	int variant =
		block->k * (CKNN_MAX_CONDITIONS + 1) + cknn_conditions_nbound(query->operands);
	CknnPlanKey key =
		cknn_scoped_key(block->predictor, &query->scope, write_statement, variant);
	CknnPrepared *prepared;

	ordered->query = query;
	prepared = cknn_prepare(&key, ordered);
	return prepared->outline.ordered_indexes != NIL ? prepared : NULL;
}

/* The work that an index's budget does not count */
static double
unindexed_ns(const CknnBlock *block, const CknnOutline *outline)
{
	return CKNN_ORDERED_STATEMENT_NS + outline->unordered_ns +
		   outline->unordered_nrows * (SORT_ROW_NS + block->predictor->vector_ns);
}

/* An optimistic estimate: it takes the rows that match to be spread evenly. */
static double
query_ns(const CknnBlock *block, const CknnOutline *outline)
{
	int ndims = cknn_vector_ndims(block->queries->vector);
	int nindexes = list_length(outline->ordered_indexes);
	double nrows = outline->ordered_table_nrows;
	double nfetched = nrows * Min(block->k / Max(outline->ordered_nrows, 1), 1);

	return unindexed_ns(block, outline) +
		   nindexes * cknn_index_least_ns(nrows / nindexes, ndims, 0) +
		   nfetched *
			   (cknn_fetch_ns(ndims) + CKNN_RETURN_NS + block->predictor->vector_ns);
}

CknnOrdered
cknn_ordered_begin(CknnBlock *block, int probes)
{
	CknnOrdered ordered = {block, block->predictor->row_type, probes};

	ordered.row_type.live_nbytes = 0;
	return ordered;
}

double
cknn_ordered_least_ns(CknnBlock *block)
{
	const CknnPrepared *prepared = prepare(&(CknnOrdered){block}, block->queries);

	return prepared != NULL ? query_ns(block, &prepared->outline) : CKNN_NEVER_NS;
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
		cknn_topk_radius(collector->topk, 0))
		return false;
	collector->nrows++;
	cknn_row_check_id(&type->id, slot->tts_isnull);
	row = cknn_row_make(type, slot->tts_values, collector->context);
	cknn_topk_offer(collector->topk, 0, DatumGetFloat8(slot->tts_values[type->nfields]),
					row);
	cknn_row_release(&type->methods, row);
	collector->is_too_long =
		type->live_nbytes > cknn_row_limit_nbytes(collector->topk->k, 1);
	return !collector->is_too_long;
}

static bool
run_statement(CknnOrdered *ordered, const CknnQuery *query, Collector *collector,
			  double allowance_ns)
{
	const CknnBlock *block = ordered->block;
	CknnPrepared *prepared = prepare(ordered, query);
	Datum *values = cknn_scoped_values(block->predictor, query, 1);
	CknnIndexBudget *budget;

	if (prepared == NULL)
		return false;
	ordered->spent_ns += unindexed_ns(block, &prepared->outline);
	budget = cknn_index_budget_create(query->vector, allowance_ns - ordered->spent_ns);
	budget->probes = ordered->probes;
	budget->nwanted = block->k + 1;
	budget->vector_ns = budget->filter_ns = block->predictor->vector_ns;
	budget->filter_ns += cknn_conditions_row_ns(query->operands);
	values[0] = PointerGetDatum(budget->query);
	cknn_prepared_run(prepared, values, collect_row, collector);
	ordered->spent_ns += budget->spent_ns;
	ordered->indexes = prepared->outline.ordered_indexes;
	return !budget->overran && !collector->is_too_long;
}

bool
cknn_ordered_search(CknnOrdered *ordered, const CknnQuery *query, double allowance_ns)
{
	CknnBlock *block = ordered->block;
	Collector collector = {&ordered->row_type, &ordered->topk, CurrentMemoryContext};
	CknnIndexUsage before = cknn_index_usage;

	cknn_topk_init(&ordered->topk, &ordered->row_type.methods, 1, block->k,
				   block->max_distance);
	if (!run_statement(ordered, query, &collector, allowance_ns))
		return false;
	block->stats->rows_scanned +=
		Max(cknn_index_usage.entries_read - before.entries_read, collector.nrows);
	block->stats->exact_distances +=
		Max(cknn_index_usage.rows_measured - before.rows_measured, collector.nrows);
	return true;
}
