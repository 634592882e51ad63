/*
 * batch.c
 *		Searching for a table of queries, in blocks that fit in memory.
 *
 * Each block costs one scan of the model.  Of cknn.work_mem, a quarter goes to the
 * spool, half to the block, and an eighth to the scan's tile.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "core/scan.h"
#include "search/spool.h"
#include "server/guc.h"

/* Keeps the aggregate's result well within what a bytea can hold */
#define MAX_BLOCK_NBYTES ((Size) 512 * 1024 * 1024)

/* How often the leader copies each process's result on its way to the merge */
#define RESULT_COPIES 3

typedef struct BlockQuery
{
	text *id_text;
	Datum *id;		 /* kept only for leave-one-out */
	bool has_vector; /* and so a place in the request */
} BlockQuery;

typedef struct Batch
{
	CknnPredictor *predictor;
	bool leave_one_out;
	int k;			   /* hits to find, counting the query's own row */
	int capacity;	   /* queries in a block */
	int row_budget_kb; /* see CknnRequest */
	CknnReceiveNeighbors receive;
	void *arg;
	CknnStats stats;
	MemoryContext query_context;
} Batch;

static void
size_blocks(Batch *batch, const CknnSpool *spool)
{
	const CknnRowType *type = &batch->predictor->row_type;
	Size budget = Min(cknn_work_mem_nbytes() / 2, MAX_BLOCK_NBYTES);
	Size ncopies = RESULT_COPIES *
				   (Min(max_parallel_workers_per_gather, max_worker_processes) + 1);
	Size vector_nbytes = sizeof(float) * Max(spool->ndims, 1);
	Size row_nbytes = sizeof(CknnTrainingRow);
	Size query_nbytes;
	Size capacity;

	for (int i = 0; i < type->nfields; i++)
		row_nbytes +=
			sizeof(Datum) + (type->fields[i].by_value
								 ? 0
								 : MAXALIGN(get_typavgwidth(type->fields[i].type, -1)));

	/* A query's id is taken to be as wide as a row. */
	query_nbytes = vector_nbytes + cknn_scan_query_nbytes(spool->ndims, batch->k) +
				   sizeof(BlockQuery) + 2 * row_nbytes +
				   ncopies * batch->k * (sizeof(CknnHit) + row_nbytes);
	capacity = Min(budget / query_nbytes,
				   (CKNN_MAX_REQUEST_NBYTES - sizeof(CknnRequest)) / vector_nbytes);
	batch->capacity = (int) Max(Min(capacity, (Size) spool->count), 1);
	batch->row_budget_kb = (int) (budget / ncopies / 1024) + 1;
}

/* Its own row is among a query's hits, unless k duplicates with smaller ids are. */
static CknnNeighbors
leave_out(const Batch *batch, const BlockQuery *query, CknnNeighbors neighbors)
{
	const CknnKey *id = &batch->predictor->row_type.id;

	for (int i = 0; i < neighbors.count; i++)
		if (cknn_key_compare(id, cknn_row_values(neighbors.hits[i].row), query->id) ==
			0)
		{
			memmove(&neighbors.hits[i], &neighbors.hits[i + 1],
					sizeof(CknnHit) * (--neighbors.count - i));
			break;
		}
	neighbors.count = Min(neighbors.count, batch->k - 1);
	return neighbors;
}

static void
deliver(Batch *batch, const BlockQuery *queries, int count, CknnTopK *topk)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->query_context);
	int place = 0;

	for (const BlockQuery *query = queries; query < queries + count; query++)
	{
		CknnNeighbors neighbors = {0};

		CHECK_FOR_INTERRUPTS();
		if (query->has_vector)
		{
			neighbors =
				(CknnNeighbors){topk->nhits[place], cknn_topk_rank(topk, place)};
			place++;
		}
		if (batch->leave_one_out)
			neighbors = leave_out(batch, query, neighbors);
		batch->receive(query->id_text, neighbors, batch->arg);
		MemoryContextReset(batch->query_context);
	}
	MemoryContextSwitchTo(caller);
}

