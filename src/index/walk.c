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
 *
 * Most entries that are read are never taken, so they are not sorted.  They are pending
 * in short runs, and only each run's least bound is in a priority queue.  When they
 * outgrow the memory, those at or beyond some bound are dropped, as are any such that
 * come later.  That bound is the cutoff.  A scan that reaches it must find its
 * remaining rows another way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/packed.h"
#include "index/query.h"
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

/* Until there is a reach, a visit takes this many prefixes for each wanted row. */
#define FIRST_PREFIXES 3

/* A run of this many just fits one of palloc()'s sizes. */
#define RUN_ENTRIES 85
#define FIRST_RUNS 8

/* The cutoff is the median of a sample of this many bounds. */
#define NSAMPLES 63

typedef struct Run
{
	int count;
	int nearest;
	double bounds[RUN_ENTRIES];
	CknnWalkEntry entries[RUN_ENTRIES];
} Run;

typedef struct Pending
{
	Run **runs;
	int nruns;		/* in use */
	int nqueued;	/* the runs after these are still being filled */
	int nallocated; /* a repacking leaves spare ones */
	int capacity;	/* of runs and queue */
	int max_runs;
	CknnQueue queue;
	bool has_cutoff;
	double cutoff;
} Pending;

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

	CknnIndexQuery query; /* unset if it is NULL, or there are no clusters */
	CknnSq4Coder *coder;
	CknnSlice slice;

	int nwanted;	 /* 0 once the reach is infinite for good */
	CknnQueue least; /* entries' bounds, negated */

	CknnQueue later; /* clusters, by the distance to their centers */
	CknnQueue round; /* clusters, by their bounds */
	Pending pending;
};

static inline bool
is_kept(const Pending *pending, double bound)
{
	return !pending->has_cutoff || bound < pending->cutoff;
}

/* Moves the entries to be kept into the first runs, and leaves none of them queued. */
static void
repack(Pending *pending)
{
	int64 nkept = 0;

	for (int number = 0; number < pending->nruns; number++)
	{
		const Run *from = pending->runs[number];

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < from->count; i++)
		{
			Run *to = pending->runs[nkept / RUN_ENTRIES];

			to->bounds[nkept % RUN_ENTRIES] = from->bounds[i];
			to->entries[nkept % RUN_ENTRIES] = from->entries[i];
			nkept += is_kept(pending, from->bounds[i]);
		}
	}
	for (pending->nruns = 0; nkept > 0; nkept -= RUN_ENTRIES)
		pending->runs[pending->nruns++]->count = (int) Min(nkept, RUN_ENTRIES);
	pending->nqueued = pending->queue.count = 0;
}

static Run *
begin_run(Pending *pending)
{
	/* Free at least a quarter of the runs, so that each entry's cost is constant. */
	if (pending->nruns == pending->max_runs)
		for (repack(pending); pending->nruns > pending->max_runs / 4 * 3;
			 repack(pending))
		{
			int64 nentries = (int64) (pending->nruns - 1) * RUN_ENTRIES;
			double sample[NSAMPLES];

			for (int i = 0; i < NSAMPLES; i++)
			{
				int64 entry = nentries * i / NSAMPLES;

				sample[i] =
					pending->runs[entry / RUN_ENTRIES]->bounds[entry % RUN_ENTRIES];
			}
			qsort_arg(sample, NSAMPLES, sizeof(double), cknn_compare_doubles, NULL);
			pending->cutoff = sample[NSAMPLES / 2];
			pending->has_cutoff = true;
		}

	if (pending->nruns == pending->capacity)
	{
		pending->capacity = Min(2 * pending->capacity, pending->max_runs);
		pending->runs = repalloc(pending->runs, sizeof(Run *) * pending->capacity);
		pending->queue.items =
			repalloc(pending->queue.items, sizeof(CknnQueued) * pending->capacity);
	}
	Assert(pending->nruns < pending->capacity);
	if (pending->nruns == pending->nallocated)
		pending->runs[pending->nallocated++] = palloc(sizeof(Run));
	pending->runs[pending->nruns]->count = 0;
	return pending->runs[pending->nruns++];
}

