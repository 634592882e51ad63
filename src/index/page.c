/*
 * page.c
 *		The index's pages: the metapage, and chains of the others.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/transam.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "storage/indexfsm.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "index/page.h"
#include "pg/catalog.h"
#include "pg/compat.h"
#include "quantize/sq4.h"

#define PAGE_ID 0xFF8C

/* See cknn_page_lock_again(). */
#define USUAL_READ_EVERY 31

/*
 * The page's items have the size of format 1's whole record, so that an older cknn
 * accepts the page and can report its unknown format number.
 */
#define META_ITEM_NBYTES offsetof(CknnMeta, generation)
#define META_NITEMS ((sizeof(CknnMeta) + META_ITEM_NBYTES - 1) / META_ITEM_NBYTES)

/* Prefixes and free pages can make an index this many times the size of its entries. */
#define MAX_SPREAD 3

static uint32
stamp_for(const CknnPages *pages, CknnPageKind kind)
{
	return 2 * pages->generation + kind.is_packed;
}

static uint32
stamp_of(Page page)
{
	const CknnPageOpaque *opaque = cknn_page_opaque(page);

	return (uint32) opaque->stamp_high << 16 | opaque->stamp_low;
}

static void
set_stamp(Page page, uint32 stamp)
{
	cknn_page_opaque(page)->stamp_low = (uint16) stamp;
	cknn_page_opaque(page)->stamp_high = (uint16) (stamp >> 16);
}

static bool
is_ours(Page page)
{
	return !PageIsNew(page) &&
		   PageGetSpecialSize(page) == MAXALIGN(sizeof(CknnPageOpaque)) &&
		   page + ((PageHeader) page)->pd_lower >= PageGetContents(page) &&
		   cknn_page_opaque(page)->page_id == PAGE_ID;
}

void
cknn_page_init(const CknnPages *pages, Page page, CknnPageKind kind)
{
	Assert(cknn_page_capacity(kind.item_nbytes) > 0);
	PageInit(page, BLCKSZ, sizeof(CknnPageOpaque));
	*cknn_page_opaque(page) = (CknnPageOpaque){.next = InvalidBlockNumber,
											   .first_with_room = InvalidBlockNumber,
											   .item_nbytes = (uint16) kind.item_nbytes,
											   .page_id = PAGE_ID};
	set_stamp(page, stamp_for(pages, kind));
}

void
cknn_page_set_nitems(Page page, int nitems)
{
	Assert(nitems >= 0);
	Assert((char *) cknn_page_item(page, nitems) <=
		   page + ((PageHeader) page)->pd_upper);
	((PageHeader) page)->pd_lower = (char *) cknn_page_item(page, nitems) - page;
}

int
cknn_page_add(Page page, const void *items, int count)
{
	Size item_nbytes = cknn_page_opaque(page)->item_nbytes;
	int nitems = cknn_page_nitems(page);

	count = Min(count, cknn_page_capacity(item_nbytes) - nitems);
	memcpy(cknn_page_item(page, nitems), items, item_nbytes * count);
	cknn_page_set_nitems(page, nitems + count);
	return count;
}

bool
cknn_page_is(const CknnPages *pages, Page page, CknnPageKind kind)
{
	return is_ours(page) && stamp_of(page) == stamp_for(pages, kind) &&
		   cknn_page_opaque(page)->item_nbytes == kind.item_nbytes;
}

/* A crash can leave a page of zeros at the end of the file. */
bool
cknn_page_is_foreign(const CknnPages *pages, Page page)
{
	return PageIsNew(page) || (is_ours(page) && stamp_of(page) / 2 != pages->current);
}

/* The stamp is that of a packed page of generation 0, which never has packed pages. */
void
cknn_page_disown(Page page)
{
	set_stamp(page, 1);
}

/*
 * Returns a free page, exclusively locked, or InvalidBuffer.  After a crash the free
 * space map may name any block, even one that the caller has locked, or one past the
 * end of the file.
 */
static Buffer
lock_free_page(const CknnPages *pages)
{
	Relation index = pages->index;
	BlockNumber block;

	while (pages->reserved > 0 && BlockNumberIsValid(block = GetFreeIndexPage(index)))
	{
		Buffer buffer;

		if (block == CKNN_META_BLOCK || block >= RelationGetNumberOfBlocks(index))
			continue;
		buffer =
			ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_NORMAL, pages->strategy);
		if (ConditionalLockBuffer(buffer))
		{
			Page page = BufferGetPage(buffer);

			if (cknn_page_is_foreign(pages, page) &&
				(PageIsNew(page) || stamp_of(page) / 2 < pages->reserved))
				return buffer;
			LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		}
		ReleaseBuffer(buffer);
	}
	return InvalidBuffer;
}

