/*
 * rows.c
 *		Statements that read a model's training rows.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/rows.h"
#include "model/stored.h"
#include "pg/hash.h"
#include "pg/layout.h"
#include "transform/row_vector.h"

void
cknn_rows_begin(CknnStatement *statement, const CknnModel *model)
{
	const CknnColumn *optional[] = {model->scope, model->shard, model->stored};
	CknnModel timeless = *model;

	cknn_statement_init(statement, model->source);
	statement->filter = model->filter;
	if (!OidIsValid(model->relid))
		return;
	statement->view = model->relid;
	statement->view_columns = list_make1(cknn_column_named(model->relid, "target"));

	/* Only calibrating reads the time, and callers may have no right to it. */
	timeless.time = NULL;
	statement->columns = list_concat_copy(model->id, cknn_settings_columns(&timeless));

	/* A statement that takes its vectors from an index may name no feature. */
	if (model->stored == NULL)
		statement->columns = list_concat(statement->columns, model->features);
	for (int i = 0; i < (int) lengthof(optional); i++)
		if (optional[i] != NULL)
			statement->columns =
				lappend(statement->columns, unconstify(CknnColumn *, optional[i]));
}

/*
 * A regression target must be finite.  That is not written as a range, which would
 * lower the planner's estimate of the rows.
 */
char *
cknn_target_condition_sql(CknnTask task, const CknnColumn *column)
{
	const char *name = cknn_column_sql(column);
	Oid type = getBaseType(column->type);

	/* IS NOT NULL would also drop a composite label that has one NULL field. */
	if (task != CKNN_TASK_REGRESSION || type == INT2OID || type == INT4OID ||
		type == INT8OID || type == CASHOID)
		return psprintf("%s IS DISTINCT FROM NULL", name);

	/* NaN sorts above every number. */
	if (type == NUMERICOID)
		return psprintf(
			"%s IS NOT NULL AND pg_catalog.numeric_cmp(pg_catalog.abs(%s), %.17g) OPERATOR(pg_catalog.<>) 1",
			name, name, DBL_MAX);
	return psprintf(
		"%s::pg_catalog.float8 OPERATOR(pg_catalog.<>) ALL ('{NaN,Infinity,-Infinity}'::pg_catalog.float8[])",
		name);
}

char *
cknn_target_value_sql(const CknnColumn *column)
{
	return psprintf("%s%s::pg_catalog.float8", cknn_column_sql(column),
					getBaseType(column->type) == CASHOID ? "::pg_catalog.numeric" : "");
}

/*
 * The test that a feature is not NULL or blank.  postgres_fdw cannot send json_typeof()
 * to a shard.  A search can do without it, since a JSON null also gives a NULL vector.
 */
char *
cknn_feature_condition_sql(const CknnFeature *feature, bool is_for_shards)
{
	const char *name = cknn_column_sql(&feature->column);
	Oid type = cknn_feature_is_symbolic(feature) ? InvalidOid
												 : getBaseType(feature->column.type);

	if (cknn_feature_is_optional(feature))
		return "true";
	if (cknn_type_is_text(type))
		return psprintf("pg_catalog.btrim(%s, %s) OPERATOR(pg_catalog.<>) ''", name,
						quote_literal_cstr(CKNN_SPACES));

	if (type == JSONBOID)
		return psprintf("%s OPERATOR(pg_catalog.<>) 'null'::pg_catalog.jsonb", name);
	if (type == JSONOID && !is_for_shards)
		return psprintf("pg_catalog.json_typeof(%s) OPERATOR(pg_catalog.<>) 'null'",
						name);
	return psprintf("%s IS NOT NULL", name);
}

char *
cknn_model_condition_sql(const CknnModel *model, bool is_for_shards)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, model->target != NULL ? cknn_target_condition_sql(
															 model->task, model->target)
													   : "true");
	if (model->row_weights != NULL)
		appendStringInfo(&sql, " AND %s IS NOT NULL",
						 cknn_column_sql(model->row_weights));
	foreach(cell, model->features)
		appendStringInfo(&sql, " AND %s",
						 cknn_feature_condition_sql(lfirst(cell), is_for_shards));
	return sql.data;
}

void
cknn_rows_select(CknnStatement *statement, const CknnModel *model,
				 const char *columns_sql)
{
	Assert(statement->relid == model->source);
	cknn_statement_select(statement, columns_sql,
						  cknn_model_condition_sql(model, statement->is_sharded));
	if (model->filter != NULL)
		appendStringInfoString(&statement->sql, " AND " CKNN_FILTER_SQL);
	if (model->part_sql != NULL)
		appendStringInfo(&statement->sql, " AND %s", model->part_sql);
}

const CknnModel *
cknn_rows_labelled(const CknnModel *model)
{
	CknnModel *without_features = cknn_model_copy(model);

	without_features->features = NIL;
	return without_features;
}

char *
cknn_rows_id_sql(const CknnModel *model)
{
	return model->id != NIL ? cknn_columns_sql(model->id)
							: "pg_catalog.row_number() OVER ()";
}

char *
cknn_rows_id_text_sql(const CknnModel *model)
{
	return psprintf("(%s)::pg_catalog.text", cknn_rows_id_sql(model));
}

