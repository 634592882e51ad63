/*
 * order.c
 *		The order that a scan was asked for.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rls.h"

#include "index/order.h"
#include "pg/guc.h"

CknnIndexUsage cknn_index_usage;
static CknnIndexUsage unreported_usage;

static bool
sees_every_row(Oid role, Relation table)
{
	return pg_class_aclcheck(RelationGetRelid(table), role, ACL_SELECT) ==
			   ACLCHECK_OK &&
		   check_enable_rls(RelationGetRelid(table), role, true) != RLS_ENABLED;
}

static void
read_queries(CknnOrder *order, const ScanKeyData *keys)
{
	order->queries = palloc0(sizeof(CknnVector *) * order->nqueries);
	order->leading = order->nqueries - 1;
	for (int i = order->nqueries - 1; i >= 0; i--)
		if (!(keys[i].sk_flags & SK_ISNULL))
		{
			order->queries[i] = cknn_vector_from_datum(keys[i].sk_argument);
			order->leading = i;
		}
}

CknnOrder *
cknn_order_create(IndexScanDesc desc)
{
	const ScanKeyData *keys = desc->orderByData;
	CknnOrder *order = palloc(sizeof(CknnOrder));
	const CknnVector *query;

	*order = (CknnOrder){.desc = desc, .nqueries = desc->numberOfOrderBys};
	read_queries(order, keys);
	query = order->queries[order->leading];
	order->space = cknn_index_space(desc->indexRelation,
									query == NULL ? 0 : cknn_vector_ndims(query));
	order->usage = sees_every_row(GetUserId(), desc->heapRelation) &&
						   sees_every_row(GetOuterUserId(), desc->heapRelation)
					   ? &cknn_index_usage
					   : &unreported_usage;

	if (query != NULL)
		order->budget = cknn_index_budget_find(keys[order->leading].sk_argument);
	if (order->budget == NULL)
	{
		order->budget = palloc(sizeof(CknnIndexBudget));
		*order->budget = (CknnIndexBudget){
			.allowance_ns = INFINITY,
			.probes = keys->sk_flags & CKNN_SK_SORTED_LATER ? cknn_probes : 0};
	}
	return order;
}

void
cknn_order_measure(const CknnOrder *order, const CknnVector *vector, double *distances)
{
	for (int i = 0; i < order->nqueries; i++)
	{
		const CknnVector *query = order->queries[i];

		distances[i] = INFINITY;
		if (vector == NULL || query == NULL)
			continue;
		cknn_check_same_ndims(cknn_vector_ndims(vector), cknn_vector_ndims(query));
		distances[i] = cknn_distance(&order->space, vector->values, query->values);
	}
	order->usage->rows_measured += vector != NULL;
}

void
cknn_order_return(const CknnOrder *order, ItemPointerData tid, const double *distances)
{
	IndexScanDesc desc = order->desc;

	desc->xs_heaptid = tid;
	for (int i = 0; i < order->nqueries; i++)
	{
		desc->xs_orderbyvals[i] = Float8GetDatum(distances[i]);
		desc->xs_orderbynulls[i] = isinf(distances[i]);
	}
	order->budget->spent_ns += CKNN_RETURN_NS + order->budget->filter_ns;
}
