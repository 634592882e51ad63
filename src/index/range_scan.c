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
 *
 * An index that keeps vectors whole can also give each row's, so that no fit is
 * applied.  The node copies it into a parameter, which the statement reads as the row's
 * vector.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "index/custom_scan.h"
#include "index/entry_scan.h"
#include "index/fetch.h"
#include "index/index.h"
#include "index/range_search.h"
#include "pg/guc.h"
#include "pg/planning.h"

/* Reading an entry and its row, when all are read */
#define ROW_NS 300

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
	CknnVector *vector; /* may be NULL */
	Progress own_progress;
	Progress *progress;
	MemoryContext context;

	/* These are NULL unless the scan is under way. */
	CknnRangeSearch *search;
	CknnFetcher *fetcher;
	CknnFound found;
	int *order; /* in which to fetch those */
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

	scan->index = index_open(linitial_oid(plan->custom_private), AccessShareLock);
	scan->ranges = cknn_custom_scan_parameter(node, 0);
	scan->vector = cknn_custom_scan_parameter(node, 1);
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
	scan->found = (CknnFound){0};
	scan->order = NULL;
	scan->nfetched = 0;
}

/*
 * Adds the rows of the next cluster that no process has taken.  Returns false if there
 * are no clusters left, or if any process has given way.
 */
static bool
take_cluster(RangeScan *scan)
{
	Progress *progress = scan->progress;
	Snapshot snapshot = scan->node.ss.ps.state->es_snapshot;
	uint32 cluster = pg_atomic_fetch_add_u32(&progress->next_cluster, 1);

	if (!cknn_meta_serves(&progress->meta, snapshot) ||
		(scan->vector != NULL && !cknn_meta_keeps_vectors(&progress->meta)))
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
			scan->found.ndims = scan->vector != NULL ? scan->ranges->ndims : 0;
		}
		if (cknn_range_search_cluster(scan->search, (int) cluster, &scan->found))
			return true;
		scan->ranges->gave_way = true;
	}
	if (scan->ranges->gave_way)
		pg_atomic_write_u32(&progress->gave_way, 1);
	return false;
}

/* A counting sort, by runs of pages, lets the rows share their pages' reads. */
static int *
order_by_page(const CknnTidList *rows)
{
	int *starts = palloc0(sizeof(int) * (rows->count + 2));
	int *order = palloc(sizeof(int) * rows->count);
	BlockNumber last = 0;
	int shift = 0;

	for (Size i = 0; i < rows->count; i++)
		last = Max(last, ItemPointerGetBlockNumber(&rows->tids[i]));
	while (last >> shift > rows->count)
		shift++;
	for (Size i = 0; i < rows->count; i++)
		starts[(ItemPointerGetBlockNumber(&rows->tids[i]) >> shift) + 1]++;
	for (Size i = 1; i <= rows->count; i++)
		starts[i] += starts[i - 1];
	for (Size i = 0; i < rows->count; i++)
		order[starts[ItemPointerGetBlockNumber(&rows->tids[i]) >> shift]++] = (int) i;
	pfree(starts);
	return order;
}

/*
 * Finds the next rows to fetch, or returns false at the end.  With ranges, those are
 * one cluster's.  Without, it takes many clusters, but leaves some for other processes.
 */
