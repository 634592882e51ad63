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
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "server/compat.h"
#include "server/progress.h"
#include "statement/planning.h"
#include "statement/rewritten.h"

typedef struct Receiver
{
	DestReceiver dest;
	CknnReceiveRow receive;
	void *arg;
	MemoryContext row_context;
} Receiver;

static bool
receive_slot(TupleTableSlot *slot, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;
	MemoryContext caller = MemoryContextSwitchTo(receiver->row_context);
	bool wants_more;

	cknn_progress_advance(1);
	slot_getallattrs(slot);
	wants_more = receiver->receive(slot, receiver->arg);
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

int
cknn_statement_execute(const CknnStatement *statement, PlannedStmt *planned,
					   ParamListInfo params, CknnReceiveRow receive, void *arg)
{
	Receiver receiver = {*None_Receiver, receive, arg,
						 AllocSetContextCreate(CurrentMemoryContext, "cknn row",
											   ALLOCSET_DEFAULT_SIZES)};
	CknnProgress progress;
	QueryDesc *desc;
	int nworkers = 0;

	receiver.dest.receiveSlot = receive_slot;
	desc = CreateQueryDesc(planned, statement->sql.data, GetActiveSnapshot(),
						   InvalidSnapshot, &receiver.dest, params, NULL, 0);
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
		planning->statement->params);
}

int
cknn_statement_run(CknnStatement *statement, CknnReceiveRow receive, void *arg)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn statement", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Planning planning = {statement, cknn_statement_analyze(statement)};
	CknnOutline serial;
	int nworkers;

	Assert(statement->bound_later == NIL);
	cknn_planning_steer(statement, false, run_planner, &planning);
	serial = cknn_outline(planning.planned);
	planning.in_parallel = cknn_statement_allows_workers(statement, planning.query) &&
						   cknn_planning_nworkers(&serial, statement->row_ns) > 0;
	if (planning.in_parallel)
		cknn_planning_steer(statement, true, run_planner, &planning);
	nworkers = cknn_statement_execute(statement, planning.planned, statement->params,
									  receive, arg);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return nworkers;
}
