/*
 * walk.c
 *		An index's entries, in order of the least that their distance can be.
 *
 * A cluster has a bound for all its rows, and is read only when no row that has been
 * read has a smaller one.  So a scan that is stopped after k rows reads just the
 * clusters that could have held a nearer row, and one that goes on reads the rest.
 * This is the best-first search of Hjaltason and Samet, "Distance browsing in spatial
 * databases" (1999), on a tree of two levels.
 *
 * Prefixes are too many to queue.  Instead the walk guesses how far the scan will go,
 * which is its reach, and reads the entries of the prefixes within that.  The cluster
 * is then queued again with the reach as its bound, so a wrong guess costs only time.
 */
#include "postgres.h"

#include "index/chain.h"
#include "index/packed.h"
#include "index/pending.h"
#include "index/walk.h"
#include "kernel/queue.h"
#include "knn/select.h"

/*
 * The reach is a little past the n-th least bound of an entry.  n starts at the rows
 * that are wanted and a few more, and grows whenever the scan passes the reach.
 */
#define REACH_FACTOR 1.02
#define DEFAULT_WANTED 16
#define SPARE_WANTED 3
#define WANTED_GROWTH 8
#define MAX_WANTED 2048

/*
 * Until there is a reach, a visit takes this many prefixes for each row that is wanted.
 */
#define FIRST_PREFIXES 3

typedef struct Cluster
{
	bool is_bounded; /* by all its bisectors */
	bool was_read;
	float depth; /* the prefixes with bounds up to this have had their entries read */
} Cluster;

/* Bounds in this file are distances between points. */
struct CknnWalk
{
	const CknnOrder *order;
	CknnIndexBudget *budget;
	CknnMeta meta;
	CknnPages pages;
	bool is_served; /* see cknn_meta_serves() */
	BlockNumber *overflow;
	Cluster *clusters; /* and the chain of NULLs */
	double *dists_sq;  /* from each center; infinite if rows there have no distance */
	int round_size;

	float *point; /* the query's; NULL if it is NULL, or there are no clusters */
	CknnNearCenters near;
	CknnQueryCodes encoded;
	int encoded_for; /* a cluster */
	CknnSlice slice;
	CknnSq4Coder *coder;
	CknnRotatedPoint rotated;
	CknnSq4Query sq4;

	int nwanted;	 /* 0 once the reach is infinite for good */
	CknnQueue least; /* entries' bounds, negated */

	CknnQueue later; /* clusters, by the distance to their centers */
	CknnQueue round; /* clusters, by their bounds */
	CknnPending *pending;
};

static void
want(CknnWalk *walk, int64 nrows)
{
	walk->nwanted = nrows <= MAX_WANTED ? (int) nrows : 0;
	walk->least = (CknnQueue){0, palloc(sizeof(CknnQueued) * (walk->nwanted + 1))};
}

static double
reach(const CknnWalk *walk)
{
	if (walk->nwanted == 0 || walk->least.count < walk->nwanted)
		return INFINITY;
	return -walk->least.items[0].key * REACH_FACTOR;
}

static void
note_bound(CknnWalk *walk, double bound)
{
	CknnQueue *least = &walk->least;

	if (walk->nwanted == 0 ||
		(least->count == walk->nwanted && -bound <= least->items[0].key))
		return;
	cknn_queue_push(least, -bound, 0);
	if (least->count > walk->nwanted)
		cknn_queue_pop(least);
}

static void
measure_clusters(CknnWalk *walk, const CknnDirectory *directory,
				 const CknnVector *query)
{
	const CknnSpace *space = &directory->clusters.space;

	cknn_check_same_ndims(space->ndims, cknn_vector_ndims(query));
	walk->point = palloc(sizeof(float) * space->ndims);
	cknn_point(space, query->values, walk->point);
	walk->near =
		cknn_clusters_measure(&directory->clusters, walk->point, walk->dists_sq);
	walk->budget->spent_ns += walk->meta.nclusters * cknn_center_ns(space->ndims);
	cknn_query_codes_init(&walk->encoded, space);
	if (walk->meta.npacked == 0)
		return;
	walk->coder = cknn_sq4_coder_create(space, &directory->frame, 1);
	walk->rotated = cknn_rotated_point(walk->coder, walk->point);
	cknn_sq4_query_init(&walk->sq4, &directory->frame);
}

