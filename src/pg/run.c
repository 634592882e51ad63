/*
 * run.c
 *		Running a SELECT.
 *
 * This drives the executor itself, because SPI can neither show the plan's estimates
 * before it runs nor tell how many workers it launched.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/compat.h"
#include "pg/planning.h"
#include "pg/progress.h"
#include "pg/rewritten.h"
#include "shard/citus.h"

typedef struct Receiver
{
	DestReceiver dest;
	CknnReceiveRow receive;
	void *arg;
	const Bitmapset *required;
	MemoryContext row_context;
} Receiver;

static bool
lacks_any(const TupleTableSlot *slot, const Bitmapset *columns)
{
	for (int i = -1; columns != NULL && (i = bms_next_member(columns, i)) >= 0;)
		if (slot->tts_isnull[i])
			return true;
	return false;
}

static bool
receive_slot(TupleTableSlot *slot, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;
	MemoryContext caller = MemoryContextSwitchTo(receiver->row_context);
	bool wants_more;

	cknn_progress_advance(1);
	slot_getallattrs(slot);
	wants_more =
		lacks_any(slot, receiver->required) || receiver->receive(slot, receiver->arg);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->row_context);
	return wants_more;
}

static bool
count_workers(PlanState *node, void *count)
{
	if (IsA(node, GatherState))
		*(int *) count += castNode(GatherState, node)->nworkers_launched;
	return planstate_tree_walker(node, count_workers, count);
}

/* Citus crashes on a list with no parameters. */
static ParamListInfo
unless_empty(ParamListInfo params)
{
	return params->numParams > 0 ? params : NULL;
}

int
cknn_statement_execute(const CknnStatement *statement, PlannedStmt *planned,
					   ParamListInfo params, CknnReceiveRow receive, void *arg)
{
	Receiver receiver = {*None_Receiver, receive, arg, statement->required,
						 AllocSetContextCreate(CurrentMemoryContext, "cknn row",
											   ALLOCSET_DEFAULT_SIZES)};
	CknnProgress progress;
	QueryDesc *desc;
	int nworkers = 0;

	receiver.dest.receiveSlot = receive_slot;
	desc =
		CreateQueryDesc(planned, statement->sql.data, GetActiveSnapshot(),
						InvalidSnapshot, &receiver.dest, unless_empty(params), NULL, 0);
	ExecutorStart(desc, 0);
	cknn_check_not_rewritten(planned);
	cknn_progress_begin(&progress, statement->relid, "rows read", 0);
	cknn_executor_run(desc);
	cknn_progress_end(&progress);
	ExecutorFinish(desc);
	if (planned->parallelModeNeeded)
		count_workers(desc->planstate, &nworkers);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	return nworkers;
}

typedef struct Planning
{
	const CknnStatement *statement;
	const Query *query;
	ParamListInfo params;
	bool in_parallel;
	PlannedStmt *planned;
} Planning;

static void
run_planner(void *arg)
{
	Planning *planning = arg;

	planning->planned = pg_plan_query(
		copyObject(unconstify(Query *, planning->query)), planning->statement->sql.data,
		planning->in_parallel ? CURSOR_OPT_PARALLEL_OK : 0,
		unless_empty(planning->params));
}

static PlannedStmt *
plan(const CknnStatement *statement, const Query *query, ParamListInfo params,
	 bool in_parallel)
{
	Planning planning = {statement, query, params, in_parallel};

	cknn_planning_steer(statement, in_parallel, run_planner, &planning);
	return planning.planned;
}

void
cknn_statement_distribute(const CknnStatement *statement, const Query *query,
						  ParamListInfo params, CknnReceiveRow receive, void *arg)
{
	int nest_level = cknn_citus_print_exactly();

	cknn_statement_execute(statement, plan(statement, query, params, false), params,
						   receive, arg);
	AtEOXact_GUC(true, nest_level);
}

static int
run_here(const CknnStatement *statement, const Query *query, CknnReceiveRow receive,
		 void *arg)
{
	PlannedStmt *planned = plan(statement, query, statement->params, false);
	CknnOutline serial = cknn_outline(planned);

	if (cknn_statement_allows_workers(statement, query) &&
		cknn_planning_nworkers(&serial, statement->row_ns) > 0)
		planned = plan(statement, query, statement->params, true);
	return cknn_statement_execute(statement, planned, statement->params, receive, arg);
}

int
cknn_statement_run(CknnStatement *statement, CknnReceiveRow receive, void *arg)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn statement", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Query *query = cknn_statement_analyze(statement);
	int nworkers = 0;

	Assert(statement->bound_later == NIL);
	if (cknn_citus_is_read_by(query))
		cknn_statement_distribute(statement, query, statement->params, receive, arg);
	else
		nworkers = run_here(statement, query, receive, arg);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return nworkers;
}