char *
cknn_rows_id_text(const TupleTableSlot *slot, int column)
{
	return slot->tts_isnull[column] ? "NULL"
									: TextDatumGetCString(slot->tts_values[column]);
}

List *
cknn_rows_fields(const CknnModel *model)
{
	List *columns = list_copy(model->id);

	if (model->row_weights != NULL)
		columns = lappend(columns, model->row_weights);
	return lappend(columns, model->target);
}

const char *
cknn_rows_transformed_sql(CknnStatement *statement, const CknnModel *model,
						  const CknnPipeline *pipeline, const char *id_sql)
{
	const CknnFit *fit = &model->fit;
	bool is_kept = fit->is_current && fit->has_pipeline &&
				   pipeline->transform.nlayers == model->transform.nlayers &&
				   list_length(pipeline->features) == list_length(model->features);

	return cknn_row_vector_sql(
		statement, pipeline,
		is_kept ? &(CknnKeptPipeline){fit->table, fit->pipeline} : NULL, id_sql);
}

const char *
cknn_rows_value_sql(CknnStatement *statement, const CknnModel *model, const char *sql)
{
	return sql != NULL ? sql
					   : cknn_row_features_sql(statement, model->features,
											   cknn_rows_id_sql(model));
}

const char *
cknn_rows_vector_sql(CknnStatement *statement, const CknnModel *model)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);

	if (model->stored == NULL && !cknn_model_searches_features(model))
		return cknn_rows_transformed_sql(statement, model, &pipeline,
										 cknn_rows_id_sql(model));
	if (model->stored == NULL)
		statement->row_ns += cknn_detoast_ns(model->transform.input_dims);
	return cknn_rows_indexed_sql(model);
}

const char *
cknn_rows_unprojected_sql(CknnStatement *statement, const CknnModel *model)
{
	return cknn_rows_transformed_sql(
		statement, model,
		&(CknnPipeline){model->features, cknn_transform_unprojected(model->transform)},
		cknn_rows_id_sql(model));
}

const char *
cknn_rows_indexed_sql(const CknnModel *model)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);
	const CknnSourceIndex *index;
	const CknnHeld *held;

	if (model->stored != NULL)
		return cknn_column_sql(model->stored);
	if (cknn_model_searches_features(model))
		return psprintf("%s::%s", cknn_columns_sql(model->features),
						cknn_qualify("cvector"));
	index = cknn_model_find_indexed(model);
	if (model->fit.has_pipeline && (index == NULL || OidIsValid(index->fit.table)))
	{
		Assert(model->fit.is_current);
		return cknn_model_input_sql(model, false);
	}
	held = index != NULL ? cknn_held_read(index->key, model->source, 1) : model->held;
	return held != NULL && (index != NULL || cknn_held_matches(held, &pipeline))
			   ? cknn_held_sql(held, false)
			   : cknn_expression_sql(&pipeline);
}

char *
cknn_sampling_hash_sql(const CknnModel *model, int64 seed)
{
	return cknn_hash_sql(model->id, cknn_rows_id_sql(model), seed);
}

int64
cknn_sampling_bound(double share)
{
	return 2 * share - 1 < 1 ? (int64) ((2 * share - 1) * 0x1p63) : PG_INT64_MAX;
}

/* Seven standard deviations of a Poisson count, and a margin for small ones */
double
cknn_sampling_safe_share(int64 nwanted, int64 nrows)
{
	return ((double) nwanted + 7 * sqrt((double) nwanted) + 30) /
		   (double) Max(nrows, 1);
}

void
cknn_sampling_keep_share(CknnStatement *statement, const char *hash_sql, double share)
{
	if (share < 1)
		appendStringInfo(&statement->sql,
						 " AND %s OPERATOR(pg_catalog.<=) '%lld'::pg_catalog.int8",
						 hash_sql, (long long) cknn_sampling_bound(share));
}

/*
 * The statement's other conditions may depend on the same hash, so the new one could
 * leave too few rows.  They are counted again, and if so it is left out.
 */
void
cknn_sampling_thin(CknnStatement *statement, const CknnModel *model, int64 seed,
				   int nwanted)
{
	CknnLayout layout = cknn_layout(model->source);
	CknnStatement thinned;
	double share;

	if (model->id == NIL || layout.shards.count == 0 || layout.shards.lack_extension)
		return;
	share = cknn_sampling_safe_share(nwanted, cknn_statement_count(statement));
	thinned = cknn_statement_copy(statement);
	cknn_sampling_keep_share(&thinned, cknn_sampling_hash_sql(model, seed), share);
	if (share < 1 && cknn_statement_count(&thinned) >= nwanted)
		statement->sql = thinned.sql;
}

void
cknn_sampling_order(CknnStatement *statement, const CknnModel *model, int64 seed,
					int nwanted)
{
	appendStringInfo(&statement->sql, " ORDER BY %s LIMIT %d",
					 cknn_sampling_hash_sql(model, seed), nwanted);
}

/* LIMIT alone would have each shard send nwanted rows, or on postgres_fdw all. */
void
cknn_sampling_pick(CknnStatement *statement, const CknnModel *model, int64 seed,
				   int nwanted)
{
	cknn_sampling_thin(statement, model, seed, nwanted);
	cknn_sampling_order(statement, model, seed, nwanted);
}
