/*
 * division.c
 *		Running the search statement with its queries divided among the processes.
 *
 * This is the leader's side.  It makes the memory that participant.c shares, and takes
 * in the results.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "index/range_search.h"
#include "pg/compat.h"
#include "pg/crew.h"
#include "search/division.h"
#include "search/partial.h"

/* From this k on, idle processes cost less than finding k nearest in each of them. */
#define LARGE_K 32

/*
 * Room for the fields of a row of any size that a page can hold, and for each
 * participant's spare bytes
 */
#define SPARE_NBYTES(nprocesses) (BLCKSZ + (Size) CKNN_SLAB_NBYTES * (nprocesses))

/* Smaller chunks would be no faster than one process with large ones. */
#define MIN_SHARED_NBYTES ((Size) 1024 * 1024)

typedef struct Leader
{
	MemoryContext context;
	const CknnQuery **queries; /* the request's */
	CknnIntake *intake;
	CknnDivided header;
	CknnDivided *divided;
	dsm_segment *segment; /* NULL if there are no workers */
	char **answers;
	Size answer_nbytes;
} Leader;

/* They must keep the processes busy, unless the hits of every process would not fit. */
bool
cknn_division_pays(const CknnBlock *block, int nqueries, int nscopes, int nprocesses)
{
	int nteams = Max(nqueries / CKNN_PANEL, nscopes);
	double nhits =
		(double) nqueries * cknn_topk_first_capacity(block->k, block->max_distance);

	if (nqueries > 1 && nhits * nprocesses * (sizeof(CknnHit) + CKNN_SENT_HIT_NBYTES) >
							1024.0 * block->row_budget_kb / 2)
		return true;
	return nqueries >= 2 * CKNN_PANEL &&
		   (block->k >= LARGE_K ? 2 * nteams : nteams / 2) >= nprocesses;
}

/* Returns the size of the memory. */
static Size
plan_memory(Leader *leader, int nprocesses, Size chunk_nbytes)
{
	CknnDivided *header = &leader->header;
	Size row_nbytes = cknn_row_guess_nbytes(&leader->intake->row_type);

	header->plan =
		cknn_chunks_plan(&leader->intake->queries, nprocesses, header->expected_rows,
						 row_nbytes + sizeof(int), chunk_nbytes);
	header->fields_nbytes =
		header->plan.capacity * row_nbytes + SPARE_NBYTES(nprocesses);
	return cknn_divided_lay_out(header, NULL).nbytes;
}

/* If shared memory is short, it tries smaller chunks, and in the end no workers. */
static void
take_memory(Leader *leader, const CknnDivision *division)
{
	int nworkers = cknn_prepared_nworkers(division->prepared);
	Size chunk_nbytes = division->block->chunk_nbytes;

	while (nworkers > 0 && leader->segment == NULL)
	{
		leader->segment = cknn_shared_try_create(plan_memory(
			leader, nworkers + parallel_leader_participation, chunk_nbytes));
		chunk_nbytes = Min(chunk_nbytes, leader->header.plan.nbytes) / 2;
		if (chunk_nbytes < MIN_SHARED_NBYTES)
			break;
	}
	if (leader->segment != NULL)
		leader->divided = dsm_segment_address(leader->segment);
	else
	{
		leader->divided =
			cknn_host_alloc(1, plan_memory(leader, 1, division->block->chunk_nbytes));
		division->prepared->allows_workers = false;
	}
}

static void
share(Leader *leader, const CknnDivision *division)
{
	const CknnKey *id = &leader->intake->row_type.id;
	int nqueries = leader->header.nqueries;
	int *offsets = palloc(sizeof(int) * nqueries);
	CknnDividedArrays arrays;
	CknnDivided *divided;
	StringInfoData ids;

	initStringInfo(&ids);
	if (OidIsValid(leader->header.question.model) && leader->queries[0]->id != NULL)
		for (int i = 0; i < nqueries; i++)
		{
			offsets[i] = ids.len;
			cknn_fields_append(&ids, id->fields, id->nfields, leader->queries[i]->id);
		}
	leader->header.ids_nbytes = ids.len;

	take_memory(leader, division);
	divided = leader->divided;
	*divided = leader->header;
	BarrierInit(&divided->barrier, 0);
	pg_atomic_init_u64(&divided->nfields_taken, 0);
	pg_atomic_init_u32(&divided->nexpected,
					   Min(divided->plan.nprocesses,
						   max_parallel_workers + parallel_leader_participation));
	pg_atomic_init_u32(&divided->has_begun, 0);
	pg_atomic_init_u32(&divided->gave_up, 0);
	pg_atomic_init_u32(&divided->has_wide_row, 0);
	pg_atomic_init_u64(&divided->nrows, 0);
	pg_atomic_init_u64(&divided->worker_rows, 0);
	pg_atomic_init_u64(&divided->nexact, 0);

	arrays = cknn_divided_lay_out(divided, divided);
	memcpy(arrays.request, division->request, divided->request_nbytes);
	for (int i = 0; i < nqueries; i++)
		memcpy(arrays.vectors + (Size) i * divided->ndims,
			   leader->queries[i]->vector->values, sizeof(float) * divided->ndims);
	memcpy(arrays.ids, ids.data, ids.len);
	memcpy(arrays.id_offsets, offsets, ids.len > 0 ? sizeof(int) * nqueries : 0);
}

