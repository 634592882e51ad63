/*
 * score.c
 *		Tallying predictions against the truth, and the scores that follow.
 *
 * The scores are defined as in scikit-learn's sklearn.metrics, which has no rows
 * without a prediction; each score says what it makes of those.  Standard errors treat
 * the rows as independent draws.
 */
#include "postgres.h"

#include <math.h>

#include "assess/score.h"

CknnScorer *
cknn_scorer_create(CknnPredictor *predictor, CknnDetail detail)
{
	CknnScorer *scorer = palloc(sizeof(CknnScorer));

	*scorer = (CknnScorer){.task = predictor->model->task,
						   .detail = detail,
						   .target = predictor->row_type.target,
						   .context = CurrentMemoryContext};
	if (scorer->task == CKNN_TASK_CLASSIFICATION && detail >= CKNN_DETAIL_LABELS)
		scorer->labels =
			cknn_map_create(scorer->target, sizeof(CknnLabel), scorer->context);
	return scorer;
}

static void
count_confusion(CknnScorer *scorer, CknnLabel *actual, NullableDatum winner)
{
	if (actual->confusions == NULL)
		actual->confusions =
			cknn_map_create(scorer->target, sizeof(CknnConfusion), scorer->context);
	if (!winner.isnull)
		((CknnConfusion *) cknn_map_enter(actual->confusions, winner.value))->count++;
}

static void
count_label(CknnScorer *scorer, Datum truth, const CknnBallot *ballot)
{
	NullableDatum winner = {.isnull = ballot->count == 0};
	bool is_right = false;
	CknnLabel *actual;

	if (!winner.isnull)
	{
		winner.value = cknn_ballot_winner(ballot);
		is_right = cknn_field_compare(scorer->target, winner.value, truth) == 0;
	}
	scorer->nright += is_right;
	if (scorer->detail < CKNN_DETAIL_LABELS)
		return;

	actual = cknn_map_enter(scorer->labels, truth);
	actual->support++;
	actual->nright += is_right;
	actual->nunpredicted += winner.isnull;
	if (!winner.isnull)
	{
		CknnLabel *predicted = cknn_map_enter(scorer->labels, winner.value);

		/* Equal labels may print differently, as 1.0 and 1.00 do.  Keep to one. */
		winner.value = predicted->entry.key;
		predicted->npredicted++;
	}
	if (scorer->detail >= CKNN_DETAIL_CONFUSIONS)
		count_confusion(scorer, actual, winner);
}

void
cknn_scorer_add(CknnScorer *scorer, Datum truth, const CknnBallot *ballot)
{
	scorer->nrows++;
	scorer->nunpredicted += ballot->count == 0;
	if (scorer->task == CKNN_TASK_CLASSIFICATION)
		count_label(scorer, truth, ballot);
	else if (ballot->count > 0)
		cknn_errors_add(&scorer->errors, DatumGetFloat8(truth),
						cknn_ballot_estimate(ballot).mean);
}

/* A binomial proportion */
static CknnScore
proportion(int64 part, int64 whole)
{
	double share = whole > 0 ? (double) part / (double) whole : NAN;

	Assert(part >= 0 && part <= whole);
	return (CknnScore){share, sqrt(share * (1 - share) / (double) whole)};
}

CknnScore
cknn_score_accuracy(const CknnScorer *scorer)
{
	Assert(scorer->task == CKNN_TASK_CLASSIFICATION);
	return proportion(scorer->nright, scorer->nrows);
}

/*
 * The mean recall of the true labels.  Each recall comes from different rows, so their
 * variances add.
 */
CknnScore
cknn_score_balanced_accuracy(const CknnScorer *scorer)
{
	CknnMoments recalls = {0};
	CknnMoments variances = {0};
	ListCell *cell;

	Assert(scorer->labels != NULL);
	foreach(cell, cknn_map_entries(scorer->labels))
	{
		const CknnLabel *label = lfirst(cell);
		CknnScore recall = proportion(label->nright, label->support);

		if (label->support == 0)
			continue;
		cknn_moments_add(&recalls, recall.value);
		cknn_moments_add(&variances, recall.std_error * recall.std_error);
	}
	return (CknnScore){cknn_moments_mean(&recalls),
					   sqrt(cknn_moments_mean(&variances) / (double) variances.count)};
}

/*
 * A row with no prediction explains none of the variance, so that settings cannot gain
 * by leaving hard rows out.  The error takes the targets' variance as known.
 */
static CknnScore
score_r2(const CknnScorer *scorer)
{
	const CknnErrors *errors = &scorer->errors;
	CknnScore score = {cknn_errors_r2(errors),
					   cknn_moments_std_error(&errors->squared) /
						   cknn_moments_variance(&errors->actual)};

	Assert(errors->actual.count == scorer->nrows - scorer->nunpredicted);
	if (score.value > 0)
		score.value *= (double) errors->actual.count / (double) scorer->nrows;
	return score;
}

static const CknnObjective objectives[] = {
	{"accuracy", CKNN_TASK_CLASSIFICATION, CKNN_DETAIL_TOTALS, false,
	 cknn_score_accuracy},
	{"balanced_accuracy", CKNN_TASK_CLASSIFICATION, CKNN_DETAIL_LABELS, true,
	 cknn_score_balanced_accuracy},
	{"r2", CKNN_TASK_REGRESSION, CKNN_DETAIL_TOTALS, false, score_r2},
};

static const char *
default_objective_name(const CknnModel *model)
{
	if (model->task == CKNN_TASK_REGRESSION)
		return "r2";

	/* Class weights give up accuracy on purpose, for the recall of rare classes. */
	return model->classes != NULL ? "balanced_accuracy" : "accuracy";
}

const CknnObjective *
cknn_objective_of(const CknnModel *model)
{
	const char *name = default_objective_name(model);

	for (int i = 0; i < (int) lengthof(objectives); i++)
		if (objectives[i].task == model->task && strcmp(objectives[i].name, name) == 0)
			return &objectives[i];
	elog(ERROR, "unknown objective \"%s\"", name);
}
