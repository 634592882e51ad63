/*
 * running.h
 *		Which statement the executor is running.
 */
#ifndef CKNN_RUNNING_H
#define CKNN_RUNNING_H

/*
 * The es_query_cxt of the innermost running executor, if a call with this fn_mcxt is in
 * one of that executor's own expressions.  Otherwise, or for NULL, it returns NULL.
 */
extern MemoryContext cknn_running_statement(MemoryContext call_context);

extern void cknn_running_init(void);

#endif
