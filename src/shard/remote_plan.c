/*
 * remote_plan.c
 *		Steering the planners of a coordinator and its shards.
 */
#include "postgres.h"

#include "fmgr.h"
#include "optimizer/tlist.h"

#include "pg/catalog.h"
#include "shard/shard.h"

/* Added to a path that fetches rows from a shard: far more than any aggregate costs */
#define FETCH_COST 1e10
#define FETCH_ROW_COST 1e4

/*
 * Left alone, the planner often finds fetching and aggregating about equally costly,
 * and it does not know how wide the rows of an unanalyzed table are.
 */
void
cknn_shard_penalize_fetching(RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (IsA(path, ForeignPath))
			path->total_cost += FETCH_COST + FETCH_ROW_COST * path->rows;
	}
}

/*
 * postgres_fdw asks through a cursor, and groups by the partition key.  A cursor's plan
 * should give its first row early, so the planner sorts all the rows, even for one
 * group.  The aggregates' high cost also turns JIT on, which can only slow them.  So
 * this keeps just the cheapest path, and sets its cost to 0.
 */
void
cknn_shard_plan_aggregate(PlannerInfo *root, RelOptInfo *grouped)
{
	const Aggref *call;
	AggPath *path;

	if (root->query_level > 1 || root->parse->targetList == NIL ||
		root->numOrderedAggs > 0 || grouped->reloptkind != RELOPT_UPPER_REL ||
		grouped->pathlist == NIL)
		return;
	call = (Aggref *) linitial_node(TargetEntry, root->parse->targetList)->expr;
	if (!IsA(call, Aggref) || !(cknn_is_our_function(call->aggfnoid, "cknn_search") ||
								cknn_is_our_function(call->aggfnoid, "cknn_collect")))
		return;

	/* Several groups stay sorted, which keeps just one search in memory at a time. */
	path = linitial(grouped->pathlist);
	if (IsA(path, AggPath) && path->aggstrategy == AGG_SORTED &&
		path->aggsplit == AGGSPLIT_SIMPLE && path->numGroups <= 1 &&
		IsA(path->subpath, SortPath) && grouping_is_hashable(path->groupClause))
	{
		path->aggstrategy = AGG_HASHED;
		path->subpath = ((SortPath *) path->subpath)->subpath;
		path->path.pathkeys = NIL;
	}
	path->path.startup_cost = path->path.total_cost = 0;
	grouped->pathlist = list_make1(path);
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
