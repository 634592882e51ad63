/*
 * search.c
 *		Running the search aggregate over a model.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "search/partial.h"
#include "search/row_cache.h"
#include "search/row_vector.h"
#include "search/search.h"
#include "server/catalog.h"

/* Rough costs, in nanoseconds, for choosing whether to start workers */
#define ROW_NS_PER_DIM 0.3
#define PAIR_NS_PER_DIM 0.03
#define PAIR_NS 0.3

typedef struct Merge
{
	MemoryContext context;
	CknnRowType *row_type;
	CknnTopK *topk;
	CknnStats *stats;
	bool is_complete;
} Merge;

static bool
merge_result(TupleTableSlot *slot, void *arg)
{
	Merge *merge = arg;

	MemoryContextSwitchTo(merge->context);
	if (!slot->tts_isnull[0])
		merge->is_complete &=
			cknn_partial_merge(DatumGetByteaPP(slot->tts_values[0]), merge->row_type,
							   merge->topk, merge->stats);
	return true;
}

bool
cknn_search_block(CknnPredictor *predictor, const CknnRequest *request, CknnTopK *topk,
				  CknnStats *stats)
{
	const CknnModel *model = predictor->model;
	Merge merge = {CurrentMemoryContext, &predictor->row_type, topk, stats, true};
	CknnStatement statement;
	const char *request_sql;
	int nworkers;

	cknn_statement_init(&statement);
	statement.row_ns =
		request->ndims * (ROW_NS_PER_DIM + PAIR_NS_PER_DIM * request->nqueries) +
		PAIR_NS * request->nqueries;
	request_sql =
		cknn_statement_bind(&statement, BYTEAOID, PointerGetDatum(request), false);
	appendStringInfo(&statement.sql, "SELECT %s(%s, %s, %s, target) FROM %s",
					 cknn_qualify("cknn_search"), request_sql,
					 cknn_training_vector_sql(&statement, model),
					 cknn_training_id_sql(model),
					 cknn_statement_from(&statement, model->relid));

	nworkers = cknn_statement_run(&statement, merge_result, &merge);
	stats->workers = Max(stats->workers, nworkers);
	return merge.is_complete;
}

static void
scan_for_one(CknnPredictor *predictor, const CknnVector *vector, CknnTopK *topk,
			 CknnStats *stats)
{
	CknnRequest *request = cknn_request_create(cknn_vector_ndims(vector), 1, topk->k);

	cknn_request_add(request, vector->values);
	if (!cknn_search_block(predictor, request, topk, stats))
		elog(ERROR, "search gave up on a single query");
}

CknnNeighbors
cknn_search_one(MemoryContext call_context, CknnPredictor *predictor,
				const CknnVector *vector, int k)
{
	CknnStats stats;
	CknnTopK topk;

	cknn_stats_begin(&stats);
	cknn_topk_init(&topk, &predictor->row_type.methods, 1, k);
	if (vector != NULL &&
		!cknn_row_cache_search(call_context, predictor, vector, &topk, &stats))
		scan_for_one(predictor, vector, &topk, &stats);
	cknn_stats_end(&stats);
	return (CknnNeighbors){topk.nhits[0], cknn_topk_rank(&topk, 0)};
}
