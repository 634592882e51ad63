/*
 * check.c
 *		cknn_check_index(), which verifies an index against its table.
 *
 * Every page must be in just one chain, or in none.  Every row that a snapshot sees
 * must have just one entry, the same as inserting it would make, in the same chain.
 * Entries and rows are hashed and sorted together, so that memory is bounded.  Writers
 * may go on meanwhile.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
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

#include "index/directory.h"
#include "index/index.h"
#include "index/sorter.h"

/* Those of one tid sort together, entries first. */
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
	Snapshot snapshot;
	Tuplesortstate *sort;
	MemoryContext row_context;
} Check;

static void
put_record(Check *check, const CknnRowEntry *made, bool is_row)
{
	uint32 hash = (uint32) hash_bytes_extended((const unsigned char *) made->entry,
											   (int) made->nbytes, made->head);

	cknn_sorter_put(check->sort, &(Record){0, made->entry->tid, is_row, hash},
					sizeof(Record));
}

static void
read_chain(Check *check, BlockNumber head, Size entry_nbytes, Bitmapset **seen)
{
	BlockNumber hint = InvalidBlockNumber;
	PGAlignedBlock page;

	for (BlockNumber block = head; BlockNumberIsValid(block);
		 block = cknn_page_opaque(page.data)->next)
	{
		Buffer buffer =
			cknn_page_lock(check->index, block, BUFFER_LOCK_SHARE, entry_nbytes, NULL);

		TestForOldSnapshot(check->snapshot, check->index, BufferGetPage(buffer));
		memcpy(page.data, BufferGetPage(buffer), BLCKSZ);
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
		if (bms_is_member((int) block, *seen))
			cknn_report_corruption(check->index,
								   psprintf("Block %u is linked to twice.", block));
		*seen = bms_add_member(*seen, (int) block);
		if (block == head)
			hint = cknn_page_opaque(page.data)->first_with_room;
		if (block == hint)
			hint = InvalidBlockNumber;

		for (int i = 0; i < cknn_page_nitems(page.data); i++)
		{
			CknnRowEntry found = {cknn_page_item(page.data, i), entry_nbytes, head};

			if (!ItemPointerIsValid(&found.entry->tid))
				cknn_report_corruption(
					check->index, psprintf("Block %u has an entry for no row.", block));
			put_record(check, &found, false);
		}
	}
	if (BlockNumberIsValid(hint))
		cknn_report_corruption(
			check->index, psprintf("Block %u sends new rows to another chain.", head));
}

static void
read_entries(Check *check)
{
	const CknnDirectory *directory = cknn_directory_get(check->index);
	CknnMeta meta = directory->meta;
	BlockNumber *heads = cknn_directory_copy_heads(directory);
	Bitmapset *seen = NULL;

	for (int chain = 0; chain <= meta.nclusters; chain++)
		read_chain(check, heads[chain], cknn_chain_entry_nbytes(&meta, chain), &seen);
}

static void
read_row(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool is_alive,
		 void *arg)
{
	Check *check = arg;
	MemoryContext caller = MemoryContextSwitchTo(check->row_context);
	CknnRowEntry made = cknn_entry_make(
		index, tid, nulls[0] ? NULL : cknn_vector_from_datum(values[0]));

	put_record(check, &made, true);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(check->row_context);
}

/* VACUUM can give a dead row's tid to a new row as we read, but neither is visible. */
static void
compare(Check *check)
{
	Record last = {0};
	int nentries = 0;
	Record *record;

	tuplesort_performsort(check->sort);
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
 * The snapshot is older than the reading of the entries, so its rows are all among
 * them.
 */
static void
check_index(Relation heap, Relation index)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	IndexInfo *info = BuildIndexInfo(index);
	Check check = {index, snapshot, cknn_sorter_begin(maintenance_work_mem),
				   AllocSetContextCreate(CurrentMemoryContext, "cknn check",
										 ALLOCSET_DEFAULT_SIZES)};

	if (IsolationUsesXactSnapshot() && index->rd_index->indcheckxmin &&
		!TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
							   snapshot->xmin))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("index \"%s\" is newer than this transaction's snapshot",
					   RelationGetRelationName(index)));
	cknn_directory_forget(index);
	read_entries(&check);

	/* A concurrent build's scan is the kind that uses an MVCC snapshot. */
	info->ii_Concurrent = true;
	table_index_build_scan(heap, index, info, true, false, read_row, &check,
						   table_beginscan_strat(heap, snapshot, 0, NULL, true, true));
	compare(&check);

	tuplesort_end(check.sort);
	MemoryContextDelete(check.row_context);
	UnregisterSnapshot(snapshot);
}

/* An index's expression is its owner's code, so it runs as that role. */
static void
check_as_owner(Relation heap, Relation index)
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
	if (index->rd_rel->relkind == RELKIND_INDEX)
		check_as_owner(heap, index);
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
