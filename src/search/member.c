/*
 * member.c
 *		One process's part in a search whose queries are divided among processes.
 *
 * The members go through the steps of knn/chunks.h together, with a barrier after each,
 * as those of a parallel hash join do.  A late worker joins at the step that is under
 * way, and one that never starts is not waited for.  A member returns nothing until it
 * has left the barrier, since a full queue could otherwise keep it from a leader that
 * waits there.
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
#include "search/member.h"
#include "search/partial.h"

/* A member takes up to this many bytes for rows' fields at a time. */
#define SLAB_NBYTES 2048

/* Answers are sent in messages of about this size. */
#define MESSAGE_NBYTES 16384

/* For workers that are still starting, or that failed to */
#define MAX_WAIT_MS 50
#define POLL_USECS 200

struct CknnMember
{
	CknnDivided *divided;
	CknnDividedParts parts;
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

	/* The bytes that this member may fill */
	int64 slab_chunk;
	Size next_byte;
	Size slab_end;

	CknnRow *spare_row;
	StringInfoData answers; /* a message in the making */
	List *messages;
	Size message_nbytes;
};

CknnDividedParts
cknn_divided_lay_out(const CknnDivided *divided, void *memory)
{
	CknnArena arena = {memory};
	CknnDividedParts parts = {0};

	CKNN_TAKE(&arena, CknnDivided, 1);
	parts.request = cknn_arena_take(&arena, 1, divided->request_nbytes);
	parts.vectors = CKNN_TAKE(&arena, float, (Size) divided->nqueries * divided->ndims);
	parts.ids = CKNN_TAKE(&arena, char, divided->ids_nbytes);
	parts.id_offsets =
		CKNN_TAKE(&arena, int, divided->ids_nbytes > 0 ? divided->nqueries : 0);
	parts.fields = CKNN_TAKE(&arena, char, divided->fields_nbytes);
	parts.offsets = CKNN_TAKE(&arena, int, divided->plan.capacity);
	parts.chunks = cknn_arena_take(&arena, 1, divided->plan.nbytes);
	parts.nbytes = arena.nbytes;
	return parts;
}

static void
give_up(CknnMember *member)
{
	member->intake->topk.room->ran_out = true;
	pg_atomic_write_u32(&member->divided->gave_up, 1);
}

/*
 * The leader sized the block by a guess at the width of ids and targets.  If they prove
 * much wider, it will try fewer queries.
 */
static void
check_memory(CknnMember *member)
{
	const CknnIntake *intake = member->intake;

	if (intake->topk.room->ran_out ||
		intake->row_type.live_nbytes + member->message_nbytes >
			(Size) intake->request->row_budget_kb * 2 * 1024)
		give_up(member);
}

/* Once it has given up, any row will do, and it takes no more memory. */
static CknnRow *
make_row(void *arg, int number)
{
	CknnMember *member = arg;
	CknnRowType *type = &member->intake->row_type;
	MemoryContext caller;
	Datum values[FUNC_MAX_ARGS];
	CknnRow *row;

	if (member->intake->topk.room->ran_out && member->spare_row != NULL)
	{
		member->spare_row->nrefs++;
		return member->spare_row;
	}
	caller = MemoryContextSwitchTo(member->scratch);
	cknn_fields_restore(member->parts.fields + member->parts.offsets[number],
						type->nfields, values);
	row = cknn_row_make(type, values, GetMemoryChunkContext(member->intake));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(member->scratch);
	check_memory(member);
	if (member->spare_row == NULL)
	{
		member->spare_row = row;
		row->nrefs++;
	}
	return row;
}

static void
add_message(CknnMember *member, const StringInfoData *bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(member->context);

	member->messages =
		lappend(member->messages, cstring_to_text_with_len(bytes->data, bytes->len));
	member->message_nbytes += bytes->len;
	MemoryContextSwitchTo(caller);
	check_memory(member);
}

static void
send_answers(CknnMember *member)
{
	if (member->answers.len > 1)
		add_message(member, &member->answers);
	member->answers.len = 1;
}

