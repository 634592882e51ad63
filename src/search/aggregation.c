/*
 * aggregation.c
 *		Running the search aggregate over a model, here or on its shards.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "knn/tree.h"
#include "model/rows.h"
#include "model/stored.h"
#include "pg/catalog.h"
#include "pg/guc.h"
#include "pg/notice.h"
#include "search/aggregation.h"
#include "search/division.h"
#include "search/key_filter.h"
#include "search/operand.h"
#include "search/scoped.h"
#include "shard/shard.h"

/* Rough costs of the aggregate, in nanoseconds */
#define ROW_NS_PER_DIM 0.3
#define PAIR_NS_PER_DIM 0.03
#define PAIR_NS 0.3
#define TREE_PAIR_NS 0.01
#define QUERY_NS 500
#define HIT_NS 100

/*
 * Past this cost for each row, the aggregate tests conditions faster than a WHERE
 * clause, which searches an array linearly.
 */
#define MAX_BOUND_ROW_NS 1000

/* A smaller pipeline is always sent to shards. */
#define MIN_OMITTED_NBYTES 4096

typedef struct Merge
{
	MemoryContext context;
	CknnAggregation *aggregation;
	CknnStats *stats;
	bool is_complete;
	CknnObjection objection;
} Merge;

static CknnValues
wanted_scopes(const CknnAggregation *aggregation)
{
	const CknnPredictor *predictor = aggregation->predictor;

	return (CknnValues){predictor->model->scope, &predictor->scope,
						aggregation->scopes.values, aggregation->scopes.count};
}

/* The aggregate's arguments after the vector */
static List *
argument_columns(const CknnAggregation *aggregation)
{
	const CknnPredictor *predictor = aggregation->predictor;
	const CknnModel *model = predictor->model;
	List *columns = list_concat(
		cknn_conditions_columns(&predictor->conditions, aggregation->ncompared),
		cknn_rows_fields(model));

	return model->scope != NULL ? lcons(model->scope, columns) : columns;
}

/* Managed shards have our indexes, and a lone query can use them there. */
static bool
may_use_index(const CknnAggregation *aggregation)
{
	return aggregation->predictor->layout.shards.are_managed &&
		   aggregation->nqueries == 1;
}

/*
 * A shard's connection keeps the pipelines that it has been sent, so a large one is
 * sent only after a search has failed without it.  That sends the queries twice.
 */
static bool
omits_pipeline(const CknnAggregation *aggregation)
{
	const CknnModel *model = aggregation->predictor->model;
	CknnPipeline pipeline = cknn_model_pipeline(model);

	return aggregation->on_shards &&
		   aggregation->predictor->layout.shards.are_declared &&
		   model->fit.is_current && model->stored == NULL &&
		   !aggregation->is_second_try &&
		   cknn_pipeline_nbytes(&pipeline) >
			   Max(MIN_OMITTED_NBYTES,
				   sizeof(float) * aggregation->ndims * aggregation->nqueries);
}

