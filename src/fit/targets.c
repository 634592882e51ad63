/*
 * targets.c
 *		Statistics of some rows' targets, from which baseline scores follow.
 */
#include "postgres.h"

#include <math.h>

#include "fit/summary.h"
#include "fit/targets.h"
#include "model/rows.h"
#include "pg/grouping.h"

typedef struct Summary
{
	CknnTargets targets;
	double nrows;
} Summary;

static bool
add_class(TupleTableSlot *slot, void *arg)
{
	Summary *summary = arg;
	CknnTargets *targets = &summary->targets;
	double share = (double) DatumGetInt64(slot->tts_values[1]) / summary->nrows;

	targets->nclasses++;
	targets->commonest_share = Max(targets->commonest_share, share);
	targets->entropy -= share * log(share);
	return true;
}

static double
mean_of(const CknnModel *model, const char *number_sql)
{
	return cknn_summarize_moments(model, number_sql, 1)->mean;
}

static double
mean_deviation(const CknnModel *model)
{
	const char *target =
		psprintf("%s::pg_catalog.float8", cknn_column_sql(model->target));

	return mean_of(
		model,
		psprintf("pg_catalog.abs(%s OPERATOR(pg_catalog.-) '%.17g'::pg_catalog.float8)",
				 target, mean_of(model, target)));
}

CknnTargets
cknn_targets_summarize(const CknnModel *whole, const CknnBuckets *buckets,
					   const Bitmapset *set)
{
	const CknnModel *model = cknn_buckets_restrict(whole, set);
	Summary summary = {.nrows = (double) cknn_buckets_nrows(buckets, set)};
	CknnStatement statement;

	if (model->task == CKNN_TASK_REGRESSION)
		return (CknnTargets){.mean_deviation = mean_deviation(model)};
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_column_sql(model->target));
	cknn_statement_count_each(&statement);
	cknn_statement_run(&statement, add_class, &summary);
	return summary.targets;
}
