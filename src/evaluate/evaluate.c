/*
 * evaluate.c
 *		Testing a model on rows whose targets are known.
 *
 * The metrics are defined as in scikit-learn's sklearn.metrics.
 */
#include "postgres.h"

#include "evaluate/audit.h"
#include "evaluate/evaluate.h"
#include "fit/pitfalls.h"
#include "model/rows.h"
#include "pg/grouping.h"

typedef struct Evaluation
{
	CknnPredictor *predictor;
	CknnScorer *scorer;
	CknnAudit *audit; /* may be NULL */
	CknnPitfalls pitfalls;
} Evaluation;

static void
count_query(const CknnQuery *query, void *arg)
{
	Evaluation *evaluation = arg;
	CknnBallot ballot = cknn_ballot_cast(evaluation->predictor, query->neighbors,
										 query->neighbors.count);

	cknn_scorer_add(evaluation->scorer, query->target, &ballot);
	cknn_pitfalls_note(&evaluation->pitfalls, query);
	if (evaluation->audit != NULL)
		cknn_audit_add(evaluation->audit, query, &ballot);
}

static CknnScorer *
run(CknnPredictor *predictor, CknnQueries test, int k, int details, CknnAudit *audit)
{
	Evaluation evaluation = {predictor, cknn_scorer_create(predictor, details, 1),
							 audit};

	test.with_targets = true;
	evaluation.pitfalls = cknn_pitfalls_begin(predictor, &test);
	cknn_search_batch(predictor, &test, k, count_query, &evaluation);
	cknn_pitfalls_report(&evaluation.pitfalls, evaluation.scorer, k);
	return evaluation.scorer;
}

CknnScorer *
cknn_evaluation_run(CknnPredictor *predictor, CknnQueries test, int k, int details)
{
	return run(predictor, test, k, details, NULL);
}

int64
cknn_count_skipped(const CknnModel *model, const CknnQueries *test)
{
	CknnStatement statement;
	const char *is_tested_sql;

	if (OidIsValid(test->relid))
	{
		cknn_statement_init(&statement, test->relid);
		is_tested_sql = cknn_target_condition_sql(
			model->task, cknn_column_named(test->relid, model->target->name));
	}
	else
	{
		cknn_rows_begin(&statement, model);
		is_tested_sql = cknn_model_condition_sql(model, false);
	}

	/* postgres_fdw would not send IS NOT TRUE to a shard. */
	cknn_statement_select(&statement, "true",
						  psprintf("(%s) IS DISTINCT FROM true", is_tested_sql));
	if (statement.filter != NULL)
		appendStringInfoString(&statement.sql, " AND " CKNN_FILTER_SQL);

	/* The line break ends a trailing comment. */
	if (test->filter != NULL)
		appendStringInfo(&statement.sql, " AND (%s\n)", test->filter);
	return cknn_statement_count(&statement);
}

static double
share(int64 part, int64 whole, double if_empty)
{
	return whole > 0 ? (double) part / (double) whole : if_empty;
}

static double
f1(const CknnLabel *label)
{
	return share(2 * label->nright, label->support + label->npredicted, 0);
}

static void
report_classification(const CknnScorer *scorer, CknnReceiveMetric receive, void *arg)
{
	CknnMoments f1s = {0};
	int64 commonest = 0;
	ListCell *cell;

	foreach(cell, cknn_map_entries(scorer->labels))
	{
		const CknnLabel *label = lfirst(cell);

		commonest = Max(commonest, label->support);
		cknn_moments_add(&f1s, f1(label));
	}
	receive("accuracy", NULL, cknn_score_accuracy(scorer).value, arg);
	receive("balanced_accuracy", NULL, cknn_score_balanced_accuracy(scorer).value, arg);
	receive("macro_f1", NULL, cknn_moments_mean(&f1s), arg);
	receive("baseline_accuracy", NULL, share(commonest, scorer->nrows, NAN), arg);
}

static void
report_votes(const CknnScorer *scorer, CknnReceiveMetric receive, void *arg)
{
	receive("roc_auc", NULL, cknn_roc_auc_end(scorer->roc_auc, false).value, arg);
	receive("log_loss", NULL, cknn_moments_mean(&scorer->log_losses), arg);
	receive("top3_accuracy", NULL, share(scorer->nin_top3, scorer->nrows, NAN), arg);
}

static void
report_labels(const CknnScorer *scorer, CknnReceiveMetric receive, void *arg)
{
	ListCell *cell;

	foreach(cell, cknn_map_entries(scorer->labels))
	{
		const CknnLabel *label = lfirst(cell);
		text *name = cknn_field_to_text(scorer->target, label->entry.key);

		receive("precision", name, share(label->nright, label->npredicted, 0), arg);
		receive("recall", name, share(label->nright, label->support, 0), arg);
		receive("f1", name, f1(label), arg);
		receive("support", name, (double) label->support, arg);
	}
}

static void
report_regression(const CknnErrors *errors, CknnReceiveMetric receive, void *arg)
{
	receive("mae", NULL, cknn_moments_mean(&errors->absolute), arg);
	receive("rmse", NULL, sqrt(cknn_moments_mean(&errors->squared)), arg);
	receive("r2", NULL, cknn_errors_r2(errors), arg);
	receive("baseline_rmse", NULL, sqrt(cknn_moments_variance(&errors->actual)), arg);
}

void
cknn_evaluation_report(CknnPredictor *predictor, CknnQueries test, int k,
					   CknnReceiveMetric receive, void *arg)
{
	CknnAudit *audit = predictor->model->calibration != NULL && k == predictor->model->k
						   ? cknn_audit_begin(predictor)
						   : NULL;
	const CknnScorer *scorer =
		run(predictor, test, k, CKNN_DETAIL_LABELS | CKNN_DETAIL_ROC_AUC, audit);
	int64 nskipped = cknn_count_skipped(predictor->model, &test);

	cknn_pitfalls_report_skipped(predictor->model, scorer->nrows, nskipped);

	if (scorer->task == CKNN_TASK_CLASSIFICATION)
		report_classification(scorer, receive, arg);
	else
		report_regression(&scorer->errors, receive, arg);
	receive("rows", NULL, (double) scorer->nrows, arg);
	receive("unpredicted", NULL, (double) scorer->nunpredicted, arg);
	receive("skipped", NULL, (double) nskipped, arg);
	if (scorer->task == CKNN_TASK_CLASSIFICATION)
		report_votes(scorer, receive, arg);
	if (audit != NULL)
		cknn_audit_report(audit, receive, arg);
	if (scorer->task == CKNN_TASK_CLASSIFICATION)
		report_labels(scorer, receive, arg);
}
