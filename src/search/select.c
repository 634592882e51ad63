/*
 * select.c
 *		The statement that reads a batch's queries.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "model/rows.h"
#include "pg/hash.h"
#include "pg/layout.h"
#include "search/operand.h"
#include "search/select.h"
#include "transform/row_vector.h"

/* The queries' primary key, or columns named like the model's id, or ctid, or NIL */
static List *
default_query_id(const CknnModel *model, Oid relid)
{
	List *columns = cknn_primary_key(relid);
	ListCell *cell;

	if (columns != NIL)
		return columns;
	foreach(cell, model->id)
	{
		CknnColumn *column =
			cknn_column_named(relid, ((CknnColumn *) lfirst(cell))->name);

		if (column != NULL && column->attnum > 0)
			columns = lappend(columns, column);
	}
	if (list_length(columns) == list_length(model->id))
		return columns;
	if (!cknn_has_unique_ctid(relid))
		return NIL;
	return list_make1(cknn_column(relid, SelfItemPointerAttributeNumber));
}

static CknnColumn *
column_like(Oid relid, const CknnColumn *original, const char *hint)
{
	CknnColumn *column = cknn_column_named(relid, original->name);

	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist",
					   original->name, get_rel_name(relid)),
				errhint("%s", hint));
	return column;
}

/*
 * Converts a column to the original's type.  It goes through text, because a cast would
 * round 1.6 to the scope or label 2.
 */
static const char *
converted_sql(const CknnColumn *column, const CknnColumn *original)
{
	Oid type = getBaseType(original->type);
	const char *sql = quote_identifier(column->name);

	if (getBaseType(column->type) == type)
		return sql;
	if (type != JSONBOID &&
		(getBaseType(column->type) == JSONBOID || getBaseType(column->type) == JSONOID))
		return psprintf("(%s OPERATOR(pg_catalog.#>>) '{}')::%s", sql,
						cknn_type_sql(type));
	if (getBaseType(column->type) == NUMERICOID && cknn_type_is_numeric(type))
		sql = psprintf("pg_catalog.trim_scale(%s)", sql);
	return psprintf("%s::pg_catalog.text::%s", sql, cknn_type_sql(type));
}

/*
 * The model's feature, read from a column of the queries.  A converted category takes
 * the model's collation, which decides what values are equal.
 */
static CknnFeature *
feature_on(const CknnFeature *original, const CknnColumn *column)
{
	CknnFeature *feature = palloc(sizeof(CknnFeature));
	Oid type = getBaseType(column->type);

	*feature = *original;
	feature->column = *column;
	if (!cknn_feature_converts(original, type))
		return feature;
	if (!cknn_feature_is_symbolic(original))
		feature->value_sql =
			psprintf("CASE WHEN %s THEN %s END",
					 cknn_feature_condition_sql(cknn_feature_make(column), false),
					 converted_sql(column, &original->column));
	else if (OidIsValid(original->column.collation))
		feature->value_sql =
			psprintf("%s COLLATE %s", converted_sql(column, &original->column),
					 generate_collation_name(original->column.collation));
	else
		feature->value_sql = converted_sql(column, &original->column);
	return feature;
}

/* Plain features can be divided among the columns in any way. */
static List *
features_on(const CknnModel *model, const List *columns)
{
	List *features = NIL;
	ListCell *original;
	ListCell *column;

	if (list_length(columns) != list_length(model->features) &&
		cknn_features_are_encoded(model->features))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg_plural("query_features names %d column, but the model has %d",
							  "query_features names %d columns, but the model has %d",
							  list_length(columns), list_length(columns),
							  list_length(model->features)),
				errdetail("The model's features are %s.",
						  cknn_columns_sql(model->features)));
	if (list_length(columns) != list_length(model->features))
		return cknn_features_plain(columns);
	forboth(original, model->features, column, columns)
		features = lappend(features, feature_on(lfirst(original), lfirst(column)));
	return features;
}

