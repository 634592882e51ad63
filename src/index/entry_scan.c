/*
 * entry_scan.c
 *		A plan node that yields a table's rows from the nearest on, by a fit's index.
 *
 * Under ORDER BY, the executor computes each row's distance again, which would apply
 * the fit.  This node hands over the index's own distance instead.  It ends at the
 * caller's radius, so partitions can be read one after another.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"

#include "index/custom_scan.h"
#include "index/entry_scan.h"
#include "pg/statement.h"

typedef struct EntryNode
{
	CustomScanState node;
	CknnEntryScan *shared;
	TupleTableSlot *fetched;
	IndexScanDesc desc; /* NULL unless the scan is under way */
} EntryNode;

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	EntryNode *scan = (EntryNode *) node;

	scan->shared = cknn_custom_scan_parameter(node, 0);
	scan->fetched =
		table_slot_create(node->ss.ss_currentRelation, &estate->es_tupleTable);
}

static void
stop(CustomScanState *node)
{
	EntryNode *scan = (EntryNode *) node;
	Relation index;

	if (scan->desc == NULL)
		return;
	index = scan->desc->indexRelation;
	index_endscan(scan->desc);
	index_close(index, NoLock);
	scan->desc = NULL;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	EntryNode *scan = (EntryNode *) node;
	CknnEntryScan *shared = scan->shared;

	if (scan->desc == NULL)
		scan->desc = cknn_custom_scan_order(
			node, linitial_oid(((CustomScan *) node->ps.plan)->custom_private),
			shared->budget->query);
	if (index_getnext_slot(scan->desc, ForwardScanDirection, scan->fetched) &&
		!scan->desc->xs_orderbynulls[0])
	{
		shared->distance = DatumGetFloat8(scan->desc->xs_orderbyvals[0]);
		if (shared->distance <= shared->radius)
			return cknn_custom_scan_store(node, scan->fetched);
	}
	stop(&scan->node);
	return ExecClearTuple(node->ss_ScanTupleSlot);
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, cknn_custom_scan_recheck);
}

static const CustomExecMethods exec_methods = {
	.CustomName = CKNN_ENTRY_NODE,
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = execute_scan,
	.EndCustomScan = stop,
	.ReScanCustomScan = stop,
};

static Node *
create_state(CustomScan *plan)
{
	return cknn_custom_scan_state(&exec_methods, sizeof(EntryNode));
}

static const CustomScanMethods scan_methods = {CKNN_ENTRY_NODE, create_state};

static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
			List *clauses, List *children)
{
	return cknn_custom_scan_with_parameters(&scan_methods, path, targets, clauses);
}

static const CustomPathMethods path_methods = {CKNN_ENTRY_NODE, create_scan};

Path *
cknn_entry_scan_path(RelOptInfo *rel, Oid index, int paramid)
{
	CustomPath *path =
		cknn_custom_scan_path(&path_methods, rel, list_make2_oid(index, (Oid) paramid));

	path->path.rows = rel->rows;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	return &path->path;
}

void
cknn_entry_scan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