/* Returns false, and appends nothing, if only the leader can answer. */
static bool
append_answer(CknnMember *member, int number, StringInfo out)
{
	CknnIntake *intake = member->intake;
	int ndims = member->divided->ndims;
	CknnVector *vector = cknn_vector_alloc(ndims);
	CknnQuery query = {vector,
					   .neighbors = cknn_ranked_neighbors(&intake->topk, number)};
	int start = out->len;
	int header[2] = {number};

	memcpy(vector->values, member->parts.vectors + (Size) number * ndims,
		   sizeof(float) * ndims);
	if (member->divided->ids_nbytes > 0)
	{
		Size nbytes = sizeof(CknnHit) * query.neighbors.count;

		query.id = palloc(sizeof(Datum) * intake->row_type.id.nfields);
		query.neighbors.hits = memcpy(palloc(nbytes), query.neighbors.hits, nbytes);
		cknn_fields_restore(member->parts.ids + member->parts.id_offsets[number],
							intake->row_type.id.nfields, query.id);
		cknn_query_leave_out(&query, &intake->row_type.id, intake->topk.k - 1);
	}

	appendBinaryStringInfo(out, (char *) header, sizeof(header));
	if (!cknn_answer_pack(&member->divided->question, member->predictor, &query, out))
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
	CknnMember *member = arg;
	CknnIntake *intake = member->intake;
	Oid model = member->divided->question.model;
	int left[CKNN_MAX_TEAM_QUERIES];
	int nleft = 0;
	MemoryContext caller;

	cknn_progress_advance(0);
	if (pg_atomic_read_u32(&member->divided->gave_up) || intake->topk.room->ran_out)
		give_up(member);
	if (!is_final || intake->topk.room->ran_out)
		return;
	caller = MemoryContextSwitchTo(member->context);
	if (OidIsValid(model) && member->predictor == NULL)
		member->predictor = cknn_predictor_open(model);

	MemoryContextSwitchTo(member->scratch);
	for (int i = 0; i < count && !intake->topk.room->ran_out; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!OidIsValid(model) || !append_answer(member, queries[i], &member->answers))
			left[nleft++] = queries[i];
		MemoryContextReset(member->scratch);
		if (member->answers.len > MESSAGE_NBYTES)
			send_answers(member);
	}
	if (nleft > 0 && !member->is_leader)
	{
		StringInfoData out;

		initStringInfo(&out);
		pq_sendint8(&out, CKNN_MESSAGE_HITS);
		appendBinaryStringInfo(&out, (char *) &nleft, sizeof(int));
		appendBinaryStringInfo(&out, (char *) left, (int) sizeof(int) * nleft);
		cknn_hits_write(&out, &intake->row_type, &intake->topk, left, nleft);
		add_message(member, &out);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(member->scratch);
}

CknnMember *
cknn_member_create(CknnDivided *divided, CknnIntake *intake, CknnPredictor *predictor)
{
	CknnMember *member = palloc(sizeof(CknnMember));

	*member = (CknnMember){
		divided,
		cknn_divided_lay_out(divided, divided),
		intake,
		NULL,
		predictor,
		predictor != NULL,
		CurrentMemoryContext,
		AllocSetContextCreate(CurrentMemoryContext, "cknn member",
							  ALLOCSET_DEFAULT_SIZES),
		AllocSetContextCreate(CurrentMemoryContext, "cknn row", ALLOCSET_DEFAULT_SIZES),
		.slab_chunk = -1};
	intake->queries.vectors = member->parts.vectors;
	initStringInfo(&member->fields);
	initStringInfo(&member->answers);
	pq_sendint8(&member->answers, CKNN_MESSAGE_ANSWERS);
	member->chunks = cknn_chunks_open(&intake->queries, divided->plan,
									  member->parts.chunks, member->is_leader,
									  (CknnChunkCaller){make_row, finish_team, member});
	return member;
}

/* Reads on to a row that some query may want. */
static bool
find_row(CknnMember *member)
{
	CknnIntake *intake = member->intake;

	while (!member->has_row && !member->is_exhausted)
	{
		NullableDatum row[FUNC_MAX_ARGS];

		MemoryContextReset(member->row_context);
		member->is_exhausted = pg_atomic_read_u32(&member->divided->gave_up) ||
							   !member->next(member->arg, row);
		MemoryContextSwitchTo(member->row_context);
		member->has_row = !member->is_exhausted && cknn_intake_read(intake, row);
		MemoryContextSwitchTo(member->context);
		member->has_row = member->has_row &&
						  cknn_chunks_want(member->chunks, intake->part, intake->ranks);
	}
	return member->has_row;
}

