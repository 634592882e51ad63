/*
 * sample.c
 *		A sample of a model's training rows, and scoring many ways to vote on it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fit/configure.h"
#include "fit/profile.h"
#include "fit/sample.h"
#include "model/rows.h"
#include "pg/catalog.h"
#include "pg/layout.h"
#include "pg/map.h"
#include "pg/statement.h"

/* Each row on a shard is compared with the labels of this many classes, at most. */
#define MAX_BOUNDED 1000

typedef struct Stratum
{
	CknnMapEntry label;
	int64 ntaken;
} Stratum;

typedef struct Draw
{
	int64 quota;   /* rows for each class that is too large to take whole */
	int64 nspare;  /* of those classes, how many may still take one more */
	int64 nwanted; /* rows still to take */
	CknnFieldMap *strata;
	StringInfoData hashes;
} Draw;

CknnSample
cknn_sample_begin(const CknnModel *model, int max_rows, int64 seed)
{
	CknnSample sample = {model, {.with_targets = true, .seed = seed}};

	if (max_rows < 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sample must be at least 2, not %d", max_rows));
	if (model->task == CKNN_TASK_CLASSIFICATION)
	{
		CknnValueCounts classes =
			cknn_count_values(model, model->target, CKNN_TOTALS_ONLY, 0);

		sample.nrows = classes.nrows;
		sample.nclasses = classes.nvalues;
	}
	else
		sample.nrows = cknn_count_training_rows(model);
	if (model->scope != NULL)
		sample.nscopes =
			cknn_count_values(model, model->scope, CKNN_TOTALS_ONLY, 0).nvalues;
	sample.nscopes = Max(sample.nscopes, 1);
	if (sample.nrows < 2)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("model \"%s\" has fewer than 2 training rows", model->name),
				errdetail("Each sampled row is predicted from the others."));
	sample.queries.sample = (int) Min(max_rows, sample.nrows);

	/* A model that was created on an empty table may not know its length. */
	if (model->transform.input_dims == 0)
		sample.model = cknn_sample_variant(&sample, "{}")->model;
	return sample;
}

CknnPredictor *
cknn_sample_variant(const CknnSample *sample, const char *settings)
{
	const CknnModel *model = sample->model;
	CknnModel *variant = cknn_model_copy(model);
	CknnOptions options = cknn_options_from_json(
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(settings))));

	cknn_model_configure(variant, &options);

	/* A stored column holds the model's own vectors only. */
	if (!cknn_transform_equal(&variant->transform, &model->transform))
		variant->stored = NULL;
	return cknn_predictor_make(variant);
}

/*
 * Appends a condition that keeps only a few more rows of each class than its quota, so
 * that shards do not send them all.  Classes that are not listed get the bound of the
 * smallest.
 */
static void
thin(CknnStatement *statement, const CknnModel *model, CknnValueCounts classes,
	 int64 quota, int64 seed)
{
	Oid type = getBaseType(model->target->type);
	int nbounds = (int) Min(classes.nvalues, MAX_BOUNDED);
	Datum bounds[MAX_BOUNDED];
	int64 last_bound = cknn_sampling_bound(
		cknn_sampling_safe_share(quota + 1, classes.counts[classes.nvalues - 1]));
	char *rank_sql =
		psprintf("pg_catalog.array_position(%s, %s)",
				 cknn_statement_bind_constant(
					 statement, get_array_type(type),
					 PointerGetDatum(cknn_make_array(type, classes.values, nbounds))),
				 cknn_column_base_sql(model->target));

	for (int i = 0; i < nbounds; i++)
		bounds[i] = Int64GetDatum(cknn_sampling_bound(
			cknn_sampling_safe_share(quota + 1, classes.counts[i])));
	appendStringInfo(
		&statement->sql,
		" AND %s OPERATOR(pg_catalog.<=) CASE WHEN %s IS NULL THEN '%lld'::pg_catalog.int8 ELSE (%s)[%s] END",
		cknn_sampling_hash_sql(model, seed), rank_sql, (long long) last_bound,
		cknn_statement_bind_constant(
			statement, INT8ARRAYOID,
			PointerGetDatum(cknn_make_array(INT8OID, bounds, nbounds))),
		rank_sql);
}

