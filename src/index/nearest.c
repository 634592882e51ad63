/*
 * nearest.c
 *		Returning an index's rows in order of distance.
 *
 * Entries come in order of a lower bound.  Each row's exact distances are computed from
 * the table, or from the entry if that has its vector, and the row waits until no later
 * one can precede it.  This is the multi-step search of Seidl and Kriegel, "Optimal
 * multi-step k-nearest neighbor search" (1998).  If too many rows have to wait, a
 * sequential scan takes over: the fallback.
 *
 * The fallback does what a sequential scan and a sort would.  We are not told how many
 * rows the executor wants, and a full sort costs several times as much as keeping the
 * nearest few.  So a first pass keeps a few, and only if those are used up does a
 * second pass sort the rest.
 *
 * The executor offers to reorder rows for us, but some releases of PostgreSQL lose the
 * ctid of a row that it has held back, which breaks FOR UPDATE.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "index/fetch.h"
#include "index/walk.h"
#include "pg/compat.h"
#include "pg/guc.h"

/*
 * A scan falls back once fetching the waiting rows has cost WASTED_SHARE of reading the
 * table.  So however weak the bounds are, it takes little longer than that would.  With
 * fewer than MIN_WAITING rows the test is skipped, as it needs the files' sizes.
 */
#define WASTED_SHARE 0.25
#define MIN_WAITING 128

/* A memory context doubles its blocks up to this size, and the last may lie unused. */
#define MAX_BLOCK_NBYTES ((Size) 32 * 1024)

/*
 * The fallback's first pass keeps one row in this many, but at least MIN_FIRST_ROWS if
 * they fit.
 */
#define FIRST_SHARE 32
#define MIN_FIRST_ROWS 256

/* More than a sort needs for a row with a few distances */
#define SORTED_ROW_NBYTES 128

typedef struct Measured
{
	pairingheap_node node;
	ItemPointerData tid;
	bool is_fetched;
	double distances[FLEXIBLE_ARRAY_MEMBER];
} Measured;

typedef struct Search
{
	MemoryContext context;
	CknnOrder *order; /* NULL until the first row is asked for */
	CknnFetcher *fetcher;
	CknnTidList returned;

	/* Half of cknn.work_mem: the walk or sort gets this much, and so do our rows. */
	Size share_nbytes;

	/* These are freed when a fallback takes over. */
	MemoryContext walk_context;
	CknnWalk *walk;
	pairingheap *waiting;
	Size nwaiting;
	double fallback_ns;	 /* 0 until it is needed */
	bool trusts_entries; /* their distances are exact, and so no fit is applied */

	/* For the fallback.  A sorted row has each query's distance, and then its tid. */
	double *distances;
	MemoryContext row_context;
	TupleTableSlot *input; /* NULL until it takes over */
	TupleTableSlot *output;
	Tuplesortstate *sort;
	int64 nsorted; /* rows that this pass has given to the sort */
	int64 nleft;   /* of those, how many it has yet to return */
	bool is_last_pass;
} Search;

static double
estimate_rows(const CknnOrder *order)
{
	Relation index = order->desc->indexRelation;
	CknnMeta meta = cknn_meta_read(index, NULL);

	return cknn_meta_estimate_rows(index, &meta);
}

/* The table's pages count too, since a partial index may hold few of its rows. */
static double
estimate_fallback_ns(const CknnOrder *order)
{
	double row_ns =
		cknn_sequential_row_ns(order->space.ndims) + order->budget->vector_ns;
	double npages = RelationGetNumberOfBlocks(order->desc->heapRelation);

	return Max(estimate_rows(order) * row_ns, npages * CKNN_SEQUENTIAL_PAGE_NS);
}

static void
sort_row(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool is_alive,
		 void *arg)
{
	Search *search = arg;
	int nqueries = search->order->nqueries;
	TupleTableSlot *slot = search->input;
	MemoryContext caller;

	if (cknn_tid_list_had(&search->returned, *tid))
		return;
	caller = MemoryContextSwitchTo(search->row_context);
	cknn_order_measure(search->order,
					   cknn_key_read(search->order->reader, values[0], nulls[0]),
					   search->distances);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(search->row_context);

	ExecClearTuple(slot);
	for (int i = 0; i < nqueries; i++)
		slot->tts_values[i] = Float8GetDatum(search->distances[i]);
	slot->tts_values[nqueries] = PointerGetDatum(tid);
	memset(slot->tts_isnull, false, sizeof(bool) * (nqueries + 1));
	tuplesort_puttupleslot(search->sort, ExecStoreVirtualTuple(slot));
	search->nsorted++;
}

/* Closes the sort's files.  The rest goes with the memory context. */
static void
end_pass(Search *search)
{
	if (search->sort == NULL)
		return;
	ExecClearTuple(search->output);
	tuplesort_end(search->sort);
}

