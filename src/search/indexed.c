/*
 * indexed.c
 *		Finding one query's neighbors through an index, if the planner prefers that.
 */
#include "postgres.h"

#include "index/index.h"
#include "model/rows.h"
#include "search/search.h"
#include "server/catalog.h"

typedef struct Collector
{
	CknnRowType *type;
	CknnTopK topk;
	MemoryContext context;
	int64 nrows;
} Collector;

/* The slot holds the id's fields, the target and the distance. */
static bool
collect_row(TupleTableSlot *slot, void *arg)
{
	Collector *collector = arg;
	CknnRowType *type = collector->type;
	CknnRow *row;

	if (slot->tts_isnull[type->nfields] || slot->tts_isnull[type->nfields - 1])
		return true;
	collector->nrows++;
	cknn_row_check_id(&type->id, slot->tts_isnull);
	row = cknn_row_make(type, slot->tts_values, collector->context);
	cknn_topk_offer(&collector->topk, 0,
					DatumGetFloat8(slot->tts_values[type->nfields]), row);
	cknn_row_release(&type->methods, row);
	return true;
}

/*
 * Sorting by id as well would keep PostgreSQL 15 from using the index, so this fetches
 * every row that ties for last place, and the top k chooses among them.
 */
static void
select_nearest(CknnStatement *statement, const CknnPredictor *predictor,
			   CknnQuery *query, int k)
{
	const CknnModel *model = predictor->model;

	cknn_rows_begin(statement, model);
	cknn_rows_select(
		statement, model,
		psprintf(
			"%s, %s %s %s", cknn_rows_fields_sql(model), cknn_rows_indexed_sql(model),
			cknn_operator_sql(model->metric == CKNN_METRIC_COSINE ? "<=>" : "<->"),
			cknn_statement_bind_pointer(statement, cknn_vector_type(), query->vector)));
	if (model->scope != NULL)
		cknn_statement_match(statement, model->scope, &query->scope, 1);
	appendStringInfo(&statement->sql, " ORDER BY %d FETCH FIRST %d ROWS WITH TIES",
					 predictor->row_type.nfields + 1, k);
}

bool
cknn_search_indexed(CknnPredictor *predictor, CknnQuery *query, int k, CknnStats *stats)
{
	Collector collector = {&predictor->row_type, .context = CurrentMemoryContext};
	CknnIndexUsage before = cknn_index_usage;
	CknnStatement statement;

	if (!predictor->may_have_index)
		return false;

	select_nearest(&statement, predictor, query, k);
	cknn_topk_init(&collector.topk, &predictor->row_type.methods, 1, k);
	if (!cknn_statement_run_indexed(&statement, collect_row, &collector))
		return false;

	query->neighbors = cknn_ranked_neighbors(&collector.topk, 0);
	stats->route = "index";
	stats->rows_scanned +=
		Max(cknn_index_usage.entries_read - before.entries_read, collector.nrows);
	stats->exact_distances +=
		Max(cknn_index_usage.rows_measured - before.rows_measured, collector.nrows);
	return true;
}
