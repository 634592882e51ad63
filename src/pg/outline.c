/*
 * outline.c
 *		What a plan will read, and where.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"

#include "pg/outline.h"

/* Fetching one row from memory.  The planner would price it as a read from disk. */
#define FETCH_NS 400

static double
table_nrows(const PlannedStmt *planned, const Scan *scan)
{
	Relation table =
		table_open(rt_fetch(scan->scanrelid, planned->rtable)->relid, NoLock);
	BlockNumber npages;
	double nrows;
	double visible_share;

	estimate_rel_size(table, NULL, &npages, &nrows, &visible_share);
	table_close(table, NoLock);
	return nrows;
}

static void
add_remote_scan(CknnOutline *outline, const ForeignScan *scan)
{
	if (contain_agg_clause((Node *) scan->fdw_scan_tlist))
	{
		outline->naggregating++;
		if (!scan->scan.plan.async_capable && !OidIsValid(outline->waited_for))
			outline->waited_for = scan->fs_server;
	}
	else if (!OidIsValid(outline->sending_rows))
		outline->sending_rows = scan->fs_server;
}

/*
 * Whether this is an index scan ordered by the distance from our query, $1.  A filter
 * or a view may have a subquery that is ordered by some other distance.
 */
static bool
is_ordered_by_query(const Plan *plan)
{
	const Param *query;

	if (!IsA(plan, IndexScan) || ((const IndexScan *) plan)->indexorderby == NIL)
		return false;
	query = (Param *) get_rightop(linitial(((const IndexScan *) plan)->indexorderby));
	return IsA(query, Param) && query->paramkind == PARAM_EXTERN && query->paramid == 1;
}

static void
add_scan(CknnOutline *outline, const PlannedStmt *planned, const Plan *plan)
{
	double ns = plan->total_cost * CKNN_COST_UNIT_NS;

	if (is_ordered_by_query(plan))
	{
		outline->ordered_indexes =
			lappend_oid(outline->ordered_indexes, ((const IndexScan *) plan)->indexid);
		outline->ordered_table_nrows += table_nrows(planned, (const Scan *) plan);
		outline->ordered_nrows += plan->plan_rows;
		return;
	}
	if (IsA(plan, ForeignScan))
		add_remote_scan(outline, (const ForeignScan *) plan);
	else if (!IsA(plan, SeqScan))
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

CknnOutline
cknn_outline(const PlannedStmt *planned)
{
	const Plan *top = planned->planTree;
	const Plan *rows = IsA(top, Agg) ? outerPlan(top) : top;
	CknnOutline outline = {.nrows = rows->plan_rows, .cost = rows->total_cost};

	add_node(&outline, planned, top);
	return outline;
}
