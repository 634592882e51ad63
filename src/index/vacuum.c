/*
 * vacuum.c
 *		Removing dead rows from an index, finding its free pages, and deciding when to
 *		reorganize it.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "commands/vacuum.h"
#include "storage/indexfsm.h"

#include "index/index.h"
#include "index/packed.h"
#include "pg/compat.h"

/*
 * An index is reorganized once the rows that were added or removed since it was written
 * are this share of the rows that it had then, and at least MIN_CHANGES.  Autovacuum
 * comes at twice that share, by default.
 */
#define CHANGED_SHARE 0.1
#define MIN_CHANGES 256

typedef struct Vacuum
{
	CknnPages pages;
	IndexBulkDeleteResult *stats;
	IndexBulkDeleteCallback is_dead;
	void *arg;
} Vacuum;

typedef struct Census
{
	CknnMeta meta;
	int64 npacked; /* packed rows that are not gone */
	int64 noverflow;
	int64 nholes; /* emptied slots in chains, which still cost space and reads */
	int64 nnulls;
	BlockNumber nfree;
} Census;

static int
count_rows(Page page)
{
	int count = 0;

	for (int i = cknn_page_nitems(page) - 1; i >= 0; i--)
		count += ItemPointerIsValid(&((CknnEntry *) cknn_page_item(page, i))->tid);
	return count;
}

/*
 * The buffer is exclusively locked.  A packed entry must stay where its prefix expects
 * it.  In a chain, the last entry fills each hole, to keep WAL short.
 */
static void
vacuum_page(const Vacuum *vacuum, Buffer buffer, bool is_packed)
{
	Page page = BufferGetPage(buffer);
	int nitems = cknn_page_nitems(page);
	GenericXLogState *record = NULL;

	for (int i = nitems - 1; i >= 0; i--)
	{
		ItemPointer tid = &((CknnEntry *) cknn_page_item(page, i))->tid;

		if (!ItemPointerIsValid(tid) || !vacuum->is_dead(tid, vacuum->arg))
			continue;
		if (record == NULL)
		{
			record = GenericXLogStart(vacuum->pages.index);
			page = GenericXLogRegisterBuffer(record, buffer, 0);
		}
		if (is_packed)
			ItemPointerSetInvalid(&((CknnEntry *) cknn_page_item(page, i))->tid);
		else
			memmove(cknn_page_item(page, i), cknn_page_item(page, --nitems),
					cknn_page_opaque(page)->item_nbytes);
		vacuum->stats->tuples_removed++;
	}
	if (record == NULL)
		return;
	cknn_page_set_nitems(page, nitems);
	if (is_packed && count_rows(page) == 0)
		cknn_page_disown(page);
	GenericXLogFinish(record);
}

static void
vacuum_chain(Vacuum *vacuum, BlockNumber first, CknnPageKind kind)
{
	BlockNumber first_with_room = InvalidBlockNumber;

	for (BlockNumber block = first; BlockNumberIsValid(block);)
	{
		Buffer buffer;

		cknn_vacuum_delay_point();
		buffer = cknn_page_lock(&vacuum->pages, block, BUFFER_LOCK_EXCLUSIVE, kind);
		vacuum_page(vacuum, buffer, false);
		if (!BlockNumberIsValid(first_with_room) &&
			cknn_page_has_room(BufferGetPage(buffer)))
			first_with_room = block;
		block = cknn_page_opaque(BufferGetPage(buffer))->next;
		UnlockReleaseBuffer(buffer);
	}
	if (BlockNumberIsValid(first_with_room))
		cknn_chain_set_hint(&vacuum->pages, kind, first, NULL, first_with_room);
}

IndexBulkDeleteResult *
cknn_index_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
					   IndexBulkDeleteCallback is_dead, void *arg)
{
	CknnMeta meta = cknn_meta_read(info->index, NULL);
	Vacuum vacuum = {cknn_meta_pages(info->index, &meta),
					 stats != NULL ? stats : palloc0(sizeof(IndexBulkDeleteResult)),
					 is_dead, arg};
	CknnDirectory *directory;
	BlockNumber *firsts;

	vacuum.pages.strategy = info->strategy;
	directory = cknn_directory_load(&vacuum.pages, &meta);
	for (int64 i = 0; i < cknn_meta_nentry_pages(&meta); i++)
	{
		Buffer buffer;

		cknn_vacuum_delay_point();
		buffer = cknn_page_lock(&vacuum.pages, directory->entry_pages[i],
								BUFFER_LOCK_EXCLUSIVE, cknn_packed_entries_kind(&meta));
		if (!BufferIsValid(buffer))
			continue;
		vacuum_page(&vacuum, buffer, true);
		UnlockReleaseBuffer(buffer);
	}
	firsts = cknn_directory_read_overflow(&vacuum.pages, &meta);
	for (int chain = 0; chain <= meta.nclusters; chain++)
		vacuum_chain(&vacuum, firsts[chain], cknn_overflow_kind(&meta, chain));
	pfree(firsts);
	pfree(directory);
	return vacuum.stats;
}

/*
 * Counts the current generation's rows, and offers all other pages for reuse.  No other
 * generation is being written, since only VACUUM does that.
 */
static Census
take_census(const IndexVacuumInfo *info)
{
	Census census = {cknn_meta_read(info->index, NULL)};
	const CknnMeta *meta = &census.meta;
	CknnPages pages = cknn_meta_pages(info->index, meta);
	BlockNumber nblocks = RelationGetNumberOfBlocks(info->index);

	for (BlockNumber block = CKNN_META_BLOCK + 1; block < nblocks; block++)
	{
		Buffer buffer;
		Page page;
		bool is_free;

		cknn_vacuum_delay_point();
		buffer = ReadBufferExtended(info->index, MAIN_FORKNUM, block, RBM_NORMAL,
									info->strategy);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		page = BufferGetPage(buffer);
		is_free = cknn_page_is_foreign(&pages, page);
		if (cknn_page_is(&pages, page, cknn_overflow_kind(meta, meta->nclusters)))
			census.nnulls += cknn_page_nitems(page);
		else if (cknn_page_is(&pages, page, cknn_overflow_kind(meta, 0)))
		{
			/* Every page but the tail was once full, so its free slots are holes. */
			census.noverflow += cknn_page_nitems(page);
			if (BlockNumberIsValid(cknn_page_opaque(page)->next))
				census.nholes += cknn_page_capacity(cknn_entry_nbytes(meta)) -
								 cknn_page_nitems(page);
		}
		else if (cknn_page_is(&pages, page, cknn_packed_entries_kind(meta)))
			census.npacked += count_rows(page);
		UnlockReleaseBuffer(buffer);
		if (is_free)
			RecordFreeIndexPage(info->index, block);
		census.nfree += is_free;
	}
	IndexFreeSpaceMapVacuum(info->index);
	return census;
}

IndexBulkDeleteResult *
cknn_index_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	Census census;
	int64 nchanges;

	if (info->analyze_only)
		return stats;
	census = take_census(info);
	nchanges = census.noverflow + census.nholes + census.meta.npacked - census.npacked;
	if (!census.meta.is_incomplete && nchanges >= MIN_CHANGES &&
		(double) nchanges >= CHANGED_SHARE * (double) census.meta.npacked &&
		cknn_index_reorganize(info))
		census = take_census(info);
	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	stats->num_pages = RelationGetNumberOfBlocks(info->index);
	stats->num_index_tuples =
		(double) (census.npacked + census.noverflow + census.nnulls);
	stats->pages_deleted = stats->pages_free = census.nfree;
	return stats;
}
