/*
 * ordered_scan.c
 *		Returning an index's rows in order of the least that their distance can be.
 *
 * A cluster has a bound for all its rows, and is read only when no row that has been
 * read has a smaller one.  So a scan that is stopped after k rows reads just the
 * clusters that could have held a nearer row, and one that goes on reads the rest.
 *
 * With cknn.probes, clusters are taken in rounds of that many, nearest center first,
 * and each round is ordered only within itself.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "core/queue.h"
#include "index/directory.h"
#include "index/index.h"
#include "server/guc.h"

#define FIRST_PAGES 512

/*
 * The rows of one page that have yet to be returned.  Few ever are, so they are not
 * sorted.
 */
typedef struct Rows
{
	int count;
	int nearest;
	ItemPointerData *tids;
	double bounds[FLEXIBLE_ARRAY_MEMBER];
} Rows;

/* Bounds are distances between places.  Infinity stands for NULL. */
typedef struct Search
{
	Relation index;
	CknnMeta meta;
	BlockNumber *heads;
	int round_size;
	bool is_counted; /* in cknn_index_usage */

	float *place; /* the query's; NULL if it is NULL, or there are no clusters */
	CknnProbe probe;
	double *bounds; /* of each chain */

	CknnQueue later; /* chains, by the distance to their centers */
	CknnQueue round; /* chains, by their bounds */
	CknnQueue ready; /* pages, by their nearest rows */
	Rows **pages;
	int npages;
	int capacity;
} Search;

typedef struct Opaque
{
	MemoryContext context;
	Search *search; /* NULL until the first row is asked for */
} Opaque;

CknnIndexUsage cknn_index_usage;

static void
measure_clusters(Search *search, CknnClusters *clusters, const CknnVector *query,
				 double *distances)
{
	cknn_check_same_ndims(search->meta.ndims, cknn_vector_ndims(query));
	search->place = palloc(sizeof(float) * search->meta.ndims);
	cknn_place(&clusters->space, query->values, search->place);
	cknn_probe_init(&search->probe, &clusters->space);
	cknn_clusters_measure(clusters, search->place, distances, search->bounds);
}

