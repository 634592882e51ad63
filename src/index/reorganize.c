/*
 * reorganize.c
 *		Replacing an index's generation from VACUUM, while reads and writes go on.
 *
 * README.md lists the steps, and argues that they are safe.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "postmaster/autovacuum.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "index/builder.h"
#include "index/fetch.h"
#include "index/index.h"
#include "index/packed.h"
#include "pg/compat.h"

/*
 * The last pass, which blocks inserts, comes once a pass finds at most FEW_ENTRIES, or
 * after MAX_PASSES.
 */
#define FEW_ENTRIES 256
#define MAX_PASSES 16

/* After this many attempts fail in a row, one VACUUM skips reorganizing. */
#define MAX_ATTEMPTS 2

/* Sorting tids gets 1 / TID_SHARE of the memory, and the builder gets the rest. */
#define TID_SHARE 8

/* How far a chain has been copied */
typedef struct Position
{
	BlockNumber block; /* invalid while the chain has no page */
	int ntaken;		   /* of that page's entries */
} Position;

typedef struct Reorganization
{
	Relation table;
	CknnMeta meta; /* the old generation's */
	CknnPages pages;
	int tids_kb;
	CknnFetcher *fetcher;
	CknnKeyReader *reader;
	CknnBuilder *builder;
	uint64 horizon;
	bool is_paced; /* by the vacuum cost delay */

	Position *positions; /* for each chain */

	Tuplesortstate *tids; /* that this pass has found */
	int64 ntids;
} Reorganization;

static void
pace(const Reorganization *work)
{
	if (work->is_paced)
		cknn_vacuum_delay_point();
	CHECK_FOR_INTERRUPTS();
}

static void
take_entry(Reorganization *work, CknnEntry *entry)
{
	if (!ItemPointerIsValid(&entry->tid))
		return;
	tuplesort_putdatum(work->tids, Int64GetDatum(itemptr_encode(&entry->tid)), false);
	work->ntids++;
}

/* Takes the entries that each overflow chain has gained since the last pass. */
static void
take_overflow(Reorganization *work)
{
	BlockNumber *firsts = cknn_directory_read_overflow(&work->pages, &work->meta);

	for (int chain = 0; chain <= work->meta.nclusters; chain++)
	{
		CknnPageKind kind = cknn_overflow_kind(&work->meta, chain);
		Position *position = &work->positions[chain];
		BlockNumber next;
		PGAlignedBlock page;

		if (!BlockNumberIsValid(position->block))
			*position = (Position){firsts[chain]};
		for (next = position->block; cknn_chain_read(&work->pages, kind, &next, &page);)
		{
			while (position->ntaken < cknn_page_nitems(page.data))
				take_entry(work, cknn_page_item(page.data, position->ntaken++));
			if (BlockNumberIsValid(next))
				*position = (Position){next};
			pace(work);
		}
	}
	pfree(firsts);
}

/* The table's page is read here first, so that it goes to VACUUM's ring of buffers. */
static void
add_rows(Reorganization *work)
{
	BlockNumber block = InvalidBlockNumber;
	Datum code;
	bool isnull;

	tuplesort_performsort(work->tids);
	while (cknn_tuplesort_getdatum(work->tids, &code, &isnull))
	{
		ItemPointerData tid;
		TransactionId horizon;

		itemptr_decode(&tid, DatumGetInt64(code));
		pace(work);
		if (ItemPointerGetBlockNumber(&tid) != block)
		{
			block = ItemPointerGetBlockNumber(&tid);
			ReleaseBuffer(ReadBufferExtended(work->table, MAIN_FORKNUM, block,
											 RBM_NORMAL, work->pages.strategy));
		}
		if (cknn_fetcher_find_undead(work->fetcher, tid, &horizon))
			cknn_builder_add(work->builder, tid,
							 cknn_fetcher_vector(work->fetcher, work->reader));
		else
			work->horizon = Max(work->horizon, cknn_meta_horizon(horizon));
		if (work->reader->lacks_fit)
			cknn_index_mark_incomplete(work->pages.index, work->reader);
	}
}

/* Copies the entries that are new since the last pass.  Returns the new generation. */
static CknnMeta
make_pass(Reorganization *work, bool is_first)
{
	work->is_paced = is_first;
	work->ntids = 0;
	work->tids = tuplesort_begin_datum(INT8OID, Int8LessOperator, InvalidOid, false,
									   work->tids_kb, NULL, TUPLESORT_NONE);
	if (is_first)
	{
		CknnDirectory *directory = cknn_directory_load(&work->pages, &work->meta);
		CknnSlice slice = cknn_slice_create(directory);

		for (int cluster = 0; cluster < work->meta.nclusters; cluster++)
			for (cknn_slice_rewind(&slice, cluster);
				 cknn_slice_advance(&slice, directory);)
			{
				pace(work);
				cknn_slice_read_entries(&slice, &work->pages, directory, NULL,
										slice.count);
				for (int i = 0; i < slice.count; i++)
					take_entry(work, cknn_slice_entry(&slice, i));
			}
		pfree(directory);
	}
	take_overflow(work);
	add_rows(work);
	tuplesort_end(work->tids);
	return cknn_builder_write(work->builder);
}

/*
 * Reserves a new generation's number.  It skips any number that an interrupted attempt
 * reserved, which makes that attempt's pages free.
 */
