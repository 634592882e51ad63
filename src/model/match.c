/*
 * match.c
 *		Reading and printing the option match.
 *
 * The server's grammar reads it, but nothing in it is ever evaluated as an expression.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/match.h"
#include "model/source.h"
#include "pg/field.h"

static const struct
{
	const char *name;
	CknnOperator mirror; /* with its sides exchanged */
} operators[] = {
	[CKNN_EQUAL] = {"=", CKNN_EQUAL},
	[CKNN_NOT_EQUAL] = {"<>", CKNN_NOT_EQUAL},
	[CKNN_LESS] = {"<", CKNN_GREATER},
	[CKNN_LESS_OR_EQUAL] = {"<=", CKNN_GREATER_OR_EQUAL},
	[CKNN_GREATER] = {">", CKNN_LESS},
	[CKNN_GREATER_OR_EQUAL] = {">=", CKNN_LESS_OR_EQUAL},
};

static void
reject(const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg(
			"match must be comparisons of a column with a field of the query, joined by AND"),
		errdetail("%s", detail),
		errhint(
			"Write it as in 'sold < query.sold AND lang = ANY (query.langs)'. A condition that does not involve the query belongs in the option filter."));
}

/* The b of a name "qualifier.b", or of "b" if qualifier is NULL; else NULL */
static const char *
name_of(const Node *node, const char *qualifier)
{
	List *parts = IsA(node, ColumnRef) ? ((const ColumnRef *) node)->fields : NIL;

	if (list_length(parts) != (qualifier == NULL ? 1 : 2) ||
		!IsA(llast(parts), String) ||
		(qualifier != NULL && strcmp(strVal(linitial(parts)), qualifier) != 0))
		return NULL;
	return strVal(llast(parts));
}

static CknnOperator
read_operator(const A_Expr *expression)
{
	const char *name =
		list_length(expression->name) == 1 ? strVal(linitial(expression->name)) : "";

	if (expression->kind == AEXPR_OP_ANY && strcmp(name, "=") == 0)
		return CKNN_EQUAL_ANY;
	for (int op = 0; expression->kind == AEXPR_OP && expression->lexpr != NULL &&
					 op < (int) lengthof(operators);
		 op++)
		if (strcmp(name, operators[op].name) == 0)
			return op;
	reject("The operators are =, <>, <, <=, >, >= and = ANY.");
	pg_unreachable();
}

static CknnComparison *
read_comparison(const CknnModel *model, const A_Expr *expression)
{
	CknnComparison *comparison = palloc(sizeof(CknnComparison));
	CknnOperator op = read_operator(expression);
	bool is_mirrored =
		op != CKNN_EQUAL_ANY && name_of(expression->lexpr, "query") != NULL;
	const char *column =
		name_of(is_mirrored ? expression->rexpr : expression->lexpr, NULL);
	const char *field =
		name_of(is_mirrored ? expression->lexpr : expression->rexpr, "query");
	CknnField ordered;

	if (column == NULL || field == NULL)
		reject("One side must be a column's name, and the other query.name.");
	*comparison = (CknnComparison){cknn_source_require_column(model, column, "match"),
								   is_mirrored ? operators[op].mirror : op, field,
								   field, cknn_source_find_column(model, field)};
	if (comparison->field_column != NULL)
		comparison->field = comparison->field_column->name;

	/* The column's type must have an order. */
	cknn_field_init(&ordered, comparison->column);
	if (op == CKNN_EQUAL_ANY && !OidIsValid(get_array_type(ordered.type)))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"match cannot compare column \"%s\" with ANY, since there are no arrays of type %s",
				comparison->column->name, format_type_be(ordered.type)));
	return comparison;
}

static List *
read_conjunction(const CknnModel *model, Node *node)
{
	List *match = NIL;
	ListCell *cell;

	check_stack_depth();
	if (node != NULL && IsA(node, A_Expr))
		return list_make1(read_comparison(model, (A_Expr *) node));
	if (node == NULL || !IsA(node, BoolExpr) ||
		castNode(BoolExpr, node)->boolop != AND_EXPR)
		reject("It has a part that is no comparison, such as OR or NOT.");
	else
		foreach(cell, castNode(BoolExpr, node)->args)
			match = list_concat(match, read_conjunction(model, lfirst(cell)));
	return match;
}

List *
cknn_match_parse(const CknnModel *model, const char *text)
{
	ErrorContextCallback named = {error_context_stack, cknn_option_error_callback,
								  "match"};
	ErrorContextCallback placed = {&named, cknn_sql_error_callback,
								   unconstify(char *, text)};
	Node *expression;
	List *match;

	error_context_stack = &placed;
	expression = cknn_parse_expression(text);
	error_context_stack = &named;
	match = read_conjunction(model, expression);
	error_context_stack = named.previous;
	if (list_length(match) > CKNN_MAX_COMPARISONS)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("match cannot have more than %d comparisons", CKNN_MAX_COMPARISONS));
	return match;
}

char *
cknn_match_print(const List *match)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, match)
	{
		const CknnComparison *comparison = lfirst(cell);
		const char *field = quote_identifier(comparison->field);

		appendStringInfo(&text, "%s%s ", text.len > 0 ? " AND " : "",
						 cknn_column_sql(comparison->column));
		if (comparison->op == CKNN_EQUAL_ANY)
			appendStringInfo(&text, "= ANY (query.%s)", field);
		else
			appendStringInfo(&text, "%s query.%s", operators[comparison->op].name,
							 field);
	}
	return text.data;
}
