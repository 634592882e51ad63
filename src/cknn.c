/*
 * cknn.c
 *		Loading the library, and every hook that it installs.
 *
 * The library may be preloaded, so the hooks run in other people's statements, and in
 * databases that do not have the extension.  There they must change nothing, and raise
 * no error.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "index/entry_scan.h"
#include "index/index.h"
#include "index/near_scan.h"
#include "pg/guc.h"
#include "pg/prepared.h"
#include "pg/session.h"
#include "search/division.h"
#include "search/predictor.h"
#include "transform/site.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

/* What the planner is working on, which it does not tell its other hooks */
typedef struct Planning
{
	const CknnStatement *statement; /* NULL unless it is one of ours */
	bool is_cursor;
} Planning;

static Planning planning;

static planner_hook_type next_planner;
static set_rel_pathlist_hook_type next_rel_paths;
static create_upper_paths_hook_type next_upper_paths;
static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;

static PlannedStmt *
plan(Query *parse, const char *text, int options, ParamListInfo params)
{
	Planning outer = planning;
	PlannedStmt *planned;

	planning = (Planning){cknn_planning_statement(text),
						  (options & CURSOR_OPT_FAST_PLAN) != 0};
	PG_TRY();
	{
		planned = next_planner(parse, text, options, params);
	}
	PG_FINALLY();
	{
		planning = outer;
	}
	PG_END_TRY();
	return planned;
}

static void
add_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	if (next_rel_paths != NULL)
		next_rel_paths(root, rel, rti, rte);

	if (planning.statement == NULL)
		cknn_shard_plan_scan(root, rel, rte);
	else if (planning.statement->is_sharded)
		cknn_shard_penalize_fetching(rel);
	else
	{
		cknn_range_scan_plan(planning.statement, root, rel, rte);
		cknn_planning_add_workers(rel);
	}
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);

	if (stage == UPPERREL_GROUP_AGG && planning.statement == NULL)
		cknn_shard_plan_aggregate(root, output);
	else if (stage == UPPERREL_GROUP_AGG && planning.statement->divides_queries &&
			 root->query_level == 1)
		cknn_division_plan(root, input, output);

	/* WHERE CURRENT OF needs a cursor that has no sort, so a cursor stays exact. */
	if (stage == UPPERREL_FINAL && cknn_probes > 0 &&
		!(planning.is_cursor && root->query_level == 1))
		cknn_probes_add_sorts(root, output);
}

static void
start_executor(QueryDesc *desc, int eflags)
{
	next_executor_start(desc, eflags);
	if (cknn_probes > 0)
		cknn_probes_flag_scans(desc->planstate, NULL);
}

/*
 * This cannot be left to start_executor(), since starting the executor may be what
 * loads the library.  A plan's invalItems list its functions that are not built in,
 * but a worker is not sent those.
 */
static void
run_executor(CKNN_EXECUTOR_RUN_PARAMETERS)
{
	if (desc->plannedstmt->invalItems != NIL || IsParallelWorker())
		cknn_running_note(desc->estate);
	next_executor_run(CKNN_EXECUTOR_RUN_ARGUMENTS);
}

void
_PG_init(void)
{
	cknn_guc_init();
	cknn_catalog_init();
	cknn_prepared_init();
	cknn_projection_cache_init();
	cknn_site_cache_init();
	cknn_index_init();
	cknn_near_scan_init();
	cknn_range_scan_init();
	cknn_entry_scan_init();
	cknn_division_init();
	cknn_predictor_cache_init();

	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = plan;
	next_rel_paths = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_rel_paths;
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;

	/* Backends and workers then inherit it, and need not each load it. */
	if (process_shared_preload_libraries_in_progress)
		cknn_blas_load();
}
