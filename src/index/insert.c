/*
 * insert.c
 *		Adding a row to an index.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/directory.h"
#include "index/index.h"

/*
 * Makes the vector the only center.  The metapage's lock lets just one backend do so.
 */
static void
add_first_cluster(Relation index, const CknnVector *vector)
{
	CknnSpace space = cknn_index_space(index, cknn_vector_ndims(vector));
	CknnClusters clusters;
	Buffer buffer;
	CknnMeta meta;

	cknn_index_check_ndims(space.ndims);
	cknn_clusters_init(&clusters, &space, 1,
					   palloc(cknn_clusters_nbytes(1, space.ndims)));
	cknn_place(&space, vector->values, clusters.centers);

	buffer = cknn_page_lock(index, CKNN_META_BLOCK, BUFFER_LOCK_EXCLUSIVE,
							sizeof(CknnMeta), NULL);
	meta = *(CknnMeta *) cknn_page_item(BufferGetPage(buffer), 0);
	if (meta.nclusters == 0)
	{
		PGAlignedBlock page;
		BlockNumber head;

		cknn_page_init(page.data, cknn_entry_nbytes(space.ndims));
		head = cknn_page_append(index, MAIN_FORKNUM, page.data);
		meta.ndims = space.ndims;
		meta.nclusters = 1;
		meta.directory = cknn_directory_write(index, &clusters, &head);
		cknn_meta_write(index, buffer, &meta);
	}
	UnlockReleaseBuffer(buffer);
}

/*
 * Adds the entry to a page that is exclusively locked, or if that is a full tail, to a
 * new page after it.  Returns the block that took it.
 */
static BlockNumber
add_entry(Relation index, Buffer buffer, const CknnEntry *entry)
{
	GenericXLogState *record = GenericXLogStart(index);
	Page page = GenericXLogRegisterBuffer(record, buffer, 0);
	BlockNumber block = BufferGetBlockNumber(buffer);
	PGAlignedBlock fresh;

	if (cknn_page_has_room(page))
		cknn_page_add(page, entry);
	else
	{
		Assert(!BlockNumberIsValid(cknn_page_opaque(page)->next));
		cknn_page_init(fresh.data, cknn_page_opaque(page)->item_nbytes);
		cknn_page_add(fresh.data, entry);
		block = cknn_page_append(index, MAIN_FORKNUM, fresh.data);
		cknn_page_opaque(page)->next = block;
	}
	GenericXLogFinish(record);
	return block;
}

static void
add_to_chain(Relation index, BlockNumber head, const CknnEntry *entry, Size nbytes)
{
	Buffer buffer = cknn_page_lock(index, head, BUFFER_LOCK_SHARE, nbytes, NULL);
	BlockNumber hint = cknn_page_opaque(BufferGetPage(buffer))->first_with_room;
	BlockNumber block = BlockNumberIsValid(hint) ? hint : head;

	for (;;)
	{
		Page page;

		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
		buffer = cknn_page_lock(index, block, BUFFER_LOCK_EXCLUSIVE, nbytes, NULL);
		page = BufferGetPage(buffer);
		block = cknn_page_opaque(page)->next;
		if (cknn_page_has_room(page) || !BlockNumberIsValid(block))
			break;
	}
	block = add_entry(index, buffer, entry);
	UnlockReleaseBuffer(buffer);

	/* Leave the hint alone if it has changed: VACUUM may have found room earlier on. */
	if (block != hint)
		cknn_page_set_hint(index, head, nbytes, &hint, block);
}

bool
cknn_index_insert(Relation index, Datum *values, bool *nulls, ItemPointer tid,
				  Relation heap, IndexUniqueCheck unique, bool is_unchanged,
				  IndexInfo *info)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn insert",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const CknnVector *vector = nulls[0] ? NULL : cknn_vector_from_datum(values[0]);
	CknnRowEntry made;

	if (vector != NULL && cknn_directory_get(index)->meta.nclusters == 0)
		add_first_cluster(index, vector);
	made = cknn_entry_make(index, tid, vector);
	add_to_chain(index, made.head, made.entry, made.nbytes);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return false;
}
