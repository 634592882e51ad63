/*
 * last_search.c
 *		cknn_stats().
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/result.h"
#include "search/stats.h"

/*
 * Returns no row before the connection's first search, nor after another role's, which
 * may have counted rows that this one cannot read.
 */
PG_FUNCTION_INFO_V1(cknn_stats);
Datum
cknn_stats(PG_FUNCTION_ARGS)
{
	const CknnStats *stats = &cknn_last_stats;
	CknnResultRow row = {0};

	InitMaterializedSRF(fcinfo, 0);
	if (stats->route == NULL || (stats->role != GetUserId() && !superuser()))
		return (Datum) 0;
	cknn_put_string(&row, stats->route);
	cknn_put_string(&row, stats->kernel);
	cknn_put(&row, Int32GetDatum(stats->workers));
	cknn_put(&row, Int64GetDatum(stats->rows_scanned));
	cknn_put(&row, Int64GetDatum(stats->exact_distances));
	cknn_put(&row, Float8GetDatum(stats->elapsed_ms));
	cknn_put(&row, Int64GetDatum(stats->worker_rows));
	cknn_put(&row, Int32GetDatum(stats->query_workers));
	cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &row);
	return (Datum) 0;
}
