/*
 * check.c
 *		cknn_check_index(), which verifies an index against its table.
 *
 * No page may be in two chains.  Every row that a snapshot sees must have just one
 * entry, the same as inserting it would make, in the same cluster.  Every prefix must
 * agree with its entry.  Entries and rows are hashed and sorted together, so that
 * memory is bounded.  Writers and VACUUM may go on meanwhile.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/encoder.h"
#include "index/fetch.h"
#include "index/index.h"
#include "index/packed.h"
#include "index/sorter.h"

/* An index entry or a table row.  One tid's records sort together, entries first. */
typedef struct Record
{
	int32 vl_len_;
	ItemPointerData tid;
	uint16 is_row;
	uint32 hash;
} Record;

typedef struct Check
{
	Relation index;
	CknnMeta meta;
	CknnPages pages;
	CknnDirectory *directory;
	CknnSorter *sort;
	CknnEncoder *encoder; /* NULL if there are no clusters */
	CknnKeyReader *reader;
	MemoryContext row_context;
} Check;

static void
put_record(const Check *check, int chain, const CknnEntry *entry, bool is_row)
{
	uint32 hash = (uint32) hash_bytes_extended(
		(const unsigned char *) entry,
		(int) cknn_overflow_kind(&check->meta, chain).item_nbytes, chain);

	cknn_sorter_put(check->sort, &(Record){0, entry->tid, is_row, hash},
					sizeof(Record));
}

static void
check_slice(const Check *check, const CknnSlice *slice, CknnSq4Coder *coder)
{
	const CknnResidual *residuals[CKNN_MAX_SLICE_ROWS];
	const char *block = (const char *) slice->prefixes;

	for (int i = 0; i < slice->count; i++)
	{
		CknnEntry *entry = cknn_slice_entry(slice, i);

		residuals[i] =
			ItemPointerIsValid(&entry->tid) ? cknn_entry_residual(entry) : NULL;
		if (residuals[i] != NULL)
			put_record(check, slice->cluster, entry, false);
	}
	for (int first = 0; first < slice->count; first += CKNN_SQ4_ROWS)
	{
		if (!cknn_sq4_agree(coder, (const CknnSq4Block *) block, residuals + first,
							Min(slice->count - first, CKNN_SQ4_ROWS)))
			cknn_report_corruption(
				check->index,
				psprintf("Cluster %d has a prefix that does not match its entry.",
						 slice->cluster));
		block += cknn_directory_block_nbytes(check->directory);
	}
}

static void
read_packed(Check *check)
{
	const CknnDirectory *directory = check->directory;
	CknnSlice slice = cknn_slice_create(directory);
	CknnSq4Coder *coder = cknn_sq4_coder_create(&directory->clusters.space,
												&directory->frame, CKNN_SQ4_ROWS);

	for (int cluster = 0; cluster < check->meta.nclusters; cluster++)
	{
		double rotated[CKNN_MAX_SQ4_COMPONENTS];

		cknn_rotation_exact(
			&directory->frame.rotation, directory->clusters.space.kernel.routines,
			cknn_clusters_center(&directory->clusters, cluster), rotated);
		for (int i = 0; i < check->meta.ncomponents; i++)
			if (rotated[i] != cknn_directory_rotated_center(directory, cluster)[i])
				cknn_report_corruption(
					check->index,
					psprintf("The two forms of center %d do not match.", cluster));

		for (cknn_slice_rewind(&slice, cluster); cknn_slice_advance(&slice, directory);)
		{
			if (!cknn_slice_read_prefixes(&slice, &check->pages, directory) ||
				!cknn_slice_read_entries(&slice, &check->pages, directory, NULL,
										 slice.count))
				return;
			check_slice(check, &slice, coder);
		}
	}
}

static void
read_chain(Check *check, int chain, BlockNumber first, Bitmapset **seen)
{
	CknnPageKind kind = cknn_overflow_kind(&check->meta, chain);
	BlockNumber hint = InvalidBlockNumber;
	BlockNumber next = first;
	PGAlignedBlock page;

	for (BlockNumber block = first; cknn_chain_read(&check->pages, kind, &next, &page);
		 block = next)
	{
		if (bms_is_member((int) block, *seen))
			cknn_report_corruption(check->index,
								   psprintf("Block %u is linked to twice.", block));
		*seen = bms_add_member(*seen, (int) block);
		if (block == first)
			hint = cknn_page_opaque(page.data)->first_with_room;
		if (block == hint)
			hint = InvalidBlockNumber;

		for (int i = 0; i < cknn_page_nitems(page.data); i++)
		{
			CknnEntry *entry = cknn_page_item(page.data, i);

			if (!ItemPointerIsValid(&entry->tid))
				cknn_report_corruption(
					check->index, psprintf("Block %u has an entry for no row.", block));
			put_record(check, chain, entry, false);
		}
	}
	if (BlockNumberIsValid(hint) && !check->pages.is_outdated)
		cknn_report_corruption(
			check->index, psprintf("Block %u sends new rows to another chain.", first));
}

/* Reads the current generation.  Returns false if it was outdated meanwhile. */
static bool
read_entries(Check *check, Snapshot snapshot)
{
	const CknnMeta *meta = &check->meta;
	Bitmapset *seen = NULL;
	BlockNumber *firsts;

	check->meta = cknn_meta_read(check->index, snapshot);
	check->pages = cknn_meta_pages(check->index, meta);
	check->pages.snapshot = snapshot;
	check->directory = cknn_directory_load(&check->pages, meta);
	if (check->directory == NULL)
		return false;
	if (meta->npacked > 0)
		read_packed(check);
	firsts = cknn_directory_read_overflow(&check->pages, meta);
	for (int chain = 0; chain <= meta->nclusters; chain++)
		read_chain(check, chain, firsts[chain], &seen);
	return !check->pages.is_outdated;
}

