/*
 * targets.c
 *		What the targets of some rows come to, without their features.
 */
#include "postgres.h"

#include <math.h>

#include "model/rows.h"
#include "train/targets.h"

typedef struct Summary
{
	CknnTargets targets;
	double nrows;
	double mean;
} Summary;

static bool
add_class(TupleTableSlot *slot, void *arg)
{
	Summary *summary = arg;
	CknnTargets *targets = &summary->targets;
	double share = (double) DatumGetInt64(slot->tts_values[0]) / summary->nrows;

	targets->nclasses++;
	targets->commonest_share = Max(targets->commonest_share, share);
	targets->entropy -= share * log(share);
	return true;
}

static bool
add_to_mean(TupleTableSlot *slot, void *arg)
{
	Summary *summary = arg;

	summary->mean += DatumGetFloat8(slot->tts_values[0]) / summary->nrows;
	return true;
}

static bool
add_to_deviation(TupleTableSlot *slot, void *arg)
{
	Summary *summary = arg;

	summary->targets.mean_deviation +=
		fabs(DatumGetFloat8(slot->tts_values[0]) - summary->mean) / summary->nrows;
	return true;
}

CknnTargets
cknn_targets_summarize(const CknnModel *whole, const CknnLots *lots,
					   const Bitmapset *set)
{
	const CknnModel *model = cknn_lots_restrict(whole, set);
	const char *target = cknn_column_sql(model->target);
	Summary summary = {.nrows = (double) cknn_lots_nrows(lots, set)};
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	if (model->task == CKNN_TASK_CLASSIFICATION)
	{
		cknn_rows_select(&statement, model, "pg_catalog.count(*)");
		appendStringInfo(&statement.sql, " GROUP BY %s", target);
		cknn_statement_run(&statement, add_class, &summary);
		return summary.targets;
	}
	cknn_rows_select(&statement, model, psprintf("%s::pg_catalog.float8", target));
	cknn_statement_run(&statement, add_to_mean, &summary);
	cknn_statement_run(&statement, add_to_deviation, &summary);
	return summary.targets;
}
