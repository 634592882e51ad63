/*
 * division_node.c
 *		The plan node in which each process takes part in a divided search.
 *
 * It replaces the search aggregate, so its rows have passed the same conditions,
 * policies and privileges.  An aggregate cannot do this: a process that gets no rows
 * would never run it, and so would take no queries.  The node's own rows are its
 * participant's messages.
 *
 * Only a statement of ours that asks for the node gets one, so its ticket can be
 * trusted.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "index/custom_scan.h"
#include "search/division.h"

#define NODE_NAME "cknn division"

typedef struct DivisionNode
{
	CustomScanState node;
	ParallelContext *workers; /* in the leader, if there are any */
	bool has_searched;
	List *messages; /* that are still to be returned */
	int nreturned;
} DivisionNode;

static void
begin_node(CustomScanState *node, EState *estate, int eflags)
{
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	node->custom_ps =
		list_make1(ExecInitNode(linitial(plan->custom_plans), estate, eflags));
}

static bool
next_row(void *node, NullableDatum *row)
{
	PlanState *child = linitial(((CustomScanState *) node)->custom_ps);
	MemoryContext caller = MemoryContextSwitchTo(child->state->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(child);

	MemoryContextSwitchTo(caller);
	if (TupIsNull(slot))
		return false;
	slot_getallattrs(slot);
	for (int i = 0; i < slot->tts_nvalid; i++)
		row[i] = (NullableDatum){slot->tts_values[i], slot->tts_isnull[i]};
	return true;
}

static List *
search(CustomScanState *node)
{
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	Datum parameter =
		ExecEvalExpr(ExecInitExpr(linitial(plan->custom_exprs), &node->ss.ps),
					 node->ss.ps.ps_ExprContext, &(bool){false});
	const CknnTicket *ticket = (CknnTicket *) DatumGetPointer(parameter);
	const PlanState *child = linitial(node->custom_ps);
	List *expressions = get_tlist_exprs(child->plan->targetlist, false);
	dsm_segment *segment;
	CknnDivided *divided;
	CknnIntake *intake;
	List *messages;

	if (ticket->leader_pid == MyProcPid)
	{
		const ParallelContext *workers = ((DivisionNode *) node)->workers;

		cknn_participant_expect(ticket->leader,
								workers != NULL ? workers->nworkers_launched : 0);
		return cknn_participant_search(ticket->leader, next_row, node);
	}

	segment = dsm_attach(ticket->segment);
	if (segment == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not map dynamic shared memory segment"));
	divided = dsm_segment_address(segment);
	intake = cknn_intake_create(
		cknn_divided_lay_out(divided, divided).request, divided->ndims,
		cknn_expression_columns(list_delete_first(expressions)));
	messages = cknn_participant_search(cknn_participant_create(divided, intake, NULL),
									   next_row, node);
	dsm_detach(segment);
	return messages;
}

static TupleTableSlot *
next_message(ScanState *state)
{
	DivisionNode *node = (DivisionNode *) state;
	TupleTableSlot *slot = ExecClearTuple(state->ss_ScanTupleSlot);

	if (!node->has_searched)
		node->messages = search(&node->node);
	node->has_searched = true;
	if (node->nreturned == list_length(node->messages))
		return slot;
	slot->tts_values[0] = PointerGetDatum(list_nth(node->messages, node->nreturned++));
	slot->tts_isnull[0] = false;
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
execute_node(CustomScanState *node)
{
	return ExecScan(&node->ss, next_message, cknn_custom_scan_recheck);
}

static void
end_node(CustomScanState *node)
{
	ExecEndNode(linitial(node->custom_ps));
}

/* The node shares nothing here.  It only needs to know how many workers started. */
static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return 0;
}

static void
note_workers(CustomScanState *node, ParallelContext *context, void *shared)
{
	((DivisionNode *) node)->workers = context;
}

/* It is at the top of its plan, so it is never scanned again. */
static const CustomExecMethods exec_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = begin_node,
	.ExecCustomScan = execute_node,
	.EndCustomScan = end_node,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = note_workers,
};

static Node *
create_state(CustomScan *plan)
{
	return cknn_custom_scan_state(&exec_methods, sizeof(DivisionNode));
}

static const CustomScanMethods scan_methods = {NODE_NAME, create_state};

/* The path's private list holds the ticket's expression. */
static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
			List *clauses, List *children)
{
	CustomScan *plan =
		cknn_custom_scan_plan(&scan_methods, path, targets, NIL, children);

	plan->custom_scan_tlist = copyObject(targets);
	plan->custom_exprs = path->custom_private;
	plan->custom_private = NIL;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {NODE_NAME, create_scan};

void
cknn_division_plan(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped)
{
	const Aggref *call = castNode(Aggref, linitial(grouped->reltarget->exprs));
	List *arguments = get_tlist_exprs(call->args, false);
	bool is_parallel = input->partial_pathlist != NIL && grouped->consider_parallel;
	Path *rows =
		is_parallel ? linitial(input->partial_pathlist) : input->cheapest_total_path;
	PathTarget *columns = create_empty_pathtarget();
	CustomPath *node =
		cknn_custom_scan_path(&path_methods, grouped, list_make1(linitial(arguments)));
	Path *path = &node->path;

	columns->exprs = list_copy_tail(arguments, 1);
	rows = (Path *) create_projection_path(root, input, rows,
										   set_pathtarget_cost_width(root, columns));
	path->parallel_aware = path->parallel_safe = is_parallel;
	path->parallel_workers = rows->parallel_workers;
	path->rows = 1;
	path->startup_cost = path->total_cost = rows->total_cost;
	node->custom_paths = list_make1(rows);
	if (is_parallel)
		path = (Path *) create_gather_path(root, grouped, path, grouped->reltarget,
										   NULL, NULL);
	grouped->pathlist = list_make1(path);
	grouped->partial_pathlist = NIL;
}

void
cknn_division_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
