/*
 * statement.h
 *		Building a SELECT and running it, in parallel workers if they would pay.
 */
#ifndef CKNN_STATEMENT_H
#define CKNN_STATEMENT_H

#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "nodes/params.h"

#include "statement/shards.h"

#define CKNN_MAX_PARAMS (16 + INDEX_MAX_KEYS)

typedef struct CknnStatement
{
	StringInfoData sql;
	ParamListInfo params;
	Oid relid;

	/* Work for each row that the planner cannot see, in nanoseconds */
	double row_ns;

	bool is_serial; /* the receiver needs the rows in a repeatable order */

	bool is_sharded;	   /* aggregate on other servers where possible */
	CknnRemoteWork remote; /* filled in by running it */
} CknnStatement;

/*
 * The slot, and whatever this allocates, last only for the call.  False stops the rows.
 */
typedef bool (*CknnReceiveRow)(TupleTableSlot *slot, void *arg);

/* statement.c */

extern void cknn_statement_init(CknnStatement *statement);

/* Returns SQL for the one relation in the statement's FROM clause. */
extern char *cknn_statement_from(CknnStatement *statement, Oid relid);

/* Returns the parameter's SQL, such as "$1". */
extern char *cknn_statement_bind_pointer(CknnStatement *statement, Oid type,
										 const void *value);

/*
 * The planner may use this value to prune partitions, but sends it to workers as text.
 */
extern char *cknn_statement_bind_constant(CknnStatement *statement, Oid type,
										  Datum value);

/* Returns SQL that selects at least the rows whose column has one of these values. */
extern char *cknn_statement_match(CknnStatement *statement, const char *column_sql,
								  Oid type, Datum *values, int count);

/* Appends the clauses that pick rows by a hash of their ids. */
extern void cknn_statement_sample(CknnStatement *statement, const char *id_sql,
								  int64 seed, int nrows);

/* run.c */

/* Uses the active snapshot.  Returns the number of workers launched. */
extern int cknn_statement_run(CknnStatement *statement, CknnReceiveRow receive,
							  void *arg);

/* The same without workers, but only if the plan gets its order from an index */
extern bool cknn_statement_run_indexed(CknnStatement *statement, CknnReceiveRow receive,
									   void *arg);

#endif
