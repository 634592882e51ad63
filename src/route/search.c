/*
 * search.c
 *		Finding the neighbors of one query, or of a table of them.
 *
 * A batch is searched in blocks that fit in memory.  Of cknn.work_mem, a quarter goes
 * to the spool, half to the block, and an eighth to the scan's tile.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "core/scan.h"
#include "route/route.h"
#include "route/search.h"
#include "search/operand.h"
#include "search/refine.h"
#include "search/request.h"
#include "search/spool.h"
#include "server/guc.h"
#include "server/progress.h"

/* Keeps the aggregate's result well within what a bytea can hold */
#define MAX_BLOCK_NBYTES ((Size) 512 * 1024 * 1024)

/* How often the leader copies each process's result on its way to the merge */
#define RESULT_COPIES 3

typedef struct Batch
{
	CknnPredictor *predictor;
	bool leave_one_out;
	int64 nqueries;
	int k;
	int nhits;		   /* to find: k or the candidates, and the query's own row */
	int capacity;	   /* queries in a block */
	int row_budget_kb; /* see CknnRequest */
	CknnReceiveQuery receive;
	void *arg;
	CknnStats stats;
	MemoryContext query_context;
} Batch;

void
cknn_search_one(MemoryContext call_context, CknnPredictor *predictor, CknnQuery *query,
				int k)
{
	CknnStats stats;
	CknnBlock block = {.predictor = predictor,
					   .queries = query,
					   .count = 1,
					   .k = Max(k, predictor->model->candidates),
					   .call_nqueries = 1,
					   .call_context = call_context,
					   .stats = &stats};

	cknn_stats_begin(&stats);
	cknn_route_search(&block);
	Assert(block.count == 0);
	if (predictor->model->candidates > 0)
		cknn_refine(predictor, query, 1, k, &stats);
	cknn_stats_end(&stats);
}

static void
size_blocks(Batch *batch, const CknnSpool *spool)
{
	const CknnRowType *type = &batch->predictor->row_type;
	Size budget = Min(cknn_work_mem_nbytes() / 2, MAX_BLOCK_NBYTES);
	Size ncopies = RESULT_COPIES *
				   (Min(max_parallel_workers_per_gather, max_worker_processes) + 1);
	const CknnModel *model = batch->predictor->model;
	int ndims = model->candidates > 0 ? cknn_transform_output_dims(&model->transform)
									  : spool->ndims;
	Size vector_nbytes = sizeof(float) * Max(ndims, 1);
	Size row_nbytes = sizeof(CknnTrainingRow);
	Size query_nbytes;
	Size capacity;

	for (int i = 0; i < type->nfields; i++)
		row_nbytes +=
			sizeof(Datum) + (type->fields[i].by_value
								 ? 0
								 : MAXALIGN(get_typavgwidth(type->fields[i].type, -1)));

	/* A query's id is taken to be as wide as a row. */
	query_nbytes = sizeof(float) * spool->ndims + 2 * vector_nbytes +
				   cknn_scan_query_nbytes(ndims, batch->nhits) + sizeof(CknnQuery) +
				   2 * row_nbytes +
				   ncopies * batch->nhits * (sizeof(CknnHit) + row_nbytes);
	query_nbytes += (Size) 3 * spool->noperands * CKNN_OPERAND_VALUE_NBYTES;
	capacity = Min(budget / query_nbytes,
				   (CKNN_MAX_REQUEST_NBYTES - sizeof(CknnRequest)) / vector_nbytes);
	batch->capacity = (int) Max(Min(capacity, (Size) spool->count), 1);
	batch->row_budget_kb = (int) (budget / ncopies / 1024) + 1;
}

/*
 * Its own row is among a query's hits, unless enough duplicates with smaller ids are.
 */
static void
leave_out(const Batch *batch, CknnQuery *query)
{
	const CknnKey *id = &batch->predictor->row_type.id;
	CknnNeighbors *neighbors = &query->neighbors;

	for (int i = 0; i < neighbors->count; i++)
		if (cknn_key_compare(id, cknn_row_values(neighbors->hits[i].row), query->id) ==
			0)
		{
			memmove(&neighbors->hits[i], &neighbors->hits[i + 1],
					sizeof(CknnHit) * (--neighbors->count - i));
			break;
		}
	neighbors->count = Min(neighbors->count, batch->nhits - 1);
}