static void
meet_clusters(CknnWalk *walk)
{
	const CknnVector *query = walk->order->queries[walk->order->leading];
	bool was_loaded = walk->pages.index->rd_amcache != NULL;
	const CknnDirectory *directory = cknn_directory_get(&walk->pages, &walk->meta);

	/*
	 * Loading the centers is charged only to exact scans.  Giving way would change an
	 * approximate answer, which must not depend on what is cached.
	 */
	if (!was_loaded && walk->budget->probes == 0)
		walk->budget->spent_ns +=
			walk->meta.nclusters * cknn_load_center_ns(walk->meta.ndims);
	if (directory == NULL)
		return;
	walk->slice = cknn_slice_create(directory);
	if (query != NULL)
		measure_clusters(walk, directory, query);
}

CknnWalk *
cknn_walk_begin(const CknnOrder *order, Size max_nbytes)
{
	Relation index = order->desc->indexRelation;
	Snapshot snapshot = order->desc->xs_snapshot;
	CknnIndexBudget *budget = order->budget;
	CknnMeta meta = cknn_meta_read(index, snapshot);
	int nchains = meta.nclusters + 1;
	CknnWalk *walk = palloc(sizeof(CknnWalk));

	*walk = (CknnWalk){.order = order,
					   .budget = budget,
					   .meta = meta,
					   .pages = cknn_meta_pages(index, &meta),
					   .is_served = cknn_meta_serves(&meta, snapshot),
					   .clusters = palloc0(sizeof(Cluster) * nchains),
					   .dists_sq = palloc(sizeof(double) * nchains),
					   .round_size = budget->probes > 0 ? budget->probes : nchains,
					   .encoded_for = -1,
					   .later.items = palloc(sizeof(CknnQueued) * nchains),
					   .round.items = palloc(sizeof(CknnQueued) * nchains),
					   .pending = cknn_pending_create(max_nbytes)};
	walk->pages.snapshot = snapshot;
	walk->overflow = cknn_directory_read_overflow(&walk->pages, &meta);
	want(walk, (budget->nwanted > 0 ? budget->nwanted : DEFAULT_WANTED) + SPARE_WANTED);

	for (int chain = 0; chain < nchains; chain++)
		walk->dists_sq[chain] = INFINITY;
	if (meta.nclusters > 0)
		meet_clusters(walk);
	for (int chain = 0; chain < nchains; chain++)
		cknn_queue_push(&walk->later, budget->probes > 0 ? walk->dists_sq[chain] : 0,
						chain);
	return walk;
}

/*
 * A row's bound is at least its cluster's.  For rows whose distances are all NULL, that
 * is infinite.  directory is NULL if the index has no clusters.
 */
static void
add_entries(CknnWalk *walk, const CknnDirectory *directory, CknnQueued cluster,
			const char *entries, int count)
{
	Size stride = cknn_overflow_kind(&walk->meta, cluster.number).item_nbytes;
	double bounds[CKNN_MAX_SLICE_ROWS];
	ItemPointerData tids[lengthof(bounds)];
	bool is_measured = directory != NULL && !isinf(cluster.key);
	int nkept = 0;

	Assert(count <= (int) lengthof(bounds));
	if (count == 0)
		return;
	if (is_measured)
	{
		if (walk->encoded_for != cluster.number)
			cknn_query_codes_set(
				&walk->encoded, walk->point,
				cknn_clusters_center(&directory->clusters, cluster.number));
		walk->encoded_for = cluster.number;
		cknn_residual_bounds(&walk->encoded,
							 cknn_entry_residual((const CknnEntry *) entries), stride,
							 count, bounds);
	}
	for (int i = 0; i < count; i++)
	{
		tids[nkept] = ((const CknnEntry *) (entries + i * stride))->tid;
		if (!ItemPointerIsValid(&tids[nkept]))
			continue;
		bounds[nkept] = is_measured ? Max(bounds[i], cluster.key) : INFINITY;
		note_bound(walk, bounds[nkept++]);
	}
	cknn_pending_add(walk->pending, bounds, tids, nkept);
	walk->budget->spent_ns += count * cknn_entry_ns(walk->meta.ndims);
}