/* Charges the budget for the whole pass first.  Returns false if that overruns it. */
static bool
make_pass(Search *search)
{
	const CknnOrder *order = search->order;
	IndexScanDesc desc = order->desc;
	int nkeys = order->nqueries;
	AttrNumber *keys = palloc(sizeof(AttrNumber) * nkeys);
	Oid *operators = palloc(sizeof(Oid) * nkeys);
	Oid *collations = palloc0(sizeof(Oid) * nkeys);
	bool *nulls_first = palloc0(sizeof(bool) * nkeys);
	int64 bound = PG_INT64_MAX;

	/* A bounded sort holds twice its bound before it starts to discard. */
	if (search->sort == NULL)
	{
		double wanted = estimate_rows(order) / FIRST_SHARE;

		bound = (int64) Min(Max(wanted, MIN_FIRST_ROWS),
							(double) search->share_nbytes / SORTED_ROW_NBYTES / 2);
	}
	order->budget->spent_ns += estimate_fallback_ns(order);
	if (cknn_index_budget_overruns(order->budget))
		return false;

	end_pass(search);
	for (int i = 0; i < nkeys; i++)
	{
		keys[i] = (AttrNumber) (i + 1);
		operators[i] = Float8LessOperator;
	}
	search->sort = tuplesort_begin_heap(
		search->input->tts_tupleDescriptor, nkeys, keys, operators, collations,
		nulls_first, (int) (search->share_nbytes / 1024), NULL, TUPLESORT_ALLOWBOUNDED);
	if (bound < PG_INT64_MAX)
		tuplesort_set_bound(search->sort, bound);
	search->nsorted = 0;
	cknn_tid_list_sort(&search->returned);
	cknn_fetch_all(desc->heapRelation, desc->indexRelation, desc->xs_snapshot, sort_row,
				   search);
	tuplesort_performsort(search->sort);
	search->nleft = Min(search->nsorted, bound);
	search->is_last_pass = search->nsorted <= bound;
	return true;
}

/* Passes a row to cknn_order_return(), or returns false at the end. */
static bool
return_sorted_row(Search *search)
{
	int nqueries = search->order->nqueries;
	TupleTableSlot *slot = search->output;
	ItemPointerData tid;

	while (search->nleft == 0)
		if (search->is_last_pass || !make_pass(search))
			return false;
	if (!tuplesort_gettupleslot(search->sort, true, false, slot, NULL))
		elog(ERROR, "sort of a table's rows ended too soon");
	search->nleft--;

	slot_getallattrs(slot);
	for (int i = 0; i < nqueries; i++)
		search->distances[i] = DatumGetFloat8(slot->tts_values[i]);
	tid = *(ItemPointer) DatumGetPointer(slot->tts_values[nqueries]);
	if (!search->is_last_pass)
		cknn_tid_list_add(&search->returned, tid);
	cknn_order_return(search->order, tid, search->distances);
	return true;
}

static int
nearest_first(const pairingheap_node *left, const pairingheap_node *right, void *arg)
{
	const CknnOrder *order = arg;
	const double *a = ((const Measured *) left)->distances;
	const double *b = ((const Measured *) right)->distances;

	for (int i = order->leading; i < order->nqueries; i++)
		if (a[i] != b[i])
			return a[i] < b[i] ? 1 : -1;
	return 0;
}

/* Starts or restarts the walk.  Sorting the returned rows lets a new walk skip them. */
static void
begin_walk(Search *search)
{
	MemoryContextReset(search->walk_context);
	MemoryContextSwitchTo(search->walk_context);
	search->waiting = pairingheap_allocate(nearest_first, search->order);
	search->nwaiting = 0;
	search->walk = cknn_walk_begin(search->order, search->share_nbytes);
	MemoryContextSwitchTo(search->context);
	cknn_tid_list_sort(&search->returned);
}

static Size
measured_nbytes(const CknnOrder *order)
{
	return offsetof(Measured, distances) + sizeof(double) * order->nqueries;
}

static double
fetch_ns(const Search *search)
{
	const CknnOrder *order = search->order;

	return search->trusts_entries
			   ? CKNN_LONE_ENTRY_NS
			   : cknn_fetch_ns(order->space.ndims) + order->budget->vector_ns;
}

/* An infinite bound means that every distance is NULL, so the row is not read. */
static void
measure(Search *search, CknnWalkEntry entry, double bound)
{
	const CknnOrder *order = search->order;
	const CknnVector *vector = NULL;
	Measured *row;

	/*
	 * Only a model's search may take the entry's distance.  Other callers must be
	 * allowed to use the fit, which the key's reader checks as it applies it.
	 */
	search->trusts_entries = !isnan(entry.distance) && order->nqueries == 1 &&
							 order->reader->user == CKNN_KEY_FOR_SEARCH;
	order->budget->spent_ns += isinf(bound) ? 0 : fetch_ns(search);
	if (!isinf(bound) && !search->trusts_entries)
	{
		if (cknn_fetcher_find(search->fetcher, entry.tid) == NULL)
			return;
		vector = cknn_fetcher_vector(search->fetcher, order->reader);
		if (vector == NULL)
			return;
	}
	row = MemoryContextAlloc(search->walk_context, measured_nbytes(order));
	row->tid = entry.tid;
	row->is_fetched = !search->trusts_entries;
	cknn_order_measure(order, vector, row->distances);
	if (!row->is_fetched)
		row->distances[0] = entry.distance;
	if (row->distances[order->leading] < bound)
		cknn_report_corruption(order->desc->indexRelation,
							   "A row is nearer than its entry allows.");
	pairingheap_add(search->waiting, &row->node);
	search->nwaiting++;
}

