/*
 * notice.h
 *		Notices that come once, and notices of how far a long call has come.
 */
#ifndef CKNN_NOTICE_H
#define CKNN_NOTICE_H

#include "datatype/timestamp.h"

/* True once in each of the client's statements.  topic must be a string constant. */
extern bool cknn_notice_is_first(Oid relid, const char *topic);

/* A count of work done.  Counts nest, and a notice lists all that are open. */
typedef struct CknnProgress
{
	ErrorContextCallback link;
	Oid relid;
	const char *unit;  /* such as "query answered" */
	const char *units; /* its plural */
	int64 done;
	int64 total; /* 0 if it is not known */
	TimestampTz started;
	TimestampTz reported;
} CknnProgress;

/* As with an error context, an error needs no call to cknn_progress_end(). */
extern void cknn_progress_begin(CknnProgress *progress, Oid relid, const char *unit,
								const char *units, int64 total);
extern void cknn_progress_end(CknnProgress *progress);

/* Adds to the innermost count, if there is one, and sends a notice if that is due. */
extern void cknn_progress_advance(int64 amount);

#endif
