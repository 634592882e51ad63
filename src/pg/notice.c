/*
 * notice.c
 *		Notices that come once, and notices of how far a long call has come.
 *
 * Open counts of progress are entries of error_context_stack, since that is the one
 * list that the server unwinds on an error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pg/guc.h"
#include "pg/notice.h"

typedef struct Notice
{
	Oid relid;
	const char *topic;
} Notice;

/* The notices of one statement, in TopMemoryContext */
static List *given = NIL;
static TimestampTz given_in;

bool
cknn_notice_is_first(Oid relid, const char *topic)
{
	MemoryContext caller;
	Notice *notice;
	ListCell *cell;

	if (given_in != GetCurrentStatementStartTimestamp())
	{
		list_free_deep(given);
		given = NIL;
		given_in = GetCurrentStatementStartTimestamp();
	}
	foreach(cell, given)
	{
		notice = lfirst(cell);
		if (notice->relid == relid && strcmp(notice->topic, topic) == 0)
			return false;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	notice = palloc(sizeof(Notice));
	*notice = (Notice){relid, topic};
	given = lappend(given, notice);
	MemoryContextSwitchTo(caller);
	return true;
}

/* Adds nothing to an error.  Its address tells our entries from the others. */
static void
marker(void *progress)
{
}

static CknnProgress *
first_count(const ErrorContextCallback *entry)
{
	while (entry != NULL && entry->callback != marker)
		entry = entry->previous;
	return entry == NULL ? NULL : entry->arg;
}

void
cknn_progress_begin(CknnProgress *progress, Oid relid, const char *unit,
					const char *units, int64 total)
{
	TimestampTz now = GetCurrentTimestamp();

	*progress = (CknnProgress){{error_context_stack, marker, progress},
							   relid,
							   unit,
							   units,
							   0,
							   total,
							   now,
							   now};
	error_context_stack = &progress->link;
}

void
cknn_progress_end(CknnProgress *progress)
{
	error_context_stack = progress->link.previous;
}

/* A count with no total says "at least", since it omits what workers have done. */
static char *
describe(const CknnProgress *progress)
{
	const CknnProgress *outer = first_count(progress->link.previous);
	int64 count = progress->total > 0 ? progress->total : progress->done;
	const char *unit = count == 1 ? progress->unit : progress->units;
	char *own = progress->total > 0
					? psprintf("%lld of %lld %s", (long long) progress->done,
							   (long long) progress->total, unit)
					: psprintf("at least %lld %s", (long long) progress->done, unit);

	return outer == NULL ? own : psprintf("%s, %s", describe(outer), own);
}

void
cknn_progress_advance(int64 amount)
{
	CknnProgress *innermost = first_count(error_context_stack);
	CknnProgress *outermost = innermost;
	TimestampTz now;

	if (innermost == NULL || cknn_progress_interval_ms == 0)
		return;
	innermost->done += amount;
	while (first_count(outermost->link.previous) != NULL)
		outermost = first_count(outermost->link.previous);

	now = GetCurrentTimestamp();
	if (!TimestampDifferenceExceeds(outermost->reported, now,
									cknn_progress_interval_ms))
		return;
	outermost->reported = now;

	/* A SECURITY DEFINER function may be counting rows that the client cannot read. */
	if (GetUserId() != GetOuterUserId() && !superuser_arg(GetOuterUserId()))
		return;
	ereport(NOTICE, errmsg("progress on \"%s\" after %.1f s: %s",
						   get_rel_name(outermost->relid),
						   (double) (now - outermost->started) / USECS_PER_SEC,
						   describe(innermost)));
}
