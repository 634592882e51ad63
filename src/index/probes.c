/*
 * probes.c
 *		Where in a plan cknn.probes may apply.
 *
 * Under that setting a scan takes clusters in rounds, and a later round can hold nearer
 * rows.  But the planner takes an index's order as a fact, and builds grouping, windows
 * and joins on it.  So a scan is exact unless its rows only go to a LIMIT and are then
 * sorted.  There the order merely chooses the rows, which is what the user has agreed
 * to approximate.
 *
 * The planner's hook adds that sort to ORDER BY ... LIMIT.  The executor's hook looks
 * for it, and flags the scans beneath.  Answers do not depend on the two agreeing, or
 * on the setting being what it was at planning: a scan that is not flagged is exact.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "utils/rel.h"

#include "index/index.h"

static bool comes_from_index(Path *path);

static bool
any_comes_from_index(List *paths)
{
	ListCell *cell;

	foreach(cell, paths)
		if (comes_from_index(lfirst(cell)))
			return true;
	return false;
}

/*
 * Looks through the nodes that yield the same rows in whatever order they get them.
 * LockRows is left out, because WHERE CURRENT OF would not survive a sort above it.
 */
static bool
comes_from_index(Path *path)
{
	check_stack_depth();
	switch (nodeTag(path))
	{
		case T_IndexPath:
			return ((IndexPath *) path)->indexorderbys != NIL &&
				   cknn_plans_our_index(((IndexPath *) path)->indexinfo);
		case T_ProjectionPath:
			return comes_from_index(((ProjectionPath *) path)->subpath);
		case T_SubqueryScanPath:
			return comes_from_index(((SubqueryScanPath *) path)->subpath);
		case T_IncrementalSortPath:
			return comes_from_index(((SortPath *) path)->subpath);
		case T_NestPath:
			return comes_from_index(((JoinPath *) path)->outerjoinpath);
		case T_AppendPath:
			return any_comes_from_index(((AppendPath *) path)->subpaths);
		case T_MergeAppendPath:
			return any_comes_from_index(((MergeAppendPath *) path)->subpaths);
		default:
			return false;
	}
}

/*
 * Puts a sort above the limit.  WITH TIES needs a second limit above the sort, because
 * the rows that tied for last place may not be last once sorted.
 */
static Path *
sort_after_limit(PlannerInfo *root, RelOptInfo *rel, LimitPath *limit)
{
	bool was_enabled = enable_sort;
	Path *sort;

	/* There is no alternative to this sort, so the setting must not penalize it. */
	enable_sort = true;
	sort = (Path *) create_sort_path(root, rel, &limit->path, root->sort_pathkeys, -1);
	enable_sort = was_enabled;

	if (limit->limitOption != LIMIT_OPTION_WITH_TIES)
		return sort;
	return (Path *) create_limit_path(root, rel, sort, NULL, limit->limitCount,
									  LIMIT_OPTION_WITH_TIES, 0, (int64) sort->rows);
}

void
cknn_probes_add_sorts(PlannerInfo *root, RelOptInfo *output_rel)
{
	ListCell *cell;

	if (root->sort_pathkeys == NIL || root->parse->limitCount == NULL)
		return;
	foreach(cell, output_rel->pathlist)
	{
		LimitPath *limit = lfirst(cell);

		if (IsA(limit, LimitPath) && comes_from_index(limit->subpath))
			lfirst(cell) = sort_after_limit(root, output_rel, limit);
	}
}

/* Follows the same nodes as comes_from_index(). */
static void
flag_scans(PlanState *node)
{
	check_stack_depth();
	if (node == NULL)
		return;
	if (IsA(node, IndexScanState))
	{
		IndexScanState *scan = (IndexScanState *) node;

		if (scan->iss_NumOrderByKeys > 0 &&
			scan->iss_RelationDesc->rd_indam->amgettuple == cknn_index_get_tuple)
			scan->iss_OrderByKeys->sk_flags |= CKNN_SK_SORTED_LATER;
	}
	else if (IsA(node, ResultState) || IsA(node, IncrementalSortState) ||
			 IsA(node, NestLoopState))
		flag_scans(outerPlanState(node));
	else if (IsA(node, SubqueryScanState))
		flag_scans(((SubqueryScanState *) node)->subplan);
	else if (IsA(node, AppendState))
		for (int i = 0; i < ((AppendState *) node)->as_nplans; i++)
			flag_scans(((AppendState *) node)->appendplans[i]);
	else if (IsA(node, MergeAppendState))
		for (int i = 0; i < ((MergeAppendState *) node)->ms_nplans; i++)
			flag_scans(((MergeAppendState *) node)->mergeplans[i]);
}

bool
cknn_probes_flag_scans(PlanState *node, void *context)
{
	if (IsA(node, SortState) && IsA(outerPlanState(node), LimitState))
		flag_scans(outerPlanState(outerPlanState(node)));
	return planstate_tree_walker(node, cknn_probes_flag_scans, context);
}