static void
write_statement(CknnStatement *statement, void *arg)
{
	const CknnAggregation *aggregation = arg;
	const CknnModel *model = aggregation->predictor->model;
	const CknnScopes *scopes = &aggregation->scopes;
	CknnModel unstored = *model;
	const CknnLayout *layout = &aggregation->predictor->layout;
	const char *vector_sql = NULL;
	const char *request_sql;
	const char *arguments_sql;

	unstored.stored = NULL;
	if (aggregation->is_second_try)
		model = &unstored;
	cknn_rows_begin(statement, model);
	statement->is_sharded = aggregation->on_shards;
	statement->omits_pipeline = omits_pipeline(aggregation);
	if (aggregation->ranges != NULL)
		vector_sql = cknn_statement_read_by(statement, aggregation->range_plan,
											aggregation->takes_vectors);
	request_sql = cknn_statement_bind_later(statement, BYTEAOID);

	if (vector_sql == NULL)
	{
		const CknnSourceIndex *index =
			may_use_index(aggregation) ? cknn_model_find_indexed(model) : NULL;

		/*
		 * Repeat a plain index's expression, so that a shard can use it.  An index on a
		 * fit's input is used instead for a call that proves its right to the fit.
		 */
		vector_sql = index != NULL && !OidIsValid(index->fit.table)
						 ? cknn_rows_indexed_sql(model)
						 : cknn_rows_vector_sql(statement, model);
	}
	arguments_sql = psprintf("%s, %s, %s", request_sql, vector_sql,
							 cknn_columns_sql(argument_columns(aggregation)));
	cknn_rows_select(
		statement, model,
		cknn_shard_search_sql(layout->shards, aggregation->on_shards, arguments_sql));
	cknn_conditions_restrict(statement, &aggregation->predictor->conditions,
							 cknn_conditions_nbound(aggregation->bound));
	if (scopes->count > 1)
		cknn_key_filter_any(statement, aggregation->predictor,
							wanted_scopes(aggregation));
	else
		cknn_scoped_restrict(statement, aggregation->predictor, scopes->values[0]);

	if (aggregation->on_shards && !layout->shards.are_managed)
		cknn_statement_group(statement, NULL);
}

bool
cknn_aggregation_prepare(CknnAggregation *aggregation)
{
	const CknnModel *model = aggregation->predictor->model;
	CknnOperands operands = aggregation->queries->operands;
	CknnPlanKey key = {.write = write_statement};
	CknnSpace space;
	int variant;

	aggregation->scopes = cknn_request_list_scopes(
		aggregation->predictor, aggregation->queries, aggregation->count);
	aggregation->nqueries = 0;
	for (int i = 0; i < aggregation->count; i++)
		if (aggregation->queries[i].vector != NULL)
		{
			aggregation->ndims = cknn_vector_ndims(aggregation->queries[i].vector);
			aggregation->nqueries++;
		}
	Assert(aggregation->nqueries > 0);

	/*
	 * Either the WHERE clause or the aggregate tests the conditions.  A WHERE clause
	 * can use B-trees and prune partitions, but serves only one query.  It is not used
	 * on shards that are only declared, which would apply their own types and
	 * collations before the aggregate could check those.
	 */
	Assert(aggregation->queries->vector != NULL);
	if (aggregation->nqueries == 1 &&
		!aggregation->predictor->layout.shards.are_declared &&
		cknn_conditions_row_ns(operands) <= MAX_BOUND_ROW_NS)
		aggregation->bound = operands;
	else
		aggregation->ncompared = operands.count;

	/* Whatever changes the statement's text is part of its plan's key. */
	variant = aggregation->ncompared * (CKNN_MAX_CONDITIONS + 1) +
			  cknn_conditions_nbound(aggregation->bound);
	variant = 32 * variant + 16 * aggregation->takes_vectors +
			  8 * omits_pipeline(aggregation) + 4 * may_use_index(aggregation) +
			  2 * aggregation->is_second_try + aggregation->on_shards;

	/* The same ranges or scopes seldom come again, so their plan is not kept. */
	if (aggregation->scopes.count <= 1 &&
		(aggregation->ranges == NULL || aggregation->takes_vectors))
		key = cknn_scoped_key(aggregation->predictor, aggregation->scopes.values,
							  write_statement, variant);
	else if (aggregation->predictor->layout.shards.count > 0 &&
			 cknn_key_filter_limit(aggregation->predictor, wanted_scopes(aggregation)) <
				 aggregation->scopes.count)
		return false;
	aggregation->prepared = cknn_prepare(&key, aggregation);
	if (aggregation->takes_vectors && !aggregation->prepared->outline.is_direct)
	{
		aggregation->takes_vectors = false;
		aggregation->ranges = NULL;
		return cknn_aggregation_prepare(aggregation);
	}
	aggregation->prepared->read_by = aggregation->ranges;
	if (aggregation->takes_vectors)
		aggregation->prepared->vector = cknn_vector_alloc(aggregation->ndims);

	aggregation->row_nqueries =
		(double) aggregation->nqueries / Max(aggregation->scopes.count, 1);
	space = (CknnSpace){cknn_kernel, model->metric, model->power, aggregation->ndims};
	if (aggregation->ncompared == 0 &&
		cknn_tree_pays(&space, (int) aggregation->row_nqueries))
		aggregation->pair_ns = TREE_PAIR_NS;
	else
		aggregation->pair_ns = PAIR_NS + PAIR_NS_PER_DIM * aggregation->ndims;
	aggregation->prepared->row_ns += aggregation->ndims * ROW_NS_PER_DIM +
									 aggregation->row_nqueries * aggregation->pair_ns;
	return true;
}

