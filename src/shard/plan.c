/*
 * plan.c
 *		Steering the planners of a coordinator and its shards.
 *
 * A coordinator cannot see a shard's indexes, so it always sends the search aggregate.
 * The shard's planner has the request's value, and for a few queries passes the
 * aggregate just their nearest rows and their ties.  Those are settled by id, as they
 *are among all rows.  The planner opens a table's indexes before it makes its paths,
 *which loads this library in time.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "fmgr.h"
#include "optimizer/appendinfo.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "index/budget.h"
#include "index/custom_scan.h"
#include "index/index.h"
#include "index/near_scan.h"
#include "pg/guc.h"
#include "search/request.h"
#include "transform/row_vector.h"

/* Added to a path that fetches rows from a shard: far more than any aggregate costs */
#define FETCH_COST 1e10
#define FETCH_ROW_COST 1e4

/* A larger block scans: it skips most pairs, and its nearest rows would fill memory. */
#define MAX_INDEXED_QUERIES 1000
#define MAX_INDEXED_NEIGHBORS 200000

/*
 * The search's arguments, if it is all that the query computes from its one table.
 * There may be groups, since a coordinator merges their results.
 */
static List *
search_arguments(const PlannerInfo *root)
{
	const Query *query = root->parse;
	const Aggref *call;
	const FuncExpr *offering;
	ListCell *cell;

	if (root->query_level > 1 || query->targetList == NIL ||
		query->havingQual != NULL ||
		bms_membership(root->all_baserels) != BMS_SINGLETON)
		return NIL;
	for_each_from(cell, query->targetList, 1)
		if (!IsA(lfirst_node(TargetEntry, cell)->expr, Var))
			return NIL;
	call = (Aggref *) linitial_node(TargetEntry, query->targetList)->expr;
	if (!IsA(call, Aggref) || call->aggfilter != NULL)
		return NIL;
	if (cknn_is_our_function(call->aggfnoid, "cknn_search"))
		return get_tlist_exprs(call->args, false);

	/* Citus runs cknn_collect on a worker through an aggregate of its own. */
	offering = cknn_offering_call(call);
	if (offering == NULL || !cknn_is_our_function(offering->funcid, "cknn_offer_row"))
		return NIL;
	return cknn_is_our_function(call->aggfnoid, "cknn_collect") ||
				   (get_func_namespace(call->aggfnoid) == PG_CATALOG_NAMESPACE &&
					strstr(get_func_name(call->aggfnoid), "_partial_agg") != NULL)
			   ? offering->args
			   : NIL;
}

/* An expression on the query's table, in terms of one of its partitions */
static Node *
translate(PlannerInfo *root, const RelOptInfo *rel, Node *expression)
{
	AppendRelInfo *link;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return expression;
	link = root->append_rel_array[rel->relid];
	return adjust_appendrel_attrs(
		root,
		translate(root, find_base_rel(root, (int) link->parent_relid), expression), 1,
		&link);
}

static const IndexOptInfo *
find_index(const RelOptInfo *rel, Node *vector, CknnMetric metric)
{
	int16 strategy =
		metric == CKNN_METRIC_COSINE ? CKNN_COSINE_STRATEGY : CKNN_EUCLIDEAN_STRATEGY;
	ListCell *cell;

	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *info = lfirst(cell);

		if (info->amcanorderbyop && (info->indpred == NIL || info->predOK) &&
			match_index_to_operand(vector, 0, info) && cknn_plans_our_index(info) &&
			OidIsValid(get_opfamily_member(info->opfamily[0], info->opcintype[0],
										   cknn_vector_type(), strategy)))
			return info;
	}
	return NULL;
}

void
cknn_shard_plan_scan(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	List *arguments;
	const Const *value;
	const CknnRequest *request;
	CknnExpectations expected;
	const IndexOptInfo *index;
	Path *scan;
	CknnNearRows wanted;
	int ndims;
	double scan_ns;
	double nfetched;

	if (!root->parse->hasAggs || !enable_indexscan || rel->indexlist == NIL ||
		rte->inh || rte->tablesample != NULL || IS_DUMMY_REL(rel))
		return;
	arguments = search_arguments(root);
	value = arguments != NIL ? linitial(arguments) : NULL;
	if (value == NULL || !IsA(value, Const) || value->constisnull)
		return;

	/*
	 * The request must be a coordinator's, which has signatures, and be for one scope
	 * with no conditions.  Only then is the WHERE clause known to leave out every row
	 * that the aggregate would.
	 */
	request = cknn_request_check(DatumGetByteaP(value->constvalue));
	expected = cknn_request_expectations(request);
	if (request->nscopes > 1 || request->nqueries > MAX_INDEXED_QUERIES ||
		request->nqueries * request->k > MAX_INDEXED_NEIGHBORS ||
		!cknn_metric_uses_dots(request->metric) || expected.signatures == NIL ||
		expected.nconditions > 0)
		return;
	index =
		find_index(rel, translate(root, rel, cknn_row_vector_key(lsecond(arguments))),
				   request->metric);
	if (index == NULL || !cknn_custom_scan_is_possible(rel))
		return;

	/*
	 * Unless the indexed column is generated, a row's vector may have been left NULL.
	 * The coordinator must be told of that, but an index would skip the row.
	 */
	if (expected.needs_vectors &&
		(index->indexkeys[0] <= 0 ||
		 !get_attgenerated(rte->relid, (AttrNumber) index->indexkeys[0])))
		return;

	scan = linitial(rel->pathlist);
	ndims = request->ndims;
	scan_ns = scan->pathtype == T_SeqScan ? rel->tuples * cknn_sequential_row_ns(ndims)
										  : scan->rows * cknn_fetch_ns(ndims);
	scan_ns +=
		(request->nqueries - 1) * scan->rows * ndims * cknn_kernel.pair_ns_per_dim;
	nfetched = index->tuples * Min(request->k / scan->rows, 1);
	wanted = (CknnNearRows){0, index->indexoid, request->k, expected.max_distance,
							CKNN_SCAN_SHARE * scan_ns};
	if (cknn_index_least_ns(index->tuples, ndims) +
			nfetched * (cknn_fetch_ns(ndims) + CKNN_RETURN_NS) >
		wanted.allowance_ns / request->nqueries)
		return;
	rel->pathlist = list_make1(
		cknn_near_scan_path(scan, wanted, request->queries, request->nqueries, ndims));
	rel->partial_pathlist = NIL;
}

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
