/*
 * vector_column.c
 *		A model's search vector as an SQL expression: writing it, and recognizing it in
 *		a generated column.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/model.h"
#include "server/catalog.h"

/* A call takes only so many arguments, so a long list is gathered in parts. */
static char *
gather_sql(const List *columns)
{
	StringInfoData parts;

	if (list_length(columns) <= FUNC_MAX_ARGS)
		return psprintf("%s(%s)", cknn_qualify("cknn_features"),
						cknn_columns_sql(columns));
	initStringInfo(&parts);
	for (int i = 0; i < list_length(columns); i += FUNC_MAX_ARGS)
		appendStringInfo(
			&parts, "%s%s", i == 0 ? "" : ", ",
			gather_sql(list_truncate(list_copy_tail(columns, i), FUNC_MAX_ARGS)));
	return psprintf("%s(%s)", cknn_qualify("cknn_features"), parts.data);
}

char *
cknn_features_sql(const List *columns)
{
	return list_length(columns) == 1 ? cknn_columns_sql(columns) : gather_sql(columns);
}

static char *
array_sql(ArrayType *array)
{
	return psprintf("'%s'::pg_catalog.float8[]",
					cknn_numbers_print(cknn_doubles_in_array(array), "{}"));
}

char *
cknn_model_expression_sql(const CknnModel *model)
{
	const CknnTransform *transform = &model->transform;
	char *sql = cknn_features_sql(model->features);

	if (transform->factor != NULL)
		sql = psprintf("%s(%s, %s, %s)", cknn_qualify("cknn_scale"), sql,
					   array_sql(transform->shift), array_sql(transform->factor));
	if (transform->centers_rows)
		sql = psprintf("%s(%s)", cknn_qualify("cknn_center"), sql);
	if (transform->projection == NULL)
		return psprintf("%s(%s)", cknn_qualify("cknn_vector"), sql);
	return psprintf("%s(%s, %s::%s)", cknn_qualify("cknn_project"), sql,
					quote_literal_cstr(cknn_projection_print(transform->projection)),
					cknn_qualify("cknn_projection"));
}

bool
cknn_model_searches_features(const CknnModel *model)
{
	return cknn_transform_is_identity(&model->transform) &&
		   list_length(model->features) == 1 &&
		   getBaseType(((CknnColumn *) linitial(model->features))->type) ==
			   cknn_vector_type();
}

/* The arguments, if the expression calls our function of this name; otherwise NIL */
static List *
call_arguments(Node *expression, const char *function)
{
	if (IsA(expression, FuncExpr) &&
		cknn_is_our_function(castNode(FuncExpr, expression)->funcid, function))
		return castNode(FuncExpr, expression)->args;
	return NIL;
}

/* Looks through the check of a column's length, and any string read as text. */
static Node *
unwrap(Node *expression)
{
	List *arguments = call_arguments(expression, "cknn_vector_enforce_typmod");

	if (IsA(expression, FuncExpr) &&
		castNode(FuncExpr, expression)->funcid == F_TEXT_BPCHAR)
		arguments = castNode(FuncExpr, expression)->args;
	if (arguments != NIL)
		return unwrap(linitial(arguments));
	if (IsA(expression, RelabelType))
		return unwrap((Node *) castNode(RelabelType, expression)->arg);
	return expression;
}

List *
cknn_features_vars(Node *expression)
{
	List *vars = NIL;
	ListCell *cell;

	check_stack_depth();
	expression = unwrap(expression);
	if (IsA(expression, Var))
		return list_make1(expression);
	foreach(cell, call_arguments(expression, "cknn_features"))
	{
		List *more = cknn_features_vars(lfirst(cell));

		if (more == NIL)
			return NIL;
		vars = list_concat(vars, more);
	}
	return vars;
}

static bool
is_constant(Node *expression, const void *value)
{
	Const *constant = (Const *) expression;

	return IsA(expression, Const) && !constant->constisnull &&
		   datum_image_eq(constant->constvalue, PointerGetDatum(value), false, -1);
}

/* Steps inside a call of our function whose further arguments, if any, are these. */
static bool
enter(Node **expression, const char *function, const void *second, const void *third)
{
	List *arguments = call_arguments(unwrap(*expression), function);

	if (arguments == NIL ||
		(second != NULL && !is_constant(lsecond(arguments), second)) ||
		(third != NULL && !is_constant(lthird(arguments), third)))
		return false;
	*expression = linitial(arguments);
	return true;
}

/* The expression has the source as its only relation. */
static bool
is_search_vector(const CknnModel *model, Node *expression)
{
	const CknnTransform *transform = &model->transform;
	List *vars;
	ListCell *var;
	ListCell *column;

	if (!enter(&expression, transform->projection ? "cknn_project" : "cknn_vector",
			   transform->projection, NULL) ||
		(transform->centers_rows && !enter(&expression, "cknn_center", NULL, NULL)) ||
		(transform->factor != NULL &&
		 !enter(&expression, "cknn_scale", transform->shift, transform->factor)))
		return false;

	vars = cknn_features_vars(expression);
	forboth(var, vars, column, model->features)
		if (lfirst_node(Var, var)->varattno != ((CknnColumn *) lfirst(column))->attnum)
			return false;
	return list_length(vars) == list_length(model->features);
}

bool
cknn_model_is_stored_in(const CknnModel *model, Relation source, AttrNumber attnum)
{
	Form_pg_attribute column;

	if (attnum < 1)
		return false;
	column = TupleDescAttr(RelationGetDescr(source), attnum - 1);
	if (column->attisdropped || column->attgenerated != ATTRIBUTE_GENERATED_STORED ||
		column->atttypid != cknn_vector_type())
		return false;
	if (list_length(model->features) == 1 &&
		attnum == ((CknnColumn *) linitial(model->features))->attnum)
		return cknn_transform_is_identity(&model->transform);
	return is_search_vector(model, build_column_default(source, attnum));
}

CknnColumn *
cknn_model_find_stored(const CknnModel *model, Relation source)
{
	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(source);
		 attnum++)
		if (cknn_model_is_stored_in(model, source, attnum))
			return cknn_column(model->source, attnum);
	return NULL;
}
