/*
 * run.c
 *		Planning and running a SELECT, in parallel workers if they would pay.
 *
 * This drives the executor itself, because SPI can neither show the plan's estimates
 * before it runs nor tell how many workers it launched.
 */
#include "postgres.h"

#include <unistd.h>

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "server/compat.h"
#include "server/guc.h"
#include "server/progress.h"
#include "statement/rewritten.h"
#include "statement/statement.h"

/* About how long one unit of the planner's cost takes, for pages in memory */
#define COST_UNIT_NS 1000

/* Workers must save several times what parallel_setup_cost says that they take. */
#define PAYBACK_FACTOR 15

typedef struct Receiver
{
	DestReceiver dest;
	CknnReceiveRow receive;
	void *arg;
	MemoryContext row_context;
} Receiver;

/* Each process finds its own top k, so more of them than CPUs only add work. */
static int
most_workers(void)
{
	long spare_cpus = sysconf(_SC_NPROCESSORS_ONLN) - parallel_leader_participation;

	if (parallel_setup_cost == 0)
		return max_parallel_workers_per_gather;
	return (int) Min(max_parallel_workers_per_gather, Max(spare_cpus, 1));
}

/*
 * Most parameters are not marked constant, or they would be sent to workers as text.
 * The planner cannot judge parallelism, as it sees neither TOAST nor the work inside
 * our functions, so once we have chosen that, its costs are set aside.
 */
static PlannedStmt *
plan(const CknnStatement *statement, Query *query, bool in_parallel)
{
	int nest_level = NewGUCNestLevel();
	PlannedStmt *planned;

	cknn_guc_override("jit", "off");
	cknn_guc_override("enable_partitionwise_aggregate",
					  statement->is_sharded ? "on" : "off");

	if (in_parallel)
	{
		cknn_guc_override("max_parallel_workers_per_gather",
						  psprintf("%d", most_workers()));
		cknn_guc_override("parallel_setup_cost", "0");
		cknn_guc_override("parallel_tuple_cost", "0");
		cknn_guc_override("min_parallel_table_scan_size", "0");
		cknn_guc_override("min_parallel_index_scan_size", "0");
	}
	if (statement->is_sharded)
		planned = cknn_plan_for_shards(query, statement->sql.data, statement->params);
	else
		planned =
			pg_plan_query(query, statement->sql.data,
						  in_parallel ? CURSOR_OPT_PARALLEL_OK : 0, statement->params);
	AtEOXact_GUC(true, nest_level);
	return planned;
}

static bool
workers_would_pay(const CknnStatement *statement, const Plan *serial)
{
	const Plan *rows = IsA(serial, Agg) ? outerPlan(serial) : serial;
	double serial_ns =
		rows->total_cost * COST_UNIT_NS + rows->plan_rows * statement->row_ns;

	return max_parallel_workers_per_gather > 0 && !statement->is_serial &&
		   !statement->is_sharded &&
		   serial_ns > PAYBACK_FACTOR * parallel_setup_cost * COST_UNIT_NS;
}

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

static int
execute(const CknnStatement *statement, PlannedStmt *planned, CknnReceiveRow receive,
		void *arg)
{
	Receiver receiver = {*None_Receiver, receive, arg,
						 AllocSetContextCreate(CurrentMemoryContext, "cknn row",
											   ALLOCSET_DEFAULT_SIZES)};
	CknnProgress progress;
	QueryDesc *desc;
	int nworkers = 0;

	receiver.dest.receiveSlot = receive_slot;
	desc = CreateQueryDesc(planned, statement->sql.data, GetActiveSnapshot(),
						   InvalidSnapshot, &receiver.dest, statement->params, NULL, 0);
	ExecutorStart(desc, 0);
	cknn_check_not_rewritten(planned);
	cknn_progress_begin(&progress, statement->relid, "rows read", 0);
	cknn_executor_run(desc);
	cknn_progress_end(&progress);
	ExecutorFinish(desc);
	count_workers(desc->planstate, &nworkers);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	return nworkers;
}

int
cknn_statement_run(CknnStatement *statement, CknnReceiveRow receive, void *arg)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn statement", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Query *query = cknn_statement_analyze(statement);
	PlannedStmt *planned = plan(statement, copyObject(query), false);
	int nworkers;

	if (workers_would_pay(statement, planned->planTree))
		planned = plan(statement, query, true);
	nworkers = execute(statement, planned, receive, arg);

	MemoryContextSwitchTo(caller);
	statement->remote = cknn_remote_work(planned->planTree);
	MemoryContextDelete(context);
	return nworkers;
}

static bool
has_ordering_scan(const Plan *node)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, IndexScan))
		return ((const IndexScan *) node)->indexorderby != NIL;
	if (IsA(node, MergeAppend))
		foreach(cell, ((const MergeAppend *) node)->mergeplans)
			if (has_ordering_scan(lfirst(cell)))
				return true;
	if (IsA(node, SubqueryScan))
		return has_ordering_scan(((const SubqueryScan *) node)->subplan);
	return has_ordering_scan(outerPlan(node));
}

bool
cknn_statement_run_indexed(CknnStatement *statement, CknnReceiveRow receive, void *arg)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn statement", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	PlannedStmt *planned = plan(statement, cknn_statement_analyze(statement), false);
	bool is_indexed = has_ordering_scan(planned->planTree);

	if (is_indexed)
		execute(statement, planned, receive, arg);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return is_indexed;
}