static void
add_pending(Pending *pending, const double *bounds, const CknnWalkEntry *entries,
			int count)
{
	for (int done = 0; done < count;)
	{
		Run *run = pending->nruns > pending->nqueued ? pending->runs[pending->nruns - 1]
													 : NULL;
		int ncopied;

		if (run == NULL || run->count == RUN_ENTRIES)
			run = begin_run(pending);
		ncopied = Min(count - done, RUN_ENTRIES - run->count);
		memcpy(run->bounds + run->count, bounds + done, sizeof(double) * ncopied);
		memcpy(run->entries + run->count, entries + done,
			   sizeof(CknnWalkEntry) * ncopied);
		run->count += ncopied;
		done += ncopied;

		/* Drop the new entries that are beyond the cutoff. */
		if (pending->has_cutoff)
		{
			int nkept = run->count - ncopied;

			for (int i = nkept; i < run->count; i++)
			{
				run->bounds[nkept] = run->bounds[i];
				run->entries[nkept] = run->entries[i];
				nkept += is_kept(pending, run->bounds[i]);
			}
			run->count = nkept;
		}
	}
}

static void
queue_run(Pending *pending, int number)
{
	Run *run = pending->runs[number];
	double least = INFINITY;
	int nearest = 0;

	for (int i = 0; i < run->count; i++)
		if (run->bounds[i] < least)
			least = run->bounds[nearest = i];
	run->nearest = nearest;
	if (run->count > 0)
		cknn_queue_push(&pending->queue, least, number);
}

/* The least bound of any entry, dropped or not; infinity if there is none */
static double
least_entry_bound(const Pending *pending)
{
	Assert(pending->nqueued == pending->nruns);
	return pending->queue.count == 0 ? pending->cutoff : pending->queue.items[0].key;
}

static double
least_cluster_bound(const CknnWalk *walk)
{
	return walk->round.count > 0 ? walk->round.items[0].key : INFINITY;
}

/* Starts to look for the reach anew, for so many rows. */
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

CknnWalk *
cknn_walk_begin(const CknnOrder *order, Size max_nbytes)
{
	Relation index = order->desc->indexRelation;
	Snapshot snapshot = order->desc->xs_snapshot;
	CknnIndexBudget *budget = order->budget;
	CknnMeta meta = cknn_meta_read(index, snapshot);
	int nchains = meta.nclusters + 1;
	const CknnVector *query = order->queries[order->leading];
	const CknnDirectory *directory = NULL;
	Size run_nbytes = sizeof(Run) + 4 * sizeof(CknnQueued); /* with its overheads */
	Size max_runs = Min(max_nbytes / run_nbytes, MaxAllocSize / sizeof(CknnQueued));
	CknnWalk *walk = palloc(sizeof(CknnWalk));

	*walk = (CknnWalk){.order = order,
					   .budget = budget,
					   .meta = meta,
					   .pages = cknn_meta_pages(index, &meta),
					   .is_served = cknn_meta_serves(&meta, snapshot),
					   .clusters = palloc0(sizeof(Cluster) * nchains),
					   .dists_sq = palloc(sizeof(double) * nchains),
					   .round_size = budget->probes > 0 ? budget->probes : nchains,

					   .later.items = palloc(sizeof(CknnQueued) * nchains),
					   .round.items = palloc(sizeof(CknnQueued) * nchains)};
	walk->pending = (Pending){.runs = palloc(sizeof(Run *) * FIRST_RUNS),
							  .capacity = FIRST_RUNS,
							  .max_runs = (int) Max(max_runs, FIRST_RUNS),
							  .queue.items = palloc(sizeof(CknnQueued) * FIRST_RUNS),
							  .cutoff = INFINITY};
	walk->pages.snapshot = snapshot;

	/* A search has a faster way to read the table than this scan's fallback. */
	budget->overran |= meta.is_incomplete && order->reader->user == CKNN_KEY_FOR_SEARCH;

	walk->overflow = cknn_directory_read_overflow(&walk->pages, &meta);
	want(walk, (budget->nwanted > 0 ? budget->nwanted : DEFAULT_WANTED) + SPARE_WANTED);

	for (int chain = 0; chain < nchains; chain++)
		walk->dists_sq[chain] = INFINITY;
	if (meta.nclusters > 0)
	{
		/*
		 * Loading the centers is charged only to exact scans.  Giving way would change
		 * an approximate answer, which must not depend on what is cached.
		 */
		if (index->rd_amcache == NULL && budget->probes == 0)
			budget->spent_ns += meta.nclusters * cknn_load_center_ns(meta.ndims);
		directory = cknn_directory_get(&walk->pages, &meta);
	}
	if (directory != NULL)
		walk->slice = cknn_slice_create(directory);
	if (directory != NULL && query != NULL)
	{
		cknn_check_same_ndims(directory->meta.ndims, cknn_vector_ndims(query));
		if (meta.npacked > 0)
			walk->coder =
				cknn_sq4_coder_create(&directory->clusters.space, &directory->frame, 1);
		cknn_index_query_init(&walk->query, directory, walk->coder, query->values,
							  walk->dists_sq);
		budget->spent_ns += meta.nclusters * cknn_center_ns(meta.ndims);
	}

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
	CknnWalkEntry kept[lengthof(bounds)];
	bool is_measured = directory != NULL && !isinf(cluster.key);
	CknnQueue *least = &walk->least;
	int nkept = 0;

	Assert(count <= (int) lengthof(bounds));
	if (count == 0)
		return;
	if (is_measured)
		cknn_index_query_bounds(&walk->query, directory, cluster.number, entries, count,
								bounds);
	for (int i = 0; i < count; i++)
	{
		const CknnEntry *entry = (const CknnEntry *) (entries + i * stride);

		if (!ItemPointerIsValid(&entry->tid))
			continue;
		kept[nkept] = (CknnWalkEntry){entry->tid, NAN};
		if (is_measured && cknn_meta_keeps_vectors(&walk->meta))
			kept[nkept].distance = cknn_distance(
				&walk->order->space, cknn_entry_vector(entry, walk->meta.ndims),
				walk->order->queries[walk->order->leading]->values);
		bounds[nkept] = is_measured ? Max(bounds[i], cluster.key) : INFINITY;
		if (walk->nwanted > 0 &&
			(least->count < walk->nwanted || -bounds[nkept] > least->items[0].key))
		{
			cknn_queue_push(least, -bounds[nkept], 0);
			if (least->count > walk->nwanted)
				cknn_queue_pop(least);
		}
		nkept++;
	}
	add_pending(&walk->pending, bounds, kept, nkept);
	walk->budget->spent_ns += count * cknn_entry_ns(walk->meta.ndims);
}

