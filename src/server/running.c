/*
 * running.c
 *		Which statement the executor is running.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "server/compat.h"
#include "server/running.h"

static MemoryContext running_statement = NULL;

static ExecutorRun_hook_type next_executor_run;

static void
track_statement(CKNN_EXECUTOR_RUN_PARAMETERS)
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

MemoryContext
cknn_running_statement(void)
{
	return running_statement;
}

void
cknn_running_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = track_statement;
}
