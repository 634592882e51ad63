/*
 * fallback.c
 *		Finishing an index scan by reading the table from end to end.
 *
 * A scan comes here when its bounds are too weak to spare it many random fetches, or
 * when it runs out of memory.  It then does what a sequential scan and a sort would.
 *
 * We are not told how many rows the executor wants, and a full sort costs several times
 * as much as keeping the nearest few.  So a first pass keeps a few, and only if those
 * are used up does a second pass sort the rest.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/tuplesort.h"

#include "index/fallback.h"

/*
 * The first pass keeps one row in this many, but at least MIN_FIRST_ROWS if they fit.
 */
#define FIRST_SHARE 32
#define MIN_FIRST_ROWS 256

/* More than a sort needs for a row with a few distances */
#define SORTED_ROW_NBYTES 128

struct CknnFallback
{
	const CknnOrder *order;
	CknnTidList returned;
	Size max_nbytes;
	double *distances;

	/* A sorted row has a distance for each query, and then its tid. */
	TupleTableSlot *input;
	TupleTableSlot *output;
	Tuplesortstate *sort;
	int64 nsorted; /* rows that this pass has given to the sort */
	int64 nleft;   /* of those, how many it has yet to return */
	bool is_last_pass;
};

static double
estimate_rows(const CknnOrder *order)
{
	Relation index = order->desc->indexRelation;
	CknnMeta meta = cknn_meta_read(index, NULL);

	return cknn_meta_estimate_rows(index, &meta);
}

/* The table's pages count too, since a partial index may hold few of its rows. */
double
cknn_fallback_ns(const CknnOrder *order)
{
	double row_ns =
		cknn_sequential_row_ns(order->space.ndims) + order->budget->vector_ns;
	double npages = RelationGetNumberOfBlocks(order->desc->heapRelation);

	return Max(estimate_rows(order) * row_ns, npages * CKNN_SEQUENTIAL_PAGE_NS);
}

CknnFallback *
cknn_fallback_begin(const CknnOrder *order, CknnTidList returned, Size max_nbytes)
{
	TupleDesc columns = CreateTemplateTupleDesc(order->nqueries + 1);
	CknnFallback *fallback = palloc(sizeof(CknnFallback));

	for (int i = 0; i <= order->nqueries; i++)
		TupleDescInitEntry(columns, (AttrNumber) (i + 1), NULL,
						   i < order->nqueries ? FLOAT8OID : TIDOID, -1, 0);
	*fallback = (CknnFallback){
		.order = order,
		.returned = returned,
		.max_nbytes = max_nbytes,
		.distances = palloc(sizeof(double) * order->nqueries),
		.input = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual),
		.output = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple)};
	return fallback;
}

static void
sort_row(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool is_alive,
		 void *arg)
{
	CknnFallback *fallback = arg;
	int nqueries = fallback->order->nqueries;
	TupleTableSlot *slot = fallback->input;
	CknnVector *vector = NULL;

	if (cknn_tid_list_had(&fallback->returned, *tid))
		return;
	if (!nulls[0])
		vector = cknn_vector_from_datum(values[0]);
	cknn_order_measure(fallback->order, vector, fallback->distances);
	if (vector != NULL && PointerGetDatum(vector) != values[0])
		pfree(vector);

	ExecClearTuple(slot);
	for (int i = 0; i < nqueries; i++)
		slot->tts_values[i] = Float8GetDatum(fallback->distances[i]);
	slot->tts_values[nqueries] = PointerGetDatum(tid);
	memset(slot->tts_isnull, false, sizeof(bool) * (nqueries + 1));
	tuplesort_puttupleslot(fallback->sort, ExecStoreVirtualTuple(slot));
	fallback->nsorted++;
}

/*
 * Charges the budget for the whole pass first, and returns false if that overruns it.
 */
static bool
make_pass(CknnFallback *fallback)
{
	const CknnOrder *order = fallback->order;
	IndexScanDesc desc = order->desc;
	int nkeys = order->nqueries;
	AttrNumber *keys = palloc(sizeof(AttrNumber) * nkeys);
	Oid *operators = palloc(sizeof(Oid) * nkeys);
	Oid *collations = palloc0(sizeof(Oid) * nkeys);
	bool *nulls_first = palloc0(sizeof(bool) * nkeys);
	int64 bound = PG_INT64_MAX;
	IndexInfo *info;

	/* A bounded sort holds twice its bound before it starts to discard. */
	if (fallback->sort == NULL)
	{
		double wanted = estimate_rows(order) / FIRST_SHARE;

		bound = (int64) Min(Max(wanted, MIN_FIRST_ROWS),
							(double) fallback->max_nbytes / SORTED_ROW_NBYTES / 2);
	}
	order->budget->spent_ns += cknn_fallback_ns(order);
	if (cknn_index_budget_overruns(order->budget))
		return false;

	cknn_fallback_end(fallback);
	for (int i = 0; i < nkeys; i++)
	{
		keys[i] = (AttrNumber) (i + 1);
		operators[i] = Float8LessOperator;
	}
	fallback->sort = tuplesort_begin_heap(
		fallback->input->tts_tupleDescriptor, nkeys, keys, operators, collations,
		nulls_first, (int) (fallback->max_nbytes / 1024), NULL, TUPLESORT_ALLOWBOUNDED);
	if (bound < PG_INT64_MAX)
		tuplesort_set_bound(fallback->sort, bound);
	fallback->nsorted = 0;
	cknn_tid_list_sort(&fallback->returned);

	/*
	 * Read the table as a concurrent index build does.  That applies the scan's
	 * snapshot and the index's expression and predicate, and names each row by the root
	 * of its HOT chain, as the index does and the executor expects.
	 */
	info = BuildIndexInfo(desc->indexRelation);
	info->ii_Concurrent = true;
	table_index_build_scan(desc->heapRelation, desc->indexRelation, info, true, false,
						   sort_row, fallback,
						   table_beginscan_strat(desc->heapRelation, desc->xs_snapshot,
												 0, NULL, true, true));

	tuplesort_performsort(fallback->sort);
	fallback->nleft = Min(fallback->nsorted, bound);
	fallback->is_last_pass = fallback->nsorted <= bound;
	return true;
}

bool
cknn_fallback_next(CknnFallback *fallback)
{
	int nqueries = fallback->order->nqueries;
	TupleTableSlot *slot = fallback->output;
	ItemPointerData tid;

	while (fallback->nleft == 0)
		if (fallback->is_last_pass || !make_pass(fallback))
			return false;
	if (!tuplesort_gettupleslot(fallback->sort, true, false, slot, NULL))
		elog(ERROR, "sort of a table's rows ended too soon");
	fallback->nleft--;

	slot_getallattrs(slot);
	for (int i = 0; i < nqueries; i++)
		fallback->distances[i] = DatumGetFloat8(slot->tts_values[i]);
	tid = *(ItemPointer) DatumGetPointer(slot->tts_values[nqueries]);
	if (!fallback->is_last_pass)
		cknn_tid_list_add(&fallback->returned, tid);
	cknn_order_return(fallback->order, tid, fallback->distances);
	return true;
}

/* Closes the sort's files.  The rest goes with the memory context. */
void
cknn_fallback_end(CknnFallback *fallback)
{
	ExecClearTuple(fallback->output);
	if (fallback->sort != NULL)
		tuplesort_end(fallback->sort);
}
