/*
 * planning.c
 *		Steering the planner, reading its plans, and deciding on parallel workers.
 *
 * The planner cannot judge parallelism for us, as it sees neither TOAST nor the work
 * inside our functions.  So we decide from the serial plan, and if workers would pay,
 * plan again with their costs set to zero.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/table.h"
#include "access/xact.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/guc.h"

#include "pg/guc.h"
#include "pg/planning.h"

/* Each process must get work that costs this many times parallel_setup_cost. */
#define PAYBACK_FACTOR 7.5

/* Fetching one row from memory.  The planner would price it as a read from disk. */
#define FETCH_NS 400

static const CknnStatement *being_planned = NULL;

/* More processes than CPUs only add work. */
static int
most_workers(void)
{
	static long ncpus = 0;

	if (parallel_setup_cost == 0)
		return max_parallel_workers_per_gather;
	if (ncpus == 0)
		ncpus = sysconf(_SC_NPROCESSORS_ONLN);
	return (int) Min(max_parallel_workers_per_gather,
					 Max(ncpus - parallel_leader_participation, 1));
}

int
cknn_planning_nworkers(const CknnOutline *serial, double row_ns)
{
	double serial_ns = serial->cost * CKNN_COST_UNIT_NS + serial->nrows * row_ns;
	double share_ns = PAYBACK_FACTOR * parallel_setup_cost * CKNN_COST_UNIT_NS;

	if (serial_ns <= 2 * share_ns || IsInParallelMode())
		return 0;
	if (serial_ns >= (most_workers() + 1) * share_ns)
		return most_workers();
	return (int) (serial_ns / share_ns) - parallel_leader_participation;
}

double
cknn_planning_shared_ns(double serial_ns, int nworkers)
{
	if (nworkers == 0)
		return serial_ns;
	return parallel_setup_cost * CKNN_COST_UNIT_NS +
		   serial_ns / (nworkers + parallel_leader_participation);
}

void
cknn_planning_steer(const CknnStatement *statement, int nworkers,
					void (*plan)(void *arg), void *arg)
{
	const CknnStatement *outer = being_planned;
	int nest_level = NewGUCNestLevel();

	Assert(nworkers == 0 || !statement->is_sharded);
	cknn_guc_override("jit", "off");
	cknn_guc_override("enable_partitionwise_aggregate",
					  statement->is_sharded ? "on" : "off");
	if (nworkers > 0)
	{
		cknn_guc_override("max_parallel_workers_per_gather", psprintf("%d", nworkers));
		cknn_guc_override("parallel_setup_cost", "0");
		cknn_guc_override("parallel_tuple_cost", "0");
		cknn_guc_override("min_parallel_table_scan_size", "0");
		cknn_guc_override("min_parallel_index_scan_size", "0");
	}

	being_planned = statement;
	PG_TRY();
	{
		plan(arg);
	}
	PG_FINALLY();
	{
		being_planned = outer;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, nest_level);
}

/*
 * The planner goes by a table's pages, which say nothing of TOAST.  Its option
 * parallel_workers still counts.
 */
void
cknn_planning_add_workers(RelOptInfo *rel)
{
	ListCell *cell;

	if (rel->rel_parallel_workers >= 0 || rel->rtekind != RTE_RELATION)
		return;
	foreach(cell, rel->partial_pathlist)
		((Path *) lfirst(cell))->parallel_workers = max_parallel_workers_per_gather;
}

/* The planner may run a user's function, which may plan a statement of its own. */
const CknnStatement *
cknn_planning_statement(const char *text)
{
	if (being_planned == NULL || text == NULL ||
		strcmp(text, cknn_statement_text(being_planned)) != 0)
		return NULL;
	return being_planned;
}

static bool
is_node(const Plan *plan, const char *name)
{
	return IsA(plan, CustomScan) &&
		   strcmp(((const CustomScan *) plan)->methods->CustomName, name) == 0;
}

