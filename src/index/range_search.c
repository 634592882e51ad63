/*
 * range_search.c
 *		The rows of an index that may be within the radius of any of many queries.
 *
 * This uses the bounds that a walk does, in the same order, but each against a radius
 * that is known from the start.  So clusters can be taken in any order, by any process,
 * and each page is read once for all the queries that reach its cluster.
 */
#include "postgres.h"

#include "access/genam.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "index/budget.h"
#include "index/packed.h"
#include "index/query.h"
#include "index/range_search.h"
#include "knn/select.h"
#include "pg/guc.h"

/* Testing a prefix that is in the CPU's cache costs this share of reading one. */
#define CACHED_SHARE 0.25

#define MASK_WORDS (CKNN_MAX_SLICE_ROWS / 64)

typedef struct Range
{
	CknnIndexQuery query;
	double radius;			 /* between points */
	uint64 rows[MASK_WORDS]; /* of the slice, whose prefixes are within the radius */
} Range;

struct CknnRangeSearch
{
	CknnRangeQueries *ranges;
	CknnMeta meta;
	CknnPages pages;
	BlockNumber *overflow;
	CknnSlice slice;
	CknnSq4Coder *coder;
	Range *all; /* NULL until the first cluster */

	/* The cluster in hand */
	const CknnDirectory *directory;
	int cluster;
	Range **reaching;
	int nreaching;
	CknnFound *found;
};

CknnRangeQueries *
cknn_range_queries_create(int count, int ndims)
{
	Size nbytes = offsetof(CknnRangeQueries, radii) +
				  count * (sizeof(double) + sizeof(float) * ndims);
	CknnRangeQueries *ranges = palloc0(nbytes);

	SET_VARSIZE(ranges, nbytes);
	ranges->ndims = ndims;
	ranges->count = count;
	ranges->allowance_ns = INFINITY;
	return ranges;
}

/* palloc() may round each array up to twice its size. */
Size
cknn_range_query_nbytes(int ndims)
{
	return sizeof(Range) + (Size) 8 * CKNN_CACHE_LINE + (Size) 28 * ndims;
}

CknnRangeSearch *
cknn_range_search_begin(CknnRangeQueries *ranges, Relation index, const CknnMeta *meta,
						Snapshot snapshot)
{
	CknnRangeSearch *search = palloc(sizeof(CknnRangeSearch));

	*search = (CknnRangeSearch){ranges, *meta, cknn_meta_pages(index, meta),
								.reaching = CKNN_ALLOC(Range *, ranges->count)};
	search->pages.snapshot = snapshot;
	search->overflow = cknn_directory_read_overflow(&search->pages, meta);
	return search;
}

static void
prepare_queries(CknnRangeSearch *search)
{
	const CknnDirectory *directory = search->directory;
	const CknnSpace *space = &directory->clusters.space;
	CknnRangeQueries *ranges = search->ranges;
	double *dists_sq = CKNN_ALLOC(double, search->meta.nclusters);

	cknn_check_same_ndims(space->ndims, ranges->ndims);
	search->slice = cknn_slice_create(directory);
	if (search->meta.npacked > 0)
		search->coder = cknn_sq4_coder_create(space, &directory->frame, 1);
	search->all = CKNN_ALLOC(Range, ranges->count);
	for (int i = 0; i < ranges->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		search->all[i].radius = cknn_point_radius(space, ranges->radii[i]);
		cknn_index_query_init(&search->all[i].query, directory, search->coder,
							  cknn_range_queries_vector(ranges, i), dists_sq);
	}
	ranges->spent_ns +=
		(double) ranges->count * search->meta.nclusters * cknn_center_ns(space->ndims);
}

static void
find_reaching(CknnRangeSearch *search)
{
	const CknnDirectory *directory = search->directory;
	const CknnSpace *space = &directory->clusters.space;

	search->nreaching = 0;
	for (int i = 0; i < search->ranges->count; i++)
	{
		Range *range = &search->all[i];
		double dist_sq = cknn_clusters_dist_sq(&directory->clusters, range->query.point,
											   search->cluster);

		if (cknn_clusters_bound(&directory->clusters, &range->query.near,
								search->cluster, dist_sq,
								range->radius) > range->radius)
			continue;
		search->reaching[search->nreaching++] = range;
		if (search->coder != NULL)
			cknn_index_query_set_prefix(&range->query, directory, search->coder,
										search->cluster);
	}
	search->ranges->spent_ns += search->ranges->count * cknn_center_ns(space->ndims) +
								search->nreaching * cknn_cluster_ns(space->ndims);
}

