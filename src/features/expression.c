/*
 * expression.c
 *		A search vector as an SQL expression: writing it, and recognizing it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"

#include "features/expression.h"
#include "features/steps.h"
#include "server/catalog.h"
#include "server/names.h"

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
step_sql(const CknnStep *step, const CknnTransform *transform, const char *input_sql)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s(%s", cknn_qualify(step->function), input_sql);
	for (int i = 0; i < step->nconstants; i++)
		appendStringInfo(&sql, ", %s::%s",
						 quote_literal_cstr(step->constants[i].print(
							 cknn_step_constant(step, i, transform))),
						 cknn_type_sql(step->constants[i].type()));
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

/* If not, the expression ends by narrowing the features with cknn_vector(). */
static bool
ends_in_vector(const CknnTransform *transform)
{
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (step->apply_to_vector != NULL && cknn_step_is_taken(step, transform))
			return true;
	return false;
}

char *
cknn_expression_sql(const CknnTransform *transform, const List *columns)
{
	char *sql = cknn_features_sql(columns);

	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (cknn_step_is_taken(step, transform))
			sql = step_sql(step, transform, sql);
	return ends_in_vector(transform)
			   ? sql
			   : psprintf("%s(%s)", cknn_qualify("cknn_vector"), sql);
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

/* What the step is applied to, or NULL if the expression is not that step */
static Node *
step_input(Node *expression, const CknnStep *step, const CknnTransform *transform)
{
	List *arguments = call_arguments(unwrap(expression), step->function);

	if (list_length(arguments) != 1 + step->nconstants)
		return NULL;
	for (int i = 0; i < step->nconstants; i++)
		if (!is_constant(list_nth(arguments, 1 + i),
						 cknn_step_constant(step, i, transform)))
			return NULL;
	return linitial(arguments);
}

bool
cknn_expression_matches(Node *expression, const CknnTransform *transform,
						const List *columns)
{
	List *vars;
	ListCell *var;
	ListCell *column;

	if (!ends_in_vector(transform))
		expression = step_input(expression, &(CknnStep){"cknn_vector"}, transform);
	for (int i = CKNN_NSTEPS - 1; i >= 0 && expression != NULL; i--)
		if (cknn_step_is_taken(&cknn_steps[i], transform))
			expression = step_input(expression, &cknn_steps[i], transform);
	if (expression == NULL)
		return false;

	vars = cknn_features_vars(expression);
	forboth(var, vars, column, columns)
		if (lfirst_node(Var, var)->varattno != ((CknnColumn *) lfirst(column))->attnum)
			return false;
	return list_length(vars) == list_length(columns);
}