static bool
take_clusters(RangeScan *scan)
{
	int nparts = scan->node.ss.ps.plan->parallel_aware
					 ? 2 * (max_parallel_workers_per_gather + 1)
					 : 1;
	int nleft = scan->ranges->count > 0 ? 0 : scan->progress->meta.nclusters / nparts;
	CknnFound *found = &scan->found;

	found->rows.count = scan->nfetched = 0;
	while (take_cluster(scan))
		if ((nleft-- <= 0 && found->rows.count > 0) ||
			cknn_found_nbytes(found) >
				Min(cknn_work_mem_nbytes() / 16, MaxAllocSize / 4) / nparts)
			break;
	if (found->rows.count == 0 || scan->ranges->gave_way)
		return false;
	if (scan->order != NULL)
		pfree(scan->order);
	scan->order = order_by_page(&found->rows);
	return true;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	RangeScan *scan = (RangeScan *) node;
	const CknnFound *found = &scan->found;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	TupleTableSlot *row = NULL;
	Size number = 0;

	while (row == NULL && (scan->nfetched < found->rows.count || take_clusters(scan)))
	{
		CHECK_FOR_INTERRUPTS();
		number = scan->order[scan->nfetched++];
		row = cknn_fetcher_find(scan->fetcher, found->rows.tids[number]);
	}
	MemoryContextSwitchTo(caller);
	if (row == NULL)
	{
		stop(scan);
		return slot;
	}
	cknn_fetcher_check_snapshot(scan->fetcher, row->tts_tid);
	if (scan->vector != NULL)
		memcpy(scan->vector->values, found->vectors + number * found->ndims,
			   sizeof(float) * found->ndims);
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
	.CustomName = CKNN_RANGE_NODE,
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

static const CustomScanMethods scan_methods = {CKNN_RANGE_NODE, create_state};

static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
			List *clauses, List *children)
{
	return cknn_custom_scan_with_parameters(&scan_methods, path, targets, clauses);
}

static const CustomPathMethods path_methods = {CKNN_RANGE_NODE, create_scan};

/*
 * The path is parallel-safe only if it is parallel-aware, because a worker needs shared
 * memory to report that it gave way.
 */
static Path *
create_path(RelOptInfo *rel, const CknnRangePlan *wanted, Oid index, int nworkers)
{
	CustomPath *path = cknn_custom_scan_path(
		&path_methods, rel, list_make2_oid(index, (Oid) wanted->paramid));
	double share = 1.0 / list_length(wanted->indexes) / (nworkers + 1);

	path->path.parallel_aware = path->path.parallel_safe = nworkers > 0;
	path->path.parallel_workers = nworkers;
	path->path.rows = clamp_row_est(Min(wanted->nrows * share, rel->rows));
	path->path.total_cost = wanted->total_ns * share / CKNN_COST_UNIT_NS;
	if (wanted->nrows == 0)
	{
		path->path.rows = clamp_row_est(rel->rows / (nworkers + 1));
		path->path.total_cost =
			rel->tuples * ROW_NS / (nworkers + 1) / CKNN_COST_UNIT_NS;
	}
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	if (wanted->vector_paramid > 0)
		path->custom_private =
			lappend_oid(path->custom_private, (Oid) wanted->vector_paramid);
	return &path->path;
}

/*
 * Whether rel is the search's own scan of the source.  The same table may also be read
 * by a policy or a filter.
 */
static bool
is_searched(const PlannerInfo *root, const RelOptInfo *rel, Index source)
{
	return root->query_level == 1 &&
		   (rel->relid == source ||
			bms_is_member((int) source, rel->top_parent_relids)) &&
		   root->simple_rte_array[source]->rtekind == RTE_RELATION;
}

void
cknn_range_scan_plan(const CknnStatement *statement, PlannerInfo *root, RelOptInfo *rel,
					 const RangeTblEntry *rte)
{
	const CknnRangePlan *wanted = &statement->ranges;
	Oid index = InvalidOid;
	ListCell *cell;
	int nworkers;

	if (wanted->indexes == NIL || !enable_indexscan || rte->inh || IS_DUMMY_REL(rel) ||
		!is_searched(root, rel, cknn_statement_rtindex(statement)) ||
		!cknn_custom_scan_is_possible(rel))
		return;
	foreach(cell, rel->indexlist)
	{
		const IndexOptInfo *info = lfirst(cell);

		if (list_member_oid(wanted->indexes, info->indexoid) &&
			(info->indpred == NIL || info->predOK))
		{
			index = info->indexoid;
			break;
		}
	}
	if (!OidIsValid(index))
		return;
	rel->pathlist = list_make1(wanted->is_ordered
								   ? cknn_entry_scan_path(rel, index, wanted->paramid)
								   : create_path(rel, wanted, index, 0));
	rel->partial_pathlist = NIL;
	nworkers =
		compute_parallel_worker(rel, rel->pages, -1, max_parallel_workers_per_gather);
	if (rel->consider_parallel && nworkers > 0 && !wanted->is_ordered)
		add_partial_path(rel, create_path(rel, wanted, index, nworkers));
}

void
cknn_range_scan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
