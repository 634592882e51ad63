/*
 * builder.c
 *		Writing a generation that no one reads yet.
 *
 * Rows are spooled, encoded, sorted by cluster, and written out.  Half of the memory is
 * for the sort, and half for the sample and then the encoder.
 *
 * The spool is a temporary file, since an index's expression may be too costly to
 * compute twice.
 *
 * In a parallel build, each process spools, encodes and sorts the rows that it has
 * read.  They share the search for clusters, and then the leader merges their sorts and
 * writes.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bswap.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "index/builder.h"
#include "index/encoder.h"
#include "index/index.h"
#include "index/key.h"
#include "index/packed.h"
#include "index/sorter.h"

/* A key is a cluster's number, and then this many bits that put near rows together. */
#define SIDE_BITS 8

/* Sorts after every cluster */
#define NULL_KEY PG_UINT32_MAX

/*
 * The least memory for a cluster, in points: one for its center, two for its sums in
 * float8, and three for samples
 */
#define POINTS_PER_CLUSTER 6

/* The entry is followed by its prefix, if the row is to be packed. */
typedef struct Record
{
	int32 vl_len_;
	uint32 key; /* big-endian */
	CknnEntry entry;
} Record;

struct CknnBuilder
{
	CknnBuilderCrew crew;
	CknnPages pages;
	int half_kb; /* of all processes' memory */
	bool reports_progress;
	MemoryContext context;
	CknnMeta meta;
	CknnDirectory *directory; /* NULL until vectors are written */

	/* For the rows that are not yet written, if there are any */
	MemoryContext rows_context;
	CknnSpace space; /* ndims is 0 until the first vector */
	BufFile *spool;	 /* of each vector, after its tid */
	int64 npoints;
	CknnSorter *sort;
	int64 nrows;
	int64 ndone; /* in this phase */
	Record *record;
};

CknnBuilder *
cknn_builder_create(CknnBuilderCrew crew, CknnPages pages, int memory_kb,
					bool reports_progress)
{
	CknnBuilder *builder = palloc(sizeof(CknnBuilder));

	*builder = (CknnBuilder){
		crew,
		pages,
		memory_kb / 2,
		reports_progress,
		CurrentMemoryContext,
		.meta = {.format = CKNN_INDEX_FORMAT,
				 .directory = InvalidBlockNumber,
				 .generation = pages.generation,
				 .reserved = pages.generation + 1,
				 .applies_fit = cknn_key_applies_fit(pages.index)},
		.rows_context = AllocSetContextCreate(CurrentMemoryContext, "cknn builder",
											  ALLOCSET_DEFAULT_SIZES)};
	if (cknn_crew_is_leader(crew.crew))
		builder->meta.nulls =
			cknn_chain_write(&pages, cknn_overflow_kind(&builder->meta, 0), NULL, 0);
	return builder;
}

static Size
point_nbytes(const CknnBuilder *builder)
{
	return sizeof(float) * builder->space.ndims;
}

static void
begin_rows(CknnBuilder *builder)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->rows_context);
	SortCoordinateData worker = {true, -1, builder->crew.sort};

	builder->space = cknn_index_space(builder->pages.index, builder->meta.ndims);
	builder->spool = BufFileCreateTemp(false);
	builder->npoints = 0;
	builder->sort = cknn_sorter_begin(builder->half_kb / builder->crew.nexpected,
									  builder->crew.sort != NULL ? &worker : NULL);
	MemoryContextSwitchTo(caller);
}

void
cknn_builder_add(CknnBuilder *builder, ItemPointerData tid, const CknnVector *vector)
{
	uint32 ndims;

	if (builder->nrows++ == 0)
		begin_rows(builder);
	if (vector == NULL)
	{
		cknn_sorter_put(builder->sort, &(Record){0, NULL_KEY, {tid}}, sizeof(Record));
		return;
	}

	ndims = builder->space.ndims;
	if (ndims == 0 && builder->crew.ndims != NULL)
		pg_atomic_compare_exchange_u32(builder->crew.ndims, &ndims,
									   cknn_vector_ndims(vector));
	cknn_index_check_vector(builder->pages.index, vector, (int) ndims);
	builder->space.ndims = cknn_vector_ndims(vector);
	builder->npoints++;
	BufFileWrite(builder->spool, &tid, sizeof(ItemPointerData));
	BufFileWrite(builder->spool, unconstify(CknnVector *, vector)->values,
				 point_nbytes(builder));
}

