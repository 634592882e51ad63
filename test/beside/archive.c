/*
 * archive.c
 *		An extension that keeps some of a table's rows elsewhere.
 *
 * A table named "chunk" also has the rows of the table "chunk_archive", as a chunk of
 * TimescaleDB has its compressed ones.  Each of its paths gets a scan of those beside
 *it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

typedef struct ArchiveScan
{
	CustomScanState node;
	Relation archive;
	TableScanDesc desc;
	TupleTableSlot *row;
} ArchiveScan;

static set_rel_pathlist_hook_type next_hook;

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	ArchiveScan *scan = (ArchiveScan *) node;

	scan->archive = table_open(RelnameGetRelid("chunk_archive"), AccessShareLock);
	scan->desc = table_beginscan(scan->archive, estate->es_snapshot, 0, NULL);
	scan->row = table_slot_create(scan->archive, &estate->es_tupleTable);
}

static TupleTableSlot *
next_row(ScanState *node)
{
	ArchiveScan *scan = (ArchiveScan *) node;

	if (!table_scan_getnextslot(scan->desc, ForwardScanDirection, scan->row))
		return ExecClearTuple(node->ss_ScanTupleSlot);
	return ExecCopySlot(node->ss_ScanTupleSlot, scan->row);
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, NULL);
}

static void
end_scan(CustomScanState *node)
{
	table_endscan(((ArchiveScan *) node)->desc);
	table_close(((ArchiveScan *) node)->archive, NoLock);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {"archive", begin_scan, execute_scan,
											  end_scan};
	CustomScanState *state = palloc0(sizeof(ArchiveScan));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &methods;
	return (Node *) state;
}

static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
			List *clauses, List *children)
{
	static const CustomScanMethods methods = {"archive", create_state};
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->scan.scanrelid = rel->relid;
	plan->methods = &methods;
	return &plan->scan.plan;
}

static void
add_archive(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	static const CustomPathMethods methods = {"archive", create_scan};
	CustomPath *archive;
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, rel, rti, rte);
	if (rte->rtekind != RTE_RELATION || strcmp(get_rel_name(rte->relid), "chunk") != 0)
		return;

	archive = makeNode(CustomPath);
	archive->path = (Path){T_CustomPath, T_CustomScan, rel, rel->reltarget, .rows = 1};
	archive->methods = &methods;
	rel->partial_pathlist = NIL;
	foreach(cell, rel->pathlist)
	{
		Path *own = lfirst(cell);
		List *both = list_make2(own, archive);

		if (own->pathkeys != NIL)
			lfirst(cell) =
				create_merge_append_path(root, rel, both, own->pathkeys, NULL);
		else
			lfirst(cell) =
				create_append_path(root, rel, both, NIL, NIL, NULL, 0, false, -1);
	}
}

void
_PG_init(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_archive;
}
