/*
 * near_scan.c
 *		A plan node that reads just the rows of a table that are nearest to some
 *queries.
 *
 * For each query, it takes rows from an index until k have passed the table's
 * conditions, and then those that tie with the last.  They wait in a store, so that if
 * the index overruns its budget, an ordinary scan of the table can still take over.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "utils/datum.h"
#include "utils/hsearch.h"

#include "index/custom_scan.h"
#include "index/index.h"
#include "index/near_scan.h"
#include "pg/catalog.h"

#define NODE_NAME "cknn nearest"

/* The index gives way once it has spent the allowance of so many later queries. */
#define LEEWAY_QUERIES 8

typedef struct NearScan
{
	CustomScanState node;
	CknnNearRows wanted;
	List *queries;		   /* of Const */
	Tuplestorestate *rows; /* NULL until the first is asked for */
	TupleTableSlot *stored;
	bool gave_way;

	/* While the index is read */
	IndexScanDesc desc;
	TupleTableSlot *fetched;
	double radius;
} NearScan;

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	NearScan *scan = (NearScan *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	memcpy(&scan->wanted,
		   DatumGetPointer(linitial_node(Const, plan->custom_private)->constvalue),
		   sizeof(CknnNearRows));
	scan->queries = list_copy_tail(plan->custom_private, 1);
	scan->stored = ExecInitExtraTupleSlot(estate, ExecGetResultType(&node->ss.ps),
										  &TTSOpsMinimalTuple);
	scan->fetched =
		table_slot_create(node->ss.ss_currentRelation, &estate->es_tupleTable);
	node->custom_ps =
		list_make1(ExecInitNode(linitial(plan->custom_plans), estate, eflags));
}

static double
last_distance(const NearScan *scan)
{
	return DatumGetFloat8(scan->desc->xs_orderbyvals[0]);
}

static TupleTableSlot *
next_near_row(ScanState *node)
{
	NearScan *scan = (NearScan *) node;

	if (!index_getnext_slot(scan->desc, ForwardScanDirection, scan->fetched) ||
		scan->desc->xs_orderbynulls[0] || last_distance(scan) > scan->radius)
		return ExecClearTuple(node->ss_ScanTupleSlot);
	return cknn_custom_scan_store(node, scan->fetched);
}

/* Stores the query's rows, but for those that an earlier one took.  Returns the cost.
 */
static double
read_for_query(NearScan *scan, const Const *query, double allowance_ns, HTAB *taken)
{
	ScanState *node = &scan->node.ss;
	CknnIndexBudget *budget = cknn_index_budget_create(
		cknn_vector_from_datum(query->constvalue), allowance_ns);
	Relation index;

	budget->nwanted = scan->wanted.k + 1;
	scan->radius = scan->wanted.max_distance;
	scan->desc = cknn_custom_scan_order(node, scan->wanted.index, budget->query);
	index = scan->desc->indexRelation;
	for (int count = 1;; count++)
	{
		TupleTableSlot *row = ExecScan(node, next_near_row, cknn_custom_scan_recheck);
		bool was_taken;

		if (TupIsNull(row))
			break;
		hash_search(taken, &scan->fetched->tts_tid, HASH_ENTER, &was_taken);
		if (!was_taken)
			tuplestore_puttupleslot(scan->rows, row);
		if (count == scan->wanted.k)
			scan->radius = last_distance(scan);
	}
	scan->gave_way = budget->overran;
	index_endscan(scan->desc);
	index_close(index, NoLock);
	return budget->spent_ns;
}

static void
read_index(NearScan *scan)
{
	int nqueries = list_length(scan->queries);
	HASHCTL control = {.keysize = sizeof(ItemPointerData),
					   .entrysize = sizeof(ItemPointerData),
					   .hcxt = CurrentMemoryContext};
	HTAB *taken = hash_create("cknn nearest rows", nqueries, &control,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	double spent_ns = 0;

	scan->rows = tuplestore_begin_heap(false, false, work_mem);
	scan->gave_way = false;
	for (int i = 0; i < nqueries && !scan->gave_way; i++)
	{
		double share = Min((i + 1.0 + LEEWAY_QUERIES) / nqueries, 1);

		spent_ns += read_for_query(scan, list_nth(scan->queries, i),
								   share * scan->wanted.allowance_ns - spent_ns, taken);
	}
	hash_destroy(taken);
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	NearScan *scan = (NearScan *) node;
	TupleTableSlot *row = scan->stored;

	if (scan->rows == NULL)
		read_index(scan);
	if (scan->gave_way)
		row = ExecProcNode(linitial(node->custom_ps));
	else
		tuplestore_gettupleslot(scan->rows, true, false, row);
	return TupIsNull(row) ? NULL
						  : cknn_custom_scan_place(node->ss.ps.ps_ResultTupleSlot, row);
}

static void
drop_rows(NearScan *scan)
{
	ExecClearTuple(scan->stored);
	if (scan->rows != NULL)
		tuplestore_end(scan->rows);
	scan->rows = NULL;
}

static void
rescan(CustomScanState *node)
{
	drop_rows((NearScan *) node);
	ExecScanReScan(&node->ss);
	ExecReScan(linitial(node->custom_ps));
}

static void
end_scan(CustomScanState *node)
{
	drop_rows((NearScan *) node);
	ExecEndNode(linitial(node->custom_ps));
}

static const CustomExecMethods exec_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = execute_scan,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rescan,
};

static Node *
create_state(CustomScan *plan)
{
	return cknn_custom_scan_state(&exec_methods, sizeof(NearScan));
}

static const CustomScanMethods scan_methods = {NODE_NAME, create_state};

/* The node does not offer to project, so its targets are the fallback's. */
static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
			List *clauses, List *fallbacks)
{
	return (Plan *) cknn_custom_scan_plan(&scan_methods, path, targets, clauses,
										  fallbacks);
}

static const CustomPathMethods path_methods = {NODE_NAME, create_scan};

static Const *
make_constant(Oid type, const void *value)
{
	return makeConst(type, -1, InvalidOid, -1,
					 datumCopy(PointerGetDatum(value), false, -1), false, false);
}

Path *
cknn_near_scan_path(Path *fallback, CknnNearRows wanted, const float *queries,
					int nqueries, int ndims)
{
	CknnVector *query = cknn_vector_alloc(ndims);
	List *constants;
	CustomPath *path;

	SET_VARSIZE(&wanted, sizeof(wanted));
	constants = list_make1(make_constant(BYTEAOID, &wanted));
	for (Size i = 0; i < (Size) nqueries; i++)
	{
		memcpy(query->values, queries + i * ndims, sizeof(float) * ndims);
		constants = lappend(constants, make_constant(cknn_vector_type(), query));
	}
	path = cknn_custom_scan_path(&path_methods, fallback->parent, constants);
	path->path.pathtarget = fallback->pathtarget;
	path->path.rows = Min((double) wanted.k * nqueries, fallback->rows);
	path->path.total_cost = fallback->total_cost * path->path.rows / fallback->rows;
	path->custom_paths = list_make1(fallback);
	return &path->path;
}

void
cknn_near_scan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
