/*
 * fetch.c
 *		From an index's entry to its row's vector.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "index/fetch.h"
#include "server/compat.h"

struct CknnFetcher
{
	IndexScanDesc desc;
	IndexFetchTableData *table;
	TupleTableSlot *slot;
	IndexInfo *info;
	EState *estate; /* for the index's expression */
};

CknnFetcher *
cknn_fetcher_begin(IndexScanDesc desc)
{
	CknnFetcher *fetcher = palloc(sizeof(CknnFetcher));

	*fetcher =
		(CknnFetcher){desc, table_index_fetch_begin(desc->heapRelation),
					  table_slot_create(desc->heapRelation, NULL),
					  BuildIndexInfo(desc->indexRelation), CreateExecutorState()};
	GetPerTupleExprContext(fetcher->estate)->ecxt_scantuple = fetcher->slot;
	return fetcher;
}

/*
 * Pruning removes a row without touching the index, and a fetch by tid does not test
 * the table's page as a sequential scan does.  The page still exists, since VACUUM does
 * not truncate tables under that setting.
 */
void
cknn_fetcher_check_snapshot(const CknnFetcher *fetcher, ItemPointerData tid)
{
	Relation table = fetcher->desc->heapRelation;
	Buffer buffer;

	if (!cknn_snapshots_can_expire() || table->rd_tableam != GetHeapamTableAmRoutine())
		return;
	buffer = ReadBuffer(table, ItemPointerGetBlockNumber(&tid));
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	TestForOldSnapshot(fetcher->desc->xs_snapshot, table, BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
}

const CknnVector *
cknn_fetcher_get(CknnFetcher *fetcher, ItemPointerData tid)
{
	const CknnVector *vector = NULL;
	bool call_again = false;
	MemoryContext caller;
	Datum value;
	bool isnull;

	if (!table_index_fetch_tuple(fetcher->table, &tid, fetcher->desc->xs_snapshot,
								 fetcher->slot, &call_again, NULL))
	{
		cknn_fetcher_check_snapshot(fetcher, tid);
		return NULL;
	}
	ResetPerTupleExprContext(fetcher->estate);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(fetcher->estate));
	FormIndexDatum(fetcher->info, fetcher->slot, fetcher->estate, &value, &isnull);
	if (!isnull)
		vector = cknn_vector_from_datum(value);
	MemoryContextSwitchTo(caller);
	return vector;
}

void
cknn_fetcher_end(CknnFetcher *fetcher)
{
	FreeExecutorState(fetcher->estate);
	ExecDropSingleTupleTableSlot(fetcher->slot);
	table_index_fetch_end(fetcher->table);
}