/* Gives the executor the nearest waiting row, if no unread row can precede it. */
static bool
release_row(Search *search, double bound)
{
	const CknnOrder *order = search->order;
	Measured *row;
	double distance;

	if (search->nwaiting == 0)
		return false;
	row = (Measured *) pairingheap_first(search->waiting);
	distance = row->distances[order->leading];

	/* With further sort keys, it also waits for rows that may tie on this one. */
	if (distance > bound ||
		(distance == bound && order->leading < order->nqueries - 1 && !isinf(bound)))
		return false;
	pairingheap_remove_first(search->waiting);
	search->nwaiting--;
	cknn_order_return(order, row->tid, row->distances);
	order->usage->rows_measured += !row->is_fetched;
	cknn_tid_list_add(&search->returned, row->tid);
	pfree(row);
	return true;
}

/* Whether the memory has run out, or the bounds are too weak */
static bool
should_fall_back(Search *search)
{
	/*
	 * Only half of the share is counted on, because palloc() may round a row's size up
	 * to twice, and the list of returned rows may be about to double.
	 */
	if (search->nwaiting * measured_nbytes(search->order) +
			search->returned.count * sizeof(ItemPointerData) >
		search->share_nbytes / 2)
		return true;
	if (search->nwaiting < MIN_WAITING)
		return false;
	if (search->fallback_ns == 0)
		search->fallback_ns = estimate_fallback_ns(search->order);
	return (double) search->nwaiting * fetch_ns(search) >
		   WASTED_SHARE * search->fallback_ns;
}

static void
fall_back(Search *search)
{
	int nqueries = search->order->nqueries;
	TupleDesc columns = CreateTemplateTupleDesc(nqueries + 1);

	MemoryContextDelete(search->walk_context);
	search->walk = NULL;
	search->waiting = NULL;

	for (int i = 0; i <= nqueries; i++)
		TupleDescInitEntry(columns, (AttrNumber) (i + 1), NULL,
						   i < nqueries ? FLOAT8OID : TIDOID, -1, 0);
	search->row_context = AllocSetContextCreate(search->context, "cknn index row",
												ALLOCSET_DEFAULT_SIZES);
	search->distances = palloc(sizeof(double) * nqueries);
	search->input = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	search->output = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
}

static bool
find_row(Search *search)
{
	while (!cknn_index_budget_overruns(search->order->budget))
	{
		CknnWalkStep step;
		CknnWalkEntry entry;
		double bound;

		CHECK_FOR_INTERRUPTS();
		if (search->input != NULL)
			return return_sorted_row(search);
		bound = cknn_walk_bound(search->walk);
		if (release_row(search, bound))
			return true;

		MemoryContextSwitchTo(search->walk_context);
		step = cknn_walk_step(search->walk, &entry);
		MemoryContextSwitchTo(search->context);
		if (step == CKNN_WALK_END)
		{
			Assert(search->nwaiting == 0);
			break;
		}
		if (step == CKNN_WALK_OUTDATED)
			begin_walk(search);
		if (step == CKNN_WALK_ENTRY && !cknn_tid_list_had(&search->returned, entry.tid))
			measure(search, entry, bound);
		if (step == CKNN_WALK_STUCK || should_fall_back(search))
			fall_back(search);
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
	desc->xs_orderbyvals = palloc0(sizeof(Datum) * norderbys);
	desc->xs_orderbynulls = palloc0(sizeof(bool) * norderbys);
	desc->xs_recheck = false;
	desc->xs_recheckorderby = false;
	return desc;
}

static void
stop(Search *search)
{
	if (search->fetcher != NULL)
		cknn_fetcher_end(search->fetcher);
	end_pass(search);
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

	if (search->order == NULL)
	{
		if (!IsMVCCSnapshot(desc->xs_snapshot))
			elog(ERROR, "a cknn index can only be scanned with an MVCC snapshot");
		pgstat_count_index_scan(desc->indexRelation);
		cknn_count_index_search(desc);

		search->order = cknn_order_create(desc);
		search->order->budget->spent_ns += CKNN_SCAN_START_NS;
		if (!cknn_index_budget_overruns(search->order->budget))
		{
			search->fetcher = cknn_fetcher_begin(
				desc->heapRelation, desc->indexRelation, desc->xs_snapshot);
			search->share_nbytes = cknn_work_mem_nbytes() / 2;
			search->walk_context =
				AllocSetContextCreate(search->context, "cknn index walk", 0,
									  ALLOCSET_DEFAULT_INITSIZE, MAX_BLOCK_NBYTES);
			begin_walk(search);
		}
	}
	has_row = find_row(search);
	if (has_row)
		cknn_fetcher_check_snapshot(search->fetcher, desc->xs_heaptid);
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