/*
 * Lists the slice's rows whose prefixes are deeper than the last visit went, up to
 * *depth.  A first visit that has no depth yet takes it from the first slice's nearest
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
	routines->measure_sq4(&walk->query.sq4, slice->prefixes, cknn_slice_nblocks(slice),
						  bounds);
	if (isinf(*depth) && !state->was_read && slice->first == 0 &&
		slice->count > FIRST_PREFIXES * walk->nwanted)
		*depth = cknn_bound_of_rank(routines, bounds, slice->count,
									FIRST_PREFIXES * walk->nwanted);
	nwithin = cknn_list_within(routines, bounds, slice->count, *depth, rows);
	for (int i = 0; i < nwithin; i++)
		if (!state->was_read || bounds[rows[i]] > state->depth)
			rows[count++] = rows[i];
	walk->budget->spent_ns +=
		slice->count * cknn_prefix_ns(cknn_sq4_width(&directory->frame)) +
		Min(count, slice->count / 8) * CKNN_LONE_ENTRY_NS;
	return count;
}

static void
read_packed(CknnWalk *walk, const CknnDirectory *directory, CknnQueued cluster)
{
	Cluster *state = &walk->clusters[cluster.number];
	CknnSlice *slice = &walk->slice;
	float depth = (float) (reach(walk) * walk->meta.scale);
	int rows[CKNN_MAX_SLICE_ROWS];
	bool needs_prefixes;

	/*
	 * The depth is the largest prefix bound, in the prefixes' units, whose entries this
	 * visit reads.  If the reach is not beyond the cluster's bound, it guessed too
	 * short: the depth is then infinite, and the next reach allows for more rows.
	 */
	if (!(depth > cluster.key * walk->meta.scale))
	{
		depth = INFINITY;
		if (walk->nwanted > 0)
			want(walk, (int64) walk->nwanted * WANTED_GROWTH);
	}

	needs_prefixes = !isinf(cluster.key) && (state->was_read || walk->nwanted > 0);
	if (needs_prefixes)
		cknn_index_query_set_prefix(&walk->query, directory, walk->coder,
									cluster.number);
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
visit_cluster(CknnWalk *walk, const CknnDirectory *directory, CknnQueued cluster)
{
	Cluster *state = &walk->clusters[cluster.number];
	bool is_cluster = directory != NULL && cluster.number < walk->meta.nclusters;
	CknnPageKind kind = cknn_overflow_kind(&walk->meta, cluster.number);
	BlockNumber block = walk->overflow[cluster.number];
	PGAlignedBlock page;

	/*
	 * First queue the cluster again with a tighter bound.  The tightening stops at the
	 * first bisector that puts the cluster beyond the reach.
	 */
	if (is_cluster && !state->is_bounded && !isinf(cluster.key))
	{
		double enough = reach(walk) > cluster.key ? reach(walk) : INFINITY;
		double bound =
			cknn_clusters_bound(&directory->clusters, &walk->query.near, cluster.number,
								walk->dists_sq[cluster.number], enough);

		state->is_bounded = bound <= enough;
		cknn_queue_push(&walk->round, Max(bound, cluster.key), cluster.number);
		walk->budget->spent_ns += 2 * cknn_center_ns(walk->meta.ndims);
		return;
	}

	walk->budget->spent_ns += cknn_cluster_ns(walk->meta.ndims);
	if (is_cluster && cknn_directory_npacked(directory, cluster.number) > 0)
		read_packed(walk, directory, cluster);
	while (!state->was_read && !cknn_index_budget_overruns(walk->budget) &&
		   cknn_chain_read(&walk->pages, kind, &block, &page))
	{
		add_entries(walk, directory, cluster, cknn_page_item(page.data, 0),
					cknn_page_nitems(page.data));
		walk->order->usage->entries_read += cknn_page_nitems(page.data);
	}
	state->was_read = true;
	while (walk->pending.nqueued < walk->pending.nruns)
		queue_run(&walk->pending, walk->pending.nqueued++);
}

