/*
 * running.c
 *		Which statement the executor is running.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "pg/compat.h"
#include "pg/running.h"

static MemoryContext running_statement = NULL;

static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;

static void
track_run(CKNN_EXECUTOR_RUN_PARAMETERS)
{
	MemoryContext outer = running_statement;

	running_statement = desc->estate->es_query_cxt;
	PG_TRY();
	{
		next_executor_run(CKNN_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		running_statement = outer;
	}
	PG_END_TRY();
}

/* A data-modifying WITH query runs in ExecutorFinish(), if nothing read its rows. */
static void
track_finish(QueryDesc *desc)
{
	MemoryContext outer = running_statement;

	running_statement = desc->estate->es_query_cxt;
	PG_TRY();
	{
		next_executor_finish(desc);
	}
	PG_FINALLY();
	{
		running_statement = outer;
	}
	PG_END_TRY();
}

/* VALUES sets up each row's expressions in a child of the executor's context. */
MemoryContext
cknn_running_statement(MemoryContext call_context)
{
	if (call_context != NULL &&
		(call_context == running_statement ||
		 MemoryContextGetParent(call_context) == running_statement))
		return running_statement;
	return NULL;
}

void
cknn_running_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = track_run;
	next_executor_finish =
		ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = track_finish;
}
