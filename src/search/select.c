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
#include "utils/rel.h"

#include "features/named.h"
#include "features/row_vector.h"
#include "search/select.h"
#include "server/catalog.h"

/* NIL if there is nothing to go by */
static List *
default_query_id(const CknnModel *model, Relation rel)
{
	List *columns = cknn_primary_key(rel);
	ListCell *cell;

	if (columns != NIL)
		return columns;
	foreach(cell, model->id)
	{
		CknnColumn *column = cknn_column_named(RelationGetRelid(rel),
											   ((CknnColumn *) lfirst(cell))->name);

		if (column != NULL && column->attnum > 0)
			columns = lappend(columns, column);
	}
	if (list_length(columns) == list_length(model->id))
		return columns;
	if (!cknn_has_unique_ctid(rel))
		return NIL;
	return list_make1(
		cknn_column(RelationGetRelid(rel), SelfItemPointerAttributeNumber));
}

static CknnColumn *
column_like(Relation rel, const CknnColumn *original, const char *hint)
{
	CknnColumn *column = cknn_column_named(RelationGetRelid(rel), original->name);

	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist",
					   original->name, RelationGetRelationName(rel)),
				errhint("%s", hint));
	return column;
}

/* Through text, because a cast would round 1.6 to the scope or label 2. */
static const char *
converted_sql(const CknnColumn *column, const CknnColumn *original)
{
	Oid type = getBaseType(original->type);
	const char *sql = quote_identifier(column->name);

	if (getBaseType(column->type) == type)
		return sql;
	if (getBaseType(column->type) == NUMERICOID && cknn_type_is_numeric(type))
		sql = psprintf("pg_catalog.trim_scale(%s)", sql);
	return psprintf("%s::pg_catalog.text::%s", sql, cknn_type_sql(type));
}

/* One column of rows or JSON objects is matched to the model's features by name. */
static const char *
named_features_sql(const CknnModel *model, const CknnColumn *column)
{
	StringInfoData names;
	StringInfoData widths;
	ListCell *cell;

	initStringInfo(&names);
	initStringInfo(&widths);
	foreach(cell, model->features)
	{
		const char *comma = names.len > 0 ? ", " : "";

		appendStringInfo(&names, "%s%s", comma,
						 quote_literal_cstr(((CknnColumn *) lfirst(cell))->name));
		appendStringInfo(&widths, "%s%d", comma, cknn_column_width(lfirst(cell)));
	}
	return psprintf("%s(%s, ARRAY[%s], ARRAY[%s])", cknn_qualify("cknn_named_features"),
					quote_identifier(column->name), names.data, widths.data);
}

static bool
has_names(Oid type)
{
	return type == JSONOID || type == JSONBOID || type_is_rowtype(type);
}

static const char *
features_sql(const CknnModel *model, Relation rel, const char *option)
{
	List *columns = NIL;
	ListCell *cell;

	if (option == NULL)
	{
		foreach(cell, model->features)
			columns = lappend(
				columns,
				column_like(
					rel, lfirst(cell),
					"Name the column that holds the queries with query_features."));
		return cknn_features_sql(columns);
	}
	columns = cknn_parse_columns(rel, option, "query_features");
	if (list_length(columns) == 1 &&
		has_names(getBaseType(((CknnColumn *) linitial(columns))->type)))
		return named_features_sql(model, linitial(columns));
	return cknn_features_sql(columns);
}

static void
select_target(CknnStatement *statement, const CknnModel *model,
			  const CknnColumn *column)
{
	if (model->task == CKNN_TASK_REGRESSION)
		appendStringInfo(&statement->sql, ", %s::pg_catalog.float8",
						 quote_identifier(column->name));
	else
		appendStringInfo(&statement->sql, ", %s", converted_sql(column, model->target));
}

/* A test's ids appear only in errors, so there the row's number will do. */
static List *
choose_query_id(const CknnModel *model, Relation rel, const CknnQueries *queries,
				const char **sql)
{
	List *id = queries->id != NULL ? cknn_parse_columns(rel, queries->id, "id_column")
								   : default_query_id(model, rel);

	if (id == NIL && !queries->with_targets)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot tell how to identify the rows of \"%s\"",
					   RelationGetRelationName(rel)),
				errhint("Name a column with id_column."));
	*sql = id != NIL ? cknn_columns_sql(id) : "pg_catalog.row_number() OVER ()";
	return id != NIL ? id
					 : cknn_expression_columns(
						   list_make1(makeNullConst(INT8OID, -1, InvalidOid)));
}

