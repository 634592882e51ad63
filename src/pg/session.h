/*
 * session.h
 *		Noticing that the role or a setting has changed.
 */
#ifndef CKNN_STATEMENT_SESSION_H
#define CKNN_STATEMENT_SESSION_H

#include "nodes/parsenodes.h"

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