/*
 * Lists the slice's rows whose prefixes are deeper than the last visit went, up to
 * *depth. A first visit that has no depth yet takes it from the first slice's nearest
 * prefixes.
 */
static int
filter_slice(CknnWalk *walk, const CknnDirectory *directory, float *depth, int *rows)
{
	const CknnRoutines *routines = directory->clusters.space.kernel.routines;
	const CknnSlice *slice = &walk->slice;
	const Cluster *state = &walk->clusters[slice->cluster];
	float bounds[CKNN_MAX_SLICE_ROWS];
	int nwithin;
	int count = 0;

	if (!cknn_slice_read_prefixes(&walk->slice, &walk->pages, directory))
		return 0;
	routines->measure_sq4(&walk->sq4, slice->prefixes, cknn_slice_nblocks(slice),
						  bounds);
	if (isinf(*depth) && !state->was_read && slice->first == 0 &&
		slice->count > FIRST_PREFIXES * walk->nwanted)
		*depth = cknn_bound_of_rank(routines, bounds, slice->count,
									FIRST_PREFIXES * walk->nwanted);
	nwithin = cknn_slice_list(slice, routines, bounds, *depth, rows);
	for (int i = 0; i < nwithin; i++)
		if (!state->was_read || bounds[rows[i]] > state->depth)
			rows[count++] = rows[i];
	walk->budget->spent_ns +=
		slice->count * cknn_prefix_ns(cknn_sq4_width(&directory->frame)) +
		Min(count, slice->count / 8) * CKNN_LONE_ENTRY_NS;
	return count;
}

/*
 * Chooses the largest prefix bound, in the prefixes' units, whose entries this visit
 * reads. If the reach is not beyond the cluster's bound, it guessed too short: the
 * depth is then infinite, and the next reach allows for more rows.
 */
static float
choose_depth(CknnWalk *walk, CknnQueued cluster)
{
	float depth = (float) (reach(walk) * walk->meta.scale);

	if (depth > cluster.key * walk->meta.scale)
		return depth;
	if (walk->nwanted > 0)
		want(walk, (int64) walk->nwanted * WANTED_GROWTH);
	return INFINITY;
}

static void
read_packed(CknnWalk *walk, const CknnDirectory *directory, CknnQueued cluster)
{
	Cluster *state = &walk->clusters[cluster.number];
	CknnSlice *slice = &walk->slice;
	float depth = choose_depth(walk, cluster);
	bool needs_prefixes = !isinf(cluster.key) && (state->was_read || walk->nwanted > 0);
	int rows[CKNN_MAX_SLICE_ROWS];

	if (needs_prefixes)
		cknn_sq4_query_set(walk->coder, &walk->sq4, &walk->rotated,
						   cknn_clusters_center(&directory->clusters, cluster.number),
						   cknn_directory_rotated_center(directory, cluster.number));
	for (cknn_slice_rewind(slice, cluster.number);
		 cknn_slice_advance(slice, directory) &&
		 !cknn_index_budget_overruns(walk->budget);)
	{
		int count =
			needs_prefixes ? filter_slice(walk, directory, &depth, rows) : slice->count;

		if (!cknn_slice_read_entries(slice, &walk->pages, directory,
									 needs_prefixes ? rows : NULL, count))
			return;
		add_entries(walk, directory, cluster, slice->entries, count);
		walk->order->usage->entries_read += state->was_read ? 0 : slice->count;
	}
	state->depth = depth;
	if (!isinf(depth))
		cknn_queue_push(&walk->round, Max(depth / walk->meta.scale, cluster.key),
						cluster.number);
}

