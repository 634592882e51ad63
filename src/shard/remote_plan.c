/*
 * remote_plan.c
 *		On a shard, keeping the planner from sorting or compiling for our aggregates.
 *
 * postgres_fdw asks through a cursor, and groups by the partition key.  A cursor's plan
 * should give its first row early, so the planner sorts all the rows, even for one
 * group.  The aggregates' high cost also turns JIT on, which can only slow them.
 */
#include "postgres.h"

#include "optimizer/planner.h"
#include "optimizer/tlist.h"

#include "pg/catalog.h"
#include "pg/planning.h"
#include "shard/remote_plan.h"

static create_upper_paths_hook_type next_upper_paths_hook;

/*
 * Whether another server sent the query.  Our own statements are steered by
 * pg/planning.c instead.
 */
static bool
is_from_coordinator(const PlannerInfo *root)
{
	const Aggref *call;

	if (root->query_level > 1 || root->parse->targetList == NIL ||
		root->numOrderedAggs > 0 || cknn_planning_statement() != NULL)
		return false;
	call = (Aggref *) linitial_node(TargetEntry, root->parse->targetList)->expr;
	return IsA(call, Aggref) && (cknn_is_our_function(call->aggfnoid, "cknn_search") ||
								 cknn_is_our_function(call->aggfnoid, "cknn_collect"));
}

/*
 * Replaces a sort by hashing if there is one group.  Several groups stay sorted, which
 * keeps just one search in memory at a time.
 */
static void
hash_lone_group(AggPath *path)
{
	if (path->aggstrategy != AGG_SORTED || path->aggsplit != AGGSPLIT_SIMPLE ||
		path->numGroups > 1 || !IsA(path->subpath, SortPath) ||
		!grouping_is_hashable(path->groupClause))
		return;
	path->aggstrategy = AGG_HASHED;
	path->subpath = ((SortPath *) path->subpath)->subpath;
	path->path.pathkeys = NIL;
}

/* Keeps just the cheapest path, and sets its cost to 0, which turns JIT off. */
static void
choose_path(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
			RelOptInfo *output, void *extra)
{
	Path *cheapest;

	if (next_upper_paths_hook != NULL)
		next_upper_paths_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_GROUP_AGG || output->reloptkind != RELOPT_UPPER_REL ||
		output->pathlist == NIL || !is_from_coordinator(root))
		return;
	cheapest = linitial(output->pathlist);
	if (IsA(cheapest, AggPath))
		hash_lone_group((AggPath *) cheapest);
	cheapest->startup_cost = cheapest->total_cost = 0;
	output->pathlist = list_make1(cheapest);
}

/*
 * A planner support function that does nothing.  The planner calls it to cost our
 * transition functions, which loads this library, and so installs its hooks, in time
 * for a connection's first statement.
 */
PG_FUNCTION_INFO_V1(cknn_step_support);
Datum
cknn_step_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}

void
cknn_shard_plan_init(void)
{
	next_upper_paths_hook = create_upper_paths_hook;
	create_upper_paths_hook = choose_path;
}
