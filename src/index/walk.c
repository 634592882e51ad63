/*
 * walk.c
 *		An index's entries, in order of the least that their distance can be.
 *
 * A cluster has a bound for all its rows, and is read only when no row that has been
 * read has a smaller one.  So a scan that is stopped after k rows reads just the
 * clusters that could have held a nearer row, and one that goes on reads the rest.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/float.h"

#include "core/queue.h"
#include "index/walk.h"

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

struct CknnWalk
{
	Relation index;
	CknnMeta meta;
	BlockNumber *heads;
	int round_size;
	int64 *nread;
	CknnIndexBudget *budget;

	float *place; /* the query's; NULL if it is NULL, or there are no clusters */
	CknnQueryCodes encoded;
	double *bounds; /* of each chain */

	CknnQueue later; /* chains, by the distance to their centers */
	CknnQueue round; /* chains, by their bounds */
	CknnQueue ready; /* pages, by their nearest rows */
	Rows **pages;
	int npages;
	int capacity;
};

static void
measure_clusters(CknnWalk *walk, CknnClusters *clusters, const CknnVector *query,
				 double *distances)
{
	cknn_check_same_ndims(walk->meta.ndims, cknn_vector_ndims(query));
	walk->place = palloc(sizeof(float) * walk->meta.ndims);
	cknn_place(&clusters->space, query->values, walk->place);
	cknn_query_codes_init(&walk->encoded, &clusters->space);
	cknn_clusters_measure(clusters, walk->place, distances, walk->bounds);
}

CknnWalk *
cknn_walk_begin(Relation index, const CknnVector *query, int round_size, int64 *nread,
				CknnIndexBudget *budget)
{
	bool is_loaded = index->rd_amcache != NULL;
	CknnDirectory *directory = cknn_directory_get(index);
	int nchains = directory->meta.nclusters + 1;
	double *distances = palloc(sizeof(double) * nchains);
	CknnWalk *walk = palloc(sizeof(CknnWalk));

	*walk = (CknnWalk){index,
					   directory->meta,
					   cknn_directory_copy_heads(directory),
					   round_size > 0 ? round_size : nchains,
					   nread,
					   budget,
					   .bounds = palloc(sizeof(double) * nchains),
					   .later.items = palloc(sizeof(CknnQueued) * nchains),
					   .round.items = palloc(sizeof(CknnQueued) * nchains),
					   .ready.items = palloc(sizeof(CknnQueued) * FIRST_PAGES),
					   .pages = palloc(sizeof(Rows *) * FIRST_PAGES),
					   .capacity = FIRST_PAGES};
	for (int chain = 0; chain < nchains; chain++)
		distances[chain] = walk->bounds[chain] = INFINITY;
	if (query != NULL && walk->meta.nclusters > 0)
		measure_clusters(walk, &directory->clusters, query, distances);
	for (int chain = 0; chain < nchains; chain++)
		cknn_queue_push(&walk->later, distances[chain], chain);
	budget->spent_ns += walk->meta.nclusters *
						(cknn_center_ns(walk->meta.ndims) +
						 (is_loaded ? 0 : cknn_load_center_ns(walk->meta.ndims)));
	return walk;
}

static void
queue_page(CknnWalk *walk, int number)
{
	Rows *rows = walk->pages[number];
	double least = INFINITY;
	int nearest = 0;

	for (int i = 0; i < rows->count; i++)
		if (rows->bounds[i] < least)
			least = rows->bounds[nearest = i];
	rows->nearest = nearest;
	if (rows->count > 0)
		cknn_queue_push(&walk->ready, least, number);
	else
		pfree(rows);
}

static void
add_page(CknnWalk *walk, Rows *rows)
{
	if (walk->npages == walk->capacity)
	{
		if (walk->capacity > PG_INT32_MAX / 2)
			elog(ERROR, "index scan has read too many pages");
		walk->capacity *= 2;
		walk->pages = repalloc_huge(walk->pages, sizeof(Rows *) * walk->capacity);
		walk->ready.items =
			repalloc_huge(walk->ready.items, sizeof(CknnQueued) * walk->capacity);
	}
	walk->pages[walk->npages] = rows;
	queue_page(walk, walk->npages++);
}

/* The page is share-locked.  No row's bound may be less than its chain's. */
static Rows *
read_page(const CknnWalk *walk, Page page, double least)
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
		cknn_residual_bounds(&walk->encoded, cknn_entry_residual((CknnEntry *) entries),
							 stride, count, rows->bounds);
	for (int i = 0; i < count; i++)
	{
		rows->tids[i] = ((CknnEntry *) (entries + i * stride))->tid;
		rows->bounds[i] = Max(rows->bounds[i], least);
	}
	*walk->nread += count;
	walk->budget->spent_ns += count * cknn_entry_ns(walk->meta.ndims);
	return rows;
}

static void
read_chain(CknnWalk *walk, int chain)
{
	Size entry_nbytes = cknn_chain_entry_nbytes(&walk->meta, chain);

	if (!isinf(walk->bounds[chain]))
		cknn_query_codes_set(
			&walk->encoded, walk->place,
			cknn_clusters_center(&cknn_directory_get(walk->index)->clusters, chain));
	walk->budget->spent_ns += cknn_chain_ns(walk->meta.ndims);
	for (BlockNumber block = walk->heads[chain];
		 BlockNumberIsValid(block) && !cknn_index_budget_overruns(walk->budget);)
	{
		Buffer buffer =
			cknn_page_lock(walk->index, block, BUFFER_LOCK_SHARE, entry_nbytes, NULL);
		Rows *rows = read_page(walk, BufferGetPage(buffer), walk->bounds[chain]);

		block = cknn_page_opaque(BufferGetPage(buffer))->next;
		UnlockReleaseBuffer(buffer);
		add_page(walk, rows);
		CHECK_FOR_INTERRUPTS();
	}
}

bool
cknn_walk_begin_round(CknnWalk *walk)
{
	while (walk->later.count > 0 && walk->round.count < walk->round_size)
	{
		int chain = cknn_queue_pop(&walk->later).number;

		cknn_queue_push(&walk->round, walk->bounds[chain], chain);
	}
	return walk->round.count > 0;
}

bool
cknn_walk_round_is_over(const CknnWalk *walk)
{
	return walk->round.count == 0 && walk->ready.count == 0;
}

static double
least_key(const CknnQueue *queue)
{
	return queue->count > 0 ? queue->items[0].key : INFINITY;
}

double
cknn_walk_bound(const CknnWalk *walk)
{
	return Min(least_key(&walk->round), least_key(&walk->ready));
}

bool
cknn_walk_step(CknnWalk *walk, ItemPointer tid)
{
	int page;
	Rows *rows;

	if (walk->ready.count == 0 || least_key(&walk->round) < least_key(&walk->ready))
	{
		read_chain(walk, cknn_queue_pop(&walk->round).number);
		return false;
	}
	page = cknn_queue_pop(&walk->ready).number;
	rows = walk->pages[page];
	*tid = rows->tids[rows->nearest];

	rows->count--;
	rows->tids[rows->nearest] = rows->tids[rows->count];
	rows->bounds[rows->nearest] = rows->bounds[rows->count];
	queue_page(walk, page);
	return true;
}
