/*
 * stats.h
 *		What a search did.
 */
#ifndef CKNN_STATS_H
#define CKNN_STATS_H

#include "portability/instr_time.h"

typedef struct CknnStats
{
	const char *route; /* NULL before the first search */
	const char *kernel;
	Oid role; /* that searched */
	int workers;
	int query_workers;
	int64 rows_scanned;
	int64 worker_rows;
	int64 exact_distances;
	instr_time started;
	double elapsed_ms;
} CknnStats;

/* The last search that this connection finished */
extern CknnStats cknn_last_stats;

extern void cknn_stats_begin(CknnStats *stats);
extern void cknn_stats_end(CknnStats *stats);

#endif
