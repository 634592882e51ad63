/*
 * meta.c
 *		The metapage, which describes the current generation.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/transam.h"
#include "storage/lmgr.h"

#include "index/meta.h"
#include "pg/catalog.h"
#include "quantize/sq4.h"

/*
 * The page's items have the size of format 1's whole record, so that an older cknn
 * accepts the page and can report its unknown format number.
 */
#define ITEM_NBYTES offsetof(CknnMeta, generation)
#define NITEMS ((sizeof(CknnMeta) + ITEM_NBYTES - 1) / ITEM_NBYTES)

/* Prefixes and free pages can make an index this many times the size of its entries. */
#define MAX_SPREAD 3

static const CknnPageKind meta_kind = {ITEM_NBYTES};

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
fill_page(Page page, CknnMeta meta)
{
	memcpy(cknn_page_item(page, 0), &meta, sizeof(CknnMeta));
	cknn_page_set_nitems(page, NITEMS);
}

void
cknn_meta_create(Relation index, ForkNumber fork, const CknnMeta *meta)
{
	CknnPages pages = {index, .fork = fork};
	PGAlignedBlock page;

	cknn_page_init(&pages, page.data, meta_kind);
	fill_page(page.data, *meta);
	if (cknn_page_write(&pages, page.data) != CKNN_META_BLOCK)
		elog(ERROR, "index \"%s\" already contains data",
			 RelationGetRelationName(index));
}

static bool
is_in_range(const CknnMeta *meta)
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
lock_and_read(Relation index, Snapshot snapshot, int mode, CknnMeta *meta)
{
	Buffer buffer = cknn_page_lock(&(CknnPages){index, .snapshot = snapshot},
								   CKNN_META_BLOCK, mode, meta_kind);
	Page page = BufferGetPage(buffer);

	*meta = (CknnMeta){0};
	memcpy(meta, cknn_page_item(page, 0),
		   Min(sizeof(CknnMeta), ITEM_NBYTES * cknn_page_nitems(page)));
	if (meta->format < 1 || meta->format > CKNN_INDEX_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("index \"%s\" has unknown format %u",
					   RelationGetRelationName(index), meta->format),
				errhint("Install the version of cknn that wrote it, or REINDEX it."));
	if (!is_in_range(meta))
		cknn_report_corruption(index, "The metapage's sizes are out of range.");
	return buffer;
}

CknnMeta
cknn_meta_read(Relation index, Snapshot snapshot)
{
	CknnMeta meta;

	UnlockReleaseBuffer(lock_and_read(index, snapshot, BUFFER_LOCK_SHARE, &meta));
	return meta;
}

Buffer
cknn_meta_lock(Relation index, CknnMeta *meta)
{
	return lock_and_read(index, NULL, BUFFER_LOCK_EXCLUSIVE, meta);
}

void
cknn_meta_write(Relation index, Buffer buffer, CknnMeta meta)
{
	GenericXLogState *record = GenericXLogStart(index);

	fill_page(GenericXLogRegisterBuffer(record, buffer, 0), meta);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
}

double
cknn_meta_estimate_rows(Relation index, const CknnMeta *meta)
{
	double nfitting = (double) RelationGetNumberOfBlocks(index) *
					  cknn_page_capacity(cknn_entry_nbytes(meta->ndims));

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
	return !snapshot->takenDuringRecovery ||
		   cknn_meta_horizon(snapshot->xmin) >= meta->horizon;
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
