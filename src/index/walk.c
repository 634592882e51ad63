/*
 * walk.c
 *		An index's entries, in order of the least that their distance can be.
 *
 * A cluster has a bound for all its rows, and is read only when no row that has been
 * read has a smaller one.  So a scan that is stopped after k rows reads just the
 * clusters that could have held a nearer row, and one that goes on reads the rest.
 *
 * This is the best-first search of Hjaltason and Samet, "Distance browsing in spatial
 * databases" (1999), on a tree of two levels.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "core/queue.h"
#include "index/pending.h"
#include "index/walk.h"
#include "server/compat.h"
#include "server/guc.h"

/* Bounds in this file are distances between places. */
struct CknnWalk
{
	const CknnOrder *order;
	Relation index;
	CknnMeta meta;
	BlockNumber *heads;
	int round_size;

	float *place; /* the query's; NULL if it is NULL, or there are no clusters */
	CknnQueryCodes encoded;
	double *bounds; /* of each chain */

	CknnQueue later; /* chains, by the distance to their centers */
	CknnQueue round; /* chains, by their bounds */
	CknnPending *pending;
};

/* What a scan takes from one page */
typedef struct PageEntries
{
	int count;
	double bounds[BLCKSZ / sizeof(CknnEntry)];
	ItemPointerData tids[BLCKSZ / sizeof(CknnEntry)];
} PageEntries;

static void
measure_clusters(CknnWalk *walk, CknnClusters *clusters, const CknnVector *query,
				 double *distances)
{
	cknn_check_same_ndims(walk->meta.ndims, cknn_vector_ndims(query));
	walk->place = palloc(sizeof(float) * walk->meta.ndims);
	cknn_place(&clusters->space, query->values, walk->place);
	cknn_query_codes_init(&walk->encoded, &clusters->space);
	cknn_clusters_measure(clusters, walk->place, distances, walk->bounds);
	walk->order->budget->spent_ns += clusters->count * cknn_center_ns(walk->meta.ndims);
}

CknnWalk *
cknn_walk_begin(const CknnOrder *order, Size max_nbytes)
{
	Relation index = order->desc->indexRelation;
	const CknnVector *query = order->queries[order->leading];
	bool was_loaded = index->rd_amcache != NULL;
	CknnDirectory *directory = cknn_directory_get(index);
	int nchains = directory->meta.nclusters + 1;
	double *distances = palloc(sizeof(double) * nchains);
	CknnWalk *walk = palloc(sizeof(CknnWalk));

	*walk = (CknnWalk){
		.order = order,
		.index = index,
		.meta = directory->meta,
		.heads = cknn_directory_copy_heads(directory),
		.round_size = order->is_approximate && cknn_probes > 0 ? cknn_probes : nchains,
		.bounds = palloc(sizeof(double) * nchains),
		.later.items = palloc(sizeof(CknnQueued) * nchains),
		.round.items = palloc(sizeof(CknnQueued) * nchains),
		.pending = cknn_pending_create(max_nbytes)};

	/* Giving way changes an approximate answer, so there it must not depend on the
	 * cache. */
	if (!was_loaded && cknn_probes == 0)
		order->budget->spent_ns +=
			walk->meta.nclusters * cknn_load_center_ns(walk->meta.ndims);
	for (int chain = 0; chain < nchains; chain++)
		distances[chain] = walk->bounds[chain] = INFINITY;
	if (query != NULL && walk->meta.nclusters > 0)
		measure_clusters(walk, &directory->clusters, query, distances);
	for (int chain = 0; chain < nchains; chain++)
		cknn_queue_push(&walk->later, distances[chain], chain);
	pfree(distances);
	return walk;
}

/* The page is share-locked.  No row's bound may be less than its chain's. */
static void
read_page(const CknnWalk *walk, Page page, double least, PageEntries *found)
{
	int count = found->count = cknn_page_nitems(page);
	Size stride = cknn_page_opaque(page)->item_nbytes;
	char *entries = cknn_page_item(page, 0);

	Assert(count <= (int) lengthof(found->tids));
	if (isinf(least))
		memset(found->bounds, 0, sizeof(double) * count);
	else
		cknn_residual_bounds(&walk->encoded, cknn_entry_residual((CknnEntry *) entries),
							 stride, count, found->bounds);
	for (int i = 0; i < count; i++)
	{
		found->tids[i] = ((CknnEntry *) (entries + i * stride))->tid;
		found->bounds[i] = Max(found->bounds[i], least);
	}
}

static void
read_chain(CknnWalk *walk, int chain)
{
	CknnIndexBudget *budget = walk->order->budget;
	Size entry_nbytes = cknn_chain_entry_nbytes(&walk->meta, chain);
	BlockNumber block = walk->heads[chain];
	PageEntries found;

	budget->spent_ns += cknn_chain_ns(walk->meta.ndims);
	if (!isinf(walk->bounds[chain]))
		cknn_query_codes_set(
			&walk->encoded, walk->place,
			cknn_clusters_center(&cknn_directory_get(walk->index)->clusters, chain));
	while (BlockNumberIsValid(block) && !cknn_index_budget_overruns(budget))
	{
		Buffer buffer =
			cknn_page_lock(walk->index, block, BUFFER_LOCK_SHARE, entry_nbytes, NULL);
		Page page = BufferGetPage(buffer);

		TestForOldSnapshot(walk->order->desc->xs_snapshot, walk->index, page);
		read_page(walk, page, walk->bounds[chain], &found);
		block = cknn_page_opaque(page)->next;
		UnlockReleaseBuffer(buffer);

		cknn_pending_add(walk->pending, found.bounds, found.tids, found.count);
		walk->order->usage->entries_read += found.count;
		budget->spent_ns += found.count * cknn_entry_ns(walk->meta.ndims);
		CHECK_FOR_INTERRUPTS();
	}
	cknn_pending_flush(walk->pending);
}

/* Returns false if no chains are left. */
static bool
begin_round(CknnWalk *walk)
{
	while (walk->later.count > 0 && walk->round.count < walk->round_size)
	{
		int chain = cknn_queue_pop(&walk->later).number;

		cknn_queue_push(&walk->round, walk->bounds[chain], chain);
	}
	return walk->round.count > 0;
}

static double
least_chain_bound(const CknnWalk *walk)
{
	return walk->round.count > 0 ? walk->round.items[0].key : INFINITY;
}

double
cknn_walk_bound(const CknnWalk *walk)
{
	double entry_bound = cknn_pending_bound(walk->pending);

	return cknn_place_bound(&walk->order->space,
							Min(least_chain_bound(walk), entry_bound));
}

CknnWalkStep
cknn_walk_step(CknnWalk *walk, ItemPointer tid)
{
	CknnPending *pending = walk->pending;

	if (cknn_pending_bound(pending) <= least_chain_bound(walk))
	{
		if (!cknn_pending_is_empty(pending))
		{
			*tid = cknn_pending_take(pending);
			return CKNN_WALK_ENTRY;
		}
		if (cknn_pending_has_dropped(pending))
			return CKNN_WALK_STUCK;
	}
	if (walk->round.count == 0)
		return begin_round(walk) ? CKNN_WALK_AGAIN : CKNN_WALK_END;
	read_chain(walk, cknn_queue_pop(&walk->round).number);
	return CKNN_WALK_AGAIN;
}
