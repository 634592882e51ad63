/*
 * vacuum.c
 *		Removing dead rows from an index.  Their space goes to later rows of their
 *		cluster.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "commands/vacuum.h"

#include "index/directory.h"
#include "index/index.h"

typedef struct Vacuum
{
	IndexVacuumInfo *info;
	IndexBulkDeleteResult *stats;
	IndexBulkDeleteCallback is_dead;
	void *arg;
} Vacuum;

/*
 * The buffer is exclusively locked.  The last entry fills each hole, to keep WAL short.
 */
static void
vacuum_page(const Vacuum *vacuum, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	int nitems = cknn_page_nitems(page);
	GenericXLogState *record = NULL;

	for (int i = nitems - 1; i >= 0; i--)
	{
		if (!vacuum->is_dead(&((CknnEntry *) cknn_page_item(page, i))->tid,
							 vacuum->arg))
			continue;
		if (record == NULL)
		{
			record = GenericXLogStart(vacuum->info->index);
			page = GenericXLogRegisterBuffer(record, buffer, 0);
		}
		memmove(cknn_page_item(page, i), cknn_page_item(page, --nitems),
				cknn_page_opaque(page)->item_nbytes);
		vacuum->stats->tuples_removed++;
	}
	vacuum->stats->num_index_tuples += nitems;
	if (record != NULL)
	{
		cknn_page_set_nitems(page, nitems);
		GenericXLogFinish(record);
	}
}

static void
vacuum_chain(const Vacuum *vacuum, BlockNumber head, Size entry_nbytes)
{
	Relation index = vacuum->info->index;
	BlockNumber first_with_room = InvalidBlockNumber;

	for (BlockNumber block = head; BlockNumberIsValid(block);)
	{
		Buffer buffer;

		cknn_vacuum_delay_point();
		buffer = cknn_page_lock(index, block, BUFFER_LOCK_EXCLUSIVE, entry_nbytes,
								vacuum->info->strategy);
		vacuum_page(vacuum, buffer);
		if (!BlockNumberIsValid(first_with_room) &&
			cknn_page_has_room(BufferGetPage(buffer)))
			first_with_room = block;
		block = cknn_page_opaque(BufferGetPage(buffer))->next;
		UnlockReleaseBuffer(buffer);
	}
	if (BlockNumberIsValid(first_with_room))
		cknn_page_set_hint(index, head, entry_nbytes, NULL, first_with_room);
}

IndexBulkDeleteResult *
cknn_index_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
					   IndexBulkDeleteCallback is_dead, void *arg)
{
	Vacuum vacuum = {info,
					 stats != NULL ? stats : palloc0(sizeof(IndexBulkDeleteResult)),
					 is_dead, arg};
	const CknnDirectory *directory = cknn_directory_get(info->index);
	CknnMeta meta = directory->meta;
	BlockNumber *heads = cknn_directory_copy_heads(directory);

	vacuum.stats->num_index_tuples = 0;
	for (int chain = 0; chain <= meta.nclusters; chain++)
		vacuum_chain(&vacuum, heads[chain], cknn_chain_entry_nbytes(&meta, chain));
	pfree(heads);
	return vacuum.stats;
}

/* With nothing removed, the statistics that ANALYZE keeps are good enough. */
IndexBulkDeleteResult *
cknn_index_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	if (stats != NULL)
		stats->num_pages = RelationGetNumberOfBlocks(info->index);
	return stats;
}
