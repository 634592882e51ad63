/*
 * error_context.h
 *		Saying which row and column a bad value is in.
 *
 * The place goes in the message, because many clients show nothing else.
 */
#ifndef CKNN_ERROR_CONTEXT_H
#define CKNN_ERROR_CONTEXT_H

#include "nodes/pg_list.h"

typedef struct CknnErrorContext
{
	/* Returns the row's id.  It is called only after an error. */
	char *(*describe_row)(void *arg);
	void *arg;

	/* Either may be NULL, and so may what the second returns. */
	const char *column;
	char *(*describe_column)(void *arg);
} CknnErrorContext;

/*
 * Calls action(place->arg).  If that raises a data error, the row and column are
 * prefixed to its message.
 */
extern void cknn_with_error_context(CknnErrorContext *place, void (*action)(void *arg));

/* An id, from its fields and the list of their CknnColumns */
extern char *cknn_describe_id(const List *columns, const NullableDatum *fields);

#endif
