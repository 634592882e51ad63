/*
 * view_write.c
 *		From a model to its view.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/json.h"
#include "model/stored.h"
#include "pg/command.h"

/* One column of the view */
typedef struct Output
{
	CknnColumn column;
	const char *sql;
} Output;

static List *
add_output(List *outputs, const char *name, CknnColumn column, const char *sql)
{
	Output *output = palloc(sizeof(Output));

	*output = (Output){column, sql};
	output->column.name = unconstify(char *, name);
	return lappend(outputs, output);
}

static List *
add_source_column(List *outputs, const char *name, const CknnColumn *column)
{
	return column == NULL ? outputs
						  : add_output(outputs, name, *column, cknn_column_sql(column));
}

/*
 * Drops the column's type modifier.  Objects that read the view must not rely on a
 * length, since the source can change.
 */
static void
drop_typmod(Output *output)
{
	if (output->column.typmod >= 0)
		output->sql =
			psprintf("%s::%s", output->sql, cknn_type_sql(output->column.type));
	output->column.typmod = -1;
}

/* The cast also drops any type modifier. */
static List *
add_typed(List *outputs, const char *name, Oid type, const char *sql)
{
	return add_output(
		outputs, name,
		(CknnColumn){.type = type, .typmod = -1, .collation = get_typcollation(type)},
		psprintf("%s::%s", sql, cknn_type_sql(type)));
}

/* The columns whose types do not depend on what they hold */
typedef struct Expressions
{
	const char *features;
	const char *vector;
	const char *projection;
	const char *settings;
} Expressions;

/*
 * A column that shows a fitted pipeline is not named unless its owner chose to publish
 * it, so that nothing keeps it from being dropped.
 */
static Expressions
write_expressions(CknnModel *model, Oid schema)
{
	const CknnProjection *projection = cknn_model_projection(model);
	CknnPipeline pipeline = cknn_model_pipeline(model);
	const char *input =
		model->fit.has_pipeline ? cknn_model_input_sql(model, false) : NULL;
	Expressions sql = {.projection = "NULL",
					   .settings = quote_literal_cstr(cknn_settings_print(model))};

	sql.features = cknn_features_have_inner(model->features)
					   ? psprintf("%s(%s)", cknn_qualify("cknn_fit_features"), input)
					   : cknn_features_sql(model->features);
	if (model->stored != NULL &&
		(input == NULL || model->column_use == CKNN_COLUMN_PUBLIC))
		sql.vector = cknn_column_sql(model->stored);
	else if (input != NULL)
		sql.vector = psprintf("%s(%s)", cknn_qualify("cknn_fit_vector"), input);
	else
		sql.vector = isTempNamespace(schema) ? cknn_expression_sql(&pipeline)
											 : cknn_model_public_sql(model, schema);
	if (projection != NULL && cknn_projection_has_recipe(projection) &&
		!cknn_model_has_private_categories(model))
		sql.projection = quote_literal_cstr(cknn_projection_print(projection));
	return sql;
}

static List *
list_outputs(const CknnModel *model, Expressions sql)
{
	const CknnFeature *first = linitial(model->features);
	List *named = cknn_settings_columns(model);
	ArrayType *labels = cknn_statistics_enum_labels(model);
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, model->id)
		outputs = add_source_column(
			outputs, cknn_view_id_name(foreach_current_index(cell)), lfirst(cell));
	outputs = add_source_column(outputs, "scope", model->scope);
	outputs = add_source_column(outputs, "shard", model->shard);
	outputs = add_source_column(outputs, "target", model->target);
	if (list_length(model->features) == 1 && !cknn_feature_is_encoded(first))
		outputs = add_source_column(outputs, "features", &first->column);
	else
		outputs = add_typed(outputs, "features", FLOAT8ARRAYOID, sql.features);
	outputs = add_typed(outputs, "vector", cknn_vector_type(), sql.vector);
	outputs = add_typed(outputs, "projection", cknn_projection_type(), sql.projection);
	outputs = add_typed(outputs, "classes", TEXTOID,
						labels != NULL ? cknn_array_sql(labels) : "NULL");
	outputs = add_typed(outputs, "settings", JSONBOID, sql.settings);
	if (named != NIL)
		outputs = add_typed(outputs, "named", TEXTOID,
							psprintf("ROW(%s)", cknn_columns_sql(named)));
	if (OidIsValid(model->fit.table))
		outputs =
			add_typed(outputs, "fit", REGCLASSOID, psprintf("'%u'", model->fit.table));
	return outputs;
}