static void
add_scan(CknnOutline *outline, const PlannedStmt *planned, const Plan *plan)
{
	const IndexScan *by_index = IsA(plan, IndexScan) ? (const IndexScan *) plan : NULL;
	const ForeignScan *remote =
		IsA(plan, ForeignScan) ? (const ForeignScan *) plan : NULL;
	const Param *query = NULL;
	double ns = plan->total_cost * CKNN_COST_UNIT_NS;

	/*
	 * Our query is $1.  A filter or a view may have a subquery that is ordered by some
	 * other distance.
	 */
	if (by_index != NULL && by_index->indexorderby != NIL)
		query = (Param *) get_rightop(linitial(by_index->indexorderby));
	if (is_node(plan, CKNN_ENTRY_NODE) ||
		(query != NULL && IsA(query, Param) && query->paramkind == PARAM_EXTERN &&
		 query->paramid == 1))
	{
		Relation table = table_open(
			rt_fetch(((const Scan *) plan)->scanrelid, planned->rtable)->relid, NoLock);
		BlockNumber npages;
		double nrows;
		double visible_share;

		estimate_rel_size(table, NULL, &npages, &nrows, &visible_share);
		table_close(table, NoLock);
		outline->ordered_indexes = lappend_oid(
			outline->ordered_indexes,
			by_index != NULL
				? by_index->indexid
				: linitial_oid(((const CustomScan *) plan)->custom_private));
		outline->ordered_table_nrows += nrows;
		outline->ordered_nrows += plan->plan_rows;
		return;
	}

	if (remote != NULL && contain_agg_clause((Node *) remote->fdw_scan_tlist))
	{
		outline->naggregating++;
		if (!plan->async_capable && !OidIsValid(outline->waited_for))
			outline->waited_for = remote->fs_server;
	}
	else if (remote != NULL && !OidIsValid(outline->sending_rows))
		outline->sending_rows = remote->fs_server;
	if (remote == NULL && !IsA(plan, SeqScan) && !is_node(plan, CKNN_RANGE_NODE))
		ns = Min(ns, plan->plan_rows * FETCH_NS);
	outline->unordered_ns += ns;
	outline->unordered_nrows += plan->plan_rows;
}

static List *
inputs_of(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((const Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->mergeplans;
		case T_SubqueryScan:
			return list_make1(((const SubqueryScan *) plan)->subplan);
		case T_BitmapHeapScan:
		case T_ForeignScan:
			return NIL;
		default:
			if (innerPlan(plan) != NULL)
				return list_make2(outerPlan(plan), innerPlan(plan));
			return outerPlan(plan) != NULL ? list_make1(outerPlan(plan)) : NIL;
	}
}

static void
add_node(CknnOutline *outline, const PlannedStmt *planned, const Plan *plan)
{
	List *inputs = inputs_of(plan);
	ListCell *cell;

	if (inputs == NIL)
		add_scan(outline, planned, plan);
	foreach(cell, inputs)
		add_node(outline, planned, lfirst(cell));
}

/* is_used is whether some node above takes the rows, and not just their results. */
static bool
is_direct(const Plan *plan, bool is_used)
{
	List *inputs = inputs_of(plan);
	ListCell *cell;

	if (is_node(plan, CKNN_RANGE_NODE) || is_node(plan, CKNN_ENTRY_NODE))
		return is_used;
	if (IsA(plan, CustomScan))
		inputs = ((const CustomScan *) plan)->custom_plans;
	if (IsA(plan, Agg) ||
		(IsA(plan, CustomScan) && ((const Scan *) plan)->scanrelid == 0))
		is_used = true;
	else if (!IsA(plan, Append) && !IsA(plan, Result))
		is_used = false;
	foreach(cell, inputs)
		if (!is_direct(lfirst(cell), is_used))
			return false;
	return inputs != NIL;
}

CknnOutline
cknn_outline(const PlannedStmt *planned)
{
	const Plan *top = planned->planTree;
	const Plan *rows = IsA(top, Agg) ? outerPlan(top) : top;
	CknnOutline outline = {.nrows = rows->plan_rows, .cost = rows->total_cost};

	outline.is_direct = is_direct(top, true);
	add_node(&outline, planned, top);
	return outline;
}
