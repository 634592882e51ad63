/*
 * evaluate.c
 *		A model's predictions, against the truth.
 *
 * The metrics are defined as scikit-learn's are.
 */
#include "postgres.h"

#include "assess/evaluate.h"
#include "search/ballot.h"

static void
count_label(CknnEvaluation *evaluation, Datum truth, const CknnBallot *ballot)
{
	CknnLabel *actual = cknn_map_enter(evaluation->labels, truth);
	CknnLabel *predicted;
	CknnConfusion *cell;

	if (actual->support++ == 0)
		actual->confusions = cknn_map_create(
			ballot->type->target, sizeof(CknnConfusion), evaluation->context);
	if (ballot->count == 0)
	{
		actual->nunpredicted++;
		return;
	}
	predicted = cknn_map_enter(evaluation->labels, cknn_ballot_winner(ballot));
	predicted->npredicted++;
	predicted->nright += predicted == actual;
	cell = cknn_map_enter(actual->confusions, predicted->entry.key);
	cell->count++;
}

static void
count_query(const CknnQuery *query, void *arg)
{
	CknnEvaluation *evaluation = arg;
	CknnBallot ballot = cknn_ballot_cast(evaluation->predictor, query->neighbors);

	evaluation->nrows++;
	evaluation->nunpredicted += ballot.count == 0;
	if (evaluation->labels != NULL)
		count_label(evaluation, query->target, &ballot);
	else if (ballot.count > 0)
		cknn_errors_add(&evaluation->errors, DatumGetFloat8(query->target),
						cknn_ballot_estimate(&ballot).mean);
}

CknnEvaluation
cknn_evaluation_run(CknnPredictor *predictor, CknnQueries test, int k)
{
	CknnEvaluation evaluation = {predictor, CurrentMemoryContext};

	if (predictor->model->task == CKNN_TASK_CLASSIFICATION)
		evaluation.labels = cknn_map_create(predictor->row_type.target,
											sizeof(CknnLabel), CurrentMemoryContext);
	test.with_targets = true;
	cknn_search_batch(predictor, &test, k, count_query, &evaluation);
	return evaluation;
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
report_classification(const CknnEvaluation *evaluation, CknnReceiveMetric receive,
					  void *arg)
{
	CknnMoments recalls = {0};
	CknnMoments f1s = {0};
	int64 nright = 0;
	int64 commonest = 0;
	ListCell *cell;

	foreach(cell, cknn_map_entries(evaluation->labels))
	{
		const CknnLabel *label = lfirst(cell);

		nright += label->nright;
		commonest = Max(commonest, label->support);
		cknn_moments_add(&f1s, f1(label));
		if (label->support > 0)
			cknn_moments_add(&recalls, share(label->nright, label->support, 0));
	}
	receive("accuracy", NULL, share(nright, evaluation->nrows, NAN), arg);
	receive("balanced_accuracy", NULL, cknn_moments_mean(&recalls), arg);
	receive("macro_f1", NULL, cknn_moments_mean(&f1s), arg);
	receive("baseline_accuracy", NULL, share(commonest, evaluation->nrows, NAN), arg);
}

static void
report_labels(const CknnEvaluation *evaluation, CknnReceiveMetric receive, void *arg)
{
	ListCell *cell;

	foreach(cell, cknn_map_entries(evaluation->labels))
	{
		const CknnLabel *label = lfirst(cell);
		text *name = cknn_field_to_text(evaluation->predictor->row_type.target,
										label->entry.key);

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
cknn_evaluation_report(const CknnEvaluation *evaluation, CknnReceiveMetric receive,
					   void *arg)
{
	if (evaluation->labels != NULL)
		report_classification(evaluation, receive, arg);
	else
		report_regression(&evaluation->errors, receive, arg);
	receive("rows", NULL, (double) evaluation->nrows, arg);
	receive("unpredicted", NULL, (double) evaluation->nunpredicted, arg);
	if (evaluation->labels != NULL)
		report_labels(evaluation, receive, arg);
}
