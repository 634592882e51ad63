/*
 * search.c
 *		Running the search aggregate over a model.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "model/rows.h"
#include "search/partial.h"
#include "search/request.h"
#include "search/row_cache.h"
#include "search/search.h"
#include "search/shard_advice.h"
#include "server/catalog.h"
#include "server/guc.h"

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

CknnTransform
cknn_query_transform(const CknnModel *model)
{
	return model->candidates > 0 ? cknn_transform_unprojected(model->transform)
								 : model->transform;
}

void
cknn_query_set_vector(CknnQuery *query, const CknnModel *model,
					  const CknnVector *vector)
{
	query->vector = vector;
	if (model->candidates > 0)
	{
		query->unprojected = vector;
		query->vector = cknn_projection_apply(model->transform.projection, vector);
	}
}

static void
select_aggregate(CknnStatement *statement, CknnPredictor *predictor,
				 const CknnRequest *request, const CknnScopes *scopes)
{
	const CknnModel *model = predictor->model;
	const char *request_sql = cknn_statement_bind_pointer(statement, BYTEAOID, request);
	double nqueries = (double) request->nqueries / Max(scopes->count, 1);

	statement->row_ns = request->ndims * (ROW_NS_PER_DIM + PAIR_NS_PER_DIM * nqueries) +
						PAIR_NS * nqueries;
	cknn_rows_select(statement, model,
					 psprintf("%s(%s, %s, %s%s)", cknn_qualify("cknn_search"),
							  request_sql, cknn_rows_vector_sql(statement, model),
							  scopes->count > 0
								  ? psprintf("%s, ", cknn_column_sql(model->scope))
								  : "",
							  cknn_rows_fields_sql(model)));
	if (scopes->count > 0)
		cknn_statement_match(statement, model->scope, scopes->values, scopes->count);

	/*
	 * Only an aggregate that is grouped by the partition key is done whole by each
	 * shard.
	 */
	statement->is_sharded = cknn_has_foreign_rows(model->source);
	if (statement->is_sharded && model->shard != NULL)
		appendStringInfo(&statement->sql, " GROUP BY %s",
						 cknn_column_sql(model->shard));
}

bool
cknn_search_block(CknnPredictor *predictor, CknnQuery *queries, int count, int k,
				  int row_budget_kb, CknnStats *stats)
{
	CknnScopes scopes;
	CknnRequest *request = cknn_request_make(predictor, queries, count, &scopes);
	CknnTopK topk;
	Merge merge = {CurrentMemoryContext, &predictor->row_type, &topk, stats, true};
	CknnStatement statement;
	int nworkers;
	int place = 0;

	if (request == NULL)
		return true;
	if (VARSIZE(request) > CKNN_MAX_REQUEST_NBYTES && count > 1)
		return false;
	request->k = k;
	request->row_budget_kb = row_budget_kb;
	cknn_topk_init(&topk, &predictor->row_type.methods, request->nqueries, k);

	cknn_rows_begin(&statement, predictor->model);
	select_aggregate(&statement, predictor, request, &scopes);
	nworkers = cknn_statement_run(&statement, merge_result, &merge);
	stats->workers = Max(stats->workers, nworkers);

	/* A search whose scope is on no shard says nothing about the other scopes. */
	if (statement.remote.aggregating != NIL || statement.remote.sending_rows != NIL)
		predictor->used_shards = statement.remote.aggregating != NIL;
	if (statement.remote.aggregating != NIL)
		stats->route = "shards";
	cknn_shards_advise(predictor->model, &statement.remote);
	if (!merge.is_complete && count == 1)
		elog(ERROR, "search gave up on a single query");

	for (int i = 0; merge.is_complete && i < count; i++)
		if (queries[i].vector != NULL)
			queries[i].neighbors = cknn_ranked_neighbors(&topk, place++);
	return merge.is_complete;
}

/*
 * Shards keep their vectors to themselves.  With cknn.probes, an answer must not depend
 * on how many calls came before it.
 */
static bool
search_cache(MemoryContext call_context, CknnPredictor *predictor, CknnQuery *query,
			 int k, CknnStats *stats)
{
	return !predictor->used_shards && !(cknn_probes > 0 && predictor->used_index) &&
		   cknn_row_cache_search(call_context, predictor, query, k, stats);
}

void
cknn_search_one(MemoryContext call_context, CknnPredictor *predictor, CknnQuery *query,
				int k)
{
	int nhits = Max(k, predictor->model->candidates);
	CknnStats stats;

	cknn_stats_begin(&stats);
	if (query->vector != NULL &&
		!search_cache(call_context, predictor, query, nhits, &stats))
	{
		predictor->used_index = cknn_search_indexed(predictor, query, nhits, &stats);
		if (!predictor->used_index)
			cknn_search_block(predictor, query, 1, nhits, 0, &stats);
	}
	if (predictor->model->candidates > 0)
		cknn_refine(predictor, query, 1, k, &stats);
	cknn_stats_end(&stats);
}
