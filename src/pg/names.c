/*
 * names.c
 *		Reading the names and filters that users pass as text, and writing them as SQL.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/varlena.h"

#include "pg/guc.h"
#include "pg/names.h"

#define QUOTING_HINT                                                                   \
	"Double-quote a name that has capitals or spaces, as in '\"Unit Price\"'."

/* Text with operators gets a hint on expressions, but may just need quotes. */
static int
hint_for(const char *text)
{
	if (strpbrk(text, "+-*/%^|<>=:([") == NULL)
		return errhint(QUOTING_HINT);
	return errhint(
		"To use an expression, give it a column in a view, and name the view and that column. " QUOTING_HINT);
}

static List *
split_names(const char *text, char separator, const char *argument)
{
	List *names;

	if (!SplitIdentifierString(pstrdup(text), separator, &names) || names == NIL ||
		*(char *) linitial(names) == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid name syntax in %s: \"%s\"", argument, text),
				separator == ',' ? hint_for(text) : errhint(QUOTING_HINT));
	return names;
}

RangeVar *
cknn_parse_relation_name(const char *text, const char *argument)
{
	List *parts = NIL;
	ListCell *cell;

	foreach(cell, split_names(text, '.', argument))
		parts = lappend(parts, makeString(lfirst(cell)));
	return makeRangeVarFromNameList(parts);
}

char *
cknn_parse_name(const char *text, const char *argument)
{
	List *names = split_names(text, ',', argument);

	if (list_length(names) > 1)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must name one column, not %d", argument, list_length(names)));
	return linitial(names);
}

CknnColumn *
cknn_require_column(Oid relid, const char *name, const char *argument)
{
	CknnColumn *column = cknn_column_named(relid, name);

	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist", name,
					   get_rel_name(relid)),
				errdetail("The name was given in %s.", argument), hint_for(name));
	return column;
}

List *
cknn_parse_names(const char *text, const char *argument)
{
	List *names = split_names(text, ',', argument);

	for (int i = 0; i < list_length(names); i++)
		for (int j = 0; j < i; j++)
			if (strcmp(list_nth(names, i), list_nth(names, j)) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("column \"%s\" appears twice in %s",
							   (char *) list_nth(names, i), argument));
	return names;
}

List *
cknn_parse_columns(Oid relid, const char *text, const char *argument)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, cknn_parse_names(text, argument))
		columns = lappend(columns, cknn_require_column(relid, lfirst(cell), argument));
	return columns;
}

void
cknn_sql_error_callback(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

/* The grammar's expression mode accepts FROM, WHERE and so on, so refuse them here. */
Node *
cknn_parse_expression(const char *text)
{
	RawStmt *raw = linitial_node(RawStmt, raw_parser(text, RAW_PARSE_PLPGSQL_EXPR));
	const SelectStmt *select = castNode(SelectStmt, raw->stmt);
	ResTarget *target;

	if (list_length(select->targetList) != 1 || select->distinctClause ||
		select->fromClause || select->whereClause || select->groupClause ||
		select->havingClause || select->windowClause || select->sortClause ||
		select->limitOffset || select->limitCount || select->lockingClause)
		return NULL;
	target = linitial_node(ResTarget, select->targetList);
	return target->name == NULL ? target->val : NULL;
}

Node *
cknn_parse_filter(Oid relid, const char *text, const char *argument,
				  bool may_be_volatile)
{
	ErrorContextCallback callback = {error_context_stack, cknn_sql_error_callback,
									 unconstify(char *, text)};
	ParseState *pstate = make_parsestate(NULL);
	Relation rel = relation_open(relid, AccessShareLock);
	Node *expression;

	error_context_stack = &callback;
	expression = cknn_parse_expression(text);
	if (expression == NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("%s must be one boolean expression", argument),
				errhint("Write what would follow WHERE, as in 'label IS NOT NULL'."));

	pstate->p_sourcetext = text;
	addNSItemToQuery(
		pstate,
		addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, true, true),
		false, true, true);
	expression = transformWhereClause(pstate, expression, EXPR_KIND_WHERE, argument);
	if (!may_be_volatile && contain_volatile_functions(expression))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must not call a volatile function", argument),
			errdetail(
				"The rows that it selects could change from one scan to the next."));
	assign_expr_collations(pstate, expression);
	free_parsestate(pstate);
	relation_close(rel, NoLock);
	error_context_stack = callback.previous;

	/*
	 * The filter will be part of other statements, whose text its locations do not
	 * point into.  pg_stat_statements would go by them.  Reading a tree sets them all
	 * to -1.
	 */
	return stringToNode(nodeToString(expression));
}

char *
cknn_filter_sql(Oid relid, Node *filter)
{
	int nest_level = NewGUCNestLevel();
	char *sql;

	cknn_guc_override_printing();
	sql = deparse_expression(filter, deparse_context_for(get_rel_name(relid), relid),
							 false, false);
	AtEOXact_GUC(true, nest_level);
	return sql;
}

char *
cknn_relation_sql(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return quote_qualified_identifier(
		get_namespace_name_or_temp(get_rel_namespace(relid)), name);
}

char *
cknn_type_sql(Oid type)
{
	return format_type_extended(type, -1,
								FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

const char *
cknn_column_sql(const CknnColumn *column)
{
	return quote_identifier(column->name);
}

const char *
cknn_column_base_sql(const CknnColumn *column)
{
	Oid base = getBaseType(column->type);

	if (base == column->type)
		return cknn_column_sql(column);
	return psprintf("%s::%s", cknn_column_sql(column), cknn_type_sql(base));
}

char *
cknn_columns_sql(const List *columns)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, columns)
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "",
						 cknn_column_sql(lfirst(cell)));
	return sql.data;
}

bool
cknn_name_is_chosen(const char *name, const char *first, const char *second,
					const char *label)
{
	const char *number = name + strlen(name);

	while (number > name && isdigit((unsigned char) number[-1]))
		number--;
	return strcmp(name,
				  makeObjectName(first, second, psprintf("%s%s", label, number))) == 0;
}