static CknnMeta
reserve_generation(Relation index)
{
	CknnMeta meta;
	Buffer buffer = cknn_meta_lock(index, &meta);

	meta.format = CKNN_INDEX_FORMAT;
	meta.reserved = Max(meta.reserved, meta.generation + 1) + 1;
	cknn_meta_write(index, buffer, meta);
	return meta;
}

static void
reorganize(const IndexVacuumInfo *info, Relation table)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "cknn reorganize", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Relation index = info->index;
	int memory_kb = cknn_is_autovacuum_worker() && autovacuum_work_mem != -1
						? autovacuum_work_mem
						: maintenance_work_mem;
	Reorganization work = {table, reserve_generation(index),
						   .tids_kb = Max(memory_kb / TID_SHARE, 64)};
	BlockNumber *firsts;
	CknnPages new_pages;
	CknnMeta meta;

	Assert(work.meta.nclusters > 0);
	work.pages = cknn_meta_pages(index, &work.meta);
	work.pages.strategy = info->strategy;
	work.fetcher = cknn_fetcher_begin(table, index, NULL);
	work.reader = cknn_key_reader_create(index, CKNN_KEY_FOR_TABLE, context);
	work.horizon = work.meta.horizon;

	/*
	 * Make all later entries go to their chains' tails, so that no pass need read a
	 * chain again.  Taking the lock waits for the inserters that may have read an
	 * earlier hint.
	 */
	firsts = cknn_directory_read_overflow(&work.pages, &work.meta);
	work.positions = palloc(sizeof(Position) * (work.meta.nclusters + 1));
	for (int chain = 0; chain <= work.meta.nclusters; chain++)
	{
		cknn_chain_hint_at_tail(&work.pages, cknn_overflow_kind(&work.meta, chain),
								firsts[chain]);
		work.positions[chain] = (Position){firsts[chain]};
		cknn_vacuum_delay_point();
	}
	pfree(firsts);
	cknn_inserts_lock(index, ExclusiveLock);
	cknn_inserts_unlock(index, ExclusiveLock);

	new_pages = work.pages;
	new_pages.generation = work.meta.reserved;
	work.builder = cknn_builder_create((CknnBuilderCrew){.nexpected = 1}, new_pages,
									   memory_kb - memory_kb / TID_SHARE, false);
	make_pass(&work, true);
	for (int i = 1; i < MAX_PASSES && (i == 1 || work.ntids > FEW_ENTRIES); i++)
		make_pass(&work, false);

	cknn_inserts_lock(index, ExclusiveLock);
	meta = make_pass(&work, false);
	meta.horizon = work.horizon;
	cknn_meta_write(index, cknn_meta_lock(index, &work.meta), meta);
	cknn_inserts_unlock(index, ExclusiveLock);

	ereport(DEBUG1,
			errmsg("index \"%s\" was reorganized, with %lld rows in %d clusters",
				   RelationGetRelationName(index), (long long) meta.npacked,
				   meta.nclusters));
	cknn_fetcher_end(work.fetcher);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/*
 * Whether this VACUUM should skip reorganizing.  An error in reorganizing ends VACUUM
 * before it records that the table is frozen, and could recur every time.  So one
 * VACUUM skips it after MAX_ATTEMPTS failures.  A failure and a skip each use up a
 * generation number, which is how they are counted.
 */
static bool
skips_attempt(Relation index)
{
	CknnMeta meta = cknn_meta_read(index, NULL);
	uint32 nturns = Max(meta.reserved, meta.generation + 1) - meta.generation;

	if (nturns % (MAX_ATTEMPTS + 1) != 0)
		return false;
	reserve_generation(index);
	ereport(
		WARNING,
		errmsg(
			"index \"%s\" is not reorganized this time, because the last %d attempts failed or were canceled",
			RelationGetRelationName(index), MAX_ATTEMPTS),
		errhint("The next VACUUM will try again."));
	return true;
}

static void
reorganize_error_callback(void *index)
{
	errcontext(
		"while reorganizing index \"%s\", which its option \"reorganize\" can turn off",
		RelationGetRelationName((Relation) index));
}

bool
cknn_index_reorganize(const IndexVacuumInfo *info)
{
	Relation index = info->index;
	const CknnIndexOptions *options = (CknnIndexOptions *) index->rd_options;
	bool goes_ahead = (options == NULL || options->may_reorganize) &&
					  cknn_meta_writable_format() == CKNN_INDEX_FORMAT;
	Relation table = table_open(index->rd_index->indrelid, AccessShareLock);
	ErrorContextCallback context = {error_context_stack, reorganize_error_callback,
									index};

	error_context_stack = &context;

	/*
	 * The index's expression must be safe to run here.  The leader of a parallel VACUUM
	 * is in parallel mode, even for an index that it processes itself.
	 */
	if (goes_ahead && IsInParallelMode())
	{
		Query query = {T_Query,
					   .havingQual = (Node *) RelationGetIndexExpressions(index)};

		goes_ahead = max_parallel_hazard(&query) != PROPARALLEL_UNSAFE;
	}
	goes_ahead = goes_ahead && !skips_attempt(index);
	if (goes_ahead)
		reorganize(info, table);
	error_context_stack = context.previous;
	table_close(table, AccessShareLock);
	return goes_ahead;
}