static bool
merge_result(TupleTableSlot *slot, void *arg)
{
	Merge *merge = arg;
	CknnAggregation *aggregation = merge->aggregation;
	const bytea *partials;

	if (slot->tts_isnull[0] || !merge->is_complete)
		return true;
	partials = DatumGetByteaPP(slot->tts_values[0]);
	MemoryContextSwitchTo(merge->context);
	merge->is_complete =
		cknn_partial_merge(partials, &aggregation->row_type, aggregation->topk,
						   merge->stats, &merge->objection);
	return true;
}

static Merge
run_once(CknnAggregation *aggregation, CknnBlock *block)
{
	CknnPredictor *predictor = aggregation->predictor;
	const CknnModel *model = predictor->model;
	CknnExpectations expected = {.max_distance = block->max_distance,
								 .has_weight = model->row_weights != NULL,
								 .shuffles_ties = model->shuffles_ties,
								 .nconditions = aggregation->ncompared};
	CknnRequest *request;
	Datum values[CKNN_MAX_CONDITIONS + 2];
	Merge merge = {CurrentMemoryContext, aggregation, block->stats};
	int nworkers = cknn_prepared_nworkers(aggregation->prepared);
	bool divides = !aggregation->has_wide_row && predictor->layout.shards.count == 0 &&
				   !aggregation->prepared->is_distributed &&
				   cknn_division_pays(block, aggregation->nqueries,
									  aggregation->scopes.count, nworkers + 1);

	for (int i = 0; i < expected.nconditions; i++)
		expected.operators[i] = predictor->conditions.items[i].op;
	if (predictor->layout.shards.count > 0)
	{
		expected.needs_vectors =
			(model->stored != NULL && !aggregation->is_second_try) ||
			omits_pipeline(aggregation);
		expected.signatures = cknn_signatures(argument_columns(aggregation));
	}
	request = cknn_request_make(predictor, aggregation->queries, aggregation->count,
								&aggregation->scopes, expected, !divides);
	if (VARSIZE(request) > CKNN_MAX_REQUEST_NBYTES && request->nqueries > 1)
		return merge;
	values[0] = PointerGetDatum(request);
	*cknn_conditions_bind(&predictor->conditions, aggregation->bound, values + 1) =
		aggregation->scopes.values[0];
	request->k = block->k;
	request->row_budget_kb = block->row_budget_kb;

	if (divides)
	{
		/*
		 * If ranges give way, the wrong rows could vote, and raise an error by having
		 * invalid weights.  So the leader then waits to vote until it knows.
		 */
		bool may_answer = aggregation->ranges == NULL || model->row_weights == NULL;
		CknnDivision division = {block,
								 may_answer ? block->question : NULL,
								 request,
								 argument_columns(aggregation),
								 aggregation->prepared,
								 values};

		merge.is_complete = cknn_division_run(&division);
		aggregation->answers = division.answers;
		aggregation->topk = division.topk;
		aggregation->has_wide_row = division.has_wide_row;
		return merge;
	}

	/* Otherwise the rows are divided, and each process has hits for every query. */
	aggregation->prepared->divides_queries = false;
	aggregation->answers = NULL;
	if (request->nqueries > 1)
		request->row_budget_kb = block->row_budget_kb / (nworkers + 1) + 1;
	else
		request->row_budget_kb =
			nworkers == 0
				? 0
				: (int) Min(cknn_row_limit_nbytes(block->k, 2 * (nworkers + 1)) / 1024,
							PG_INT32_MAX);
	aggregation->row_type = predictor->row_type;
	aggregation->row_type.live_nbytes = 0;
	aggregation->topk = palloc(sizeof(CknnTopK));
	cknn_topk_init(aggregation->topk, &aggregation->row_type.methods, request->nqueries,
				   block->k, block->max_distance);
	aggregation->topk->room->nspare = cknn_request_spare_hits(request) * (nworkers + 1);
	merge.is_complete = true;
	nworkers = cknn_prepared_run(aggregation->prepared, values, merge_result, &merge);
	block->stats->workers = Max(block->stats->workers, nworkers);
	if (nworkers < 0)
		aggregation->ranges->gave_way = true;
	return merge;
}

