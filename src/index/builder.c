/*
 * builder.c
 *		Writing a generation that no one reads yet.
 *
 * Rows are spooled, encoded, sorted by cluster, and written out.  Half of the memory is
 * for the sort, and half for the sample and then the encoder.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "index/builder.h"
#include "index/chain.h"
#include "index/packed.h"
#include "index/points.h"
#include "index/sorter.h"

/* A key is a cluster's number, and then this many bits that put near rows together. */
#define SIDE_BITS 8

/* Sorts after every cluster */
#define NULL_KEY PG_UINT32_MAX

/* The entry is followed by its prefix, if the row is to be packed. */
typedef struct Record
{
	int32 vl_len_;
	uint32 key; /* big-endian */
	CknnEntry entry;
} Record;

struct CknnBuilder
{
	CknnPages pages;
	int half_kb; /* of the memory */
	bool reports_progress;
	MemoryContext context;
	CknnMeta meta;
	CknnDirectory *directory; /* NULL until vectors are written */

	/* For the rows that are not yet written, if there are any */
	MemoryContext rows_context;
	CknnPoints points;
	CknnSorter *sort;
	int64 nrows;
	int64 ndone; /* in this phase */
	Record *record;
};

CknnBuilder *
cknn_builder_create(CknnPages pages, int memory_kb, bool reports_progress)
{
	CknnBuilder *builder = palloc(sizeof(CknnBuilder));

	*builder = (CknnBuilder){
		pages,
		memory_kb / 2,
		reports_progress,
		CurrentMemoryContext,
		.meta = {.directory = InvalidBlockNumber,
				 .generation = pages.generation,
				 .reserved = pages.generation + 1},
		.rows_context = AllocSetContextCreate(CurrentMemoryContext, "cknn builder",
											  ALLOCSET_DEFAULT_SIZES)};
	builder->meta.nulls =
		cknn_chain_write(&pages, cknn_overflow_kind(&builder->meta, 0), NULL, 0);
	return builder;
}

void
cknn_builder_add(CknnBuilder *builder, ItemPointerData tid, const CknnVector *vector)
{
	if (builder->nrows++ == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(builder->rows_context);

		builder->points = cknn_points_begin(builder->pages.index, builder->meta.ndims);
		builder->sort = cknn_sorter_begin(builder->half_kb);
		MemoryContextSwitchTo(caller);
	}
	if (vector != NULL)
		cknn_points_add(&builder->points, tid, vector);
	else
		cknn_sorter_put(builder->sort, &(Record){0, NULL_KEY, {tid}}, sizeof(Record));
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

/* The signs of a prefix's first values split its cluster as a k-d tree would. */
static uint32
sides_of(const CknnSq4 *prefix)
{
	uint32 sides = 0;

	for (int i = 0; i < SIDE_BITS; i++)
		sides = sides << 1 |
				(prefix->codes[i % CKNN_CODE_RUN] >> (i < CKNN_CODE_RUN ? 3 : 7) & 1);
	return sides;
}

static CknnSq4 *
prefix_of(const CknnBuilder *builder, Record *record)
{
	return (CknnSq4 *) ((char *) &record->entry +
						cknn_entry_nbytes(builder->meta.ndims));
}

static void
sort_entry(void *arg, int cluster, const CknnEntry *entry, const CknnSq4 *prefix)
{
	CknnBuilder *builder = arg;
	Record *record = builder->record;
	Size entry_nbytes = cknn_entry_nbytes(builder->meta.ndims);
	Size prefix_nbytes =
		prefix != NULL ? cknn_sq4_nbytes(&builder->directory->frame) : 0;

	record->key =
		pg_hton32(cluster << SIDE_BITS | (prefix != NULL ? sides_of(prefix) : 0));
	memcpy((char *) record + offsetof(Record, entry), entry, entry_nbytes);
	if (prefix != NULL)
		memcpy(prefix_of(builder, record), prefix, prefix_nbytes);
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

/* Gathers up to a page of a chain's entries, so that they share their WAL records. */
static void
write_chains(CknnBuilder *builder)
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

CknnMeta
cknn_builder_write(CknnBuilder *builder)
{
	Size max_nbytes = (Size) builder->half_kb * 1024;
	MemoryContext caller = CurrentMemoryContext;
	bool seals;

	if (builder->nrows == 0)
		return builder->meta;
	seals = builder->directory == NULL && builder->points.count > 0;
	if (seals)
	{
		begin_phase(builder, CKNN_PHASE_FIT, 0);
		MemoryContextSwitchTo(builder->context);
		builder->directory =
			cknn_points_fit(&builder->points, builder->meta, max_nbytes);
		builder->meta = builder->directory->meta;
	}
	MemoryContextSwitchTo(builder->rows_context);
	if (builder->points.count > 0)
	{
		begin_phase(builder, CKNN_PHASE_ASSIGN, builder->points.count);
		builder->record = palloc0((Size) 2 * BLCKSZ);
		cknn_points_encode(&builder->points,
						   cknn_encoder_create(builder->directory, max_nbytes, seals,
											   sort_entry, builder));
	}
	cknn_points_end(&builder->points);

	begin_phase(builder, CKNN_PHASE_WRITE, builder->nrows);
	if (seals)
		write_packed(builder);
	write_chains(builder);
	cknn_sorter_end(builder->sort);

	builder->nrows = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(builder->rows_context);
	return builder->meta;
}