BlockNumber
cknn_page_write(const CknnPages *pages, Page page)
{
	Relation index = pages->index;
	Buffer buffer = lock_free_page(pages);
	BlockNumber block;

	if (!BufferIsValid(buffer))
	{
		LockRelationForExtension(index, ExclusiveLock);
		buffer = ReadBufferExtended(index, pages->fork, P_NEW, RBM_ZERO_AND_LOCK,
									pages->strategy);
		UnlockRelationForExtension(index, ExclusiveLock);
	}

	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), page, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(index) || pages->fork == INIT_FORKNUM)
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();

	block = BufferGetBlockNumber(buffer);
	UnlockReleaseBuffer(buffer);
	return block;
}

/* The barrier keeps GCC from dropping a function that does nothing but prefetch. */
void
cknn_page_prefetch(Buffer buffer, Size offset, Size nbytes)
{
	const char *page;

	if (buffer == InvalidBuffer || BufferIsLocal(buffer))
		return;
	pg_compiler_barrier();
	page = BufferGetPage(buffer);
	__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
	__builtin_prefetch(page);
	__builtin_prefetch(page + BLCKSZ - sizeof(CknnPageOpaque));
	for (Size done = 0; done < nbytes; done += CKNN_CACHE_LINE)
		__builtin_prefetch(page + MAXALIGN(SizeOfPageHeaderData) + offset + done, 0, 2);
}

static Buffer
read_block(const CknnPages *pages, BlockNumber block)
{
	/* To the buffer manager, this number would mean "extend the file". */
	if (!BlockNumberIsValid(block))
		cknn_report_corruption(pages->index, "A chain of pages ends too soon.");
	return ReadBufferExtended(pages->index, MAIN_FORKNUM, block, RBM_NORMAL,
							  pages->strategy);
}

static Buffer
lock_buffer(CknnPages *pages, BlockNumber block, Buffer buffer, int mode,
			CknnPageKind kind)
{
	Relation index = pages->index;
	Page page = BufferGetPage(buffer);
	bool has_other_stamp;

	cknn_page_prefetch(buffer, 0, 0);
	LockBuffer(buffer, mode);
	TestForOldSnapshot(pages->snapshot, index, page);
	if (cknn_page_is(pages, page, kind))
		return buffer;

	has_other_stamp = block != CKNN_META_BLOCK && is_ours(page) &&
					  stamp_of(page) != stamp_for(pages, kind);
	UnlockReleaseBuffer(buffer);
	if (has_other_stamp && cknn_meta_read(index, NULL).generation > pages->generation)
		pages->is_outdated = true;
	else if (!has_other_stamp || !kind.may_be_freed)
		cknn_report_corruption(
			index, psprintf("Block %u is not of the expected kind.", block));
	return InvalidBuffer;
}

Buffer
cknn_page_lock(CknnPages *pages, BlockNumber block, int mode, CknnPageKind kind)
{
	return lock_buffer(pages, block, read_block(pages, block), mode, kind);
}

/*
 * Looking a page up takes several cache misses in a row, and a search reads hundreds.
 * But ReadRecentBuffer() does not count as a use when the server chooses what to evict,
 * so some reads still go the usual way.
 */
Buffer
cknn_page_lock_again(CknnPages *pages, BlockNumber block, Buffer *recent,
					 CknnPageKind kind)
{
	static uint32 nreads = 0;
	Relation index = pages->index;

	if (*recent != InvalidBuffer && ++nreads % USUAL_READ_EVERY != 0 &&
		ReadRecentBuffer(cknn_relation_locator(index), MAIN_FORKNUM, block, *recent))
	{
		pgstat_count_buffer_read(index);
		pgstat_count_buffer_hit(index);
	}
	else
		*recent = read_block(pages, block);
	return lock_buffer(pages, block, *recent, BUFFER_LOCK_SHARE, kind);
}

void
cknn_report_corruption(Relation index, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" is corrupted", RelationGetRelationName(index)),
			errdetail("%s", detail), errhint("Please REINDEX it."));
}

/* Pages are written last to first, so that each one's successor has a known block. */
BlockNumber
cknn_chain_write(const CknnPages *pages, CknnPageKind kind, const void *items,
				 Size count)
{
	Size capacity = cknn_page_capacity(kind.item_nbytes);
	BlockNumber next = InvalidBlockNumber;
	PGAlignedBlock page;

	do
	{
		Size first = count > 0 ? (count - 1) / capacity * capacity : 0;

		CHECK_FOR_INTERRUPTS();
		cknn_page_init(pages, page.data, kind);
		if (count > 0)
			cknn_page_add(page.data, (const char *) items + first * kind.item_nbytes,
						  (int) (count - first));
		cknn_page_opaque(page.data)->next = next;
		next = cknn_page_write(pages, page.data);
		count = first;
	} while (count > 0);
	return next;
}