bool
cknn_aggregation_run(CknnAggregation *aggregation, CknnBlock *block)
{
	const CknnModel *model = aggregation->predictor->model;
	Size operand_nbytes = 0;
	Merge merge;

	/* One query's operands were checked as they were read. */
	for (int i = 0; aggregation->ncompared > 0 && i < aggregation->count; i++)
		if (aggregation->queries[i].vector != NULL)
			operand_nbytes += cknn_operands_nbytes(&aggregation->predictor->conditions,
												   aggregation->queries[i].operands);
	if (aggregation->nqueries > 1 &&
		operand_nbytes > Min(cknn_work_mem_nbytes() / 4, 4 * CKNN_MAX_REQUEST_NBYTES))
		return false;

	/* A batch's workers share the work for each query too. */
	aggregation->prepared->row_ns +=
		(aggregation->nqueries - 1) *
		(QUERY_NS +
		 (double) HIT_NS * cknn_topk_first_capacity(block->k, block->max_distance)) /
		Max(aggregation->prepared->outline.nrows, 1);
	merge = run_once(aggregation, block);
	if (aggregation->has_wide_row)
		merge = run_once(aggregation, block);
	if (merge.objection.signature != NULL &&
		merge.objection.column == CKNN_NULL_VECTOR && !aggregation->is_second_try)
	{
		if (model->stored != NULL &&
			cknn_notice_is_first(model->relid, "unfilled column"))
			ereport(
				NOTICE,
				errmsg(
					"model \"%s\" computes its vectors anew, because column \"%s\" is NULL in a shard's row",
					model->name, model->stored->name),
				errhint(
					"Make it a generated column on every shard, defined as it is here."));
		aggregation->is_second_try = true;
		cknn_aggregation_prepare(aggregation);
		merge = run_once(aggregation, block);
	}
	if (!merge.is_complete && aggregation->nqueries == 1 &&
		aggregation->prepared->allows_workers)
	{
		aggregation->prepared->allows_workers = false;
		merge = run_once(aggregation, block);
	}
	if (merge.objection.signature != NULL)
	{
		List *columns = argument_columns(aggregation);
		int column = merge.objection.column;

		if (!aggregation->on_shards || column < 0 || column >= list_length(columns))
			elog(ERROR, "unexpected objection to a search");
		aggregation->mistyped = list_nth(columns, column);
		aggregation->mistyped_detail =
			psprintf("It is %s here, and %s there.",
					 (char *) list_nth(cknn_signatures(columns), column),
					 merge.objection.signature);
	}
	else if (!merge.is_complete && aggregation->nqueries == 1)
		elog(ERROR, "search gave up on a single query");
	return merge.is_complete;
}

void
cknn_aggregation_answer(const CknnAggregation *aggregation, CknnBlock *block)
{
	for (int i = 0; i < aggregation->nqueries; i++)
	{
		char *packed = aggregation->answers != NULL ? aggregation->answers[i] : NULL;

		block->queries->packed_answer = packed;
		cknn_block_answer(block, packed != NULL
									 ? (CknnNeighbors){0}
									 : cknn_ranked_neighbors(aggregation->topk, i));
	}
}