/* Returns false if the chunk has no room for the intake's row. */
static bool
add_row(CknnMember *member, int64 chunk)
{
	const CknnIntake *intake = member->intake;
	CknnDivided *divided = member->divided;
	StringInfo fields = &member->fields;
	int number;

	resetStringInfo(fields);
	cknn_fields_append(fields, intake->row_type.fields, intake->row_type.nfields,
					   intake->fields);
	if ((Size) fields->len > divided->fields_nbytes)
	{
		give_up(member);
		return true;
	}
	if (member->slab_chunk != chunk ||
		member->next_byte + fields->len > member->slab_end)
	{
		int nbytes = Max(fields->len, SLAB_NBYTES);

		member->slab_chunk = chunk;
		member->next_byte = pg_atomic_fetch_add_u64(&divided->nfields_taken, nbytes);
		member->slab_end = Min(member->next_byte + nbytes, divided->fields_nbytes);
		if (member->next_byte + fields->len > member->slab_end)
			return false;
	}
	number = cknn_chunks_add(member->chunks, chunk, intake->part, intake->vector,
							 intake->ranks);
	if (number < 0)
		return false;
	member->parts.offsets[number] = (int) member->next_byte;
	memcpy(member->parts.fields + member->next_byte, fields->data, fields->len);
	member->next_byte += fields->len;
	return true;
}

static void
load(CknnMember *member, int64 chunk)
{
	while (find_row(member) && add_row(member, chunk))
		member->has_row = false;
	if (member->has_row)
		cknn_chunks_continue(member->chunks);
}

void
cknn_member_expect(CknnMember *member, int nworkers)
{
	pg_atomic_write_u32(&member->divided->nexpected, nworkers + 1);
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
cknn_member_search(CknnMember *member, CknnNextRow next, void *arg)
{
	CknnDivided *divided = member->divided;
	CknnIntake *intake = member->intake;
	MemoryContext caller;
	int phase;

	/*
	 * A statement that ran short of memory is run again without workers, but a search
	 * cannot be resumed.
	 */
	if (pg_atomic_exchange_u32(&divided->has_begun, 1) && !IsInParallelMode())
	{
		give_up(member);
		return NIL;
	}
	caller = MemoryContextSwitchTo(member->context);
	phase = BarrierAttach(&divided->barrier);

	member->next = next;
	member->arg = arg;
	intake->toast = cknn_toast_reader_create();

	/* The workers are still starting, or can load rows meanwhile. */
	if (phase == 0 && member->is_leader && divided->plan.nprocesses > 1)
		cknn_chunks_expect(member->chunks, divided->expected_rows);
	for (;; phase++)
	{
		CknnStep step = phase % CKNN_NSTEPS;
		int chunk = phase / CKNN_NSTEPS;

		cknn_chunks_count_processes(member->chunks,
									BarrierParticipants(&divided->barrier));
		if (step == CKNN_STEP_LOAD)
			load(member, chunk);
		else
			cknn_chunks_work(member->chunks, chunk, step);
		if (step == CKNN_STEP_ARRANGE)
			pg_atomic_write_u64(&divided->nfields_taken, 0);
		if (step == CKNN_STEP_SEARCH && cknn_chunks_are_done(member->chunks))
			break;

		if (step == CKNN_STEP_QUANTIZE && chunk == 0 &&
			!cknn_chunks_are_done(member->chunks))
			await_workers(divided);
		BarrierArriveAndWait(&divided->barrier, PG_WAIT_EXTENSION);
	}
	BarrierDetach(&divided->barrier);
	cknn_toast_reader_close(intake->toast);
	send_answers(member);

	pg_atomic_add_fetch_u64(&divided->nrows, intake->nrows);
	pg_atomic_add_fetch_u64(&divided->worker_rows,
							member->is_leader ? 0 : intake->nrows);
	pg_atomic_add_fetch_u64(&divided->nexact, cknn_chunks_nexact(member->chunks));
	MemoryContextSwitchTo(caller);
	return member->messages;
}