double
cknn_walk_bound(const CknnWalk *walk)
{
	double entry_bound = least_entry_bound(&walk->pending);

	return cknn_point_bound(&walk->order->space,
							Min(least_cluster_bound(walk), entry_bound));
}

CknnWalkStep
cknn_walk_step(CknnWalk *walk, CknnWalkEntry *entry)
{
	Pending *pending = &walk->pending;
	const CknnDirectory *directory = NULL;

	if (!walk->is_served)
		return CKNN_WALK_STUCK;
	if (least_entry_bound(pending) <= least_cluster_bound(walk))
	{
		if (pending->queue.count > 0)
		{
			int number = cknn_queue_pop(&pending->queue).number;
			Run *run = pending->runs[number];

			Assert(is_kept(pending, run->bounds[run->nearest]));
			*entry = run->entries[run->nearest];
			run->count--;
			run->entries[run->nearest] = run->entries[run->count];
			run->bounds[run->nearest] = run->bounds[run->count];
			queue_run(pending, number);
			return CKNN_WALK_ENTRY;
		}
		if (pending->has_cutoff)
			return CKNN_WALK_STUCK;
	}
	if (walk->round.count == 0 && walk->later.count == 0)
		return CKNN_WALK_END;

	if (walk->meta.nclusters > 0)
		directory = cknn_directory_get(&walk->pages, &walk->meta);
	if (walk->pages.is_outdated)
		return CKNN_WALK_OUTDATED;
	if (walk->round.count > 0)
		visit_cluster(walk, directory, cknn_queue_pop(&walk->round));
	else
	{
		/* An exact scan has one round, which takes the clusters in any order. */
		bool takes_all = walk->later.count <= walk->round_size;

		while (walk->later.count > 0 && walk->round.count < walk->round_size)
		{
			int cluster = takes_all ? walk->later.items[--walk->later.count].number
									: cknn_queue_pop(&walk->later).number;
			double dist_sq = walk->dists_sq[cluster];
			double bound = isinf(dist_sq)
							   ? INFINITY
							   : cknn_clusters_rough_bound(&walk->query.near, dist_sq);

			cknn_queue_push(&walk->round, bound, cluster);
		}
	}
	return walk->pages.is_outdated ? CKNN_WALK_OUTDATED : CKNN_WALK_AGAIN;
}
