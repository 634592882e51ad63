/*
 * range_scan.c
 *		A plan node that reads just the rows of a table that a batch's ranges may hold.
 *
 * It stands in for the table's scan, so the executor applies the same conditions,
 * policies and privileges, and a partition with no index is simply read in full.  Only
 * a statement that names indexes and ranges gets one: see CknnStatement.
 *
 * An index scan cannot do this.  Its keys must be operators of the index's class, and
 * row security would allow only a leakproof one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "index/custom_scan.h"
#include "index/fetch.h"
#include "index/index.h"
#include "index/range_search.h"
#include "pg/catalog.h"
#include "pg/planning.h"

#define NODE_NAME "cknn ranges"

/* In shared memory, if the scan is parallel */
typedef struct Progress
{
	CknnMeta meta; /* so that all processes search one generation */
	pg_atomic_uint32 next_cluster;
	pg_atomic_uint32 gave_way;
} Progress;

typedef struct RangeScan
{
	CustomScanState node;
	Relation index;
	CknnRangeQueries *ranges;
	Progress own_progress;
	Progress *progress;
	MemoryContext context;

	/* These are NULL unless the scan is under way. */
	CknnRangeSearch *search;
	CknnFetcher *fetcher;
	CknnTidList found;
	Size nfetched;
} RangeScan;

static void
reset_progress(const RangeScan *scan, Progress *progress)
{
	progress->meta = cknn_meta_read(scan->index, scan->node.ss.ps.state->es_snapshot);
	pg_atomic_init_u32(&progress->next_cluster, 0);
	pg_atomic_init_u32(&progress->gave_way, 0);
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	RangeScan *scan = (RangeScan *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	bool isnull;

	scan->index = index_open(linitial_oid(plan->custom_private), AccessShareLock);
	scan->ranges = (CknnRangeQueries *) DatumGetPointer(
		ExecEvalExpr(ExecInitExpr(linitial(plan->custom_exprs), &node->ss.ps),
					 node->ss.ps.ps_ExprContext, &isnull));
	scan->context = AllocSetContextCreate(CurrentMemoryContext, "cknn ranges",
										  ALLOCSET_DEFAULT_SIZES);
	scan->progress = &scan->own_progress;
	reset_progress(scan, scan->progress);
	PredicateLockRelation(scan->index, estate->es_snapshot);
}

/* Frees the search at once, as the next partition will have its own. */
static void
stop(RangeScan *scan)
{
	ExecClearTuple(scan->node.ss.ss_ScanTupleSlot);
	if (scan->fetcher != NULL)
		cknn_fetcher_end(scan->fetcher);
	MemoryContextReset(scan->context);
	scan->search = NULL;
	scan->fetcher = NULL;
	scan->found = (CknnTidList){0};
	scan->nfetched = 0;
}

/*
 * Lists the rows of the next cluster that no process has taken.  Returns false if there
 * are no clusters left, or if any process has given way.
 */
static bool
take_cluster(RangeScan *scan)
{
	Progress *progress = scan->progress;
	Snapshot snapshot = scan->node.ss.ps.state->es_snapshot;
	uint32 cluster = pg_atomic_fetch_add_u32(&progress->next_cluster, 1);

	if (!cknn_meta_serves(&progress->meta, snapshot))
		scan->ranges->gave_way = true;
	if (cluster < (uint32) progress->meta.nclusters && !scan->ranges->gave_way &&
		!pg_atomic_read_u32(&progress->gave_way))
	{
		if (cluster == 0)
			pgstat_count_index_scan(scan->index);
		if (scan->search == NULL)
		{
			scan->fetcher = cknn_fetcher_begin(scan->node.ss.ss_currentRelation,
											   scan->index, snapshot);
			scan->search = cknn_range_search_begin(scan->ranges, scan->index,
												   &progress->meta, snapshot);
		}
		scan->nfetched = 0;
		if (cknn_range_search_cluster(scan->search, (int) cluster, &scan->found))
			return true;
		scan->ranges->gave_way = true;
	}
	if (scan->ranges->gave_way)
		pg_atomic_write_u32(&progress->gave_way, 1);
	return false;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	RangeScan *scan = (RangeScan *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	TupleTableSlot *row = NULL;

	while (row == NULL && (scan->nfetched < scan->found.count || take_cluster(scan)))
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->nfetched < scan->found.count)
			row = cknn_fetcher_find(scan->fetcher, scan->found.tids[scan->nfetched++]);
	}
	MemoryContextSwitchTo(caller);
	if (row == NULL)
	{
		stop(scan);
		return slot;
	}
	cknn_fetcher_check_snapshot(scan->fetcher, row->tts_tid);
	return cknn_custom_scan_store(node, row);
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, cknn_custom_scan_recheck);
}