/* Marks those of some consecutive entries that may be within the query's radius. */
static void
test_entries(const CknnRangeSearch *search, Range *range, const CknnEntry *entries,
			 int count, bool *is_within)
{
	double bounds[CKNN_MAX_SLICE_ROWS];

	cknn_index_query_bounds(&range->query, search->directory, search->cluster, entries,
							count, bounds);
	for (int i = 0; i < count; i++)
		is_within[i] |= bounds[i] <= range->radius;
	search->ranges->spent_ns += count * cknn_entry_ns(search->meta.ndims);
}

static void
keep_entries(const CknnRangeSearch *search, const char *entries, int count,
			 const bool *is_within)
{
	CknnFound *found = search->found;
	Size nbytes = sizeof(float) * found->ndims;

	for (int i = 0; i < count; i++)
	{
		const CknnEntry *entry =
			(const CknnEntry *) (entries + i * cknn_entry_nbytes(&search->meta));
		Size capacity = found->rows.capacity;

		if ((search->ranges->count > 0 && !is_within[i]) ||
			!ItemPointerIsValid(&entry->tid))
			continue;
		cknn_tid_list_add(&found->rows, entry->tid);
		search->ranges->spent_ns += search->ranges->row_ns;
		if (nbytes == 0)
			continue;
		if (found->rows.capacity > capacity)
			found->vectors = repalloc_huge(capacity > 0 ? found->vectors : palloc(0),
										   nbytes * found->rows.capacity);
		memcpy(found->vectors + (found->rows.count - 1) * found->ndims,
			   cknn_entry_vector(entry, found->ndims), nbytes);
	}
}

/* The cost of reading one prefix and testing it against nqueries queries */
static double
prefixes_ns(const CknnDirectory *directory, double nqueries)
{
	return (Min(nqueries, 1) + CACHED_SHARE * nqueries) *
		   cknn_prefix_ns(cknn_sq4_width(&directory->frame));
}

/* Sets each query's rows, and lists their union. */
static int
filter_prefixes(const CknnRangeSearch *search, int *rows)
{
	const CknnDirectory *directory = search->directory;
	const CknnRoutines *routines = directory->clusters.space.kernel.routines;
	const CknnSlice *slice = &search->slice;
	uint64 wanted[MASK_WORDS] = {0};
	float bounds[CKNN_MAX_SLICE_ROWS];
	int count = 0;

	for (int i = 0; i < search->nreaching; i++)
	{
		Range *range = search->reaching[i];
		float limit =
			nextafterf((float) (range->radius * search->meta.scale), INFINITY);
		int nwithin;

		routines->measure_sq4(&range->query.sq4, slice->prefixes,
							  cknn_slice_nblocks(slice), bounds);
		nwithin = cknn_list_within(routines, bounds, slice->count, limit, rows);
		memset(range->rows, 0, sizeof(range->rows));
		for (int j = 0; j < nwithin; j++)
			range->rows[rows[j] / 64] |= UINT64CONST(1) << rows[j] % 64;
		for (int word = 0; word < MASK_WORDS; word++)
			wanted[word] |= range->rows[word];
	}
	for (int word = 0; word < MASK_WORDS; word++)
		for (uint64 bits = wanted[word]; bits != 0; bits &= bits - 1)
			rows[count++] = 64 * word + pg_rightmost_one_pos64(bits);
	search->ranges->spent_ns +=
		slice->count * prefixes_ns(directory, search->nreaching);
	return count;
}

