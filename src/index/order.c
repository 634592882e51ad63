/*
 * order.c
 *		The order that a scan was asked for, and the budget that limits its work.
 *
 * The executor passes nothing from a statement's caller to an access method but the
 * scan keys.  So a budget holds its own copy of the query vector, and a scan belongs to
 * the budget whose copy it is given.  No other scan can have that address.
 */
#include "postgres.h"

#include <math.h>

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/rls.h"

#include "index/order.h"
#include "pg/guc.h"

typedef struct Registration
{
	CknnIndexBudget budget;
	dlist_node node;
	MemoryContextCallback on_reset;
} Registration;

static dlist_head registrations = DLIST_STATIC_INIT(registrations);

CknnIndexUsage cknn_index_usage;
static CknnIndexUsage unreported_usage;

static void
unregister(void *node)
{
	dlist_delete(node);
}

CknnIndexBudget *
cknn_index_budget_create(const CknnVector *query, double allowance_ns)
{
	Datum copy = datumCopy(PointerGetDatum(query), false, -1);
	Registration *entry = palloc(sizeof(Registration));

	entry->budget = (CknnIndexBudget){.query = (CknnVector *) DatumGetPointer(copy),
									  .allowance_ns = allowance_ns};
	entry->on_reset = (MemoryContextCallback){.func = unregister, .arg = &entry->node};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &entry->on_reset);
	dlist_push_head(&registrations, &entry->node);
	return &entry->budget;
}

static bool
sees_every_row(Oid role, Relation table)
{
	return pg_class_aclcheck(RelationGetRelid(table), role, ACL_SELECT) ==
			   ACLCHECK_OK &&
		   check_enable_rls(RelationGetRelid(table), role, true) != RLS_ENABLED;
}

CknnOrder *
cknn_order_create(IndexScanDesc desc)
{
	const ScanKeyData *keys = desc->orderByData;
	CknnOrder *order = palloc(sizeof(CknnOrder));
	const CknnVector *query;
	dlist_iter iter;

	*order = (CknnOrder){.desc = desc, .nqueries = desc->numberOfOrderBys};
	order->queries = palloc0(sizeof(CknnVector *) * order->nqueries);
	order->leading = order->nqueries - 1;
	for (int i = order->nqueries - 1; i >= 0; i--)
		if (!(keys[i].sk_flags & SK_ISNULL))
		{
			order->queries[i] = cknn_vector_from_datum(keys[i].sk_argument);
			order->leading = i;
		}
	query = order->queries[order->leading];
	order->space = cknn_index_space(desc->indexRelation,
									query == NULL ? 0 : cknn_vector_ndims(query));
	order->usage = sees_every_row(GetUserId(), desc->heapRelation) &&
						   sees_every_row(GetOuterUserId(), desc->heapRelation)
					   ? &cknn_index_usage
					   : &unreported_usage;

	order->reader = cknn_key_reader_create(desc->indexRelation, CKNN_KEY_FOR_SEARCH,
										   CurrentMemoryContext);
	dlist_foreach(iter, &registrations)
	{
		order->budget = &dlist_container(Registration, node, iter.cur)->budget;
		if (query != NULL &&
			PointerGetDatum(order->budget->query) == keys[order->leading].sk_argument)
			return order;
	}
	order->reader->user = CKNN_KEY_FOR_ROLE;
	order->budget = palloc(sizeof(CknnIndexBudget));
	*order->budget = (CknnIndexBudget){
		.allowance_ns = INFINITY,
		.probes = keys->sk_flags & CKNN_SK_SORTED_LATER ? cknn_probes : 0};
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
