/*
 * calls.c
 *		Finding the calls of our functions in a query or a plan.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"

#include "pg/calls.h"
#include "pg/catalog.h"

static bool
collect_calls(Node *node, void *calls)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_calls, calls, 0);
	if (IsA(node, FuncExpr) &&
		castNode(FuncExpr, node)->funcid >= FirstNormalObjectId &&
		cknn_is_our_function(castNode(FuncExpr, node)->funcid, NULL))
		*(List **) calls = lappend(*(List **) calls, node);
	return expression_tree_walker(node, collect_calls, calls);
}

/* The expressions that a plan node has besides its target list and its qual */
static List *
special_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_FunctionScan:
			return ((const FunctionScan *) plan)->functions;
		case T_TableFuncScan:
			return list_make1(((const TableFuncScan *) plan)->tablefunc);
		case T_ValuesScan:
			return ((const ValuesScan *) plan)->values_lists;
		case T_IndexScan:
			return list_make2(((const IndexScan *) plan)->indexqualorig,
							  ((const IndexScan *) plan)->indexorderbyorig);
		case T_IndexOnlyScan:
			return list_make2(((const IndexOnlyScan *) plan)->indexqual,
							  ((const IndexOnlyScan *) plan)->indexorderby);
		case T_BitmapIndexScan:
			return ((const BitmapIndexScan *) plan)->indexqualorig;
		case T_TidScan:
			return ((const TidScan *) plan)->tidquals;
		case T_ForeignScan:
			return ((const ForeignScan *) plan)->fdw_exprs;
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_exprs;
		case T_NestLoop:
			return ((const Join *) plan)->joinqual;
		case T_MergeJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const MergeJoin *) plan)->mergeclauses);
		case T_HashJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const HashJoin *) plan)->hashclauses);
		case T_Result:
			return list_make1(((const Result *) plan)->resconstantqual);
		case T_WindowAgg:
			return list_make2(((const WindowAgg *) plan)->startOffset,
							  ((const WindowAgg *) plan)->endOffset);
		case T_Limit:
			return list_make2(((const Limit *) plan)->limitOffset,
							  ((const Limit *) plan)->limitCount);
		default:
			return NIL;
	}
}

static bool
collect_plan_calls(PlanState *state, void *calls)
{
	collect_calls((Node *) state->plan->targetlist, calls);
	collect_calls((Node *) state->plan->qual, calls);
	collect_calls((Node *) special_expressions(state->plan), calls);
	return planstate_tree_walker(state, collect_plan_calls, calls);
}

List *
cknn_calls_in_query(Query *query)
{
	List *calls = NIL;

	collect_calls((Node *) query, &calls);
	return calls;
}

List *
cknn_calls_in_plan(PlanState *state)
{
	List *calls = NIL;

	collect_plan_calls(state, &calls);
	return calls;
}
