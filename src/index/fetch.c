/*
 * fetch.c
 *		From an index's entry to its row's vector.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "index/fetch.h"
#include "pg/compat.h"

struct CknnFetcher
{
	Relation table;
	Snapshot snapshot;
	IndexFetchTableData *fetch;
	TupleTableSlot *slot;
	IndexInfo *info;
	EState *estate; /* for the index's expression */
};

/* Whether the snapshot sees every chunk of each TOASTed value in the slot */
static bool
toast_is_whole(TupleTableSlot *slot, Snapshot snapshot)
{
	slot_getallattrs(slot);
	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		struct varatt_external pointer;
		Relation toast;
		ScanKeyData key;
		SysScanDesc scan;
		int64 nbytes = 0;

		if (slot->tts_isnull[i] ||
			TupleDescAttr(slot->tts_tupleDescriptor, i)->attlen != -1 ||
			!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(slot->tts_values[i])))
			continue;
		VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(slot->tts_values[i]));
		toast = table_open(pointer.va_toastrelid, AccessShareLock);
		ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(pointer.va_valueid));
		scan = systable_beginscan(
			toast, toast_get_valid_index(pointer.va_toastrelid, AccessShareLock), true,
			snapshot, 1, &key);
		while (systable_getnext(scan) != NULL)
			nbytes += TOAST_MAX_CHUNK_SIZE;
		systable_endscan(scan);
		table_close(toast, AccessShareLock);
		if (nbytes < VARATT_EXTERNAL_GET_EXTSIZE(pointer))
			return false;
	}
	return true;
}

CknnFetcher *
cknn_fetcher_begin(Relation table, Relation index, Snapshot snapshot)
{
	CknnFetcher *fetcher = palloc(sizeof(CknnFetcher));

	*fetcher = (CknnFetcher){table,
							 snapshot,
							 table_index_fetch_begin(table),
							 table_slot_create(table, NULL),
							 BuildIndexInfo(index),
							 CreateExecutorState()};
	GetPerTupleExprContext(fetcher->estate)->ecxt_scantuple = fetcher->slot;
	return fetcher;
}

/*
 * Pruning removes a row without touching the index, and a fetch by tid does not test
 * the table's page as a sequential scan does.  The page still exists, since VACUUM does
 * not truncate tables under old_snapshot_threshold.
 */
void
cknn_fetcher_check_snapshot(const CknnFetcher *fetcher, ItemPointerData tid)
{
	Relation table = fetcher->table;
	Buffer buffer;

	if (!cknn_snapshots_can_expire() || table->rd_tableam != GetHeapamTableAmRoutine())
		return;
	buffer = ReadBuffer(table, ItemPointerGetBlockNumber(&tid));
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	TestForOldSnapshot(fetcher->snapshot, table, BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
}

TupleTableSlot *
cknn_fetcher_find(CknnFetcher *fetcher, ItemPointerData tid)
{
	bool call_again = false;

	if (table_index_fetch_tuple(fetcher->fetch, &tid, fetcher->snapshot, fetcher->slot,
								&call_again, NULL))
		return fetcher->slot;
	cknn_fetcher_check_snapshot(fetcher, tid);
	return NULL;
}

/*
 * In a HOT chain that is older than the index, only the last versions have the value
 * that was indexed.  The fetch's pin keeps the last from being pruned meanwhile.
 */
static bool
find_last_version(CknnFetcher *fetcher, ItemPointerData tid, Snapshot undead)
{
	ItemPointerData last;
	bool call_again = false;

	ItemPointerSetInvalid(&last);
	do
	{
		if (table_index_fetch_tuple(fetcher->fetch, &tid, undead, fetcher->slot,
									&call_again, NULL))
			last = tid;
	} while (call_again);
	return ItemPointerIsValid(&last) &&
		   table_tuple_fetch_row_version(fetcher->table, &last, SnapshotAny,
										 fetcher->slot);
}

/*
 * Other backends ignore VACUUM's snapshot when they prune.  So a row that is not live
 * is judged by a fresh horizon, just before its value is read.  A standby's feedback
 * can move that horizon backward.
 *
 * A version can seem recently dead when a later one is dead.  No snapshot sees it then,
 * and the TOASTed values that the two shared may have been removed.
 */
bool
cknn_fetcher_find_undead(CknnFetcher *fetcher, ItemPointerData tid,
						 TransactionId *horizon)
{
	SnapshotData undead = {0};
	TransactionId later;

	InitNonVacuumableSnapshot(undead, GlobalVisTestFor(fetcher->table));
	if (find_last_version(fetcher, tid, &undead) &&
		table_tuple_satisfies_snapshot(fetcher->table, fetcher->slot, SnapshotSelf))
		return true;
	*horizon = GetOldestNonRemovableTransactionId(fetcher->table);
	if (find_last_version(fetcher, tid, &undead) &&
		toast_is_whole(fetcher->slot, &undead))
		return true;
	later = GetOldestNonRemovableTransactionId(fetcher->table);
	if (TransactionIdFollows(later, *horizon))
		*horizon = later;
	return false;
}

const CknnVector *
cknn_fetcher_vector(CknnFetcher *fetcher, CknnKeyReader *reader)
{
	Datum key;
	bool isnull;
	MemoryContext caller;
	const CknnVector *vector;

	ResetPerTupleExprContext(fetcher->estate);
	FormIndexDatum(fetcher->info, fetcher->slot, fetcher->estate, &key, &isnull);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(fetcher->estate));
	vector = cknn_key_read(reader, key, isnull);
	MemoryContextSwitchTo(caller);
	return vector;
}

void
cknn_fetcher_end(CknnFetcher *fetcher)
{
	FreeExecutorState(fetcher->estate);
	ExecDropSingleTupleTableSlot(fetcher->slot);
	table_index_fetch_end(fetcher->fetch);
}

/*
 * Reads the table as a concurrent index build does.  That applies the snapshot and the
 * index's expression and predicate, and names each row by the root of its HOT chain, as
 * the index does and the executor expects.
 */
void
cknn_fetch_all(Relation table, Relation index, Snapshot snapshot,
			   IndexBuildCallback receive, void *arg)
{
	IndexInfo *info = BuildIndexInfo(index);

	info->ii_Concurrent = true;
	table_index_build_scan(table, index, info, true, false, receive, arg,
						   table_beginscan_strat(table, snapshot, 0, NULL, true, true));
}
