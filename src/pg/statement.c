/*
 * statement.c
 *		Building a SELECT, and its query tree.
 *
 * The relation and its filter are given to the parser as they are, not by name.  So a
 * statement follows renames and needs no USAGE on their schemas, just as a view does.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/names.h"
#include "pg/statement.h"

#define MAX_PARAMS (32 + INDEX_MAX_KEYS)

void
cknn_statement_init(CknnStatement *statement, Oid relid)
{
	cknn_require_update();
	*statement = (CknnStatement){.params = makeParamList(MAX_PARAMS), .relid = relid};
	statement->params->numParams = 0;
	initStringInfo(&statement->sql);
}

void
cknn_statement_select(CknnStatement *statement, const char *columns_sql,
					  const char *condition_sql)
{
	Assert(statement->sql.len == 0);
	statement->columns_sql = columns_sql;
	appendStringInfo(&statement->sql, "WHERE %s", condition_sql);
}

CknnStatement
cknn_statement_copy(const CknnStatement *statement)
{
	CknnStatement copy = *statement;

	initStringInfo(&copy.sql);
	appendStringInfoString(&copy.sql, statement->sql.data);
	return copy;
}

char *
cknn_statement_text(const CknnStatement *statement)
{
	return psprintf("SELECT %s %s", statement->columns_sql, statement->sql.data);
}

static char *
bind_value(CknnStatement *statement, Oid type, Datum value, bool isnull)
{
	ParamListInfo params = statement->params;

	if (params->numParams == MAX_PARAMS)
		elog(ERROR, "statement has too many parameters");
	params->params[params->numParams++] =
		(ParamExternData){.value = value, .isnull = isnull, .ptype = type};
	return psprintf("$%d", params->numParams);
}

char *
cknn_statement_bind_pointer(CknnStatement *statement, Oid type, const void *value)
{
	return bind_value(statement, type, PointerGetDatum(value), value == NULL);
}

char *
cknn_statement_bind_later(CknnStatement *statement, Oid type)
{
	statement->bound_later =
		lappend_int(statement->bound_later, statement->params->numParams);
	return bind_value(statement, type, (Datum) 0, true);
}

char *
cknn_statement_read_by(CknnStatement *statement, CknnRangePlan ranges,
					   bool with_vectors)
{
	statement->ranges = ranges;
	bind_value(statement, BYTEAOID, (Datum) 0, true);
	statement->ranges.paramid = statement->params->numParams;
	if (!with_vectors)
		return NULL;
	statement->ranges.vector_paramid = statement->params->numParams + 1;
	return bind_value(statement, cknn_vector_type(), (Datum) 0, true);
}

char *
cknn_statement_bind_constant(CknnStatement *statement, Oid type, Datum value)
{
	char *sql = bind_value(
		statement, type, datumCopy(value, get_typbyval(type), get_typlen(type)), false);

	statement->params->params[statement->params->numParams - 1].pflags =
		PARAM_FLAG_CONST;
	return sql;
}

void
cknn_statement_equate(CknnStatement *statement, const CknnColumn *column,
					  const char *value_sql)
{
	appendStringInfo(&statement->sql, " AND %s %s %s", cknn_column_base_sql(column),
					 cknn_equality_sql(getBaseType(column->type)), value_sql);
}

bool
cknn_statement_group(CknnStatement *statement, const char *keys_sql)
{
	const CknnColumn *key = cknn_shard_grouping_key(statement->relid);

	statement->is_sharded |=
		key != NULL || get_rel_relkind(statement->relid) == RELKIND_FOREIGN_TABLE;
	if (key != NULL)
		keys_sql = keys_sql != NULL ? psprintf("%s, %s", keys_sql, cknn_column_sql(key))
									: cknn_column_sql(key);
	if (keys_sql != NULL)
		appendStringInfo(&statement->sql, " GROUP BY %s", keys_sql);
	return key != NULL;
}

/* Our statements cannot select FROM a subquery, so a window adds the shards' counts. */
void
cknn_statement_count_each(CknnStatement *statement)
{
	const char *keys = statement->columns_sql;

	if (cknn_statement_group(statement, keys))
		statement->columns_sql = psprintf(
			"DISTINCT %s, pg_catalog.sum(pg_catalog.count(*)) OVER (PARTITION BY %s)::pg_catalog.int8",
			keys, keys);
	else
		statement->columns_sql = psprintf("%s, pg_catalog.count(*)", keys);
}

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

