/*
 * shards.c
 *		Tables whose rows are on other servers.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "optimizer/clauses.h"
#include "optimizer/paths.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "statement/shards.h"

/*
 * Far more than aggregating costs, which the planner takes to be the same on any server
 */
#define FETCH_COST 1e10
#define FETCH_ROW_COST 1e4

static bool avoids_fetching = false;
static set_rel_pathlist_hook_type next_pathlist_hook;

CknnColumn *
cknn_list_partition_key(Relation rel)
{
	PartitionKey key = RelationGetPartitionKey(rel);

	if (key == NULL || key->strategy != PARTITION_STRATEGY_LIST ||
		key->partattrs[0] == InvalidAttrNumber)
		return NULL;
	return cknn_column(RelationGetRelid(rel), key->partattrs[0]);
}

bool
cknn_has_foreign_rows(Oid relid)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

/*
 * The planner's own estimates would not do.  They often put the two plans within its
 * margin of error, and know nothing of an unanalyzed table's width.
 */
static void
penalize_fetching(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	ListCell *cell;

	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, rel, rti, rte);
	foreach(cell, avoids_fetching ? rel->pathlist : NIL)
	{
		Path *path = lfirst(cell);

		if (IsA(path, ForeignPath))
			path->total_cost += FETCH_COST + FETCH_ROW_COST * path->rows;
	}
}

PlannedStmt *
cknn_plan_for_shards(Query *query, const char *sql, ParamListInfo params)
{
	PlannedStmt *planned;

	avoids_fetching = true;
	PG_TRY();
	{
		planned = pg_plan_query(query, sql, 0, params);
	}
	PG_FINALLY();
	{
		avoids_fetching = false;
	}
	PG_END_TRY();
	return planned;
}

static void
add_remote_work(const Plan *plan, CknnRemoteWork *work)
{
	const ForeignScan *scan = (const ForeignScan *) plan;
	List *children = NIL;
	ListCell *cell;

	if (plan == NULL)
		return;
	if (IsA(plan, ForeignScan) && !contain_agg_clause((Node *) scan->fdw_scan_tlist))
		work->sending_rows = lappend_oid(work->sending_rows, scan->fs_server);
	else if (IsA(plan, ForeignScan))
	{
		work->aggregating = lappend_oid(work->aggregating, scan->fs_server);
		if (!plan->async_capable)
			work->waited_for = lappend_oid(work->waited_for, scan->fs_server);
	}
	else if (IsA(plan, Append))
		children = ((const Append *) plan)->appendplans;
	else if (IsA(plan, MergeAppend))
		children = ((const MergeAppend *) plan)->mergeplans;
	else if (IsA(plan, SubqueryScan))
		add_remote_work(((const SubqueryScan *) plan)->subplan, work);
	else
		add_remote_work(outerPlan(plan), work);
	foreach(cell, children)
		add_remote_work(lfirst(cell), work);
}

CknnRemoteWork
cknn_remote_work(const Plan *plan)
{
	CknnRemoteWork work = {0};

	add_remote_work(plan, &work);
	return work;
}

bool
cknn_server_knows_type(Oid server, Oid type, char **extension)
{
	ListCell *option;
	ListCell *name;

	*extension = get_extension_name(getExtensionOfObject(TypeRelationId, type));
	foreach(option, GetForeignServer(server)->options)
	{
		List *names = NIL;

		if (*extension != NULL &&
			strcmp(lfirst_node(DefElem, option)->defname, "extensions") == 0)
			SplitIdentifierString(pstrdup(defGetString(lfirst(option))), ',', &names);
		foreach(name, names)
			if (strcmp(lfirst(name), *extension) == 0)
				return true;
	}
	return type < FirstGenbkiObjectId;
}

void
cknn_shards_init(void)
{
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = penalize_fetching;
}
