/*
 * statement.h
 *		Building a SELECT and running it, in parallel workers if they would pay.
 */
#ifndef CKNN_STATEMENT_H
#define CKNN_STATEMENT_H

#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "nodes/params.h"

typedef struct CknnStatement
{
	StringInfoData sql;
	ParamListInfo params;
	Oid relid;

	/* Work for each row that the planner cannot see, in nanoseconds */
	double row_ns;
} CknnStatement;

/*
 * The slot, and whatever this allocates, last only for the call.  False stops the rows.
 */
typedef bool (*CknnReceiveRow)(TupleTableSlot *slot, void *arg);

extern void cknn_statement_init(CknnStatement *statement);

/* Returns SQL for the one relation in the statement's FROM clause. */
extern char *cknn_statement_from(CknnStatement *statement, Oid relid);

/* Returns the parameter's SQL, such as "$1". */
extern char *cknn_statement_bind(CknnStatement *statement, Oid type, Datum value,
								 bool isnull);

/* Uses the active snapshot.  Returns the number of workers launched. */
extern int cknn_statement_run(CknnStatement *statement, CknnReceiveRow receive,
							  void *arg);

#endif
