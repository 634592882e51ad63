/*
 * search.c
 *		Finding the neighbors of one query, or of a table of them.
 *
 * A batch is searched in blocks that fit in memory.  Of cknn.work_mem, a quarter goes
 * to the spool, half to the block, and a quarter to the scan's buffer.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "knn/flat.h"
#include "pg/guc.h"
#include "pg/planning.h"
#include "pg/progress.h"
#include "search/operand.h"
#include "search/partial.h"
#include "search/refine.h"
#include "search/request.h"
#include "search/route.h"
#include "search/search.h"
#include "search/spool.h"

/* Keeps the aggregate's result well within what a bytea can hold */
#define MAX_BLOCK_NBYTES ((Size) 512 * 1024 * 1024)

/* How often the leader copies each process's result on its way to the merge */
#define RESULT_COPIES 3

/* A shard's result comes as hex, which libpq and postgres_fdw copy too. */
#define SHARD_COPIES(nshards) (8 + 3 * (nshards))

/* Each shard is sent the request as hex, through libpq's buffer. */
#define REQUEST_COPIES 4

/* A table is taken to have at most this many times the rows that were last counted. */
#define TABLE_GROWTH 2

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

static Size
guess_row_nbytes(const CknnRowType *type)
{
	Size nbytes = sizeof(CknnTrainingRow) + sizeof(Datum) * type->nfields;

	for (int i = 0; i < type->nfields; i++)
		if (!type->fields[i].by_value)
			nbytes += MAXALIGN(get_typavgwidth(type->fields[i].type, -1));
	return nbytes;
}

/* What a query adds to a block, apart from its neighbors' rows */
static Size
query_nbytes(const Batch *batch, const CknnSpool *spool, int ndims, Size ncopies)
{
	/* The block and the request each hold it.  Its id may be as wide as a row. */
	return sizeof(float) * (spool->ndims + ndims) +
		   sizeof(float) * ndims * REQUEST_COPIES * batch->predictor->layout.nshards +
		   sizeof(CknnQuery) + 2 * guess_row_nbytes(&batch->predictor->row_type) +
		   cknn_flat_query_nbytes(ndims, batch->nhits, batch->max_distance) +
		   (ncopies - RESULT_COPIES) * CKNN_SENT_HIT_NBYTES *
			   cknn_topk_first_capacity(batch->nhits, batch->max_distance) +
		   (batch->predictor->model->candidates > 0
				? cknn_refine_query_nbytes(batch->predictor, batch->k)
				: 0) +
		   (Size) 3 * spool->noperands * CKNN_OPERAND_VALUE_NBYTES;
}

/*
 * Sets the number of queries in a block.  The memory for their neighbors' rows has two
 * bounds: every query may have its own rows, but all together they are no more than the
 * table has.  The bound that allows more queries is used.
 */
static void
size_blocks(Batch *batch, const CknnSpool *spool)
{
	const CknnModel *model = batch->predictor->model;
	double budget = (double) Min(cknn_work_mem_nbytes() / 2, MAX_BLOCK_NBYTES);
	const CknnLayout *layout = &batch->predictor->layout;
	int ncopies = RESULT_COPIES * (cknn_planning_most_workers() + 1) +
				  (layout->nshards > 0 ? SHARD_COPIES(layout->nshards) : 0);
	int ndims =
		Max(1, model->candidates > 0 ? cknn_transform_output_dims(&model->transform)
									 : spool->ndims);
	double own_nbytes = (double) query_nbytes(batch, spool, ndims, ncopies);
	double row_nbytes = (double) guess_row_nbytes(&batch->predictor->row_type);
	double table_nbytes = TABLE_GROWTH * layout->nrows * row_nbytes;
	int nhits = cknn_topk_first_capacity(batch->nhits, batch->max_distance);
	double capacity = budget / (own_nbytes + ncopies * nhits * row_nbytes);
	double by_table = (budget - ncopies * table_nbytes) / own_nbytes;

	capacity = Min(Max(capacity, by_table),
				   (double) (CKNN_MAX_REQUEST_NBYTES - sizeof(CknnRequest)) /
					   (double) (sizeof(float) * ndims));
	batch->capacity = (int) Max(Min(capacity, (double) spool->count), 1);
	batch->max_capacity = batch->capacity;
	batch->patience = 1;
	batch->row_budget_kb = (int) (budget / ncopies / 1024) + 1;
}

/*
 * Removes a query's own row from its hits.  Duplicates with smaller ids may have
 * crowded that row out, and then the last hit is removed instead.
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
		if ((i + 1) % PROGRESS_QUERIES == 0 || i + 1 == count)
			cknn_progress_advance(i % PROGRESS_QUERIES + 1);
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
					   .max_distance = batch->max_distance,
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
		did_fit = batch->predictor->model->match != NIL
					  ? search_piece_by_operands(batch, queries + done, npiece)
					  : search_piece(batch, queries + done, npiece);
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
	batch.max_distance =
		queries->past_max_distance ? INFINITY : max_distance(predictor->model);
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
