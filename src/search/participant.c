/*
 * participant.c
 *		One process's part in a search whose queries are divided among processes.
 *
 * The participants go through the steps of knn/chunks.h together, with a barrier after
 * each, as those of a parallel hash join do.  A late worker joins at the step that is
 * under way, and one that never starts is not waited for.  A participant returns
 * nothing until it has left the barrier, since a full queue could otherwise keep it
 * from a leader that waits there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "kernel/arena.h"
#include "pg/compat.h"
#include "pg/notice.h"
#include "search/participant.h"
#include "search/partial.h"

/* Answers are sent in messages of about this size. */
#define MESSAGE_NBYTES 16384

/* For workers that are still starting, or that failed to */
#define MAX_WAIT_MS 50
#define POLL_USECS 200

struct CknnParticipant
{
	CknnDivided *divided;
	CknnDividedArrays arrays;
	CknnIntake *intake;
	CknnChunks *chunks;
	CknnPredictor *predictor; /* NULL until a worker first answers */
	bool is_leader;
	MemoryContext context;
	MemoryContext scratch; /* for a row, or for an answer */
	MemoryContext row_context;

	CknnNextRow next;
	void *arg;
	bool has_row; /* the intake's is still to be added */
	bool is_exhausted;
	StringInfoData fields; /* of that row */

	/* The bytes that this participant may fill */
	int64 slab_chunk;
	Size next_byte;
	Size slab_end;

	CknnRow *spare_row;
	StringInfoData answers; /* a message in the making */
	List *messages;
	Size message_nbytes;
};

CknnDividedArrays
cknn_divided_lay_out(const CknnDivided *divided, void *memory)
{
	CknnArena arena = {memory};
	CknnDividedArrays arrays = {0};

	CKNN_TAKE(&arena, CknnDivided, 1);
	arrays.request = cknn_arena_take(&arena, 1, divided->request_nbytes);
	arrays.vectors =
		CKNN_TAKE(&arena, float, (Size) divided->nqueries * divided->ndims);
	arrays.ids = CKNN_TAKE(&arena, char, divided->ids_nbytes);
	arrays.id_offsets =
		CKNN_TAKE(&arena, int, divided->ids_nbytes > 0 ? divided->nqueries : 0);
	arrays.fields = CKNN_TAKE(&arena, char, divided->fields_nbytes);
	arrays.offsets = CKNN_TAKE(&arena, int, divided->plan.capacity);
	arrays.chunks = cknn_arena_take(&arena, 1, divided->plan.nbytes);
	arrays.nbytes = arena.nbytes;
	return arrays;
}

static void
give_up(CknnParticipant *self)
{
	self->intake->topk.room->ran_out = true;
	pg_atomic_write_u32(&self->divided->gave_up, 1);
}

/*
 * The leader sized the block by a guess at the width of ids and targets.  If they prove
 * much wider, it will try fewer queries.
 */
static void
check_memory(CknnParticipant *self)
{
	if (cknn_results_overflow(self->intake, self->message_nbytes))
		give_up(self);
}

/* Once it has given up, any row will do, and it takes no more memory. */
static CknnRow *
make_row(void *arg, int number)
{
	CknnParticipant *self = arg;
	CknnRowType *type = &self->intake->row_type;
	MemoryContext caller;
	Datum values[FUNC_MAX_ARGS];
	CknnRow *row;

	if (self->intake->topk.room->ran_out && self->spare_row != NULL)
	{
		self->spare_row->nrefs++;
		return self->spare_row;
	}
	caller = MemoryContextSwitchTo(self->scratch);
	cknn_fields_restore(self->arrays.fields + self->arrays.offsets[number],
						type->nfields, values);
	row = cknn_row_make(type, values, GetMemoryChunkContext(self->intake));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->scratch);
	check_memory(self);
	if (self->spare_row == NULL)
	{
		self->spare_row = row;
		row->nrefs++;
	}
	return row;
}

static void
add_message(CknnParticipant *self, const StringInfoData *bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(self->context);

	self->messages =
		lappend(self->messages, cstring_to_text_with_len(bytes->data, bytes->len));
	self->message_nbytes += bytes->len;
	MemoryContextSwitchTo(caller);
	check_memory(self);
}

static void
send_answers(CknnParticipant *self)
{
	if (self->answers.len > 1)
		add_message(self, &self->answers);
	self->answers.len = 1;
}