static int
read_int(StringInfo in)
{
	int value;

	pq_copymsgbytes(in, (char *) &value, sizeof(value));
	return value;
}

static bool
receive_message(TupleTableSlot *slot, void *arg)
{
	Leader *leader = arg;
	CknnIntake *intake = leader->intake;
	const bytea *bytes = DatumGetByteaPP(slot->tts_values[0]);
	StringInfoData in = {.data = VARDATA_ANY(bytes),
						 .len = (int) VARSIZE_ANY_EXHDR(bytes)};

	MemoryContextSwitchTo(leader->context);
	if (pq_getmsgbyte(&in) == CKNN_MESSAGE_HITS)
	{
		int queries[CKNN_TEAM_QUERIES];
		int count = read_int(&in);

		pq_copymsgbytes(&in, (char *) queries, (int) sizeof(int) * count);
		cknn_hits_merge(&in, &intake->row_type, &intake->topk, queries, count);
	}
	else
	{
		in.data = memcpy(palloc(in.len), in.data, in.len);
		leader->answer_nbytes += in.len;
		while (in.cursor < in.len)
		{
			int number = read_int(&in);

			leader->answers[number] =
				unconstify(char *, pq_getmsgbytes(&in, read_int(&in)));
		}
	}
	intake->topk.room->ran_out = cknn_results_overflow(intake, leader->answer_nbytes);
	return !intake->topk.room->ran_out;
}

bool
cknn_division_run(CknnDivision *division)
{
	const CknnBlock *block = division->block;
	int nqueries = division->request->nqueries;
	int ndims = cknn_vector_ndims(block->queries->vector);
	Leader leader = {CurrentMemoryContext,
					 palloc(sizeof(CknnQuery *) * nqueries),
					 cknn_intake_create(division->request, ndims, division->columns),
					 {.expected_rows = division->prepared->outline.nrows,
					  .request_nbytes = VARSIZE(division->request),
					  .nqueries = nqueries,
					  .ndims = ndims,
					  .question = cknn_question_send(division->question)},
					 .answers = palloc0(sizeof(char *) * nqueries)};
	MemoryContext searching = AllocSetContextCreate(
		CurrentMemoryContext, "cknn division", ALLOCSET_DEFAULT_SIZES);
	CknnTicket ticket = {.leader_pid = MyProcPid};
	CknnDivided *divided;
	bool did_fit;
	int nlaunched;

	for (int i = 0, count = 0; count < nqueries; i++)
		if (block->queries[i].vector != NULL)
			leader.queries[count++] = &block->queries[i];
	MemoryContextSwitchTo(searching);
	share(&leader, division);
	divided = leader.divided;

	SET_VARSIZE(&ticket, sizeof(ticket));
	ticket.leader = cknn_participant_create(divided, leader.intake, block->predictor);
	if (leader.segment != NULL)
		ticket.segment = dsm_segment_handle(leader.segment);
	division->values[0] = PointerGetDatum(&ticket);
	division->prepared->divides_queries = true;
	nlaunched = cknn_prepared_run(division->prepared, division->values, receive_message,
								  &leader);

	if (nlaunched < 0)
		((CknnRangeQueries *) division->prepared->read_by)->gave_way = true;
	block->stats->workers = Max(block->stats->workers, nlaunched);
	block->stats->rows_scanned += (int64) pg_atomic_read_u64(&divided->nrows);
	block->stats->worker_rows += (int64) pg_atomic_read_u64(&divided->worker_rows);
	block->stats->exact_distances += (int64) pg_atomic_read_u64(&divided->nexact);
	did_fit =
		!pg_atomic_read_u32(&divided->gave_up) && !leader.intake->topk.room->ran_out;
	division->has_wide_row = pg_atomic_read_u32(&divided->has_wide_row);
	if (leader.segment != NULL)
		dsm_detach(leader.segment);
	MemoryContextSwitchTo(leader.context);
	MemoryContextDelete(searching);
	division->answers = leader.answers;
	division->topk = &leader.intake->topk;
	return did_fit;
}
