/*
 * running.h
 *		Telling the calls of one statement from those that only share a memory context.
 */
#ifndef CKNN_RUNNING_H
#define CKNN_RUNNING_H

#include "nodes/execnodes.h"

/*
 * The es_query_cxt of a noted executor, if a call with this fn_mcxt is in one of that
 * executor's own expressions.  Otherwise, or for NULL, it returns NULL.
 */
extern MemoryContext cknn_running_statement(MemoryContext call_context);

extern void cknn_running_note(const EState *estate);

#endif