/* Takes the entry that inserting a row would make. */
static void
put_row(void *check, int cluster, const CknnEntry *entry, const CknnSq4 *prefix)
{
	put_record(check, cluster, entry, true);
}

static void
read_row(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool is_alive,
		 void *arg)
{
	Check *check = arg;
	MemoryContext caller = MemoryContextSwitchTo(check->row_context);
	const CknnVector *vector = cknn_key_read(check->reader, values[0], nulls[0]);

	if (check->reader->lacks_fit)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot check index \"%s\"", RelationGetRelationName(index)),
				errdetail("Its model's fit cannot be read."));
	if (vector == NULL)
		put_record(check, check->meta.nclusters, &(CknnEntry){*tid}, true);
	else if (check->encoder == NULL)
		cknn_report_corruption(index, "It has no clusters, but the table has vectors.");
	else
	{
		cknn_index_check_vector(index, vector, check->meta.ndims);
		cknn_encoder_add(check->encoder, *tid, vector->values);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(check->row_context);
}

/*
 * Checks that each visible row has exactly one entry, which matches it.  Entries with
 * no visible row are ignored: VACUUM can give a dead row's tid to a new row while we
 * read, so such a tid may have several.
 */
static void
compare(Check *check)
{
	Record last = {0};
	int nentries = 0;
	Record *record;

	while ((record = cknn_sorter_next(check->sort)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (nentries > 0 && !ItemPointerEquals(&record->tid, &last.tid))
			nentries = 0;
		if (record->is_row && (nentries != 1 || record->hash != last.hash))
			cknn_report_corruption(
				check->index,
				psprintf("Row (%u,%u) has %s.", ItemPointerGetBlockNumber(&record->tid),
						 ItemPointerGetOffsetNumber(&record->tid),
						 nentries == 0	? "no entry"
						 : nentries > 1 ? "several entries"
										: "an entry that does not match it"));
		nentries++;
		last = *record;
		pfree(record);
	}
}

/*
 * The snapshot is taken before the entries are read, so every row that it sees must
 * have an entry among them.
 */
static void
check_index(Relation heap, Relation index)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn check",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Check check = {index, .sort = cknn_sorter_begin(maintenance_work_mem / 2, NULL)};

	while (!read_entries(&check, snapshot))
	{
		cknn_sorter_end(check.sort);
		MemoryContextReset(context);
		check.sort = cknn_sorter_begin(maintenance_work_mem / 2, NULL);
	}
	if (check.meta.is_incomplete)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" is incomplete", RelationGetRelationName(index)),
				errdetail("Rows were written while its model's fit could not be read."),
				errhint("Please REINDEX it."));
	if (!cknn_meta_serves(&check.meta, snapshot) ||
		(IsolationUsesXactSnapshot() && index->rd_index->indcheckxmin &&
		 !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								snapshot->xmin)))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("index \"%s\" is newer than this transaction's snapshot",
					   RelationGetRelationName(index)));

	check.reader = cknn_key_reader_create(index, CKNN_KEY_FOR_TABLE, context);
	check.row_context =
		AllocSetContextCreate(context, "cknn check row", ALLOCSET_DEFAULT_SIZES);
	if (check.meta.nclusters > 0)
		check.encoder =
			cknn_encoder_create(check.directory, (Size) maintenance_work_mem * 1024 / 2,
								false, put_row, &check);
	cknn_fetch_all(heap, index, snapshot, read_row, &check);
	if (check.encoder != NULL)
		cknn_encoder_flush(check.encoder);
	compare(&check);

	cknn_sorter_end(check.sort);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	UnregisterSnapshot(snapshot);
}

/* As everywhere, the table is locked before its index. */
static void
check_relation(Oid relid)
{
	Relation heap;
	Relation index;
	ListCell *cell;

	check_stack_depth();
	if (!cknn_is_our_index(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a cknn index",
					   DatumGetCString(
						   DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)))));
	if (!cknn_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX, get_rel_name(relid));
	heap = table_open(IndexGetRelation(relid, false), AccessShareLock);
	index = index_open(relid, AccessShareLock);

	if (!index->rd_index->indisvalid || RELATION_IS_OTHER_TEMP(index) ||
		(RecoveryInProgress() && !RelationIsPermanent(index)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot check index \"%s\"", RelationGetRelationName(index)),
				index->rd_index->indisvalid
					? errdetail("Its contents are not available to this session.")
					: errdetail("The index is not valid."));

	/* An index's expression is its owner's code, so it runs as that role. */
	if (index->rd_rel->relkind == RELKIND_INDEX)
	{
		int nest_level = NewGUCNestLevel();
		Oid user;
		int security;

		GetUserIdAndSecContext(&user, &security);
		SetUserIdAndSecContext(heap->rd_rel->relowner,
							   security | SECURITY_RESTRICTED_OPERATION);
		RestrictSearchPath();
		check_index(heap, index);
		AtEOXact_GUC(false, nest_level);
		SetUserIdAndSecContext(user, security);
	}
	foreach(cell, find_inheritance_children(relid, NoLock))
		check_relation(lfirst_oid(cell));

	index_close(index, AccessShareLock);
	table_close(heap, AccessShareLock);
}

PG_FUNCTION_INFO_V1(cknn_check_index);
Datum
cknn_check_index(PG_FUNCTION_ARGS)
{
	check_relation(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}