static void
rescan(CustomScanState *node)
{
	RangeScan *scan = (RangeScan *) node;

	stop(scan);
	reset_progress(scan, &scan->own_progress);
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	RangeScan *scan = (RangeScan *) node;

	stop(scan);
	index_close(scan->index, NoLock);
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(Progress);
}

static void
initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	RangeScan *scan = (RangeScan *) node;

	scan->progress = shared;
	reset_progress(scan, shared);
}

/* The executor calls this after the workers' last row, while shared memory is there. */
static void
collect_shared(CustomScanState *node)
{
	RangeScan *scan = (RangeScan *) node;

	scan->ranges->gave_way |= pg_atomic_read_u32(&scan->progress->gave_way) != 0;
	scan->progress = &scan->own_progress;
}

static void
reinitialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	collect_shared(node);
	initialize_shared(node, context, shared);
}

static void
attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	((RangeScan *) node)->progress = shared;
}

static const CustomExecMethods exec_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = execute_scan,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rescan,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = reinitialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
	.ShutdownCustomScan = collect_shared,
};

static Node *
create_state(CustomScan *plan)
{
	return cknn_custom_scan_state(&exec_methods, sizeof(RangeScan));
}

static const CustomScanMethods scan_methods = {NODE_NAME, create_state};

/* The path's private list holds the index's OID, and then the parameter's number. */
static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
			List *clauses, List *children)
{
	CustomScan *plan =
		cknn_custom_scan_plan(&scan_methods, path, targets, clauses, children);
	Param *ranges = makeNode(Param);

	ranges->paramkind = PARAM_EXTERN;
	ranges->paramid = (int) lsecond_oid(path->custom_private);
	ranges->paramtype = BYTEAOID;
	ranges->paramtypmod = ranges->location = -1;
	plan->custom_exprs = list_make1(ranges);
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {NODE_NAME, create_scan};

/*
 * The path is parallel-safe only if it is parallel-aware, because a worker needs shared
 * memory to report that it gave way.
 */
static Path *
create_path(RelOptInfo *rel, const CknnRangePlan *wanted, Oid index, int nworkers)
{
	CustomPath *path = makeNode(CustomPath);
	double share = 1.0 / list_length(wanted->indexes) / (nworkers + 1);

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.parallel_aware = path->path.parallel_safe = nworkers > 0;
	path->path.parallel_workers = nworkers;
	path->path.rows = clamp_row_est(Min(wanted->nrows * share, rel->rows));
	path->path.total_cost = wanted->total_ns * share / CKNN_COST_UNIT_NS;
	path->custom_private = list_make2_oid(index, (Oid) wanted->paramid);
	path->methods = &path_methods;
	return &path->path;
}

/*
 * Whether rel is the search's own scan of the source.  The same table may also be read
 * by a policy or a filter.
 */
static bool
is_searched(const PlannerInfo *root, const RelOptInfo *rel, Index source)
{
	const Aggref *call;

	if (root->query_level > 1 || !root->parse->hasAggs ||
		root->parse->targetList == NIL)
		return false;
	call = (Aggref *) linitial_node(TargetEntry, root->parse->targetList)->expr;
	return IsA(call, Aggref) && cknn_is_our_function(call->aggfnoid, "cknn_search") &&
		   (rel->relid == source ||
			bms_is_member((int) source, rel->top_parent_relids)) &&
		   root->simple_rte_array[source]->rtekind == RTE_RELATION;
}

static Oid
find_index(const RelOptInfo *rel, const List *indexes)
{
	ListCell *cell;

	foreach(cell, rel->indexlist)
	{
		const IndexOptInfo *info = lfirst(cell);

		if (list_member_oid(indexes, info->indexoid) &&
			(info->indpred == NIL || info->predOK))
			return info->indexoid;
	}
	return InvalidOid;
}

void
cknn_range_scan_plan(const CknnStatement *statement, PlannerInfo *root, RelOptInfo *rel,
					 const RangeTblEntry *rte)
{
	Oid index;
	int nworkers;

	if (statement->ranges.indexes == NIL || rte->inh || IS_DUMMY_REL(rel) ||
		!is_searched(root, rel, cknn_statement_rtindex(statement)) ||
		!cknn_custom_scan_is_possible(rel))
		return;
	index = find_index(rel, statement->ranges.indexes);
	if (!OidIsValid(index))
		return;
	rel->pathlist = list_make1(create_path(rel, &statement->ranges, index, 0));
	rel->partial_pathlist = NIL;
	nworkers =
		compute_parallel_worker(rel, rel->pages, -1, max_parallel_workers_per_gather);
	if (rel->consider_parallel && nworkers > 0)
		add_partial_path(rel, create_path(rel, &statement->ranges, index, nworkers));
}

void
cknn_range_scan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