/*
 * The columns that the view has must keep their places.  Those that are no longer
 * needed become NULL, and new ones follow.  A view that is yet to be made has none.
 */
static List *
fit_to_view(Oid relid, List *outputs)
{
	List *fitted = NIL;
	ListCell *cell;

	for (AttrNumber attnum = 1; get_attname(relid, attnum, true) != NULL; attnum++)
	{
		CknnColumn *old = cknn_column(relid, attnum);

		foreach(cell, outputs)
			if (strcmp(((Output *) lfirst(cell))->column.name, old->name) == 0)
				break;
		if (cell == NULL)
			fitted = add_typed(fitted, old->name, getBaseType(old->type), "NULL");
		else
		{
			Output *output = lfirst(cell);

			/* Format 1 had type modifiers, and an object may rely on one. */
			if (output->column.type != old->type ||
				output->column.typmod != old->typmod)
				drop_typmod(output);
			fitted = lappend(fitted, output);
			outputs = list_delete_cell(outputs, cell);
		}
	}
	foreach(cell, outputs)
		drop_typmod(lfirst(cell));
	return list_concat(fitted, outputs);
}

void
cknn_view_check_types(const CknnModel *model)
{
	Expressions nulls = {"NULL", "NULL", "NULL", "NULL"};
	ListCell *cell;

	foreach(cell, fit_to_view(model->relid, list_outputs(model, nulls)))
	{
		const CknnColumn *column = lfirst(cell);
		AttrNumber attnum = (AttrNumber) (foreach_current_index(cell) + 1);

		if (get_attname(model->relid, attnum, true) != NULL)
			cknn_view_needs_retype(model->relid, cknn_column(model->relid, attnum),
								   column);
		else if (cknn_type_aclcheck(column->type, GetUserId(), ACL_USAGE) !=
				 ACLCHECK_OK)
			aclcheck_error_type(ACLCHECK_NO_PRIV, column->type);
	}
}

void
cknn_view_write(CknnModel *model, const char *view_sql)
{
	Oid relid = model->relid;
	List *outputs = fit_to_view(
		relid, list_outputs(
				   model, write_expressions(
							  model, RangeVarGetCreationNamespace(
										 cknn_parse_relation_name(view_sql, "name")))));
	bool is_barrier = false;
	StringInfoData sql;
	ListCell *cell;

	/* Replacing a view resets the options that the command leaves out. */
	if (OidIsValid(relid))
	{
		Relation view = relation_open(relid, NoLock);

		is_barrier = RelationIsSecurityView(view);
		relation_close(view, NoLock);
	}
	for (AttrNumber attnum = 1; get_attname(relid, attnum, true) != NULL; attnum++)
	{
		const CknnColumn *old = cknn_column(relid, attnum);

		if (cknn_view_needs_retype(relid, old, list_nth(outputs, attnum - 1)))
			cknn_view_retype(relid, old, list_nth(outputs, attnum - 1));
	}

	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "CREATE %sVIEW %s WITH (security_invoker = true%s) AS SELECT ",
					 OidIsValid(relid) ? "OR REPLACE " : "", view_sql,
					 is_barrier ? ", security_barrier = true" : "");
	foreach(cell, outputs)
	{
		const Output *output = lfirst(cell);

		appendStringInfo(&sql, "%s%s AS %s",
						 foreach_current_index(cell) == 0 ? "" : ", ", output->sql,
						 cknn_column_sql(&output->column));
	}

	/*
	 * A view over one table is writable, and DELETE on it would delete training rows.
	 * A second, empty FROM item prevents that, and the planner removes it.
	 */
	appendStringInfo(&sql, " FROM %s, (SELECT) AS cknn_read_only",
					 cknn_relation_sql(model->source));

	/* IS NOT NULL would also drop a composite label that has one NULL field. */
	foreach(cell, cknn_view_tested_columns(model))
		appendStringInfo(&sql, " %s %s IS DISTINCT FROM NULL",
						 foreach_current_index(cell) == 0 ? "WHERE" : "AND",
						 cknn_column_sql(lfirst(cell)));
	if (model->filter != NULL)
		appendStringInfo(&sql, " AND (%s)",
						 cknn_filter_sql(model->source, model->filter));

	cknn_execute(sql.data, cknn_shard_has_view(relid));
	if (!OidIsValid(relid))
		return;

	/* The rewriter raises an error if the source is a view that reads the model. */
	if (get_rel_relkind(model->source) == RELKIND_VIEW)
	{
		Query *query = cknn_view_query(relid);

		AcquireRewriteLocks(query, true, false);
		QueryRewrite(query);
	}
}
