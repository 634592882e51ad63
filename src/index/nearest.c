/*
 * nearest.c
 *		Returning an index's rows in order of distance.
 *
 * Entries come in order of a lower bound.  Each row's exact distance is computed from
 * the table, and the row waits until no later one can be nearer.
 *
 * The executor offers to do that for us, but some releases of PostgreSQL lose the ctid
 * of a row that it has held back, which breaks FOR UPDATE.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "index/budget.h"
#include "index/fetch.h"
#include "index/index.h"
#include "index/walk.h"
#include "server/guc.h"

typedef struct Measured
{
	pairingheap_node node;
	double distance;
	ItemPointerData tid;
} Measured;

typedef struct Search
{
	MemoryContext context;
	CknnWalk *walk; /* NULL until the first row is asked for */
	const CknnVector *query;
	CknnSpace space;
	CknnFetcher *fetcher;
	pairingheap *waiting;
	CknnIndexUsage *usage;
	CknnIndexBudget *budget;
	CknnIndexBudget unlimited; /* the budget of a scan that has no other */
} Search;

CknnIndexUsage cknn_index_usage;
static CknnIndexUsage unreported_usage;

static int
nearest_first(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return float8_cmp_internal(((const Measured *) b)->distance,
							   ((const Measured *) a)->distance);
}

static bool
sees_every_row(Oid role, Relation table)
{
	return pg_class_aclcheck(RelationGetRelid(table), role, ACL_SELECT) ==
			   ACLCHECK_OK &&
		   check_enable_rls(RelationGetRelid(table), role, true) != RLS_ENABLED;
}

static void
start(IndexScanDesc desc, Search *search)
{
	const ScanKeyData *key = desc->orderByData;

	if (!IsMVCCSnapshot(desc->xs_snapshot))
		elog(ERROR, "a cknn index can only be scanned with an MVCC snapshot");
	pgstat_count_index_scan(desc->indexRelation);
	cknn_count_index_search(desc);

	search->query =
		key->sk_flags & SK_ISNULL ? NULL : cknn_vector_from_datum(key->sk_argument);
	search->space =
		cknn_index_space(desc->indexRelation,
						 search->query == NULL ? 0 : cknn_vector_ndims(search->query));
	search->usage = sees_every_row(GetUserId(), desc->heapRelation) &&
							sees_every_row(GetOuterUserId(), desc->heapRelation)
						? &cknn_index_usage
						: &unreported_usage;
	search->unlimited.allowance_ns = INFINITY;
	search->budget = cknn_index_budget_find(key->sk_argument);
	if (search->budget == NULL)
		search->budget = &search->unlimited;
	search->budget->spent_ns += CKNN_SCAN_START_NS;
	if (cknn_index_budget_overruns(search->budget))
		return;
	search->waiting = pairingheap_allocate(nearest_first, NULL);
	search->fetcher = cknn_fetcher_begin(desc);
	search->walk = cknn_walk_begin(desc->indexRelation, search->query, cknn_probes,
								   &search->usage->entries_read, search->budget);
}

static void
measure(Search *search, ItemPointerData tid)
{
	const CknnVector *vector = cknn_fetcher_get(search->fetcher, tid);
	Measured *row;

	search->budget->spent_ns +=
		cknn_fetch_ns(search->space.ndims) + search->budget->vector_ns;
	if (vector == NULL)
		return;
	cknn_check_same_ndims(cknn_vector_ndims(vector), search->space.ndims);
	row = palloc(sizeof(Measured));
	row->distance =
		cknn_distance(&search->space, vector->values, search->query->values);
	row->tid = tid;
	pairingheap_add(search->waiting, &row->node);
	search->usage->rows_measured++;
}

/* Returns false unless the nearest row that waits is within the limit. */
static bool
release_row(IndexScanDesc desc, Search *search, double limit)
{
	Measured *row;

	if (pairingheap_is_empty(search->waiting) ||
		((Measured *) pairingheap_first(search->waiting))->distance > limit)
		return false;
	row = (Measured *) pairingheap_remove_first(search->waiting);
	desc->xs_heaptid = row->tid;
	desc->xs_orderbyvals[0] = Float8GetDatum(row->distance);
	desc->xs_orderbynulls[0] = false;
	pfree(row);
	return true;
}

static bool
find_row(IndexScanDesc desc, Search *search)
{
	while (!cknn_index_budget_overruns(search->budget))
	{
		double bound = cknn_walk_bound(search->walk);

		CHECK_FOR_INTERRUPTS();
		if (release_row(desc, search, cknn_place_bound(&search->space, bound)))
			return true;
		if (cknn_walk_round_is_over(search->walk))
		{
			if (!cknn_walk_begin_round(search->walk))
				return false;
		}
		else if (cknn_walk_step(search->walk, &desc->xs_heaptid))
		{
			desc->xs_orderbynulls[0] = isinf(bound);
			if (desc->xs_orderbynulls[0])
				return true;
			measure(search, desc->xs_heaptid);
		}
	}
	return false;
}

IndexScanDesc
cknn_index_begin_scan(Relation index, int nkeys, int norderbys)
{
	IndexScanDesc desc = RelationGetIndexScan(index, nkeys, norderbys);
	Search *search = palloc0(sizeof(Search));

	if (norderbys == 0)
		elog(ERROR, "cannot scan a cknn index without an order");
	search->context = AllocSetContextCreate(CurrentMemoryContext, "cknn index scan",
											ALLOCSET_DEFAULT_SIZES);
	desc->opaque = search;
	desc->xs_orderbyvals = palloc(sizeof(Datum) * norderbys);
	desc->xs_orderbynulls = palloc0(sizeof(bool) * norderbys);

	/* Further sort keys are left to the executor. */
	desc->xs_recheck = false;
	desc->xs_recheckorderby = norderbys > 1;
	for (int i = 0; i < norderbys; i++)
		desc->xs_orderbyvals[i] = Float8GetDatum(-get_float8_infinity());
	return desc;
}

static void
stop(Search *search)
{
	if (search->fetcher != NULL)
		cknn_fetcher_end(search->fetcher);
	MemoryContextReset(search->context);
	*search = (Search){search->context};
}

void
cknn_index_rescan(IndexScanDesc desc, ScanKey keys, int nkeys, ScanKey orderbys,
				  int norderbys)
{
	if (orderbys != NULL)
		memmove(desc->orderByData, orderbys,
				sizeof(ScanKeyData) * desc->numberOfOrderBys);
	stop(desc->opaque);
}

bool
cknn_index_get_tuple(IndexScanDesc desc, ScanDirection direction)
{
	Search *search = desc->opaque;
	MemoryContext caller = MemoryContextSwitchTo(search->context);
	bool has_row;

	if (search->walk == NULL)
		start(desc, search);
	has_row = find_row(desc, search);
	if (has_row)
		search->budget->spent_ns += CKNN_RETURN_NS + search->budget->filter_ns;
	MemoryContextSwitchTo(caller);
	return has_row;
}

void
cknn_index_end_scan(IndexScanDesc desc)
{
	Search *search = desc->opaque;

	stop(search);
	MemoryContextDelete(search->context);
	pfree(search);
}