bool
cknn_chain_read(CknnPages *pages, CknnPageKind kind, BlockNumber *block,
				PGAlignedBlock *copy)
{
	Buffer buffer;
	Page page;

	CHECK_FOR_INTERRUPTS();
	if (!BlockNumberIsValid(*block) || pages->is_outdated)
		return false;
	buffer = cknn_page_lock(pages, *block, BUFFER_LOCK_SHARE, kind);
	if (!BufferIsValid(buffer))
		return false;
	page = BufferGetPage(buffer);
	memcpy(copy->data, page, Min(((PageHeader) page)->pd_lower, BLCKSZ));
	*cknn_page_opaque(copy->data) = *cknn_page_opaque(page);
	UnlockReleaseBuffer(buffer);
	*block = cknn_page_opaque(copy->data)->next;
	return true;
}

void
cknn_chain_add(CknnPages *pages, CknnPageKind kind, BlockNumber first,
			   const void *items, int count)
{
	Buffer buffer = cknn_page_lock(pages, first, BUFFER_LOCK_SHARE, kind);
	BlockNumber hint = cknn_page_opaque(BufferGetPage(buffer))->first_with_room;
	BlockNumber block = BlockNumberIsValid(hint) ? hint : first;
	BlockNumber last = block;
	const char *bytes = items;

	UnlockReleaseBuffer(buffer);
	for (int done = 0; done < count;)
	{
		const CknnPageOpaque *opaque;

		CHECK_FOR_INTERRUPTS();
		buffer = cknn_page_lock(pages, block, BUFFER_LOCK_EXCLUSIVE, kind);
		opaque = cknn_page_opaque(BufferGetPage(buffer));

		/* Fill the page.  If it is the tail, the rest go to new pages after it. */
		if (cknn_page_has_room(BufferGetPage(buffer)) ||
			!BlockNumberIsValid(opaque->next))
		{
			GenericXLogState *record = GenericXLogStart(pages->index);
			Page page = GenericXLogRegisterBuffer(record, buffer, 0);

			done += cknn_page_add(page, bytes + done * kind.item_nbytes, count - done);
			if (done < count && !BlockNumberIsValid(opaque->next))
			{
				cknn_page_opaque(page)->next = cknn_chain_write(
					pages, kind, bytes + done * kind.item_nbytes, count - done);
				done = count;
			}
			GenericXLogFinish(record);
		}
		last = block;
		block = opaque->next;
		UnlockReleaseBuffer(buffer);
	}

	/* Leave the hint alone if it has changed: VACUUM may have found room earlier on. */
	if (last != hint && last != first)
		cknn_chain_set_hint(pages, kind, first, &hint, last);
}

void
cknn_chain_set_hint(CknnPages *pages, CknnPageKind kind, BlockNumber first,
					const BlockNumber *from, BlockNumber to)
{
	Buffer buffer = cknn_page_lock(pages, first, BUFFER_LOCK_EXCLUSIVE, kind);
	BlockNumber hint = cknn_page_opaque(BufferGetPage(buffer))->first_with_room;

	if (hint != to && (from == NULL || hint == *from))
	{
		GenericXLogState *record = GenericXLogStart(pages->index);

		cknn_page_opaque(GenericXLogRegisterBuffer(record, buffer, 0))
			->first_with_room = to;
		GenericXLogFinish(record);
	}
	UnlockReleaseBuffer(buffer);
}

void
cknn_chain_hint_at_tail(CknnPages *pages, CknnPageKind kind, BlockNumber first)
{
	BlockNumber tail = first;
	PGAlignedBlock page;

	for (BlockNumber next = first; cknn_chain_read(pages, kind, &next, &page);)
		if (BlockNumberIsValid(next))
			tail = next;
	if (tail != first)
		cknn_chain_set_hint(pages, kind, first, NULL, tail);
}

static const CknnPageKind meta_kind = {META_ITEM_NBYTES};

/*
 * Connections that were open when the new files were installed still have the old
 * library, so nothing takes a format that it cannot read until the extension's update.
 */
uint32
cknn_meta_writable_format(void)
{
	return strcmp(cknn_installed_version(), "0.1.0") == 0 ? 1 : CKNN_INDEX_FORMAT;
}

