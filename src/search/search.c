/*
 * search.c
 *		Finding the neighbors of one query, or of a table of them.
 *
 * A batch is searched in blocks that fit in memory.  Of cknn.work_mem, a quarter goes
 * to the spool, half to the block, and a quarter to the chunks of rows.  The chunks
 * also get what the spool and the block leave.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "knn/chunks.h"
#include "pg/guc.h"
#include "pg/notice.h"
#include "search/operand.h"
#include "search/partial.h"
#include "search/refine.h"
#include "search/request.h"
#include "search/route.h"
#include "search/search.h"
#include "search/spool.h"

/* Keeps the aggregate's result well within what a bytea can hold */
#define MAX_BLOCK_NBYTES ((Size) 512 * 1024 * 1024)

/* How often a result is copied on its way to the leader */
#define RESULT_COPIES 3

/* A shard's result comes as hex, which libpq and postgres_fdw copy too. */
#define SHARD_COPIES(nshards) (8 + 3 * (nshards))

/* Each shard is sent the request as hex, through libpq's buffer. */
#define REQUEST_COPIES 4

/* A table is taken to have at most this many times the rows that were last counted. */
#define TABLE_GROWTH 2

/* A sort rounds each row up to a power of two, at worst. */
#define SORT_OVERHEAD 2

#define PROGRESS_QUERIES 16

typedef struct Batch
{
	CknnPredictor *predictor;
	bool leave_one_out;
	int64 nqueries;
	int k;
	double max_distance;
	int nhits;	  /* to find: k or the candidates, and the query's own row */
	int capacity; /* queries in a block */
	int max_capacity;
	int patience; /* the blocks that must fit before a larger one is tried */
	int nfitted;  /* since the capacity last changed */
	bool has_grown;
	int row_budget_kb; /* see CknnRequest */
	Size chunk_nbytes;
	const CknnQuestion *question; /* if receive answers one */
	CknnReceiveQuery receive;
	void *arg;
	CknnStats stats;
	MemoryContext query_context;
} Batch;

/* Candidates are found in another space than the one that max_distance is for. */
static double
max_distance(const CknnModel *model)
{
	return model->candidates > 0 ? INFINITY : model->max_distance;
}