static void
read_chain(CknnWalk *walk, const CknnDirectory *directory, CknnQueued cluster)
{
	CknnPageKind kind = cknn_overflow_kind(&walk->meta, cluster.number);
	BlockNumber block = walk->overflow[cluster.number];
	PGAlignedBlock page;

	while (!cknn_index_budget_overruns(walk->budget) &&
		   cknn_chain_read(&walk->pages, kind, &block, &page))
	{
		add_entries(walk, directory, cluster, cknn_page_item(page.data, 0),
					cknn_page_nitems(page.data));
		walk->order->usage->entries_read += cknn_page_nitems(page.data);
	}
}

/*
 * Queues the cluster again with a tighter bound.  The tightening stops at the first
 * bisector that puts the cluster beyond the reach.
 */
static void
bound_cluster(CknnWalk *walk, const CknnDirectory *directory, CknnQueued cluster)
{
	double enough = reach(walk) > cluster.key ? reach(walk) : INFINITY;
	double bound =
		cknn_clusters_bound(&directory->clusters, &walk->near, cluster.number,
							walk->dists_sq[cluster.number], enough);

	walk->clusters[cluster.number].is_bounded = bound <= enough;
	cknn_queue_push(&walk->round, Max(bound, cluster.key), cluster.number);
	walk->budget->spent_ns += 2 * cknn_center_ns(walk->meta.ndims);
}

static void
visit_cluster(CknnWalk *walk, const CknnDirectory *directory, CknnQueued cluster)
{
	Cluster *state = &walk->clusters[cluster.number];
	bool is_cluster = directory != NULL && cluster.number < walk->meta.nclusters;

	if (is_cluster && !state->is_bounded && !isinf(cluster.key))
	{
		bound_cluster(walk, directory, cluster);
		return;
	}
	walk->budget->spent_ns += cknn_cluster_ns(walk->meta.ndims);
	if (is_cluster && cknn_directory_npacked(directory, cluster.number) > 0)
		read_packed(walk, directory, cluster);
	if (!state->was_read)
		read_chain(walk, directory, cluster);
	state->was_read = true;
	cknn_pending_flush(walk->pending);
}

static void
join_round(CknnWalk *walk, int cluster)
{
	double dist_sq = walk->dists_sq[cluster];

	cknn_queue_push(&walk->round,
					isinf(dist_sq) ? INFINITY
								   : cknn_clusters_rough_bound(&walk->near, dist_sq),
					cluster);
}

/* An exact scan has one round, which takes the clusters in any order. */
static void
begin_round(CknnWalk *walk)
{
	bool takes_all = walk->later.count <= walk->round_size;

	while (walk->later.count > 0 && walk->round.count < walk->round_size)
		join_round(walk, takes_all ? walk->later.items[--walk->later.count].number
								   : cknn_queue_pop(&walk->later).number);
}

static double
least_cluster_bound(const CknnWalk *walk)
{
	return walk->round.count > 0 ? walk->round.items[0].key : INFINITY;
}

double
cknn_walk_bound(const CknnWalk *walk)
{
	double entry_bound = cknn_pending_bound(walk->pending);

	return cknn_point_bound(&walk->order->space,
							Min(least_cluster_bound(walk), entry_bound));
}

CknnWalkStep
cknn_walk_step(CknnWalk *walk, ItemPointer tid)
{
	CknnPending *pending = walk->pending;
	const CknnDirectory *directory = NULL;

	if (!walk->is_served)
		return CKNN_WALK_STUCK;
	if (cknn_pending_bound(pending) <= least_cluster_bound(walk))
	{
		if (!cknn_pending_is_empty(pending))
		{
			*tid = cknn_pending_take(pending);
			return CKNN_WALK_ENTRY;
		}
		if (cknn_pending_has_dropped(pending))
			return CKNN_WALK_STUCK;
	}
	if (walk->round.count == 0 && walk->later.count == 0)
		return CKNN_WALK_END;

	if (walk->meta.nclusters > 0)
		directory = cknn_directory_get(&walk->pages, &walk->meta);
	if (walk->pages.is_outdated)
		return CKNN_WALK_OUTDATED;
	if (walk->round.count == 0)
		begin_round(walk);
	else
		visit_cluster(walk, directory, cknn_queue_pop(&walk->round));
	return walk->pages.is_outdated ? CKNN_WALK_OUTDATED : CKNN_WALK_AGAIN;
}
