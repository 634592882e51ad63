/*
 * collect.h
 *		Aggregating rows of any shape, in a form that Citus can run on its workers.
 *
 * In cknn_collect(f(...)), f is cknn_offer_row or cknn_offer_value.  The result is what
 * its collector wrote, or several such pieces joined, one from each process.
 */
#ifndef CKNN_COLLECT_H
#define CKNN_COLLECT_H

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "nodes/primnodes.h"

typedef struct CknnCollector
{
	/*
	 * Returns a new state.  fcinfo is the aggregate's call, and the other two are f's
	 * arguments and their values in the first row.
	 */
	void *(*begin)(FunctionCallInfo fcinfo, const List *expressions,
				   const NullableDatum *args);
	void (*add)(void *state, const NullableDatum *args); /* every row, the first too */
	void (*end)(void *state, StringInfo out);
} CknnCollector;

/* The body of f: passes f's arguments to cknn_collect(), and returns f's result. */
extern Datum cknn_offer(FunctionCallInfo fcinfo, const CknnCollector *collector);

/* The aggregate's last argument if that is a call of f, and otherwise NULL */
extern const FuncExpr *cknn_offering_call(const Aggref *aggregate);

/* Raises an error unless this is a call of a plain aggregate. */
extern MemoryContext cknn_aggregate_context(FunctionCallInfo fcinfo);

#endif