static void
seek_row(const CknnBuilder *builder, int64 number)
{
	int64 row_nbytes = (int64) (sizeof(ItemPointerData) + point_nbytes(builder));

	if (BufFileSeek(builder->spool, 0, number * row_nbytes, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in temporary file"));
}

static ItemPointerData
read_row(const CknnBuilder *builder, float *vector)
{
	Size nbytes = point_nbytes(builder);
	ItemPointerData tid;

	CHECK_FOR_INTERRUPTS();
	if (BufFileRead(builder->spool, &tid, sizeof(tid)) != sizeof(tid) ||
		BufFileRead(builder->spool, vector, nbytes) != nbytes)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("temporary file ended too soon"));
	return tid;
}

/*
 * Selection sampling (Knuth, volume 2, algorithm 3.4.2 S), with a fixed seed so that a
 * build can be repeated
 */
static void
read_sample(const CknnBuilder *builder, int wanted, float *sample)
{
	pg_prng_state random;
	int count = 0;

	pg_prng_seed(&random, 0);
	for (int64 number = 0; count < wanted; number++)
	{
		float *point = sample + (Size) count * builder->space.ndims;

		if ((int64) pg_prng_uint64_range(&random, 1, builder->npoints - number) >
			wanted - count)
			continue;
		seek_row(builder, number);
		read_row(builder, point);
		cknn_point(&builder->space, point, point);
		count++;
	}
}

/*
 * Each process samples its own points, and assigns them to centers, which the leader
 * moves.  Returns the sample, which only the leader has whole.
 */
static float *
fit_clusters(const CknnBuilder *builder, CknnClusters *clusters, int nsampled)
{
	CknnCrew *crew = builder->crew.crew;
	bool is_leader = cknn_crew_is_leader(crew);
	Size nbytes = point_nbytes(builder);
	int64 before;
	int64 npoints = cknn_crew_sum(crew, builder->npoints, &before);
	int nown = (int) ((before + builder->npoints) * nsampled / npoints -
					  before * nsampled / npoints);
	float *sample = cknn_host_alloc(is_leader ? nsampled : nown, nbytes);
	int *nearest = CKNN_ALLOC(int, is_leader ? nsampled : nown);

	read_sample(builder, nown, sample);
	cknn_crew_gather(crew, sample, nown * nbytes);
	if (is_leader)
		cknn_clusters_seed(clusters, sample, nsampled);
	for (int i = 0; i < CKNN_CLUSTER_ITERATIONS; i++)
	{
		cknn_crew_broadcast(crew, clusters->centers, clusters->count * nbytes);
		cknn_clusters_assign(clusters, sample, nown, nearest);
		cknn_crew_gather(crew, nearest, nown * sizeof(int));
		if (is_leader)
			cknn_clusters_move(clusters, sample, nsampled, nearest);
	}
	return sample;
}

/*
 * Chooses centers and a frame from a sample.  Makes a directory that has them, and room
 * to pack all the points.
 */
static void
fit_directory(CknnBuilder *builder, int64 npoints)
{
	const CknnIndexOptions *options =
		(CknnIndexOptions *) builder->pages.index->rd_options;
	MemoryContext scratch =
		AllocSetContextCreate(builder->context, "cknn fit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Size nbytes = point_nbytes(builder);
	int64 nfitting = (int64) Max(
		(Size) builder->half_kb * 1024 / (nbytes + sizeof(int)), POINTS_PER_CLUSTER);
	int64 nclusters = cknn_default_nclusters((double) npoints, builder->space.ndims);
	CknnCrew *crew = builder->crew.crew;
	CknnMeta *meta = &builder->meta;
	CknnDirectory *directory;
	CknnClusters clusters;
	CknnSq4Frame frame = {0};
	int64 nsampled;
	float *sample;

	if (options != NULL && options->nclusters > 0)
		nclusters = Min(options->nclusters, npoints);
	nclusters = Min(nclusters, nfitting / POINTS_PER_CLUSTER);
	nsampled = Max(nclusters * CKNN_SAMPLES_PER_CLUSTER, CKNN_SQ4_SAMPLE);
	nsampled = Min(nsampled, nfitting - POINTS_PER_CLUSTER / 2 * nclusters);
	nsampled = Min(nsampled, npoints);
	clusters = (CknnClusters){builder->space, (int) nclusters,
							  cknn_host_alloc(nclusters, nbytes)};
	sample = fit_clusters(builder, &clusters, (int) nsampled);
	if (cknn_crew_is_leader(crew))
		cknn_sq4_fit(&frame, &clusters, sample, (int) nsampled);

	MemoryContextSwitchTo(builder->context);
	meta->ndims = builder->space.ndims;
	meta->nclusters = clusters.count;
	meta->ncomponents = frame.rotation.ncomponents;
	meta->npacked = npoints;
	meta->scale = frame.scale;
	meta->rotation_error = frame.rotation.error;
	cknn_crew_broadcast(crew, meta, sizeof(CknnMeta));
	directory = builder->directory = cknn_directory_create(builder->pages.index, meta);
	memcpy(directory->clusters.centers, clusters.centers, nbytes * clusters.count);
	if (frame.rotation.ncomponents > 0)
		memcpy(directory->frame.rotation.basis, frame.rotation.basis,
			   nbytes * meta->ncomponents);
	cknn_crew_broadcast(crew, directory->clusters.centers, nbytes * clusters.count);
	cknn_crew_broadcast(crew, directory->frame.rotation.basis,
						nbytes * meta->ncomponents);
	for (int i = 0; cknn_crew_is_leader(crew) && i < clusters.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		cknn_rotation_exact(&frame.rotation, builder->space.kernel.routines,
							cknn_clusters_center(&clusters, i),
							cknn_directory_rotated_center(directory, i));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
begin_phase(CknnBuilder *builder, CknnBuildPhase phase, int64 nrows)
{
	const int columns[] = {PROGRESS_CREATEIDX_SUBPHASE, PROGRESS_CREATEIDX_TUPLES_TOTAL,
						   PROGRESS_CREATEIDX_TUPLES_DONE};
	const int64 values[] = {phase, nrows, 0};

	builder->ndone = 0;
	if (builder->reports_progress)
		pgstat_progress_update_multi_param(lengthof(columns), columns, values);
}

static void
count_row(CknnBuilder *builder)
{
	CHECK_FOR_INTERRUPTS();
	if (builder->reports_progress)
		pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, ++builder->ndone);
}

static CknnSq4 *
prefix_of(const CknnBuilder *builder, Record *record)
{
	return (CknnSq4 *) ((char *) &record->entry + cknn_entry_nbytes(&builder->meta));
}

static void
sort_entry(void *arg, int cluster, const CknnEntry *entry, const CknnSq4 *prefix)
{
	CknnBuilder *builder = arg;
	Record *record = builder->record;
	Size entry_nbytes = cknn_entry_nbytes(&builder->meta);
	Size prefix_nbytes = 0;
	uint32 sides = 0;

	memcpy((char *) record + offsetof(Record, entry), entry, entry_nbytes);
	if (prefix != NULL)
	{
		prefix_nbytes = cknn_sq4_nbytes(&builder->directory->frame);
		memcpy(prefix_of(builder, record), prefix, prefix_nbytes);

		/* The signs of its first values split the cluster as a k-d tree would. */
		for (int i = 0; i < SIDE_BITS; i++)
			sides =
				sides << 1 |
				(prefix->codes[i % CKNN_CODE_RUN] >> (i < CKNN_CODE_RUN ? 3 : 7) & 1);
	}
	record->key = pg_hton32(cluster << SIDE_BITS | sides);
	cknn_sorter_put(builder->sort, record,
					offsetof(Record, entry) + entry_nbytes + prefix_nbytes);
	count_row(builder);
}

static int
chain_of(const CknnBuilder *builder, const Record *record)
{
	return record->key == NULL_KEY ? builder->meta.nclusters
								   : (int) (pg_ntoh32(record->key) >> SIDE_BITS);
}

/* Gathers up to a page of a chain's entries, so that they share their WAL records. */
static void
write_overflow(CknnBuilder *builder)
{
	Record *record = cknn_sorter_next(builder->sort);
	PGAlignedBlock page;

	while (record != NULL)
	{
		int chain = chain_of(builder, record);
		CknnPageKind kind = cknn_overflow_kind(&builder->meta, chain);

		cknn_page_init(&builder->pages, page.data, kind);
		while (record != NULL && chain_of(builder, record) == chain &&
			   cknn_page_add(page.data, &record->entry, 1) == 1)
		{
			pfree(record);
			count_row(builder);
			record = cknn_sorter_next(builder->sort);
		}
		if (chain < builder->meta.nclusters)
			cknn_directory_add(&builder->pages, builder->directory, chain,
							   cknn_page_item(page.data, 0),
							   cknn_page_nitems(page.data));
		else
			cknn_chain_add(&builder->pages, kind, builder->meta.nulls,
						   cknn_page_item(page.data, 0), cknn_page_nitems(page.data));
	}
}

static void
encode_rows(CknnBuilder *builder, bool packs)
{
	CknnEncoder *encoder = cknn_encoder_create(
		builder->directory, (Size) builder->half_kb * 1024 / builder->crew.nexpected,
		packs, sort_entry, builder);
	float *vector = palloc(point_nbytes(builder));

	begin_phase(builder, CKNN_PHASE_ASSIGN, builder->npoints);
	builder->record = palloc0((Size) 2 * BLCKSZ);
	seek_row(builder, 0);
	for (int64 done = 0; done < builder->npoints; done++)
		cknn_encoder_add(encoder, read_row(builder, vector), vector);
	cknn_encoder_flush(encoder);
}

static void
write_packed(CknnBuilder *builder)
{
	CknnPacker *packer = cknn_packer_begin(&builder->pages, builder->directory);

	for (int64 done = 0; done < builder->meta.npacked; done++)
	{
		Record *record = cknn_sorter_next(builder->sort);

		cknn_packer_add(packer, chain_of(builder, record), &record->entry,
						prefix_of(builder, record));
		pfree(record);
		count_row(builder);
	}
	cknn_packer_end(packer);
	cknn_directory_write(&builder->pages, builder->directory);
	builder->meta = builder->directory->meta;
}

CknnMeta
cknn_builder_write(CknnBuilder *builder)
{
	CknnCrew *crew = builder->crew.crew;
	int nprocesses = cknn_crew_count(crew);
	int64 nrows = cknn_crew_sum(crew, builder->nrows, &(int64){0});
	MemoryContext caller;
	int64 npoints;
	bool packs;

	if (nrows == 0)
		return builder->meta;
	if (builder->nrows == 0)
		begin_rows(builder);
	if (crew != NULL)
		builder->space.ndims = (int) pg_atomic_read_u32(builder->crew.ndims);
	npoints = cknn_crew_sum(crew, builder->npoints, &(int64){0});
	packs = builder->directory == NULL && npoints > 0;

	caller = MemoryContextSwitchTo(builder->rows_context);
	if (packs)
	{
		begin_phase(builder, CKNN_PHASE_FIT, 0);
		fit_directory(builder, npoints);
	}
	if (builder->npoints > 0)
		encode_rows(builder, packs);
	if (crew != NULL)
	{
		cknn_sorter_end(builder->sort);
		cknn_crew_wait(crew);
	}

	/* Removing the file takes a while, so a worker does that as the leader writes. */
	BufFileClose(builder->spool);
	if (cknn_crew_is_leader(crew))
	{
		if (crew != NULL)
			builder->sort = cknn_sorter_begin(
				builder->half_kb,
				&(SortCoordinateData){false, nprocesses, builder->crew.sort});
		begin_phase(builder, CKNN_PHASE_WRITE, nrows);
		if (packs)
			write_packed(builder);
		write_overflow(builder);
		cknn_sorter_end(builder->sort);
	}

	builder->nrows = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(builder->rows_context);
	return builder->meta;
}
