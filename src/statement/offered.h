/*
 * offered.h
 *		Aggregating rows of any shape, in a form that Citus can run on its workers.
 *
 * In cknn_collect(f(...)), f is cknn_offer_row or cknn_offer_value.  The result is what
 * its collector wrote, or several such pieces joined, one from each process.
 */
#ifndef CKNN_OFFERED_H
#define CKNN_OFFERED_H

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "nodes/primnodes.h"

typedef struct CknnCollector
{
	/* Returns the state.  It gets the aggregate's call, and f's first arguments. */
	void *(*begin)(FunctionCallInfo fcinfo, const List *expressions,
				   const NullableDatum *args);
	void (*add)(void *state, const NullableDatum *args); /* the first ones too */
	void (*end)(void *state, StringInfo out);
} CknnCollector;

/* Passes the caller's arguments to the aggregate around it.  Returns its result. */
extern Datum cknn_offer(FunctionCallInfo fcinfo, const CknnCollector *collector);

/* The call of such a function that is the aggregate's last argument, or NULL */
extern const FuncExpr *cknn_offering_call(const Aggref *aggregate);

/* Raises an error unless this is a call of a plain aggregate. */
extern MemoryContext cknn_aggregate_context(FunctionCallInfo fcinfo);

#endif