static void
deliver(Batch *batch, CknnQuery *queries, int count)
{
	for (int i = 0; batch->leave_one_out && i < count; i++)
		leave_out(batch, &queries[i]);
	if (batch->predictor->model->candidates > 0)
		cknn_refine(batch->predictor, queries, count, batch->k, &batch->stats);

	MemoryContextSwitchTo(batch->query_context);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		batch->receive(&queries[i], batch->arg);
		cknn_progress_advance(1);
		MemoryContextReset(batch->query_context);
	}
}

/* Returns false if the queries proved too many. */
static bool
search_piece(Batch *batch, CknnQuery *queries, int count)
{
	CknnBlock block = {.predictor = batch->predictor,
					   .queries = queries,
					   .count = count,
					   .k = batch->nhits,
					   .call_nqueries = batch->nqueries,
					   .row_budget_kb = batch->row_budget_kb,
					   .stats = &batch->stats};

	return cknn_route_search(&block);
}

/* The same, in the order that lets a scan skip most of the pairs that do not match */
static bool
search_piece_by_operands(Batch *batch, CknnQuery *queries, int count)
{
	const int *order = cknn_query_order(batch->predictor, queries, count);
	CknnQuery *sorted = palloc(sizeof(CknnQuery) * count);

	for (int i = 0; i < count; i++)
		sorted[i] = queries[order[i]];
	if (!search_piece(batch, sorted, count))
		return false;
	for (int i = 0; i < count; i++)
		queries[order[i]].neighbors = sorted[i].neighbors;
	return true;
}

/*
 * If ids, targets or operands prove wider than was guessed, blocks are halved from
 * then on.
 */
static void
search_queries(Batch *batch, CknnQuery *queries, int count)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn hits",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = CurrentMemoryContext;

	for (int done = 0; done < count;)
	{
		int npiece = Min(count - done, batch->capacity);

		MemoryContextSwitchTo(context);
		if (batch->predictor->model->match != NIL
				? search_piece_by_operands(batch, queries + done, npiece)
				: search_piece(batch, queries + done, npiece))
		{
			deliver(batch, queries + done, npiece);
			done += npiece;
		}
		else
		{
			Assert(npiece > 1);
			batch->capacity = npiece / 2;
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
}

/* Returns false if there were no queries left. */
static bool
run_next_block(Batch *batch, CknnSpool *spool)
{
	CknnQuery *queries = palloc(sizeof(CknnQuery) * batch->capacity);
	int count = 0;

	while (count < batch->capacity &&
		   (count == 0 || MemoryContextMemAllocated(CurrentMemoryContext, false) <
							  cknn_work_mem_nbytes() / 2) &&
		   cknn_spool_next(spool, &queries[count]))
		count++;
	search_queries(batch, queries, count);
	return count > 0;
}

void
cknn_search_batch(CknnPredictor *predictor, const CknnQueries *queries, int k,
				  CknnReceiveQuery receive, void *arg)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn batch",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext block_context =
		GenerationContextCreate(context, "cknn block", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Batch batch = {.predictor = predictor, .receive = receive, .arg = arg};
	CknnProgress progress;
	CknnSpool *spool;

	cknn_stats_begin(&batch.stats);
	batch.leave_one_out = !OidIsValid(queries->relid);
	batch.k = k;
	batch.nhits = Max(k, predictor->model->candidates) + batch.leave_one_out;
	batch.query_context =
		AllocSetContextCreate(context, "cknn query", ALLOCSET_DEFAULT_SIZES);
	spool =
		cknn_spool_fill(predictor, queries, cknn_work_mem_nbytes() / 4, &batch.stats);
	batch.nqueries = spool->count;
	size_blocks(&batch, spool);

	MemoryContextSwitchTo(block_context);
	cknn_progress_begin(&progress, predictor->model->relid, "queries answered",
						spool->count);
	while (run_next_block(&batch, spool))
		MemoryContextReset(block_context);
	cknn_progress_end(&progress);

	cknn_spool_end(spool);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	cknn_stats_end(&batch.stats);
}
