/*
 * budget.c
 *		Limiting the work of a statement's index scans.
 *
 * The executor passes nothing from a statement's caller to an access method but the
 * scan keys.  So a budget holds its own copy of the query vector, and a scan belongs to
 * the budget whose copy it is given.  No other scan can have that address.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/datum.h"

#include "index/budget.h"

typedef struct Registration
{
	CknnIndexBudget budget;
	dlist_node node;
	MemoryContextCallback on_reset;
} Registration;

static dlist_head registrations = DLIST_STATIC_INIT(registrations);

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

CknnIndexBudget *
cknn_index_budget_find(Datum query)
{
	dlist_iter iter;

	dlist_foreach(iter, &registrations)
	{
		Registration *entry = dlist_container(Registration, node, iter.cur);

		if (PointerGetDatum(entry->budget.query) == query)
			return &entry->budget;
	}
	return NULL;
}

double
cknn_index_least_ns(double nrows, int ndims, int nclusters)
{
	if (nclusters <= 0)
		nclusters = cknn_default_nclusters(nrows, ndims);
	return CKNN_SCAN_START_NS + nclusters * cknn_center_ns(ndims) +
		   cknn_cluster_ns(ndims) + nrows / nclusters * cknn_entry_ns(ndims) +
		   cknn_fetch_ns(ndims) + CKNN_RETURN_NS;
}
