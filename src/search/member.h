/*
 * member.h
 *		One process's part in a search whose queries are divided among processes.
 */
#ifndef CKNN_MEMBER_H
#define CKNN_MEMBER_H

#include "port/atomics.h"
#include "storage/barrier.h"
#include "storage/dsm.h"

#include "search/answer.h"
#include "search/intake.h"

/* The start of the memory that the members share */
typedef struct CknnDivided
{
	/* The leader sets these. */
	CknnChunkPlan plan;
	double expected_rows;
	Size request_nbytes;
	Size fields_nbytes; /* for the rows' ids and targets */
	int nqueries;
	int ndims;
	Size
		ids_nbytes; /* of the queries, if they are answered under leave-one-out; or 0 */
	CknnSentQuestion question;

	Barrier barrier;
	pg_atomic_uint64 nfields_taken; /* bytes, in this load */
	pg_atomic_uint32 nexpected;		/* members */
	pg_atomic_uint32 has_begun;
	pg_atomic_uint32 gave_up; /* for lack of memory */

	/* For cknn_stats() */
	pg_atomic_uint64 nrows;
	pg_atomic_uint64 worker_rows;
	pg_atomic_uint64 nexact;
} CknnDivided;

/* Where the rest of that memory is */
typedef struct CknnDividedParts
{
	CknnRequest *request; /* without its vectors */
	float *vectors;
	char *ids;		 /* as cknn_fields_append() writes them */
	int *id_offsets; /* for each query */
	char *fields;	 /* likewise */
	int *offsets;	 /* for each row */
	void *chunks;
	Size nbytes;
} CknnDividedParts;

/*
 * A member's results are messages.  Each starts with a byte for its kind, and numbers
 * are in the machine's order.
 */
typedef enum CknnMessageKind
{
	CKNN_MESSAGE_ANSWERS, /* for each query: int number, int size, and a packed answer
						   */
	CKNN_MESSAGE_HITS, /* int count, the queries' numbers, and then cknn_hits_write()'s
						*/
} CknnMessageKind;

typedef struct CknnMember CknnMember;

/* Stands in for the request, as a parameter of the statement */
typedef struct CknnTicket
{
	int32 vl_len_;
	int leader_pid;
	CknnMember *leader;
	dsm_handle segment;
} CknnTicket;

/* Fills in a row for cknn_intake_read().  Returns false if this process has no more. */
typedef bool (*CknnNextRow)(void *arg, NullableDatum *row);

/* With no memory, this only measures. */
extern CknnDividedParts cknn_divided_lay_out(const CknnDivided *divided, void *memory);

/*
 * The leader passes its predictor, and must be the first.  It keeps the hits of the
 * queries that it does not answer.  Rows go in the intake's memory context, and all
 * else in the current one.
 */
extern CknnMember *cknn_member_create(CknnDivided *divided, CknnIntake *intake,
									  CknnPredictor *predictor);

/* For the leader, before it takes part */
extern void cknn_member_expect(CknnMember *member, int nworkers);

/* Takes part until the search ends, and returns a list of bytea. */
extern List *cknn_member_search(CknnMember *member, CknnNextRow next, void *arg);

#endif
