/*
 * session.h
 *		Telling whether a call would read the same rows as the last one.
 */
#ifndef CKNN_SESSION_H
#define CKNN_SESSION_H

#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"

/*
 * The es_query_cxt of a noted executor, if a call with this fn_mcxt is in one of that
 * executor's own expressions.  Otherwise, or for NULL, it returns NULL.
 */
extern MemoryContext cknn_running_statement(MemoryContext call_context);

extern void cknn_running_note(const EState *estate);

/* A hash of the role, and of the settings that decide how our statements are planned */
extern uint64 cknn_session_hash_for_planning(void);

/* Every setting that is not at its default.  This takes several microseconds. */
extern bytea *cknn_session_capture(void);
extern bool cknn_session_equal(const bytea *a, const bytea *b);

/* Whether any setting might change which rows the rewritten query returns */
extern bool cknn_session_affects(Query *query);

/*
 * Whether the planner may build a setting's value into the plan, which must then not be
 * used again.  That happens when a user's function reads a setting, such as the current
 * tenant, but is declared IMMUTABLE.
 */
extern bool cknn_session_may_be_planned_in(Query *query);

#endif