static const char *
target_sql(const CknnModel *model, const CknnColumn *column)
{
	if (model->task == CKNN_TASK_REGRESSION)
		return cknn_target_value_sql(column);
	return converted_sql(column, model->target);
}

/*
 * Whether a column of whole queries may have the condition's field.  A row type's
 * fields are known now, but a JSON object's only when it is read.
 */
static bool
may_hold(const CknnColumn *named, const CknnCondition *condition)
{
	Oid type = named != NULL ? getBaseType(named->type) : InvalidOid;

	if (named != NULL && OidIsValid(get_typ_typrelid(type)))
		return cknn_operand_column(condition, get_typ_typrelid(type)) != NULL;
	return type == JSONOID || type == JSONBOID || type == TEXTOID || type == VARCHAROID;
}

/* Finds the columns of the first count conditions.  Returns each after a comma. */
static char *
select_operands(CknnSelection *selection, const CknnConditions *conditions, int count,
				Oid relid, const char *hint)
{
	StringInfoData sql;

	initStringInfo(&sql);
	selection->noperands = count;
	for (int i = 0; i < count; i++)
	{
		const CknnColumn *column = cknn_operand_column(&conditions->items[i], relid);

		if (column == NULL && !may_hold(selection->named, &conditions->items[i]))
			cknn_operand_reject_missing(&conditions->items[i], hint);
		selection->operands[i] = column;
		appendStringInfo(&sql, ", %s",
						 column != NULL ? cknn_column_sql(column) : "NULL");
	}
	return sql.data;
}

/* Returns them with a comma before each.  A vector is not worth reading again. */
static char *
select_checked(CknnSelection *selection, const CknnModel *model, const List *columns)
{
	StringInfoData sql;
	ListCell *feature;
	ListCell *column;

	initStringInfo(&sql);
	if (selection->named != NULL ||
		list_length(columns) != list_length(model->features))
		return sql.data;
	selection->checked = columns;
	forboth(feature, model->features, column, columns)
		appendStringInfo(&sql, ", %s",
						 cknn_feature_has_domain(lfirst(feature))
							 ? cknn_column_sql(lfirst(column))
							 : "NULL");
	return sql.data;
}

static CknnSelection
select_from_table(CknnStatement *statement, const CknnPredictor *predictor,
				  const CknnQueries *queries)
{
	const CknnModel *model = predictor->model;
	Oid relid = queries->relid;
	CknnTransform transform = cknn_query_transform(model);
	List *columns = NIL;
	const CknnColumn *target = NULL;
	CknnSelection selection = {0};
	StringInfoData sql;
	ListCell *cell;

	if (queries->features != NULL)
		columns = cknn_parse_columns(relid, queries->features, "query_features");
	else
		foreach(cell, model->features)
			columns = lappend(
				columns,
				column_like(
					relid, lfirst(cell),
					"Name the column that holds the queries with query_features."));
	if (queries->with_targets)
		target = column_like(
			relid, model->target,
			"A test table needs the true targets, in a column named like the model's.");
	selection.id = queries->id != NULL
					   ? cknn_parse_columns(relid, queries->id, "id_column")
					   : default_query_id(model, relid);
	if (selection.id != NIL)
		selection.id_sql = cknn_columns_sql(selection.id);
	else if (queries->with_targets)
	{
		/* A test's ids appear only in errors, so the row's number will do. */
		selection.id_sql = "pg_catalog.row_number() OVER ()";
		selection.id =
			cknn_expression_columns(list_make1(makeNullConst(INT8OID, -1, InvalidOid)));
	}
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot tell how to identify the rows of \"%s\"",
					   get_rel_name(relid)),
				errhint("Name a column with id_column."));

	/* One column may hold whole queries, which are then read as a single call's are. */
	if (queries->features != NULL && list_length(columns) == 1)
	{
		Oid type = getBaseType(((CknnColumn *) linitial(columns))->type);

		if (type == JSONOID || type == JSONBOID || type_is_rowtype(type) ||
			(list_length(model->features) > 1 &&
			 cknn_features_are_encoded(model->features)))
			selection.named = linitial(columns);
	}

	cknn_statement_init(statement, queries->relid);
	initStringInfo(&sql);
	if (model->scope != NULL)
		appendStringInfo(
			&sql, "%s, ",
			converted_sql(
				column_like(
					relid, model->scope,
					"The model has a scope, so the table of queries needs a column of that name."),
				model->scope));
	appendStringInfo(&sql, "%s, %s", selection.id_sql,
					 selection.named != NULL
						 ? cknn_column_sql(selection.named)
						 : cknn_rows_transformed_sql(
							   statement, model,
							   &(CknnPipeline){features_on(model, columns), transform},
							   selection.id_sql));
	if (target != NULL)
		appendStringInfo(&sql, ", %s", target_sql(model, target));
	appendStringInfoString(
		&sql, select_operands(&selection, &predictor->conditions,
							  predictor->conditions.nmatched, relid,
							  "Give the table of queries a column of that name."));
	if (queries->checks_domains)
		appendStringInfoString(&sql, select_checked(&selection, model, columns));
	cknn_statement_select(
		statement, sql.data,
		target != NULL ? cknn_target_condition_sql(model->task, target) : "true");
	return selection;
}

