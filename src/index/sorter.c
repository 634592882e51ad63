/*
 * sorter.c
 *		Records, sorted by their bytes.
 *
 * They are sorted as tuples, since PostgreSQL 18's sort of datums does not count their
 * bytes against its budget.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/tuplesort.h"

#include "index/sorter.h"
#include "pg/compat.h"

struct CknnSorter
{
	Tuplesortstate *sort;
	TupleTableSlot *in;
	TupleTableSlot *out; /* NULL until the records are sorted */
	bool is_shared;
};

CknnSorter *
cknn_sorter_begin(int budget_kb, SortCoordinate coordinate)
{
	CknnSorter *sorter = palloc(sizeof(CknnSorter));
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, BYTEAOID, -1, 0);
	*sorter = (CknnSorter){
		tuplesort_begin_heap(desc, 1, &(AttrNumber){1}, &(Oid){ByteaLessOperator},
							 &(Oid){InvalidOid}, &(bool){false}, Max(budget_kb, 64),
							 coordinate, TUPLESORT_NONE),
		MakeSingleTupleTableSlot(desc, &TTSOpsVirtual),
		.is_shared = coordinate != NULL && coordinate->isWorker};
	return sorter;
}

void
cknn_sorter_put(CknnSorter *sorter, void *record, Size nbytes)
{
	TupleTableSlot *slot = ExecClearTuple(sorter->in);

	Assert(sorter->out == NULL);
	SET_VARSIZE(record, nbytes);
	slot->tts_values[0] = PointerGetDatum(record);
	slot->tts_isnull[0] = false;
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
}

void *
cknn_sorter_next(CknnSorter *sorter)
{
	bool isnull;

	if (sorter->out == NULL)
	{
		tuplesort_performsort(sorter->sort);
		sorter->out = MakeSingleTupleTableSlot(sorter->in->tts_tupleDescriptor,
											   &TTSOpsMinimalTuple);
	}
	if (!tuplesort_gettupleslot(sorter->sort, true, false, sorter->out, NULL))
		return NULL;
	return DatumGetByteaPCopy(slot_getattr(sorter->out, 1, &isnull));
}

void
cknn_sorter_end(CknnSorter *sorter)
{
	if (sorter->is_shared)
		tuplesort_performsort(sorter->sort);
	tuplesort_end(sorter->sort);
}
