/*
 * outer_query.c
 *		Keeping a user's query out of parallel mode if a model cannot be read in it.
 *
 * Our functions are PARALLEL RESTRICTED, so the query that calls one may have workers.
 * Its leader is then in parallel mode too, where a policy, filter or cast that is
 * PARALLEL UNSAFE can fail.  Declaring our functions unsafe would take the workers
 * from every model.  So each parallel plan is looked over as it starts to run, which
 * unlike planning happens under the current role, and always with this library loaded.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "model/rows.h"
#include "pg/calls.h"
#include "pg/catalog.h"
#include "pg/command.h"
#include "pg/compat.h"
#include "pg/hazard.h"
#include "search/outer_query.h"
#include "search/predictor.h"

typedef struct Inspection
{
	ParamListInfo params;
	List *calls; /* FuncExprs of our functions */
	bool is_safe;
} Inspection;

/* A call's arguments that say what it reads */
typedef struct Reads
{
	Oid model;
	Oid table; /* of queries, or InvalidOid */
	const char *filter;
} Reads;

static ExecutorRun_hook_type next_executor_run;

/* Returns false if the value is not known until the query runs. */
static bool
find_value(const Node *argument, ParamListInfo params, NullableDatum *result)
{
	const Param *param = (const Param *) argument;
	ParamExternData workspace;
	const ParamExternData *bound;

	if (IsA(argument, Const))
	{
		*result = (NullableDatum){((const Const *) argument)->constvalue,
								  ((const Const *) argument)->constisnull};
		return true;
	}
	if (!IsA(argument, Param) || param->paramkind != PARAM_EXTERN || params == NULL ||
		param->paramid < 1 || param->paramid > params->numParams)
		return false;
	bound = params->paramFetch != NULL
				? params->paramFetch(params, param->paramid, true, &workspace)
				: &params->params[param->paramid - 1];
	*result = (NullableDatum){bound->value, bound->isnull};
	return bound->ptype == param->paramtype;
}

/* Returns false if one of the arguments is not known yet. */
static bool
find_reads(const FuncExpr *call, char **names, ParamListInfo params, Reads *reads)
{
	for (int i = 0; i < list_length(call->args); i++)
	{
		const Node *argument = list_nth(call->args, i);
		bool is_filter = strcmp(names[i], "query_filter") == 0;
		NullableDatum value;

		if (!is_filter && exprType(argument) != REGCLASSOID)
			continue;
		if (!find_value(argument, params, &value))
			return false;
		if (value.isnull)
			continue;
		if (is_filter)
			reads->filter = TextDatumGetCString(value.value);
		else
			*(i == 0 ? &reads->model : &reads->table) = DatumGetObjectId(value.value);
	}
	return true;
}

static bool
takes_model(const FuncExpr *call)
{
	return func_parallel(call->funcid) == PROPARALLEL_RESTRICTED && call->args != NIL &&
		   exprType(linitial(call->args)) == REGCLASSOID &&
		   cknn_argument_names(call->funcid) != NULL &&
		   strcmp(cknn_argument_names(call->funcid)[0], "model") == 0;
}

/* A policy or filter that itself predicts is taken to be unsafe. */
static bool
is_safe_statement(const CknnStatement *statement)
{
	Query *query = cknn_statement_analyze(statement);
	ListCell *cell;

	foreach(cell, cknn_calls_in_query(query))
		if (takes_model(lfirst(cell)))
			return false;
	return max_parallel_hazard(query) != PROPARALLEL_UNSAFE;
}

static bool
is_safe_model(const CknnModel *model)
{
	List *columns =
		lappend(list_concat_copy(model->id, model->features), model->target);
	CknnStatement statement;

	columns = list_concat(columns, cknn_settings_columns(model));
	if (model->scope != NULL)
		columns = lappend(columns, model->scope);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, "NULL");
	for (int i = 0; i < list_length(columns); i++)
		if (cknn_hazard_in_type(((CknnColumn *) list_nth(columns, i))->type))
			return false;
	return is_safe_statement(&statement);
}

static bool
is_safe_table(Oid relid, const char *filter)
{
	CknnStatement statement;

	LockRelationOid(relid, AccessShareLock);
	cknn_statement_init(&statement, relid);
	appendStringInfoString(&statement.sql, "SELECT");
	if (filter != NULL)
	{
		statement.filter = cknn_parse_filter(relid, filter, "query_filter", true);
		appendStringInfoString(&statement.sql, " WHERE " CKNN_FILTER_SQL);
	}
	return is_safe_statement(&statement) &&
		   !cknn_hazard_in_type(get_rel_type_id(relid));
}

static bool
is_safe_call(const FuncExpr *call, ParamListInfo params)
{
	const CknnModel *model;
	Reads reads = {0};

	if (!find_reads(call, cknn_argument_names(call->funcid), params, &reads))
		return false;
	if (!OidIsValid(reads.model))
		return true;
	model = cknn_predictor_open(reads.model)->model;
	if (!is_safe_model(model))
		return false;
	if (OidIsValid(reads.table))
		return is_safe_table(reads.table, reads.filter);
	return reads.filter == NULL || is_safe_table(model->source, reads.filter);
}

static void
inspect_models(void *arg)
{
	Inspection *inspection = arg;
	ListCell *cell;

	foreach(cell, inspection->calls)
		if (!is_safe_call(lfirst(cell), inspection->params))
			return;
	inspection->is_safe = true;
}

static bool
has_unsafe_argument(Node *node)
{
	const List *fields = IsA(node, RowExpr) ? castNode(RowExpr, node)->args : NIL;

	for (int i = 0; i < list_length(fields); i++)
		if (has_unsafe_argument(list_nth(fields, i)))
			return true;
	return cknn_hazard_in_type(exprType(node));
}

static bool
is_safe_plan(const QueryDesc *desc)
{
	Inspection inspection = {desc->params};
	ListCell *cell;

	foreach(cell, cknn_calls_in_plan(desc->planstate))
	{
		FuncExpr *call = lfirst(cell);

		for (int i = 0; i < list_length(call->args); i++)
			if (has_unsafe_argument(list_nth(call->args, i)))
				return false;
		if (takes_model(call))
			inspection.calls = lappend(inspection.calls, call);
	}
	if (inspection.calls == NIL)
		return true;

	/* An error is left for the call to raise, since it may never be made. */
	cknn_peek(inspect_models, &inspection);
	return inspection.is_safe;
}

static bool
may_enter_parallel_mode(const QueryDesc *desc)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn inspection", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool is_safe = !OidIsValid(get_extension_oid("cknn", true)) || is_safe_plan(desc);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return is_safe;
}

/* Outside parallel mode, Gather does its workers' part itself. */
static void
check_parallel_plan(CKNN_EXECUTOR_RUN_PARAMETERS)
{
	PlannedStmt *original = desc->plannedstmt;

	if (original->parallelModeNeeded && count == 0 && !IsInParallelMode() &&
		!may_enter_parallel_mode(desc))
	{
		/* The plan itself may be in a cache. */
		PlannedStmt *serial =
			MemoryContextAlloc(desc->estate->es_query_cxt, sizeof(PlannedStmt));

		*serial = *original;
		serial->parallelModeNeeded = false;
		desc->plannedstmt = serial;
	}
	next_executor_run(CKNN_EXECUTOR_RUN_ARGUMENTS);
	desc->plannedstmt = original;
}

void
cknn_outer_query_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = check_parallel_plan;
}
