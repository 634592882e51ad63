/*
 * custom_scan.c
 *		What the plan nodes that stand in for a table's scan have in common.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/rel.h"

#include "index/custom_scan.h"
#include "pg/catalog.h"
#include "pg/compat.h"

bool
cknn_custom_scan_is_possible(const RelOptInfo *rel)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	/*
	 * Another extension's path may read rows that the table and its indexes lack, as
	 * TimescaleDB's does for a compressed chunk.
	 */
	foreach(cell, list_concat_copy(rel->pathlist, rel->partial_pathlist))
	{
		NodeTag type = ((Path *) lfirst(cell))->pathtype;

		if (type != T_SeqScan && type != T_IndexScan && type != T_IndexOnlyScan &&
			type != T_BitmapHeapScan && type != T_TidScan && type != T_TidRangeScan)
			return false;
	}

	/* Our slot is virtual, so it has no system columns but ctid and tableoid. */
	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &columns);
	pull_varattnos((Node *) extract_actual_clauses(rel->baserestrictinfo, false),
				   rel->relid, &columns);
	for (int column = MaxCommandIdAttributeNumber;
		 column <= MinTransactionIdAttributeNumber; column++)
		if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber, columns))
			return false;
	return true;
}

CustomPath *
cknn_custom_scan_path(const CustomPathMethods *methods, RelOptInfo *rel, List *private)
{
	CustomPath *path = makeNode(CustomPath);

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->custom_private = private;
	path->methods = methods;
	return path;
}

CustomScan *
cknn_custom_scan_plan(const CustomScanMethods *methods, const CustomPath *path,
					  List *targets, List *clauses, List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->scan.scanrelid = path->path.parent->relid;
	plan->custom_plans = children;
	plan->custom_private = path->custom_private;
	plan->flags = path->flags;
	plan->methods = methods;
	return plan;
}

Plan *
cknn_custom_scan_with_parameters(const CustomScanMethods *methods,
								 const CustomPath *path, List *targets, List *clauses)
{
	CustomScan *plan = cknn_custom_scan_plan(methods, path, targets, clauses, NIL);
	ListCell *cell;

	for_each_from(cell, path->custom_private, 1)
	{
		Param *parameter = makeNode(Param);

		parameter->paramkind = PARAM_EXTERN;
		parameter->paramid = (int) lfirst_oid(cell);
		parameter->paramtype =
			plan->custom_exprs == NIL ? BYTEAOID : cknn_vector_type();
		parameter->paramtypmod = parameter->location = -1;
		plan->custom_exprs = lappend(plan->custom_exprs, parameter);
	}
	return &plan->scan.plan;
}

void *
cknn_custom_scan_parameter(CustomScanState *node, int number)
{
	const List *parameters = ((CustomScan *) node->ss.ps.plan)->custom_exprs;

	return number >= list_length(parameters)
			   ? NULL
			   : DatumGetPointer(ExecEvalExpr(
					 ExecInitExpr(list_nth(parameters, number), &node->ss.ps),
					 node->ss.ps.ps_ExprContext, &(bool){false}));
}

Node *
cknn_custom_scan_state(const CustomExecMethods *methods, Size nbytes)
{
	CustomScanState *state = palloc0(nbytes);

	NodeSetTag(state, T_CustomScanState);
	state->methods = methods;
	return (Node *) state;
}

IndexScanDesc
cknn_custom_scan_order(ScanState *node, Oid index, const CknnVector *query)
{
	ScanKeyData order = {
		.sk_flags = SK_ORDER_BY, .sk_attno = 1, .sk_argument = PointerGetDatum(query)};
	IndexScanDesc desc = cknn_index_beginscan(node->ss_currentRelation,
											  index_open(index, AccessShareLock),
											  node->ps.state->es_snapshot, 0, 1);

	index_rescan(desc, NULL, 0, &order, 1);
	return desc;
}

TupleTableSlot *
cknn_custom_scan_place(TupleTableSlot *slot, TupleTableSlot *row)
{
	Assert(slot->tts_tupleDescriptor->natts == row->tts_tupleDescriptor->natts);
	ExecClearTuple(slot);
	slot_getallattrs(row);
	memcpy(slot->tts_values, row->tts_values, sizeof(Datum) * row->tts_nvalid);
	memcpy(slot->tts_isnull, row->tts_isnull, sizeof(bool) * row->tts_nvalid);
	return ExecStoreVirtualTuple(slot);
}

TupleTableSlot *
cknn_custom_scan_store(ScanState *node, TupleTableSlot *row)
{
	TupleTableSlot *slot = cknn_custom_scan_place(node->ss_ScanTupleSlot, row);

	slot->tts_tid = row->tts_tid;
	slot->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
	return slot;
}

bool
cknn_custom_scan_recheck(ScanState *node, TupleTableSlot *slot)
{
	return true;
}