/* Searches and delivers a block, unless its ids and targets prove too wide. */
static bool
try_block(Batch *batch, const BlockQuery *queries, int count, CknnRequest *request)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn hits",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnTopK topk;
	bool fits;

	request->row_budget_kb = batch->row_budget_kb;
	cknn_topk_init(&topk, &batch->predictor->row_type.methods, request->nqueries,
				   batch->k);
	fits = request->nqueries == 0 ||
		   cknn_search_block(batch->predictor, request, &topk, &batch->stats);
	if (fits)
		deliver(batch, queries, count, &topk);
	else if (request->nqueries == 1)
		elog(ERROR, "search gave up on a single query");
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return fits;
}

/*
 * Goes through a block that was too large in smaller pieces, and keeps to their size.
 */
static void
retry_block(Batch *batch, const BlockQuery *queries, int count,
			const CknnRequest *whole)
{
	const float *vector = whole->queries;

	batch->capacity = Max(count / 2, 1);
	while (count > 0)
	{
		int npiece = Min(count, batch->capacity);
		CknnRequest *piece = cknn_request_create(whole->ndims, npiece, batch->k);

		for (int i = 0; i < npiece; i++)
			if (queries[i].has_vector)
				cknn_request_add(piece, vector + (Size) piece->nqueries * whole->ndims);
		if (try_block(batch, queries, npiece, piece))
		{
			vector += (Size) piece->nqueries * whole->ndims;
			queries += npiece;
			count -= npiece;
		}
		else
			batch->capacity = npiece / 2;
		pfree(piece);
	}
}

static BlockQuery
read_query(const Batch *batch, const CknnKey *id, TupleTableSlot *slot)
{
	BlockQuery query = {.has_vector = !slot->tts_isnull[id->nfields]};
	MemoryContext block_context = MemoryContextSwitchTo(batch->query_context);
	text *id_text = cknn_key_to_text(id, slot->tts_values, slot->tts_isnull);

	MemoryContextSwitchTo(block_context);
	if (id_text != NULL)
		query.id_text = DatumGetTextPCopy(PointerGetDatum(id_text));
	if (batch->leave_one_out)
	{
		cknn_row_check_id(id, slot->tts_isnull);
		query.id = palloc(sizeof(Datum) * id->nfields);
		for (int i = 0; i < id->nfields; i++)
			query.id[i] = datumCopy(slot->tts_values[i], id->fields[i].by_value,
									id->fields[i].length);
	}
	return query;
}

/* Returns false if there were no queries left. */
static bool
run_next_block(Batch *batch, CknnSpool *spool)
{
	CknnRequest *request = cknn_request_create(spool->ndims, batch->capacity, batch->k);
	BlockQuery *queries = palloc(sizeof(BlockQuery) * batch->capacity);
	Size id_nbytes = 0;
	TupleTableSlot *slot;
	int count = 0;

	while (count < batch->capacity && id_nbytes < cknn_work_mem_nbytes() / 8 &&
		   (slot = cknn_spool_next(spool)) != NULL)
	{
		BlockQuery query = read_query(batch, &spool->id, slot);
		MemoryContext block_context = MemoryContextSwitchTo(batch->query_context);

		if (query.has_vector)
			cknn_request_add(
				request,
				cknn_vector_from_datum(slot->tts_values[spool->id.nfields])->values);
		MemoryContextSwitchTo(block_context);
		MemoryContextReset(batch->query_context);
		id_nbytes += query.id_text != NULL ? VARSIZE(query.id_text) : 0;
		queries[count++] = query;
	}
	if (count > 0 && !try_block(batch, queries, count, request))
		retry_block(batch, queries, count, request);
	return count > 0;
}

void
cknn_search_batch(CknnPredictor *predictor, const CknnQueries *queries, int k,
				  CknnReceiveNeighbors receive, void *arg)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn batch",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext block_context =
		AllocSetContextCreate(context, "cknn block", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Batch batch = {.predictor = predictor, .receive = receive, .arg = arg};
	CknnSpool *spool;

	cknn_stats_begin(&batch.stats);
	batch.leave_one_out = !OidIsValid(queries->relid);
	batch.k = k + batch.leave_one_out;
	batch.query_context =
		AllocSetContextCreate(context, "cknn query", ALLOCSET_DEFAULT_SIZES);
	spool = cknn_spool_fill(predictor->model, queries, cknn_work_mem_nbytes() / 4,
							&batch.stats);
	size_blocks(&batch, spool);

	MemoryContextSwitchTo(block_context);
	while (run_next_block(&batch, spool))
		MemoryContextReset(block_context);

	cknn_spool_end(spool);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	cknn_stats_end(&batch.stats);
}
