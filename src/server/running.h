/*
 * running.h
 *		Which statement the executor is running.
 */
#ifndef CKNN_RUNNING_H
#define CKNN_RUNNING_H

/* The es_query_cxt of the innermost running executor, or NULL */
extern MemoryContext cknn_running_statement(void);

extern void cknn_running_init(void);

#endif
