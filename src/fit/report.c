/*
 * report.c
 *		What cknn_train() tells of its work.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "fit/feature_selection.h"
#include "fit/objective.h"
#include "fit/report.h"
#include "model/options.h"

/* Options that say which rows vote, and how much.  A retrained model keeps them. */
static const char *const row_options[] = {
	"filter", "scope_by", "match", "groups", "row_weights", "class_weights", NULL};

typedef struct Report
{
	CknnReceiveFact receive;
	void *arg;
} Report;

static void
tell(const Report *report, const char *fact, const char *value)
{
	report->receive(fact, value, report->arg);
}

static void
tell_count(const Report *report, const char *fact, int64 count)
{
	tell(report, fact, psprintf("%lld", (long long) count));
}

static void
tell_number(const Report *report, const char *fact, double number)
{
	tell(report, fact, isnan(number) ? NULL : psprintf("%.6g", number));
}

void
cknn_training_report(const CknnModel *model, Oid relid,
					 const CknnTrainingResult *outcome, CknnReceiveFact receive,
					 void *arg)
{
	const Report *report = &(Report){receive, arg};
	const CknnScorer *scorer = outcome->scorer;
	const char *scale = cknn_scale_print(model);
	const char *method = cknn_model_method_name(model);
	ListCell *cell;

	if (scorer->nunpredicted > scorer->nrows / 2)
		ereport(
			WARNING,
			errmsg(
				"model \"%s\" predicted only %lld of the %lld rows that it was scored on",
				model->name, (long long) (scorer->nrows - scorer->nunpredicted),
				(long long) scorer->nrows),
			errhint(
				"Look for a max_distance, scopes, match or groups that leave no neighbors."));

	tell(report, "model",
		 DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid))));
	tell_count(report, "rows", outcome->nrows);
	tell_count(report, "skipped", outcome->nskipped);

	tell(report, "features", cknn_columns_sql(model->features));
	foreach(cell, model->left_out)
	{
		const CknnLeftOut *left_out = lfirst(cell);

		tell(report, "left out",
			 psprintf("%s: %s", cknn_column_sql(left_out->column), left_out->reason));
	}
	for (const char *const *name = row_options; *name != NULL; name++)
		if (cknn_option_text(model, *name) != NULL)
			tell(report, *name, cknn_option_text(model, *name));
	tell(report, "scale", scale != NULL ? scale : "none");
	tell(report, "metric", cknn_metric_print(model));
	tell(report, "method", method != NULL ? method : "none");
	tell_count(report, "dims", cknn_transform_output_dims(&model->transform));
	tell_count(report, "k", model->k);
	tell(report, "weights", cknn_weights_print(model));

	tell(report, "objective", cknn_objective_name(cknn_objective_id(model)));
	tell_number(report, "score", outcome->score.value);
	tell_number(report, "std_error", outcome->score.std_error);
	tell_number(report, "baseline", cknn_objective_baseline(model, &outcome->targets));
	if (model->task == CKNN_TASK_REGRESSION)
		tell_number(report, "rmse", sqrt(cknn_moments_mean(&scorer->errors.squared)));
	tell_count(report, "scored rows", scorer->nrows);
	tell_count(report, "calibration rows",
			   model->calibration != NULL ? model->calibration->scores.nrows : 0);
}
