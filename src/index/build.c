/*
 * build.c
 *		Building an index.
 *
 * The table is read once, into a temporary file, since an index's expression may be
 * costly.  A sample of that file gives the centers.  Its rows are then encoded, sorted
 * by cluster, and written out.  Half of maintenance_work_mem is for the sort, and half
 * for the sample and the centers.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bswap.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "core/host.h"
#include "index/directory.h"
#include "index/index.h"
#include "index/sorter.h"

/* The places that are assigned at a time */
#define BLOCK_PLACES 2048

/*
 * The least memory for a cluster, in places: one for its center, two for its sums in
 * float8, and three for samples
 */
#define PLACES_PER_CLUSTER 6

/* Sorts after every cluster */
#define NULL_CHAIN PG_INT32_MAX

enum
{
	PHASE_SCAN = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1,
	PHASE_FIT,
	PHASE_ASSIGN,
	PHASE_WRITE,
};

typedef struct Record
{
	int32 vl_len_;
	uint32 chain; /* big-endian */
	CknnEntry entry;
} Record;

typedef struct Build
{
	Relation index;
	CknnSpace space; /* ndims is 0 until the first vector */
	MemoryContext row_context;
	BufFile *file; /* of a tid and a place for each vector */
	int64 nplaces;
	int64 nrows;
	CknnClusters clusters;
	Tuplesortstate *sort;
} Build;

char *
cknn_index_phase_name(int64 phase)
{
	switch (phase)
	{
		case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
			return "initializing";
		case PHASE_SCAN:
			return "scanning table";
		case PHASE_FIT:
			return "finding clusters";
		case PHASE_ASSIGN:
			return "assigning rows to clusters";
		case PHASE_WRITE:
			return "writing clusters";
		default:
			return NULL;
	}
}

static void
begin_phase(int phase, int64 nrows)
{
	const int columns[] = {PROGRESS_CREATEIDX_SUBPHASE, PROGRESS_CREATEIDX_TUPLES_TOTAL,
						   PROGRESS_CREATEIDX_TUPLES_DONE};
	const int64 values[] = {phase, nrows, 0};

	pgstat_progress_update_multi_param(lengthof(columns), columns, values);
}

static Size
place_nbytes(const Build *build)
{
	return sizeof(float) * build->space.ndims;
}

static void
spool_row(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool is_alive,
		  void *arg)
{
	Build *build = arg;
	MemoryContext caller;
	const CknnVector *vector;
	float *place;

	build->nrows++;
	if (nulls[0])
	{
		cknn_sorter_put(build->sort, &(Record){0, pg_hton32(NULL_CHAIN), {*tid}},
						sizeof(Record));
		return;
	}
	caller = MemoryContextSwitchTo(build->row_context);
	vector = cknn_vector_from_datum(values[0]);
	cknn_index_check_vector(index, vector, build->space.ndims);
	build->space.ndims = cknn_vector_ndims(vector);
	place = palloc(place_nbytes(build));
	cknn_place(&build->space, vector->values, place);
	MemoryContextSwitchTo(caller);

	BufFileWrite(build->file, tid, sizeof(ItemPointerData));
	BufFileWrite(build->file, place, place_nbytes(build));
	build->nplaces++;
	MemoryContextReset(build->row_context);
}

static void
rewind_places(const Build *build)
{
	if (BufFileSeek(build->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not rewind temporary file"));
}

static void
read_place(const Build *build, ItemPointer tid, float *place)
{
	CHECK_FOR_INTERRUPTS();
	if (BufFileRead(build->file, tid, sizeof(ItemPointerData)) !=
			sizeof(ItemPointerData) ||
		BufFileRead(build->file, place, place_nbytes(build)) != place_nbytes(build))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("temporary file ended too soon"));
}

/* Places that fit in the half of the memory that is not the sort's */
static int64
spare_places(const Build *build)
{
	int64 count = (int64) maintenance_work_mem * 1024 / 2 /
				  (int64) (place_nbytes(build) + sizeof(int));

	return Max(count, PLACES_PER_CLUSTER);
}

static int
count_clusters(const Build *build)
{
	const CknnIndexOptions *options = (CknnIndexOptions *) build->index->rd_options;
	int64 count = cknn_default_nclusters((double) build->nplaces, build->space.ndims);

	if (options != NULL && options->nclusters > 0)
		count = Min(options->nclusters, build->nplaces);

	count = Min(count, spare_places(build) / PLACES_PER_CLUSTER);
	return (int) Max(Min(count, CKNN_MAX_CLUSTERS), 1);
}

/*
 * Selection sampling (Knuth, volume 2, algorithm 3.4.2 S), with a fixed seed so that a
 * build can be repeated
 */
static void
fit_clusters(void *arg)
{
	Build *build = arg;
	int64 nclusters = build->clusters.count;
	int64 wanted = Min(Min(nclusters * CKNN_SAMPLES_PER_CLUSTER,
						   spare_places(build) - PLACES_PER_CLUSTER / 2 * nclusters),
					   build->nplaces);
	float *sample = cknn_host_alloc(wanted, place_nbytes(build));
	pg_prng_state random;
	int count = 0;

	Assert(wanted >= nclusters);
	pg_prng_seed(&random, 0);
	rewind_places(build);
	for (int64 left = build->nplaces; count < wanted; left--)
	{
		ItemPointerData tid;

		read_place(build, &tid, sample + (Size) count * build->space.ndims);
		count += (int64) pg_prng_uint64_range(&random, 1, left) <= wanted - count;
	}
	cknn_clusters_fit(&build->clusters, sample, count);
}

static void
sort_places(void *arg)
{
	Build *build = arg;
	int ndims = build->space.ndims;
	int capacity = (int) Min(BLOCK_PLACES, spare_places(build) / 2);
	Size record_nbytes = offsetof(Record, entry) + cknn_entry_nbytes(ndims);
	Record *record = palloc0(record_nbytes);
	ItemPointer tids = CKNN_ALLOC(ItemPointerData, capacity);
	float *places = cknn_host_alloc(capacity, place_nbytes(build));
	int *nearest = CKNN_ALLOC(int, capacity);

	rewind_places(build);
	for (int64 done = 0; done < build->nplaces; done += capacity)
	{
		int count = (int) Min(capacity, build->nplaces - done);

		for (int i = 0; i < count; i++)
			read_place(build, &tids[i], places + (Size) i * ndims);
		cknn_clusters_assign(&build->clusters, places, count, nearest);
		for (int i = 0; i < count; i++)
		{
			record->chain = pg_hton32(nearest[i]);
			record->entry.tid = tids[i];
			cknn_residual_encode(places + (Size) i * ndims,
								 cknn_clusters_center(&build->clusters, nearest[i]),
								 ndims, cknn_entry_residual(&record->entry));
			cknn_sorter_put(build->sort, record, record_nbytes);
		}
		pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, done + count);
	}
}