static bool
sees_every_row(Oid role, Relation index)
{
	Oid table = index->rd_index->indrelid;

	return pg_class_aclcheck(table, role, ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(table, role, true) != RLS_ENABLED;
}

static Search *
start(Relation index, const ScanKeyData *key)
{
	const CknnVector *query =
		key->sk_flags & SK_ISNULL ? NULL : cknn_vector_from_datum(key->sk_argument);
	CknnDirectory *directory = cknn_directory_get(index);
	int nchains = directory->meta.nclusters + 1;
	double *distances = palloc(sizeof(double) * nchains);
	Search *search = palloc(sizeof(Search));

	*search = (Search){index,
					   directory->meta,
					   cknn_directory_copy_heads(directory),
					   cknn_probes > 0 ? cknn_probes : nchains,
					   .bounds = palloc(sizeof(double) * nchains),
					   .later.items = palloc(sizeof(CknnQueued) * nchains),
					   .round.items = palloc(sizeof(CknnQueued) * nchains),
					   .ready.items = palloc(sizeof(CknnQueued) * FIRST_PAGES),
					   .pages = palloc(sizeof(Rows *) * FIRST_PAGES),
					   .capacity = FIRST_PAGES};
	search->is_counted =
		sees_every_row(GetUserId(), index) && sees_every_row(GetOuterUserId(), index);
	for (int chain = 0; chain < nchains; chain++)
		distances[chain] = search->bounds[chain] = INFINITY;
	if (query != NULL && search->meta.nclusters > 0)
		measure_clusters(search, &directory->clusters, query, distances);
	for (int chain = 0; chain < nchains; chain++)
		cknn_queue_push(&search->later, distances[chain], chain);
	return search;
}

static void
queue_page(Search *search, int number)
{
	Rows *rows = search->pages[number];
	double least = INFINITY;
	int nearest = 0;

	for (int i = 0; i < rows->count; i++)
		if (rows->bounds[i] < least)
			least = rows->bounds[nearest = i];
	rows->nearest = nearest;
	if (rows->count > 0)
		cknn_queue_push(&search->ready, least, number);
	else
		pfree(rows);
}

static void
add_page(Search *search, Rows *rows)
{
	if (search->npages == search->capacity)
	{
		if (search->capacity > PG_INT32_MAX / 2)
			elog(ERROR, "index scan has read too many pages");
		search->capacity *= 2;
		search->pages = repalloc_huge(search->pages, sizeof(Rows *) * search->capacity);
		search->ready.items =
			repalloc_huge(search->ready.items, sizeof(CknnQueued) * search->capacity);
	}
	search->pages[search->npages] = rows;
	queue_page(search, search->npages++);
}

/* The page is share-locked.  No row's bound may be less than its chain's. */
static Rows *
read_page(const Search *search, Page page, double least)
{
	int count = cknn_page_nitems(page);
	Size stride = cknn_page_opaque(page)->item_nbytes;
	char *entries = cknn_page_item(page, 0);
	Rows *rows =
		palloc(sizeof(Rows) + (sizeof(double) + sizeof(ItemPointerData)) * count);

	rows->count = count;
	rows->tids = (ItemPointerData *) (rows->bounds + count);
	if (isinf(least))
		memset(rows->bounds, 0, sizeof(double) * count);
	else
		cknn_probe_measure(&search->probe, cknn_entry_residual((CknnEntry *) entries),
						   stride, count, rows->bounds);
	for (int i = 0; i < count; i++)
	{
		rows->tids[i] = ((CknnEntry *) (entries + i * stride))->tid;
		rows->bounds[i] = Max(rows->bounds[i], least);
	}
	if (search->is_counted)
		cknn_index_usage.entries_read += count;
	return rows;
}

static void
read_chain(Search *search, int chain)
{
	Size entry_nbytes = cknn_chain_entry_nbytes(&search->meta, chain);

	if (!isinf(search->bounds[chain]))
		cknn_probe_set(
			&search->probe, search->place,
			cknn_clusters_center(&cknn_directory_get(search->index)->clusters, chain));
	for (BlockNumber block = search->heads[chain]; BlockNumberIsValid(block);)
	{
		Buffer buffer =
			cknn_page_lock(search->index, block, BUFFER_LOCK_SHARE, entry_nbytes, NULL);
		Rows *rows = read_page(search, BufferGetPage(buffer), search->bounds[chain]);

		block = cknn_page_opaque(BufferGetPage(buffer))->next;
		UnlockReleaseBuffer(buffer);
		add_page(search, rows);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Reads until the next row is at the front of search->ready.  Returns false at the end.
 */
static bool
advance(Search *search)
{
	for (;;)
	{
		if (search->round.count > 0 &&
			(search->ready.count == 0 ||
			 search->round.items[0].key < search->ready.items[0].key))
			read_chain(search, cknn_queue_pop(&search->round).number);
		else if (search->ready.count > 0 || search->later.count == 0)
			return search->ready.count > 0;
		else
			while (search->later.count > 0 && search->round.count < search->round_size)
			{
				int chain = cknn_queue_pop(&search->later).number;

				cknn_queue_push(&search->round, search->bounds[chain], chain);
			}
	}
}

static void
return_row(IndexScanDesc desc, Search *search)
{
	CknnQueued first = cknn_queue_pop(&search->ready);
	Rows *rows = search->pages[first.number];

	desc->xs_heaptid = rows->tids[rows->nearest];
	desc->xs_recheck = false;
	desc->xs_recheckorderby = true;
	desc->xs_orderbynulls[0] = isinf(first.key);
	if (!desc->xs_orderbynulls[0])
		desc->xs_orderbyvals[0] =
			Float8GetDatum(cknn_place_bound(&search->probe.space, first.key));
	if (search->is_counted)
		cknn_index_usage.rows_returned++;

	rows->count--;
	rows->tids[rows->nearest] = rows->tids[rows->count];
	rows->bounds[rows->nearest] = rows->bounds[rows->count];
	queue_page(search, first.number);
}

IndexScanDesc
cknn_index_begin_scan(Relation index, int nkeys, int norderbys)
{
	IndexScanDesc desc = RelationGetIndexScan(index, nkeys, norderbys);
	Opaque *opaque = palloc0(sizeof(Opaque));

	if (norderbys == 0)
		elog(ERROR, "cannot scan a cknn index without an order");
	opaque->context = AllocSetContextCreate(CurrentMemoryContext, "cknn index scan",
											ALLOCSET_DEFAULT_SIZES);
	desc->opaque = opaque;
	desc->xs_orderbyvals = palloc(sizeof(Datum) * norderbys);
	desc->xs_orderbynulls = palloc0(sizeof(bool) * norderbys);

	/* Further sort keys are left wholly to the recheck. */
	for (int i = 0; i < norderbys; i++)
		desc->xs_orderbyvals[i] = Float8GetDatum(-get_float8_infinity());
	return desc;
}

void
cknn_index_rescan(IndexScanDesc desc, ScanKey keys, int nkeys, ScanKey orderbys,
				  int norderbys)
{
	Opaque *opaque = desc->opaque;

	if (orderbys != NULL)
		memmove(desc->orderByData, orderbys,
				sizeof(ScanKeyData) * desc->numberOfOrderBys);
	MemoryContextReset(opaque->context);
	opaque->search = NULL;
}

bool
cknn_index_get_tuple(IndexScanDesc desc, ScanDirection direction)
{
	Opaque *opaque = desc->opaque;
	MemoryContext caller = MemoryContextSwitchTo(opaque->context);
	bool has_row;

	if (opaque->search == NULL)
	{
		if (!IsMVCCSnapshot(desc->xs_snapshot))
			elog(ERROR, "a cknn index can only be scanned with an MVCC snapshot");
		pgstat_count_index_scan(desc->indexRelation);
		cknn_count_index_search(desc);
		opaque->search = start(desc->indexRelation, desc->orderByData);
	}
	has_row = advance(opaque->search);
	if (has_row)
		return_row(desc, opaque->search);
	MemoryContextSwitchTo(caller);
	return has_row;
}

void
cknn_index_end_scan(IndexScanDesc desc)
{
	MemoryContextDelete(((Opaque *) desc->opaque)->context);
	pfree(desc->opaque);
}
