/*
 * page.c
 *		The index's pages.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "core/host.h"
#include "index/page.h"

#define PAGE_ID 0xFF8C
#define PREFETCH_LINES 24

void
cknn_page_init(Page page, Size item_nbytes)
{
	Assert(item_nbytes > 0 && item_nbytes <= cknn_entry_nbytes(CKNN_MAX_INDEX_DIMS));
	PageInit(page, BLCKSZ, sizeof(CknnPageOpaque));
	*cknn_page_opaque(page) = (CknnPageOpaque){.next = InvalidBlockNumber,
											   .first_with_room = InvalidBlockNumber,
											   .item_nbytes = (uint16) item_nbytes,
											   .page_id = PAGE_ID};
}

void
cknn_page_set_nitems(Page page, int nitems)
{
	Assert(nitems >= 0);
	Assert((char *) cknn_page_item(page, nitems) <=
		   page + ((PageHeader) page)->pd_upper);
	((PageHeader) page)->pd_lower = (char *) cknn_page_item(page, nitems) - page;
}

void
cknn_page_add(Page page, const void *item)
{
	int nitems = cknn_page_nitems(page);

	Assert(cknn_page_has_room(page));
	memcpy(cknn_page_item(page, nitems), item, cknn_page_opaque(page)->item_nbytes);
	cknn_page_set_nitems(page, nitems + 1);
}

/* A crash before the page is linked leaves it unused until the next REINDEX. */
BlockNumber
cknn_page_append(Relation index, ForkNumber fork, Page page)
{
	BlockNumber block;
	Buffer buffer;

	LockRelationForExtension(index, ExclusiveLock);
	buffer = ReadBufferExtended(index, fork, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	UnlockRelationForExtension(index, ExclusiveLock);

	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), page, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(index) || fork == INIT_FORKNUM)
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();

	block = BufferGetBlockNumber(buffer);
	UnlockReleaseBuffer(buffer);
	return block;
}

/*
 * Cache misses dominate a search, so prefetch the special space and the first entries.
 */
static void
prefetch_page(Page page)
{
	__builtin_prefetch(page + BLCKSZ - sizeof(CknnPageOpaque));
	for (int line = 0; line < PREFETCH_LINES; line++)
		__builtin_prefetch(page + (Size) line * CKNN_CACHE_LINE);
}

Buffer
cknn_page_lock(Relation index, BlockNumber block, int mode, Size item_nbytes,
			   BufferAccessStrategy strategy)
{
	Buffer buffer;
	Page page;

	/* To the buffer manager, this number would mean "extend the file". */
	if (!BlockNumberIsValid(block))
		cknn_report_corruption(index, "A chain of pages ends too soon.");
	buffer = ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
	page = BufferGetPage(buffer);
	prefetch_page(page);
	LockBuffer(buffer, mode);
	if (PageIsNew(page) ||
		PageGetSpecialSize(page) != MAXALIGN(sizeof(CknnPageOpaque)) ||
		page + ((PageHeader) page)->pd_lower < PageGetContents(page) ||
		cknn_page_opaque(page)->page_id != PAGE_ID ||
		cknn_page_opaque(page)->item_nbytes != item_nbytes)
		cknn_report_corruption(
			index, psprintf("Block %u is not of the expected kind.", block));
	return buffer;
}

void
cknn_page_set_hint(Relation index, BlockNumber head, Size item_nbytes,
				   const BlockNumber *from, BlockNumber to)
{
	Buffer buffer =
		cknn_page_lock(index, head, BUFFER_LOCK_EXCLUSIVE, item_nbytes, NULL);
	BlockNumber hint = cknn_page_opaque(BufferGetPage(buffer))->first_with_room;

	if (hint != to && (from == NULL || hint == *from))
	{
		GenericXLogState *record = GenericXLogStart(index);

		cknn_page_opaque(GenericXLogRegisterBuffer(record, buffer, 0))
			->first_with_room = to;
		GenericXLogFinish(record);
	}
	UnlockReleaseBuffer(buffer);
}

void
cknn_report_corruption(Relation index, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" is corrupted", RelationGetRelationName(index)),
			errdetail("%s", detail), errhint("Please REINDEX it."));
}