/* No one else can extend the index yet, so each page's successor is known. */
static void
write_chains(Build *build, CknnMeta *meta, BlockNumber *heads)
{
	BlockNumber block = RelationGetNumberOfBlocks(build->index);
	Record *record = cknn_sorter_next(build->sort);
	int64 nwritten = 0;
	PGAlignedBlock page;

	for (int chain = 0; chain <= meta->nclusters; chain++)
	{
		uint32 key = pg_hton32(chain < meta->nclusters ? chain : NULL_CHAIN);

		heads[chain] = block;
		cknn_page_init(page.data, cknn_chain_entry_nbytes(meta, chain));
		for (; record != NULL && record->chain == key;
			 record = cknn_sorter_next(build->sort))
		{
			if (!cknn_page_has_room(page.data))
			{
				CHECK_FOR_INTERRUPTS();
				cknn_page_opaque(page.data)->next = ++block;
				cknn_page_append(build->index, MAIN_FORKNUM, page.data);
				cknn_page_init(page.data, cknn_chain_entry_nbytes(meta, chain));
			}
			cknn_page_add(page.data, &record->entry);
			pfree(record);
			pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, ++nwritten);
		}
		block = cknn_page_append(build->index, MAIN_FORKNUM, page.data) + 1;
	}
	Assert(record == NULL && nwritten == build->nrows);
	Assert(block == RelationGetNumberOfBlocks(build->index));
	meta->nulls = heads[meta->nclusters];
}

static void
append_meta(Relation index, ForkNumber fork, const CknnMeta *meta)
{
	PGAlignedBlock page;

	cknn_page_init(page.data, sizeof(CknnMeta));
	cknn_page_add(page.data, meta);
	if (cknn_page_append(index, fork, page.data) != CKNN_META_BLOCK)
		elog(ERROR, "index \"%s\" already contains data",
			 RelationGetRelationName(index));
}

static void
write_index(Build *build)
{
	CknnMeta meta = {CKNN_INDEX_FORMAT, build->space.ndims, build->clusters.count};
	BlockNumber *heads = palloc(sizeof(BlockNumber) * (meta.nclusters + 1));
	Buffer buffer;

	tuplesort_performsort(build->sort);
	append_meta(build->index, MAIN_FORKNUM, &meta);
	write_chains(build, &meta, heads);
	meta.directory = meta.nclusters == 0
						 ? InvalidBlockNumber
						 : cknn_directory_write(build->index, &build->clusters, heads);

	buffer = cknn_page_lock(build->index, CKNN_META_BLOCK, BUFFER_LOCK_EXCLUSIVE,
							sizeof(CknnMeta), NULL);
	cknn_meta_write(build->index, buffer, &meta);
	UnlockReleaseBuffer(buffer);
}

IndexBuildResult *
cknn_index_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn build",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Build build = {index, cknn_index_space(index, 0)};

	/* TRUNCATE can rebuild an index in place, under the same relcache entry. */
	cknn_directory_forget(index);

	cknn_index_check_ndims(TupleDescAttr(RelationGetDescr(index), 0)->atttypmod);
	build.row_context =
		AllocSetContextCreate(context, "cknn build row", ALLOCSET_DEFAULT_SIZES);
	build.file = BufFileCreateTemp(false);
	build.sort = cknn_sorter_begin(maintenance_work_mem / 2);
	begin_phase(PHASE_SCAN, 0);
	result->heap_tuples =
		table_index_build_scan(heap, index, info, false, true, spool_row, &build, NULL);
	result->index_tuples = (double) build.nrows;

	if (build.nplaces > 0)
	{
		int count = count_clusters(&build);

		cknn_clusters_init(&build.clusters, &build.space, count,
						   palloc(cknn_clusters_nbytes(count, build.space.ndims)));
		begin_phase(PHASE_FIT, 0);
		cknn_host_with_scratch(fit_clusters, &build);
		begin_phase(PHASE_ASSIGN, build.nplaces);
		cknn_host_with_scratch(sort_places, &build);
	}
	BufFileClose(build.file);
	begin_phase(PHASE_WRITE, build.nrows);
	write_index(&build);

	tuplesort_end(build.sort);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return result;
}

void
cknn_index_build_empty(Relation index)
{
	PGAlignedBlock page;

	append_meta(index, INIT_FORKNUM,
				&(CknnMeta){CKNN_INDEX_FORMAT, .directory = InvalidBlockNumber,
							.nulls = CKNN_META_BLOCK + 1});
	cknn_page_init(page.data, cknn_entry_nbytes(0));
	cknn_page_append(index, INIT_FORKNUM, page.data);
}
