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

#include "fit/score.h"
#include "pg/guc.h"

CknnScorer *
cknn_scorer_create(CknnPredictor *predictor, int details, int nscorers)
{
	CknnScorer *scorer = palloc(sizeof(CknnScorer));

	*scorer = (CknnScorer){.task = predictor->model->task,
						   .details = details,
						   .target = predictor->row_type.target,
						   .context = CurrentMemoryContext};
	if (scorer->task != CKNN_TASK_CLASSIFICATION)
		return scorer;
	if (details & CKNN_DETAIL_LABELS)
		scorer->labels =
			cknn_map_create(scorer->target, sizeof(CknnLabel), scorer->context);

	/* The sorts of all the scorers share an eighth of cknn.work_mem. */
	if (details & CKNN_DETAIL_ROC_AUC)
		scorer->roc_auc =
			cknn_roc_auc_begin(scorer->target, cknn_work_mem_nbytes() / 8 / nscorers);
	return scorer;
}

static void
count_label(CknnScorer *scorer, Datum truth, NullableDatum winner, bool is_right)
{
	CknnLabel *actual = cknn_map_enter(scorer->labels, truth);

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
	if (!(scorer->details & CKNN_DETAIL_CONFUSIONS))
		return;
	if (actual->confusions == NULL)
		actual->confusions =
			cknn_map_create(scorer->target, sizeof(CknnConfusion), scorer->context);
	if (!winner.isnull)
		((CknnConfusion *) cknn_map_enter(actual->confusions, winner.value))->count++;
}

static void
count_votes(CknnScorer *scorer, Datum truth, const CknnBallot *ballot)
{
	CknnClass *classes = NULL;
	int nclasses = ballot->count > 0 ? cknn_ballot_classes(ballot, &classes) : 0;
	NullableDatum winner = {.isnull = nclasses == 0};
	int rank = 0; /* of the true class, from 1; 0 if it got no votes */
	double brier_score = 1;

	for (int i = 0; i < nclasses && rank == 0; i++)
		if (cknn_field_compare(scorer->target,
							   cknn_ballot_target(ballot, classes[i].neighbor),
							   truth) == 0)
			rank = i + 1;
	scorer->nright += rank == 1;
	scorer->nin_top3 += rank >= 1 && rank <= 3;
	cknn_moments_add(&scorer->log_losses,
					 cknn_log_loss(rank > 0 ? classes[rank - 1].probability : 0));
	for (int i = 0; i < nclasses; i++)
		brier_score +=
			classes[i].probability * (classes[i].probability - 2 * (i + 1 == rank));
	cknn_moments_add(&scorer->brier_scores, brier_score);

	if (nclasses > 0)
		winner.value = cknn_ballot_target(ballot, classes[0].neighbor);
	if (scorer->labels != NULL)
		count_label(scorer, truth, winner, rank == 1);
	if (scorer->roc_auc != NULL)
	{
		Datum *labels = palloc(sizeof(Datum) * nclasses);
		double *shares = palloc(sizeof(double) * nclasses);

		for (int i = 0; i < nclasses; i++)
		{
			labels[i] = cknn_ballot_target(ballot, classes[i].neighbor);
			shares[i] = classes[i].probability;
		}
		cknn_roc_auc_add(scorer->roc_auc, truth, labels, shares, nclasses);
	}
}

void
cknn_scorer_add(CknnScorer *scorer, Datum truth, const CknnBallot *ballot)
{
	scorer->nrows++;
	scorer->nunpredicted += ballot->count == 0;
	if (scorer->task == CKNN_TASK_CLASSIFICATION)
	{
		count_votes(scorer, truth, ballot);
		return;
	}
	cknn_moments_add(&scorer->targets, DatumGetFloat8(truth));
	if (ballot->count > 0)
		cknn_errors_add(&scorer->errors, DatumGetFloat8(truth),
						cknn_ballot_estimate(ballot).mean);
	else
		cknn_moments_add(&scorer->unpredicted_targets, DatumGetFloat8(truth));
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
