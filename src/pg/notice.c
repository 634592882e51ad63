/*
 * notice.c
 *		Giving a piece of advice only once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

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
