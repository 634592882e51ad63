/*
 * fetch.c
 *		From an index's entry to its row's vector.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "executor/executor.h"

#include "index/fetch.h"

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
		return NULL;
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