static CknnSelection
select_from_model(CknnStatement *statement, const CknnPredictor *predictor,
				  const CknnQueries *queries)
{
	CknnModel *model = cknn_model_copy(predictor->model);
	CknnSelection selection = {model->id, .id_sql = cknn_columns_sql(model->id)};
	StringInfoData columns;

	if (queries->features != NULL || queries->id != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s needs a table of queries",
					   queries->features != NULL ? "query_features" : "id_column"),
				errdetail("Leave-one-out uses the model's own features and id."));

	/* A variant that has only some of the rows predicts the others. */
	model->part_sql = NULL;
	cknn_rows_begin(statement, model);
	initStringInfo(&columns);
	if (model->scope != NULL)
		appendStringInfo(&columns, "%s, ", cknn_column_sql(model->scope));
	appendStringInfo(&columns, "%s, %s", cknn_columns_sql(model->id),
					 model->candidates > 0 ? cknn_rows_unprojected_sql(statement, model)
										   : cknn_rows_vector_sql(statement, model));
	if (queries->with_targets)
		appendStringInfo(&columns, ", %s", target_sql(model, model->target));
	appendStringInfoString(
		&columns,
		select_operands(
			&selection, &predictor->conditions, predictor->conditions.count,
			model->source,
			"Leave-one-out reads it from the source's column of that name. Add one, or use a table of queries."));
	if (queries->checks_domains)
		appendStringInfoString(&columns,
							   select_checked(&selection, model, model->features));
	cknn_rows_select(statement, model, columns.data);
	return selection;
}

CknnSelection
cknn_select_queries(CknnStatement *statement, const CknnPredictor *predictor,
					const CknnQueries *queries)
{
	CknnSelection selection;

	if (OidIsValid(queries->relid))
	{
		relation_close(relation_open(queries->relid, AccessShareLock), NoLock);
		selection = select_from_table(statement, predictor, queries);
	}
	else
		selection = select_from_model(statement, predictor, queries);
	if (queries->filter != NULL)
	{
		/* It must be one whole expression.  The line break ends any trailing comment.
		 */
		cknn_parse_filter(statement->relid, queries->filter, "query_filter", true);
		appendStringInfo(&statement->sql, " AND (%s\n)", queries->filter);
	}
	if (queries->sample > 0 && !OidIsValid(queries->relid))
		cknn_sampling_pick(statement, predictor->model, queries->seed, queries->sample);
	else if (queries->sample > 0)
		appendStringInfo(&statement->sql, " ORDER BY %s LIMIT %d",
						 cknn_hash_sql(selection.id, selection.id_sql, queries->seed),
						 queries->sample);
	return selection;
}
