/*
 * stats.c
 *		What a search did.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "pg/guc.h"
#include "search/stats.h"

CknnStats cknn_last_stats;

void
cknn_stats_begin(CknnStats *stats)
{
	*stats =
		(CknnStats){.route = "scan", .kernel = cknn_kernel.name, .role = GetUserId()};
	INSTR_TIME_SET_CURRENT(stats->started);
}

void
cknn_stats_end(CknnStats *stats)
{
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, stats->started);
	stats->elapsed_ms = INSTR_TIME_GET_MILLISEC(elapsed);
	cknn_last_stats = *stats;
}
