/*
 * participant.h
 *		One process's part in a search whose queries are divided among processes.
 */
#ifndef CKNN_PARTICIPANT_H
#define CKNN_PARTICIPANT_H

#include "port/atomics.h"
#include "storage/barrier.h"
#include "storage/dsm.h"

#include "search/answer.h"
#include "search/intake.h"

/* A participant takes this many bytes for rows' fields at a time. */
#define CKNN_SLAB_NBYTES 2048

/* The start of the memory that the participants share */
typedef struct CknnDivided
{
	/* The leader sets these. */
	CknnChunkPlan plan;
	double expected_rows;
	Size request_nbytes;
	Size fields_nbytes; /* for the rows' ids and targets */
	int nqueries;
	int ndims;
	Size ids_nbytes; /* of the queries, for leave-one-out; or 0 */
	CknnSentQuestion question;

	Barrier barrier;
	pg_atomic_uint64 nfields_taken; /* bytes, in this load */
	pg_atomic_uint32 nexpected;		/* participants */
	pg_atomic_uint32 has_begun;
	pg_atomic_uint32 gave_up;	   /* for lack of memory */
	pg_atomic_uint32 has_wide_row; /* which no chunk has room for */

	/* For cknn_stats() */
	pg_atomic_uint64 nrows;
	pg_atomic_uint64 worker_rows;
	pg_atomic_uint64 nexact;
} CknnDivided;

/* Where the rest of that memory is */
typedef struct CknnDividedArrays
{
	CknnRequest *request; /* without its vectors */
	float *vectors;
	char *ids;		 /* as cknn_fields_append() writes them */
	int *id_offsets; /* for each query */
	char *fields;	 /* likewise */
	int *offsets;	 /* for each row */
	void *chunks;
	Size nbytes;
} CknnDividedArrays;

/*
 * A participant's results are messages.  Each starts with a byte for its kind, and
 * numbers are in the machine's order.
 */
typedef enum CknnMessageKind
{
	/* For each query: int number, int size, and a packed answer */
	CKNN_MESSAGE_ANSWERS,

	/* int count, the queries' numbers, and then cknn_hits_write()'s */
	CKNN_MESSAGE_HITS,
} CknnMessageKind;

typedef struct CknnParticipant CknnParticipant;

/* Stands in for the request, as a parameter of the statement */
typedef struct CknnTicket
{
	int32 vl_len_;
	int leader_pid;
	CknnParticipant *leader;
	dsm_handle segment;
} CknnTicket;

/* Fills in a row for cknn_intake_read().  Returns false if this process has no more. */
typedef bool (*CknnNextRow)(void *arg, NullableDatum *row);

/* Whether an intake's rows and so many bytes of answers exceed its request's budget */
static inline bool
cknn_results_overflow(const CknnIntake *intake, Size answer_nbytes)
{
	return intake->topk.room->ran_out ||
		   intake->row_type.live_nbytes + answer_nbytes >
			   (Size) intake->request->row_budget_kb * 2 * 1024;
}

/* With no memory, this only measures. */
extern CknnDividedArrays cknn_divided_lay_out(const CknnDivided *divided, void *memory);

/*
 * The leader passes its predictor, and must be the first.  It keeps the hits of the
 * queries that it does not answer.  Rows go in the intake's memory context, and all
 * else in the current one.
 */
extern CknnParticipant *cknn_participant_create(CknnDivided *divided,
												CknnIntake *intake,
												CknnPredictor *predictor);

/* For the leader, before it takes part */
extern void cknn_participant_expect(CknnParticipant *self, int nworkers);

/* Takes part until the search ends, and returns a list of bytea. */
extern List *cknn_participant_search(CknnParticipant *self, CknnNextRow next,
									 void *arg);

#endif