static void
search_slice(CknnRangeSearch *search)
{
	CknnSlice *slice = &search->slice;
	int rows[CKNN_MAX_SLICE_ROWS];
	int numbers[CKNN_MAX_SLICE_ROWS]; /* of the rows' entries */
	bool is_within[CKNN_MAX_SLICE_ROWS] = {0};
	int count;

	/* With no queries, every row is wanted. */
	if (search->ranges->count == 0)
	{
		if (cknn_slice_read_entries(slice, &search->pages, search->directory, NULL,
									slice->count))
			keep_entries(search, slice->entries, slice->count, is_within);
		return;
	}
	if (!cknn_slice_read_prefixes(slice, &search->pages, search->directory))
		return;
	count = filter_prefixes(search, rows);
	if (!cknn_slice_read_entries(slice, &search->pages, search->directory, rows, count))
		return;
	for (int i = 0; i < count; i++)
		numbers[rows[i]] = i;

	for (int i = 0; i < search->nreaching; i++)
		for (int word = 0; word < MASK_WORDS; word++)
			for (uint64 bits = search->reaching[i]->rows[word]; bits != 0;
				 bits &= bits - 1)
			{
				int number = numbers[64 * word + pg_rightmost_one_pos64(bits)];

				if (!is_within[number])
					test_entries(search, search->reaching[i],
								 cknn_slice_entry(slice, number), 1,
								 &is_within[number]);
			}
	keep_entries(search, slice->entries, count, is_within);
}

/* What is found gets only an eighth of the memory, as it may be about to double. */
static bool
can_go_on(const CknnRangeSearch *search)
{
	return !search->pages.is_outdated &&
		   search->ranges->spent_ns <= search->ranges->allowance_ns &&
		   cknn_found_nbytes(search->found) <=
			   Min(cknn_work_mem_nbytes() / 8, MaxAllocSize);
}

bool
cknn_range_search_cluster(CknnRangeSearch *search, int cluster, CknnFound *found)
{
	CknnPageKind kind = cknn_overflow_kind(&search->meta, cluster);
	BlockNumber block = search->overflow[cluster];
	PGAlignedBlock page;

	search->directory = cknn_directory_get(&search->pages, &search->meta);
	search->cluster = cluster;
	search->found = found;
	if (search->directory == NULL)
		return false;
	if (search->all == NULL)
		prepare_queries(search);
	find_reaching(search);
	if (search->nreaching == 0 && search->ranges->count > 0)
		return can_go_on(search);

	cknn_slice_rewind(&search->slice, cluster);
	while (can_go_on(search) && cknn_slice_advance(&search->slice, search->directory))
		search_slice(search);
	while (can_go_on(search) && cknn_chain_read(&search->pages, kind, &block, &page))
	{
		bool is_within[CKNN_MAX_SLICE_ROWS] = {0};
		void *entries = cknn_page_item(page.data, 0);
		int count = cknn_page_nitems(page.data);

		for (int i = 0; i < search->nreaching; i++)
			test_entries(search, search->reaching[i], entries, count, is_within);
		keep_entries(search, entries, count, is_within);
	}
	return can_go_on(search);
}

/* Finds the clusters that the sample reaches, and reads none of them. */
static double
estimate_search(CknnRangeSearch *search, double factor)
{
	const CknnMeta *meta = &search->meta;
	double noverflow =
		cknn_meta_estimate_rows(search->pages.index, meta) - (double) meta->npacked;
	double total_ns = 0;

	search->directory = cknn_directory_get(&search->pages, meta);
	if (search->directory == NULL)
		return 0;
	search->ranges->spent_ns = 0;
	prepare_queries(search);
	for (search->cluster = 0; search->cluster < meta->nclusters; search->cluster++)
	{
		double nqueries;

		CHECK_FOR_INTERRUPTS();
		find_reaching(search);
		nqueries = factor * search->nreaching;
		total_ns +=
			nqueries * noverflow / meta->nclusters * cknn_entry_ns(meta->ndims) +
			(double) cknn_directory_npacked(search->directory, search->cluster) *
				prefixes_ns(search->directory, nqueries);
	}
	return total_ns + factor * search->ranges->spent_ns;
}

double
cknn_range_queries_estimate_ns(CknnRangeQueries *sample, int count, Oid relid)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn ranges",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Relation index = index_open(relid, AccessShareLock);
	CknnMeta meta = cknn_meta_read(index, NULL);
	double total_ns = 0;

	if (meta.nclusters > 0)
		total_ns = estimate_search(cknn_range_search_begin(sample, index, &meta, NULL),
								   (double) count / sample->count);
	index_close(index, NoLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return total_ns;
}
