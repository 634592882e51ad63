/*
 * calls.h
 *		Finding the calls of our functions in a query or a plan.
 */
#ifndef CKNN_CALLS_H
#define CKNN_CALLS_H

#include "nodes/execnodes.h"

/* These return a list of FuncExpr, and look into subqueries. */
extern List *cknn_calls_in_query(Query *query);
extern List *cknn_calls_in_plan(PlanState *state);

#endif
