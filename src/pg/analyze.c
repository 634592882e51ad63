/*
 * analyze.c
 *		From a statement's text to its query tree.
 *
 * The relation and its filter are given to the parser as they are, not by name.  So a
 * statement follows renames and needs no USAGE on their schemas, just as a view does.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "pg/statement.h"

/* A copy of the filter that reads the last relation of the range table */
static Node *
expand_filter(ParseState *pstate, const Node *original)
{
	Node *filter = copyObject(unconstify(Node *, original));
	int rtindex = list_length(pstate->p_rtable);
	Query *holder = makeNode(Query);
	ListCell *cell;

	ChangeVarNodes(filter, 1, rtindex, 0);
	foreach(cell, pull_vars_of_level(filter, 0))
	{
		Var var = *lfirst_node(Var, cell);

		var.varlevelsup = 0;
		markVarForSelectPriv(pstate, &var);
	}

	/* The rewriter expects the parser to have locked the tables of subqueries. */
	holder->jointree = makeFromExpr(NIL, filter);
	holder->hasSubLinks = checkExprHasSubLink(filter);
	AcquireRewriteLocks(holder, true, false);
	pstate->p_hasSubLinks |= holder->hasSubLinks;
	return filter;
}

static Node *
resolve_parameter(ParseState *pstate, ParamRef *reference)
{
	const CknnStatement *statement = pstate->p_ref_hook_state;
	const ParamExternData *bound;
	Param *param;

	if (reference->number == 0 && statement->filter != NULL)
		return expand_filter(pstate, statement->filter);
	if (reference->number < 1 || reference->number > statement->params->numParams)
		return NULL;
	bound = &statement->params->params[reference->number - 1];
	if (bound->pflags & PARAM_FLAG_CONST)
		return (Node *) makeConst(bound->ptype, -1, get_typcollation(bound->ptype),
								  get_typlen(bound->ptype), bound->value, false,
								  get_typbyval(bound->ptype));
	param = makeNode(Param);
	param->paramkind = PARAM_EXTERN;
	param->paramid = reference->number;
	param->paramtype = bound->ptype;
	param->paramtypmod = -1;
	param->paramcollid = get_typcollation(param->paramtype);
	param->location = reference->location;
	return (Node *) param;
}

/* The executor checks the privileges of every entry, whether it is scanned or not. */
static ParseNamespaceItem *
add_relation(ParseState *pstate, Oid relid, const List *columns, bool is_scanned)
{
	Relation rel = table_open(relid, AccessShareLock);
	ParseNamespaceItem *item = addRangeTableEntryForRelation(
		pstate, rel, AccessShareLock, NULL, is_scanned, is_scanned);
	ListCell *cell;

	table_close(rel, NoLock);
	foreach(cell, columns)
	{
		const CknnColumn *column = lfirst(cell);

		markVarForSelectPriv(pstate,
							 makeVar(item->p_rtindex, column->attnum, column->type,
									 column->typmod, column->collation, 0));
	}
	return item;
}

static void
set_up_parser(ParseState *pstate, void *arg)
{
	const CknnStatement *statement = arg;

	if (OidIsValid(statement->view))
		add_relation(pstate, statement->view, statement->view_columns, false);
	addNSItemToQuery(pstate,
					 add_relation(pstate, statement->relid, statement->columns, true),
					 true, true, true);
	pstate->p_paramref_hook = resolve_parameter;
	pstate->p_ref_hook_state = arg;
}

static bool
is_impostor(Oid function)
{
	return function >= FirstNormalObjectId && !cknn_is_our_function(function, NULL);
}

/*
 * Whether an expression calls a function that is neither built in nor ours.  The code
 * that receives our rows relies on their types, and anyone who may create objects in
 * our schema could change those by overloading a function that takes "any".
 */
static bool
calls_impostor(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref) && is_impostor(castNode(Aggref, node)->aggfnoid))
		return true;
	if (IsA(node, FuncExpr) &&
		castNode(FuncExpr, node)->funcformat == COERCE_EXPLICIT_CALL &&
		is_impostor(castNode(FuncExpr, node)->funcid))
		return true;
	return expression_tree_walker(node, calls_impostor, context);
}

/* The other clauses may call the user's own functions, so only one name is checked. */
static bool
calls_false_hash(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && is_impostor(castNode(FuncExpr, node)->funcid) &&
		strcmp(get_func_name(castNode(FuncExpr, node)->funcid), CKNN_ROW_HASH) == 0)
		return true;
	return expression_tree_walker(node, calls_false_hash, context);
}

void
cknn_statement_check_functions(const Query *query)
{
	if (calls_impostor((Node *) query->targetList, NULL) ||
		query_tree_walker(unconstify(Query *, query), calls_false_hash, NULL,
						  QTW_IGNORE_RT_SUBQUERIES))
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_FUNCTION),
				errmsg("a function of cknn is hidden by another of the same name"),
				errhint("Drop the other function from the extension's schema."));
}

/* If source is not NULL, it is given an unfinished entry for the plan cache. */
static Query *
analyze(const CknnStatement *statement, CachedPlanSource **source)
{
	const char *sql = statement->sql.data;
	ErrorContextCallback callback = {error_context_stack, cknn_sql_error_callback,
									 statement->sql.data};
	RawStmt *raw;
	Query *query;

	error_context_stack = &callback;
	raw = linitial_node(RawStmt, pg_parse_query(sql));
	if (source != NULL)
		*source = CreateCachedPlan(raw, sql, CMDTAG_SELECT);
	query = parse_analyze_withcb(raw, sql, set_up_parser,
								 unconstify(CknnStatement *, statement), NULL);
	error_context_stack = callback.previous;

	cknn_statement_check_functions(query);
	return linitial_node(Query, pg_rewrite_query(query));
}

Query *
cknn_statement_analyze(const CknnStatement *statement)
{
	return analyze(statement, NULL);
}

CachedPlanSource *
cknn_statement_analyze_for_cache(CknnStatement *statement, bool in_parallel)
{
	CachedPlanSource *source;
	Query *query = analyze(statement, &source);

	CompleteCachedPlan(source, list_make1(query), NULL, NULL, 0, set_up_parser,
					   statement, in_parallel ? CURSOR_OPT_PARALLEL_OK : 0, false);
	return source;
}