static void
fill_metapage(Page page, CknnMeta meta)
{
	memcpy(cknn_page_item(page, 0), &meta, sizeof(CknnMeta));
	cknn_page_set_nitems(page, META_NITEMS);
}

void
cknn_meta_create(Relation index, ForkNumber fork, const CknnMeta *meta)
{
	CknnPages pages = {index, .fork = fork};
	PGAlignedBlock page;

	cknn_page_init(&pages, page.data, meta_kind);
	fill_metapage(page.data, *meta);
	if (cknn_page_write(&pages, page.data) != CKNN_META_BLOCK)
		elog(ERROR, "index \"%s\" already contains data",
			 RelationGetRelationName(index));
}

static bool
meta_is_in_range(const CknnMeta *meta)
{
	return meta->ndims >= 0 && meta->ndims <= CKNN_MAX_INDEX_DIMS &&
		   meta->nclusters >= 0 && meta->nclusters <= CKNN_MAX_CLUSTERS &&
		   (meta->ndims == 0) == (meta->nclusters == 0) && meta->ncomponents >= 0 &&
		   meta->ncomponents <= Min(meta->ndims, CKNN_MAX_SQ4_COMPONENTS) &&
		   meta->npacked >= 0 &&
		   (meta->npacked == 0 ||
			(meta->nclusters > 0 && meta->scale > 0x1p-200 && meta->scale < 0x1p200 &&
			 meta->rotation_error >= 0 && meta->rotation_error < 1));
}

static Buffer
lock_and_read_meta(Relation index, Snapshot snapshot, int mode, CknnMeta *meta)
{
	Buffer buffer = cknn_page_lock(&(CknnPages){index, .snapshot = snapshot},
								   CKNN_META_BLOCK, mode, meta_kind);
	Page page = BufferGetPage(buffer);

	*meta = (CknnMeta){0};
	memcpy(meta, cknn_page_item(page, 0),
		   Min(sizeof(CknnMeta), META_ITEM_NBYTES * cknn_page_nitems(page)));
	if (meta->format < 1 || meta->format > CKNN_INDEX_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("index \"%s\" has unknown format %u",
					   RelationGetRelationName(index), meta->format),
				errhint("Install the version of cknn that wrote it, or REINDEX it."));
	if (!meta_is_in_range(meta))
		cknn_report_corruption(index, "The metapage's sizes are out of range.");
	return buffer;
}

CknnMeta
cknn_meta_read(Relation index, Snapshot snapshot)
{
	CknnMeta meta;

	UnlockReleaseBuffer(lock_and_read_meta(index, snapshot, BUFFER_LOCK_SHARE, &meta));
	return meta;
}

Buffer
cknn_meta_lock(Relation index, CknnMeta *meta)
{
	return lock_and_read_meta(index, NULL, BUFFER_LOCK_EXCLUSIVE, meta);
}

void
cknn_meta_write(Relation index, Buffer buffer, CknnMeta meta)
{
	GenericXLogState *record = GenericXLogStart(index);

	meta.is_incomplete |=
		((CknnMeta *) cknn_page_item(BufferGetPage(buffer), 0))->is_incomplete;
	fill_metapage(GenericXLogRegisterBuffer(record, buffer, 0), meta);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
}

double
cknn_meta_estimate_rows(Relation index, const CknnMeta *meta)
{
	double nfitting = (double) RelationGetNumberOfBlocks(index) *
					  cknn_page_capacity(cknn_entry_nbytes(meta));

	return meta->npacked > 0 ? Max((double) meta->npacked, nfitting / MAX_SPREAD)
							 : nfitting;
}

/* With its epoch, an id can be compared however old it gets. */
uint64
cknn_meta_horizon(TransactionId xid)
{
	FullTransactionId next = ReadNextFullTransactionId();

	return U64FromFullTransactionId(next) +
		   (int32) (xid - XidFromFullTransactionId(next));
}

bool
cknn_meta_serves(const CknnMeta *meta, Snapshot snapshot)
{
	return !meta->is_incomplete && (!snapshot->takenDuringRecovery ||
									cknn_meta_horizon(snapshot->xmin) >= meta->horizon);
}

/*
 * This locks the index as a database object.  The server locks relations by another
 * kind of tag, so none of its locks conflict with this one.
 */
void
cknn_inserts_lock(Relation index, LOCKMODE mode)
{
	LockDatabaseObject(RelationRelationId, RelationGetRelid(index), 0, mode);
}

void
cknn_inserts_unlock(Relation index, LOCKMODE mode)
{
	UnlockDatabaseObject(RelationRelationId, RelationGetRelid(index), 0, mode);
}
