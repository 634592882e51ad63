/*
 * targets.c
 *		Statistics of some rows' targets, from which baseline scores follow.
 */
#include "postgres.h"

#include <math.h>

#include "fit/profile.h"
#include "fit/targets.h"

CknnTargets
cknn_targets_summarize(const CknnModel *whole, const CknnBuckets *buckets,
					   const Bitmapset *set)
{
	const CknnModel *model = cknn_buckets_restrict(whole, set);
	double nrows = (double) cknn_buckets_nrows(buckets, set);
	CknnTargets targets = {0};
	CknnValueCounts classes;

	if (model->task == CKNN_TASK_REGRESSION)
	{
		const char *target_sql =
			psprintf("%s::pg_catalog.float8", cknn_column_sql(model->target));
		const char *deviation_sql = psprintf(
			"pg_catalog.abs(%s OPERATOR(pg_catalog.-) '%.17g'::pg_catalog.float8)",
			target_sql, cknn_summarize_moments(model, target_sql, 1)->mean);

		targets.mean_deviation = cknn_summarize_moments(model, deviation_sql, 1)->mean;
		return targets;
	}
	classes = cknn_count_values(model, model->target, CKNN_BY_COUNT, 0);
	targets.nclasses = (double) classes.nvalues;
	for (int i = 0; i < classes.nvalues; i++)
	{
		double share = (double) classes.counts[i] / nrows;

		targets.commonest_share = Max(targets.commonest_share, share);
		targets.entropy -= share * log(share);
	}
	return targets;
}