/* Returns false, and appends nothing, if only the leader can answer. */
static bool
append_answer(CknnParticipant *self, int number, StringInfo out)
{
	CknnIntake *intake = self->intake;
	int ndims = self->divided->ndims;
	CknnVector *vector = cknn_vector_alloc(ndims);
	CknnQuery query = {vector,
					   .neighbors = cknn_ranked_neighbors(&intake->topk, number)};
	int start = out->len;
	int header[2] = {number};

	memcpy(vector->values, self->arrays.vectors + (Size) number * ndims,
		   sizeof(float) * ndims);
	if (self->divided->ids_nbytes > 0)
	{
		Size nbytes = sizeof(CknnHit) * query.neighbors.count;

		query.id = palloc(sizeof(Datum) * intake->row_type.id.nfields);
		query.neighbors.hits = memcpy(palloc(nbytes), query.neighbors.hits, nbytes);
		cknn_fields_restore(self->arrays.ids + self->arrays.id_offsets[number],
							intake->row_type.id.nfields, query.id);
		cknn_query_leave_out(&query, &intake->row_type.id, intake->topk.k - 1);
	}

	appendBinaryStringInfo(out, (char *) header, sizeof(header));
	if (!cknn_answer_pack(&self->divided->question, self->predictor, &query, out))
	{
		out->len = start;
		return false;
	}
	header[1] = out->len - start - (int) sizeof(header);
	memcpy(out->data + start, header, sizeof(header));
	return true;
}

/* A team is voted on while its hits are in the CPU's cache. */
static void
finish_team(void *arg, const int *queries, int count, bool is_final)
{
	CknnParticipant *self = arg;
	CknnIntake *intake = self->intake;
	Oid model = self->divided->question.model;
	int left[CKNN_TEAM_QUERIES];
	int nleft = 0;
	MemoryContext caller;

	cknn_progress_advance(0);
	if (pg_atomic_read_u32(&self->divided->gave_up) || intake->topk.room->ran_out)
		give_up(self);
	if (!is_final || intake->topk.room->ran_out)
		return;
	caller = MemoryContextSwitchTo(self->context);
	if (OidIsValid(model) && self->predictor == NULL)
		self->predictor = cknn_predictor_open(model);

	MemoryContextSwitchTo(self->scratch);
	for (int i = 0; i < count && !intake->topk.room->ran_out; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!OidIsValid(model) || !append_answer(self, queries[i], &self->answers))
			left[nleft++] = queries[i];
		MemoryContextReset(self->scratch);
		if (self->answers.len > MESSAGE_NBYTES)
			send_answers(self);
	}
	if (nleft > 0 && !self->is_leader)
	{
		StringInfoData out;

		initStringInfo(&out);
		pq_sendint8(&out, CKNN_MESSAGE_HITS);
		appendBinaryStringInfo(&out, (char *) &nleft, sizeof(int));
		appendBinaryStringInfo(&out, (char *) left, (int) sizeof(int) * nleft);
		cknn_hits_write(&out, &intake->row_type, &intake->topk, left, nleft);
		add_message(self, &out);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->scratch);
}

CknnParticipant *
cknn_participant_create(CknnDivided *divided, CknnIntake *intake,
						CknnPredictor *predictor)
{
	CknnParticipant *self = palloc(sizeof(CknnParticipant));

	*self = (CknnParticipant){
		.divided = divided,
		.arrays = cknn_divided_lay_out(divided, divided),
		.intake = intake,
		.predictor = predictor,
		.is_leader = predictor != NULL,
		.context = CurrentMemoryContext,
		.scratch = AllocSetContextCreate(CurrentMemoryContext, "cknn answer",
										 ALLOCSET_DEFAULT_SIZES),
		.row_context = AllocSetContextCreate(CurrentMemoryContext, "cknn row",
											 ALLOCSET_DEFAULT_SIZES),
		.slab_chunk = -1};
	intake->queries.vectors = self->arrays.vectors;
	initStringInfo(&self->fields);
	initStringInfo(&self->answers);
	pq_sendint8(&self->answers, CKNN_MESSAGE_ANSWERS);
	self->chunks = cknn_chunks_open(&intake->queries, divided->plan,
									self->arrays.chunks, self->is_leader,
									(CknnChunkCaller){make_row, finish_team, self});
	return self;
}

/* Reads on to a row that some query may want. */
static bool
find_row(CknnParticipant *self)
{
	CknnIntake *intake = self->intake;

	while (!self->has_row && !self->is_exhausted)
	{
		NullableDatum row[FUNC_MAX_ARGS];

		MemoryContextReset(self->row_context);
		self->is_exhausted =
			pg_atomic_read_u32(&self->divided->gave_up) || !self->next(self->arg, row);
		MemoryContextSwitchTo(self->row_context);
		self->has_row = !self->is_exhausted && cknn_intake_read(intake, row);
		MemoryContextSwitchTo(self->context);
		self->has_row = self->has_row &&
						cknn_chunks_want(self->chunks, intake->part, intake->ranks);
	}
	return self->has_row;
}

