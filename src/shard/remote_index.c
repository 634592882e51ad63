/*
 * remote_index.c
 *		On a shard, using an index for a coordinator's lone query.
 *
 * A coordinator cannot see a shard's indexes, so it always sends the search aggregate.
 * The shard's planner has the request's value, and passes the aggregate just the
 * nearest rows and their ties.  Those are settled by id, as they are among all rows.
 *
 * The planner opens a table's indexes before it makes its paths, which loads this
 * library in time.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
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
#include "pg/catalog.h"
#include "search/request.h"
#include "shard/collect.h"
#include "shard/shard.h"

/* Whether it is cknn_collect, or the aggregate by which Citus runs that on a worker */
static bool
takes_offers(Oid aggregate)
{
	return cknn_is_our_function(aggregate, "cknn_collect") ||
		   (get_func_namespace(aggregate) == PG_CATALOG_NAMESPACE &&
			strstr(get_func_name(aggregate), "_partial_agg") != NULL);
}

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
	offering = cknn_offering_call(call);
	return offering != NULL && takes_offers(call->aggfnoid) &&
				   cknn_is_our_function(offering->funcid, "cknn_offer_row")
			   ? offering->args
			   : NIL;
}

/*
 * Returns the request if it is a coordinator's, for one query, with no conditions.
 * Only then is the WHERE clause known to leave out every row that the aggregate would.
 * A coordinator's requests are those with signatures.
 */
static const CknnRequest *
lone_request(const Const *value, CknnExpectations *expected)
{
	const CknnRequest *request;

	if (!IsA(value, Const) || value->constisnull)
		return NULL;
	request = cknn_request_check(DatumGetByteaP(value->constvalue));
	if (request->nqueries > 1 || !cknn_metric_uses_dots(request->metric))
		return NULL;
	*expected = cknn_request_expectations(request);
	return expected->signatures != NIL && expected->nconditions == 0 ? request : NULL;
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
										   info->opcintype[0], strategy)))
			return info;
	}
	return NULL;
}

/*
 * Whether the indexed column is generated.  If not, a row's vector may have been left
 * NULL.  The coordinator must be told of that, but an index would skip the row.
 */
static bool
is_always_filled(const RangeTblEntry *table, const IndexOptInfo *index)
{
	return index->indexkeys[0] > 0 &&
		   get_attgenerated(table->relid, (AttrNumber) index->indexkeys[0]);
}

static void
use_index(RelOptInfo *rel, const IndexOptInfo *index, const CknnRequest *request,
		  double max_distance)
{
	Path *scan = linitial(rel->pathlist);
	int ndims = request->ndims;
	double scan_ns = scan->pathtype == T_SeqScan
						 ? rel->tuples * cknn_sequential_row_ns(ndims)
						 : scan->rows * cknn_fetch_ns(ndims);
	double nfetched = index->tuples * Min(request->k / scan->rows, 1);
	CknnNearRows wanted = {0, index->indexoid, request->k, max_distance,
						   CKNN_SCAN_SHARE * scan_ns};
	CknnVector *query;

	if (cknn_index_least_ns(index->tuples, ndims, 0) +
			nfetched * (cknn_fetch_ns(ndims) + CKNN_RETURN_NS) >
		wanted.allowance_ns)
		return;
	query = cknn_vector_alloc(ndims);
	memcpy(query->values, request->queries, sizeof(float) * ndims);
	rel->pathlist = list_make1(cknn_near_scan_path(scan, wanted, query));
	rel->partial_pathlist = NIL;
}

void
cknn_shard_plan_scan(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	List *arguments;
	const CknnRequest *request;
	CknnExpectations expected;
	const IndexOptInfo *index;

	if (!root->parse->hasAggs || !enable_indexscan || rel->indexlist == NIL ||
		rte->inh || rte->tablesample != NULL || IS_DUMMY_REL(rel))
		return;
	arguments = search_arguments(root);
	request = arguments != NIL ? lone_request(linitial(arguments), &expected) : NULL;
	if (request == NULL)
		return;
	index = find_index(rel, translate(root, rel, lsecond(arguments)), request->metric);
	if (index != NULL && cknn_custom_scan_is_possible(rel) &&
		(!expected.needs_vectors || is_always_filled(rte, index)))
		use_index(rel, index, request, expected.max_distance);
}