/* Rows arrive in the seed's order, each as its label and the hash of its id. */
static bool
receive_row(TupleTableSlot *slot, void *arg)
{
	Draw *draw = arg;
	Stratum *stratum = cknn_map_enter(draw->strata, slot->tts_values[0]);

	if (stratum->ntaken == draw->quota && draw->nspare > 0)
		draw->nspare--;
	else if (stratum->ntaken >= draw->quota)
		return true;
	stratum->ntaken++;
	appendStringInfo(&draw->hashes, "%s%lld", draw->hashes.len > 0 ? "," : "",
					 (long long) DatumGetInt64(slot->tts_values[1]));
	return --draw->nwanted > 0;
}

/*
 * A uniform sample of 2,000 holds about four rows of a class that makes up 0.2%, and
 * may hold none.  A score that weighs classes equally would then be mostly noise.  A
 * class's recall depends only on its own rows, so taking more of them adds no bias.
 *
 * The rows are chosen once.  Searches then select them by a filter on a hash of their
 * ids, which unlike the ids or labels themselves can be written safely in SQL.
 */
void
cknn_sample_stratify(const CknnModel *whole, CknnQueries *sample)
{
	int64 max_classes = cknn_objective_of(whole)->max_balanced_classes;
	CknnModel *model = cknn_model_copy(whole);
	const char *hash_sql = cknn_sampling_hash_sql(model, 0);
	Draw draw = {.nwanted = sample->sample};
	CknnStatement statement;
	CknnField target;
	CknnValueCounts classes;
	int64 nlarge;
	int64 nshared = sample->sample;

	if (max_classes == 0)
		return;
	model->part_sql = sample->filter;
	classes = cknn_count_values(model, model->target, CKNN_BY_COUNT, 0);
	if (classes.nrows <= sample->sample || classes.nvalues == 0 ||
		classes.nvalues > max_classes)
		return;

	/* A class within an equal share is taken whole, and the others share the rest. */
	nlarge = classes.nvalues;
	while (nlarge > 1 && classes.counts[nlarge - 1] <= nshared / nlarge)
		nshared -= classes.counts[--nlarge];
	draw.quota = nshared / nlarge;
	draw.nspare = nshared % nlarge;

	cknn_field_init(&target, model->target);
	draw.strata = cknn_map_create(&target, sizeof(Stratum), CurrentMemoryContext);
	initStringInfo(&draw.hashes);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", cknn_column_sql(model->target), hash_sql));
	if (OidIsValid(get_array_type(target.type)) &&
		cknn_layout(model->source).shards.count > 0)
		thin(&statement, model, classes, draw.quota, sample->seed);
	cknn_sampling_order(&statement, model, sample->seed, PG_INT32_MAX);
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive_row, &draw);

	sample->filter =
		psprintf("%s OPERATOR(pg_catalog.=) ANY ('{%s}'::pg_catalog.int8[])", hash_sql,
				 draw.hashes.data);
}

void
cknn_grid_begin(const List *grid, CknnPredictor *predictor)
{
	ListCell *cell;

	foreach(cell, grid)
		((CknnGridPoint *) lfirst(cell))->scorer = cknn_scorer_create(
			predictor, cknn_objective_of(predictor->model)->details, list_length(grid));
}

void
cknn_grid_add_query(const CknnQuery *query, void *arg)
{
	const CknnGridScoring *scoring = arg;
	CknnBallot ballot = cknn_ballot_prepare(scoring->predictor, query->neighbors);
	ListCell *cell;

	foreach(cell, scoring->grid)
	{
		const CknnGridPoint *point = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		cknn_ballot_recast(&ballot, point->k, &point->weights);
		cknn_scorer_add(point->scorer, query->target, &ballot);
	}
}

/*
 * One search, for the largest k, serves the whole grid.  Neighbors come in rank order,
 * so every smaller k can vote among the first of them.
 */
void
cknn_grid_add(const List *grid, const CknnQueries *sample, CknnPredictor *variant)
{
	int largest_k = 0;
	ListCell *cell;

	Assert(grid != NIL && sample->with_targets);
	foreach(cell, grid)
		largest_k = Max(largest_k, ((CknnGridPoint *) lfirst(cell))->k);
	Assert(variant->model->candidates == 0 || variant->model->candidates >= largest_k);
	cknn_search_batch(variant, sample, largest_k, cknn_grid_add_query,
					  &(CknnGridScoring){variant, grid});
}

void
cknn_grid_end(const List *grid, const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, grid)
	{
		CknnGridPoint *point = lfirst(cell);

		point->score = cknn_objective_of(model)->score(point->scorer);
		point->squared_error = cknn_moments_mean(model->task == CKNN_TASK_CLASSIFICATION
													 ? &point->scorer->brier_scores
													 : &point->scorer->errors.squared);
		point->scorer = NULL;
	}
}