/* TABLESAMPLE SYSTEM (100 * share) REPEATABLE (seed) */
static TableSampleClause *
sample_pages(double share, int64 seed)
{
	TableSampleClause *clause = makeNode(TableSampleClause);

	clause->tsmhandler = F_SYSTEM;
	clause->args = list_make1(makeConst(FLOAT4OID, -1, InvalidOid, sizeof(float4),
										Float4GetDatum(100 * share), false, true));
	clause->repeatable =
		(Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
						   Float8GetDatum(seed), false, FLOAT8PASSBYVAL);
	return clause;
}

static void
set_up_parser(ParseState *pstate, void *arg)
{
	const CknnStatement *statement = arg;
	ParseNamespaceItem *item;

	if (OidIsValid(statement->view))
		add_relation(pstate, statement->view, statement->view_columns, false);
	item = add_relation(pstate, statement->relid, statement->columns, true);
	if (statement->page_share > 0)
		item->p_rte->tablesample =
			sample_pages(statement->page_share, statement->page_seed);
	addNSItemToQuery(pstate, item, true, true, true);
	pstate->p_paramref_hook = resolve_parameter;
	pstate->p_ref_hook_state = arg;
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
	if (IsA(node, Aggref) && cknn_is_users_function(castNode(Aggref, node)->aggfnoid))
		return true;
	if (IsA(node, FuncExpr) &&
		castNode(FuncExpr, node)->funcformat == COERCE_EXPLICIT_CALL &&
		cknn_is_users_function(castNode(FuncExpr, node)->funcid))
		return true;
	return expression_tree_walker(node, calls_impostor, context);
}

/* The other clauses may call the user's own functions, so only one name is checked. */
static bool
calls_false_hash(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) &&
		cknn_is_users_function(castNode(FuncExpr, node)->funcid) &&
		strncmp(get_func_name(castNode(FuncExpr, node)->funcid), CKNN_ROW_HASH,
				strlen(CKNN_ROW_HASH)) == 0)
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

Query *
cknn_statement_analyze(const CknnStatement *statement, CachedPlanSource **source)
{
	char *sql = cknn_statement_text(statement);
	ErrorContextCallback callback = {error_context_stack, cknn_sql_error_callback, sql};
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

CachedPlanSource *
cknn_statement_analyze_for_cache(CknnStatement *statement, bool in_parallel)
{
	CachedPlanSource *source;
	Query *query = cknn_statement_analyze(statement, &source);

	CompleteCachedPlan(source, list_make1(query), NULL, NULL, 0, set_up_parser,
					   statement, in_parallel ? CURSOR_OPT_PARALLEL_OK : 0, false);
	return source;
}

static bool
has_unsafe_cast(Oid source, Oid target)
{
	Oid function;

	return find_coercion_pathway(target, source, COERCION_EXPLICIT, &function) ==
			   COERCION_PATH_FUNC &&
		   func_parallel(function) != PROPARALLEL_SAFE;
}

/*
 * Whether reading the type as a vector, or printing it, calls a function that is not
 * PARALLEL SAFE.  Our code calls those casts, so the planner cannot see them.
 */
static bool
is_unsafe_type(Oid type)
{
	Oid base = getBaseType(type);
	bool is_unsafe =
		has_unsafe_cast(base, FLOAT4ARRAYOID) || has_unsafe_cast(base, TEXTOID);
	TupleDesc desc;

	if (is_unsafe || get_typtype(base) != TYPTYPE_COMPOSITE)
		return is_unsafe;
	desc = lookup_rowtype_tupdesc(base, -1);
	for (int i = 0; !is_unsafe && i < desc->natts; i++)
		is_unsafe = !TupleDescAttr(desc, i)->attisdropped &&
					is_unsafe_type(TupleDescAttr(desc, i)->atttypid);
	ReleaseTupleDesc(desc);
	return is_unsafe;
}

static bool
has_unsafe_column(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return is_unsafe_type(castNode(Var, node)->vartype);
	return expression_tree_walker(node, has_unsafe_column, context);
}

bool
cknn_statement_allows_workers(const CknnStatement *statement, const Query *query)
{
	return !statement->is_serial && !statement->is_sharded &&
		   !has_unsafe_column((Node *) query->targetList, NULL);
}