static List *
select_from_table(CknnStatement *statement, const CknnModel *model,
				  const CknnQueries *queries)
{
	Relation rel = relation_open(queries->relid, AccessShareLock);
	CknnTransform transform = cknn_query_transform(model);
	const char *features = features_sql(model, rel, queries->features);
	const CknnColumn *target =
		!queries->with_targets
			? NULL
			: column_like(
				  rel, model->target,
				  "A test table needs the true targets, in a column named like the model's.");
	const char *id_sql;
	List *id = choose_query_id(model, rel, queries, &id_sql);

	if (model->scope != NULL)
		appendStringInfo(
			&statement->sql, "%s, ",
			converted_sql(column_like(rel, model->scope, "Each query needs its scope."),
						  model->scope));
	appendStringInfo(&statement->sql, "%s, %s", id_sql,
					 cknn_row_vector_sql(statement, &transform, features, id_sql));
	if (target != NULL)
		select_target(statement, model, target);
	appendStringInfo(&statement->sql, " FROM %s WHERE (%s)",
					 cknn_statement_from(statement, queries->relid),
					 queries->filter == NULL ? "true"
											 : cknn_parse_filter(rel, queries->filter,
																 "query_filter", true));
	if (target != NULL)
		appendStringInfo(&statement->sql, " AND %s IS DISTINCT FROM NULL",
						 quote_identifier(target->name));
	relation_close(rel, NoLock);
	return id;
}

/*
 * The filter names the source's columns, which the view does not show.  IN would look
 * its operator up on the search path.
 */
static void
filter_by_source(CknnStatement *statement, const CknnModel *model, const char *filter)
{
	Relation source = relation_open(model->source, AccessShareLock);
	StringInfo sql = &statement->sql;

	appendStringInfo(
		sql,
		" WHERE EXISTS (SELECT FROM (SELECT %s FROM %s WHERE %s AND %s) AS wanted (",
		cknn_columns_sql(model->id), cknn_relation_sql(model->source),
		cknn_model_condition_sql(model, cknn_model_filter_sql(model)),
		cknn_parse_filter(source, filter, "query_filter", true));
	for (int i = 0; i < list_length(model->id); i++)
		appendStringInfo(sql, "%sv%d", i == 0 ? "" : ", ", i);
	for (int i = 0; i < list_length(model->id); i++)
	{
		const CknnColumn *column = list_nth(model->id, i);

		appendStringInfo(sql, "%s %s %s v%d", i == 0 ? ") WHERE" : " AND",
						 cknn_view_id_name(i),
						 cknn_equality_sql(getBaseType(column->type)), i);
	}
	appendStringInfoChar(sql, ')');
	relation_close(source, NoLock);
}

static void
select_from_model(CknnStatement *statement, const CknnModel *model,
				  const CknnQueries *queries)
{
	const char *id_sql = cknn_view_id_sql(model);

	if (queries->features != NULL || queries->id != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s needs a table of queries",
					   queries->features != NULL ? "query_features" : "id_column"),
				errdetail("Leave-one-out uses the model's own features and id."));
	appendStringInfo(&statement->sql, "%s%s, %s", model->scope != NULL ? "scope, " : "",
					 id_sql,
					 model->candidates > 0 ? cknn_view_unprojected_sql(statement, model)
										   : cknn_view_vector_sql(statement, model));
	if (queries->with_targets)
		select_target(statement, model,
					  &(CknnColumn){"target", .type = model->target->type});
	appendStringInfo(&statement->sql, " FROM %s",
					 cknn_statement_from(statement, model->relid));

	if (queries->filter != NULL)
		filter_by_source(statement, model, queries->filter);
	if (queries->sample > 0)
		cknn_statement_sample(statement, id_sql, queries->seed, queries->sample);
}

List *
cknn_select_queries(CknnStatement *statement, const CknnModel *model,
					const CknnQueries *queries)
{
	appendStringInfoString(&statement->sql, "SELECT ");
	if (OidIsValid(queries->relid))
		return select_from_table(statement, model, queries);
	select_from_model(statement, model, queries);
	return model->id;
}