/* Returns false if the chunk has no room for the intake's row. */
static bool
add_row(CknnParticipant *self, int64 chunk)
{
	const CknnIntake *intake = self->intake;
	CknnDivided *divided = self->divided;
	StringInfo fields = &self->fields;
	int number;

	resetStringInfo(fields);
	cknn_fields_append(fields, intake->row_type.fields, intake->row_type.nfields,
					   intake->fields);
	if ((Size) fields->len > divided->fields_nbytes)
	{
		pg_atomic_write_u32(&divided->has_wide_row, 1);
		give_up(self);
		return true;
	}
	if (self->slab_chunk != chunk || self->next_byte + fields->len > self->slab_end)
	{
		int nbytes = Max(fields->len, CKNN_SLAB_NBYTES);

		self->slab_chunk = chunk;
		self->next_byte = pg_atomic_fetch_add_u64(&divided->nfields_taken, nbytes);
		self->slab_end = Min(self->next_byte + nbytes, divided->fields_nbytes);
		if (self->next_byte + fields->len > self->slab_end)
			return false;
	}
	number = cknn_chunks_add(self->chunks, chunk, intake->part, intake->vector,
							 intake->ranks);
	if (number < 0)
		return false;
	self->arrays.offsets[number] = (int) self->next_byte;
	memcpy(self->arrays.fields + self->next_byte, fields->data, fields->len);
	self->next_byte += fields->len;
	return true;
}

void
cknn_participant_expect(CknnParticipant *self, int nworkers)
{
	pg_atomic_write_u32(&self->divided->nexpected, nworkers + 1);
}

/*
 * The first chunk's search gives out the queries for good, so a worker that missed it
 * could only load rows.
 */
static void
await_workers(CknnDivided *divided)
{
	TimestampTz start = GetCurrentTimestamp();

	while (BarrierParticipants(&divided->barrier) <
			   (int) pg_atomic_read_u32(&divided->nexpected) &&
		   !TimestampDifferenceExceeds(start, GetCurrentTimestamp(), MAX_WAIT_MS))
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(POLL_USECS);
	}
}

List *
cknn_participant_search(CknnParticipant *self, CknnNextRow next, void *arg)
{
	CknnDivided *divided = self->divided;
	CknnIntake *intake = self->intake;
	MemoryContext caller;
	int phase;

	/*
	 * A statement that ran short of memory is run again without workers, but a search
	 * cannot be resumed.
	 */
	if (pg_atomic_exchange_u32(&divided->has_begun, 1) && !IsInParallelMode())
	{
		give_up(self);
		return NIL;
	}
	caller = MemoryContextSwitchTo(self->context);
	phase = BarrierAttach(&divided->barrier);

	self->next = next;
	self->arg = arg;
	intake->toast = cknn_toast_reader_create();

	/* The workers are still starting, or can load rows meanwhile. */
	if (phase == 0 && self->is_leader && divided->plan.nprocesses > 1)
		cknn_chunks_expect(self->chunks, divided->expected_rows);
	for (;; phase++)
	{
		CknnStep step = phase % CKNN_NSTEPS;
		int chunk = phase / CKNN_NSTEPS;

		if (step == CKNN_STEP_LOAD)
		{
			while (find_row(self) && add_row(self, chunk))
				self->has_row = false;
			if (self->has_row)
				cknn_chunks_continue(self->chunks);
		}
		else
			cknn_chunks_work(self->chunks, chunk, step,
							 BarrierParticipants(&divided->barrier));
		if (step == CKNN_STEP_ARRANGE)
			pg_atomic_write_u64(&divided->nfields_taken, 0);
		if (step == CKNN_STEP_SEARCH && cknn_chunks_are_done(self->chunks))
			break;

		if (step == CKNN_STEP_QUANTIZE && chunk == 0 &&
			!cknn_chunks_are_done(self->chunks))
			await_workers(divided);
		BarrierArriveAndWait(&divided->barrier, PG_WAIT_EXTENSION);
	}
	BarrierDetach(&divided->barrier);
	cknn_toast_reader_close(intake->toast);
	send_answers(self);

	pg_atomic_add_fetch_u64(&divided->nrows, intake->nrows);
	pg_atomic_add_fetch_u64(&divided->worker_rows, self->is_leader ? 0 : intake->nrows);
	pg_atomic_add_fetch_u64(&divided->nexact, cknn_chunks_nexact(self->chunks));
	MemoryContextSwitchTo(caller);
	return self->messages;
}
