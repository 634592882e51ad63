/*
 * running.c
 *		Telling the calls of one statement from those that only share a memory context.
 *
 * A function may keep what it has read for the next call of the same statement.  Its
 *own cache, fn_extra, cannot tell it when that ends: PL/pgSQL keeps it for a whole
 * transaction.  So the statements that the executor runs are listed here.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/running.h"

typedef struct Statement
{
	dlist_node node;
	MemoryContextCallback at_end;
	const EState *estate;
} Statement;

/* Innermost first, as a rule */
static dlist_head statements = DLIST_STATIC_INIT(statements);

static void
forget(void *statement)
{
	dlist_delete(&((Statement *) statement)->node);
}

void
cknn_running_note(const EState *estate)
{
	Statement *statement;

	/* A cursor runs again for each fetch. */
	if (cknn_running_statement(estate->es_query_cxt) == estate->es_query_cxt)
		return;
	statement = MemoryContextAlloc(estate->es_query_cxt, sizeof(Statement));
	*statement = (Statement){.at_end = {forget, statement}, .estate = estate};
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &statement->at_end);
	dlist_push_head(&statements, &statement->node);
}

MemoryContext
cknn_running_statement(MemoryContext call_context)
{
	dlist_iter iter;

	if (call_context == NULL || !ActiveSnapshotSet())
		return NULL;
	dlist_foreach(iter, &statements)
	{
		const EState *estate = dlist_container(Statement, node, iter.cur)->estate;

		/* VALUES sets up each row's expressions in a child of the executor's context.
		 */
		if (estate->es_snapshot == GetActiveSnapshot() &&
			(call_context == estate->es_query_cxt ||
			 MemoryContextGetParent(call_context) == estate->es_query_cxt))
			return estate->es_query_cxt;
	}
	return NULL;
}