void
cknn_search_one(MemoryContext call_context, CknnPredictor *predictor, CknnQuery *query,
				int k)
{
	CknnStats stats;
	CknnBlock block = {.predictor = predictor,
					   .queries = query,
					   .count = 1,
					   .k = Max(k, predictor->model->candidates),
					   .max_distance = max_distance(predictor->model),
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

/*
 * Sets the number of queries in a block.  The memory for their neighbors' rows has two
 * bounds: every query may have its own rows, but all together they are no more than the
 * table has.
 */
static void
size_blocks(Batch *batch, const CknnSpool *spool)
{
	const CknnModel *model = batch->predictor->model;
	double budget = (double) Min(cknn_work_mem_nbytes() / 2, MAX_BLOCK_NBYTES);
	const CknnLayout *layout = &batch->predictor->layout;
	int ncopies = RESULT_COPIES +
				  (layout->shards.count > 0 ? SHARD_COPIES(layout->shards.count) : 0);
	int ndims =
		Max(1, model->candidates > 0 ? cknn_transform_output_dims(&model->transform)
									 : spool->ndims);
	double row_nbytes = (double) cknn_row_guess_nbytes(&batch->predictor->row_type);
	double table_nbytes = TABLE_GROWTH * layout->nrows * row_nbytes;
	int nhits = cknn_topk_first_capacity(batch->nhits, batch->max_distance);
	double most = (double) Max(spool->count, 1);
	double own_nbytes;
	double nbytes;
	double spare;

	/*
	 * What a query adds, apart from its neighbors' rows.  The block and the request
	 * each hold its vector, and its id may be as wide as a row.
	 */
	own_nbytes =
		2 * row_nbytes +
		(double) (sizeof(float) * (spool->ndims + ndims) +
				  sizeof(float) * ndims * REQUEST_COPIES * layout->shards.count +
				  sizeof(CknnQuery) +
				  (ncopies - RESULT_COPIES) * CKNN_SENT_HIT_NBYTES * nhits +
				  (Size) 3 * spool->noperands * CKNN_OPERAND_VALUE_NBYTES);
	if (model->candidates > 0)
		own_nbytes += (double) cknn_refine_query_nbytes(batch->predictor, batch->k);

	/*
	 * The search's share for each query falls as they get more, so this starts from too
	 * many, and comes down.
	 */
	most = Min(most, (double) (CKNN_MAX_REQUEST_NBYTES - sizeof(CknnRequest)) /
						 (double) (sizeof(float) * ndims));
	for (;;)
	{
		nbytes = most * own_nbytes +
				 ncopies * Min(most * nhits * row_nbytes, table_nbytes) +
				 (double) cknn_chunks_query_nbytes(ndims, batch->nhits,
												   batch->max_distance, (int) most);
		if (nbytes <= budget || most <= 1)
			break;
		most = Max(floor(most * budget / nbytes), 1);
	}
	batch->capacity = (int) Max(most, 1);
	batch->max_capacity = batch->capacity;
	batch->patience = 1;
	batch->row_budget_kb = (int) (budget / ncopies / 1024) + 1;
	spare = (double) cknn_work_mem_nbytes() - Min(nbytes, budget) -
			Min((double) spool->count * (row_nbytes + sizeof(float) * spool->ndims) *
					SORT_OVERHEAD,
				(double) cknn_work_mem_nbytes() / 4);
	batch->chunk_nbytes = (Size) Min(spare, (double) cknn_work_mem_nbytes() / 2);
}

static void
deliver(Batch *batch, CknnQuery *queries, int count)
{
	for (int i = 0; batch->leave_one_out && i < count; i++)
		cknn_query_leave_out(&queries[i], &batch->predictor->row_type.id,
							 batch->nhits - 1);
	if (batch->predictor->model->candidates > 0)
		cknn_refine(batch->predictor, queries, count, batch->k, &batch->stats);

	MemoryContextSwitchTo(batch->query_context);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		batch->receive(&queries[i], batch->arg);
		if ((i + 1) % PROGRESS_QUERIES == 0 || i + 1 == count)
			cknn_progress_advance(i % PROGRESS_QUERIES + 1);
		MemoryContextReset(batch->query_context);
	}
}

/* Still by scope, and within each, similar operands together */
static int
compare_queries(const void *left, const void *right, void *arg)
{
	const CknnBlock *block = arg;
	CknnPredictor *predictor = block->predictor;
	const CknnQuery *a = &block->queries[*(const int *) left];
	const CknnQuery *b = &block->queries[*(const int *) right];
	int order = 0;

	if (a->vector == NULL || b->vector == NULL)
		return (a->vector == NULL) - (b->vector == NULL);
	if (predictor->model->scope != NULL)
		order = cknn_field_compare(&predictor->scope, a->scope, b->scope);
	for (int i = 0; order == 0 && i < predictor->conditions.nmatched; i++)
		order = cknn_field_compare(&predictor->conditions.items[i].field,
								   a->operands.items[i].values[0],
								   b->operands.items[i].values[0]);
	return order;
}

/* Returns false if the queries proved too many. */
static bool
search_piece(Batch *batch, CknnQuery *queries, int count)
{
	CknnBlock block = {.predictor = batch->predictor,
					   .queries = queries,
					   .count = count,
					   .k = batch->nhits,
					   .max_distance = batch->max_distance,
					   .call_nqueries = batch->nqueries,
					   .row_budget_kb = batch->row_budget_kb,
					   .chunk_nbytes = batch->chunk_nbytes,
					   .question = batch->question,
					   .stats = &batch->stats};
	CknnQuery *sorted;
	int *order;

	if (batch->predictor->model->match == NIL)
		return cknn_route_search(&block);

	/* This order lets a scan skip most of the pairs that do not match. */
	order = palloc(sizeof(int) * count);
	for (int i = 0; i < count; i++)
		order[i] = i;
	qsort_interruptible(order, count, sizeof(int), compare_queries, &block);
	sorted = block.queries = palloc(sizeof(CknnQuery) * count);
	for (int i = 0; i < count; i++)
		sorted[i] = queries[order[i]];
	if (!cknn_route_search(&block))
		return false;
	for (int i = 0; i < count; i++)
		queries[order[i]] = sorted[i];
	return true;
}

/*
 * Halves the capacity if a block did not fit, as when ids, targets or operands are
 * wider than was guessed, or a radius holds more rows.  Only a few queries may be to
 * blame, so the capacity doubles again later.  Each time that fails, the wait before
 * the next try doubles.
 */
static void
resize_blocks(Batch *batch, int count, bool did_fit)
{
	if (!did_fit)
	{
		Assert(count > 1);
		batch->patience *= batch->has_grown ? 2 : 1;
		batch->capacity = count / 2;
		batch->nfitted = 0;
	}
	else if (batch->has_grown)
		batch->patience = 1;
	batch->has_grown = did_fit && batch->capacity < batch->max_capacity &&
					   ++batch->nfitted >= batch->patience;
	if (batch->has_grown)
	{
		batch->capacity = Min(2 * batch->capacity, batch->max_capacity);
		batch->nfitted = 0;
	}
}

static void
search_queries(Batch *batch, CknnQuery *queries, int count)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn hits",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = CurrentMemoryContext;

	for (int done = 0; done < count;)
	{
		int npiece = Min(count - done, batch->capacity);
		bool did_fit;

		MemoryContextSwitchTo(context);
		for (int i = done; i < done + npiece; i++)
			queries[i].packed_answer = NULL;
		did_fit = search_piece(batch, queries + done, npiece);
		if (did_fit)
		{
			deliver(batch, queries + done, npiece);
			done += npiece;
		}
		if (!did_fit || npiece == batch->capacity)
			resize_blocks(batch, npiece, did_fit);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
}

static void
search_batch(Batch batch, const CknnQueries *queries)
{
	CknnPredictor *predictor = batch.predictor;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn batch",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext block_context =
		GenerationContextCreate(context, "cknn block", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CknnProgress progress;
	CknnSpool *spool;

	cknn_stats_begin(&batch.stats);
	batch.leave_one_out = !OidIsValid(queries->relid);
	if (batch.leave_one_out)
		cknn_predictor_require_unique_ids(predictor);
	batch.max_distance =
		queries->past_max_distance ? INFINITY : max_distance(predictor->model);
	batch.nhits = Max(batch.k, predictor->model->candidates) + batch.leave_one_out;
	batch.query_context =
		AllocSetContextCreate(context, "cknn query", ALLOCSET_DEFAULT_SIZES);
	spool =
		cknn_spool_fill(predictor, queries, cknn_work_mem_nbytes() / 4, &batch.stats);
	batch.nqueries = spool->count;
	size_blocks(&batch, spool);

	MemoryContextSwitchTo(block_context);
	cknn_progress_begin(&progress, predictor->model->relid, "query answered",
						"queries answered", spool->count);
	for (int64 nread = 0; nread < spool->count;)
	{
		CknnQuery *block = palloc(sizeof(CknnQuery) * batch.capacity);
		int count = 0;

		while (count < batch.capacity &&
			   (count == 0 || MemoryContextMemAllocated(block_context, false) <
								  cknn_work_mem_nbytes() / 2) &&
			   cknn_spool_next(spool, &block[count]))
			count++;
		search_queries(&batch, block, count);
		MemoryContextReset(block_context);
		nread += count;
	}
	cknn_progress_end(&progress);

	cknn_spool_end(spool);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	cknn_stats_end(&batch.stats);
}

void
cknn_search_batch(CknnPredictor *predictor, const CknnQueries *queries, int k,
				  CknnReceiveQuery receive, void *arg)
{
	search_batch((Batch){predictor, .k = k, .receive = receive, .arg = arg}, queries);
}

void
cknn_search_block(CknnPredictor *predictor, CknnQuery *queries, int count,
				  CknnReceiveQuery receive, void *arg)
{
	const CknnModel *model = predictor->model;
	CknnTransform transform = cknn_query_transform(model);
	Batch batch = {predictor,
				   .nqueries = count,
				   model->k,
				   max_distance(model),
				   Max(model->k, model->candidates),
				   .receive = receive,
				   .arg = arg};

	cknn_stats_begin(&batch.stats);
	batch.query_context = AllocSetContextCreate(CurrentMemoryContext, "cknn query",
												ALLOCSET_DEFAULT_SIZES);
	size_blocks(&batch, &(CknnSpool){.count = count,
									 .ndims = cknn_transform_output_dims(&transform),
									 .noperands = queries->operands.count});
	search_queries(&batch, queries, count);
	MemoryContextDelete(batch.query_context);
	cknn_stats_end(&batch.stats);
}

void
cknn_answer_batch(CknnQuestion *question, const CknnQueries *queries, int k)
{
	search_batch((Batch){question->predictor, .k = k, .question = question,
						 .receive = cknn_answer, .arg = question},
				 queries);
}
