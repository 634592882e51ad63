/*
 * objective.c
 *		What tuning seeks, and what a guess would score.
 *
 * Each objective is a metric of cknn_evaluate(), and equals it if every row is
 * predicted.  Three of those metrics would improve if hard rows went unpredicted, so
 * here they charge for such rows.  Standard errors treat the rows as independent draws.
 */
#include "postgres.h"

#include <math.h>

#include "fit/objective.h"
#include "fit/profile.h"
#include "model/rows.h"

/*
 * F1's denominator, with the predictions scaled up as if every row had one.  A wrong
 * label lowers one class's precision, so a missing label is made to lower that of all.
 */
static double
f1_denominator(const CknnScorer *scorer, const CknnLabel *label)
{
	return (double) label->support +
		   (double) label->npredicted * (double) scorer->nrows /
			   (double) Max(scorer->nrows - scorer->nunpredicted, 1);
}

static double
f1(const CknnScorer *scorer, const CknnLabel *label)
{
	return 2 * (double) label->nright / f1_denominator(scorer, label);
}

/* How far the label's F1 falls for each row that is added to its denominator */
static double
f1_slope(const CknnScorer *scorer, const CknnLabel *label)
{
	return f1(scorer, label) / f1_denominator(scorer, label);
}

/* The error is by the delta method. */
static CknnScore
score_macro_f1(const CknnScorer *scorer)
{
	CknnMoments f1s = {0};
	CknnMoments effects = {0}; /* of each row on the sum of the F1s */
	ListCell *cell;
	ListCell *other;

	foreach(cell, cknn_map_entries(scorer->labels))
	{
		const CknnLabel *actual = lfirst(cell);

		cknn_moments_add(&f1s, f1(scorer, actual));
		if (actual->support == 0)
			continue;
		cknn_moments_repeat(&effects, -f1_slope(scorer, actual), actual->nunpredicted);
		foreach(other, cknn_map_entries(actual->confusions))
		{
			const CknnConfusion *confusion = lfirst(other);
			const CknnLabel *predicted =
				cknn_map_find(scorer->labels, confusion->predicted.key);
			double gain = predicted == actual ? 2 / f1_denominator(scorer, actual) : 0;

			cknn_moments_repeat(
				&effects, gain - f1_slope(scorer, actual) - f1_slope(scorer, predicted),
				confusion->count);
		}
	}
	return (CknnScore){cknn_moments_mean(&f1s),
					   sqrt(effects.sum_sq) / (double) f1s.count};
}

static CknnScore
score_roc_auc(const CknnScorer *scorer)
{
	return cknn_roc_auc_end(scorer->roc_auc, true);
}

static CknnScore
score_average_precision(const CknnScorer *scorer)
{
	cknn_roc_auc_end(scorer->roc_auc, false);
	return cknn_roc_auc_precision(scorer->roc_auc);
}

static CknnScore
score_log_loss(const CknnScorer *scorer)
{
	return cknn_moments_score(&scorer->log_losses);
}

/* The mean squared error of giving the unpredicted rows the mean of all the targets */
static double
guess_error_sq(const CknnScorer *scorer)
{
	double bias = cknn_moments_mean(&scorer->unpredicted_targets) -
				  cknn_moments_mean(&scorer->targets);

	return cknn_moments_variance(&scorer->unpredicted_targets) + bias * bias;
}

/*
 * R2, with a charge for unpredicted rows.  Each leaves unexplained either an average
 * row's share of the variance or its own, whichever gives the lower score.  The
 * standard error takes the targets' variance as known.
 */
static CknnScore
score_r2(const CknnScorer *scorer)
{
	const CknnErrors *errors = &scorer->errors;
	CknnScore score = {cknn_errors_r2(errors),
					   cknn_moments_std_error(&errors->squared) /
						   cknn_moments_variance(&errors->actual)};
	double with_guesses;

	Assert(errors->actual.count == scorer->nrows - scorer->nunpredicted);
	if (score.value > 0)
		score.value *= (double) errors->actual.count / (double) scorer->nrows;
	if (scorer->nunpredicted == 0)
		return score;
	with_guesses = 1 - (errors->squared.sum +
						guess_error_sq(scorer) * (double) scorer->nunpredicted) /
						   scorer->targets.sum_sq;
	if (with_guesses < score.value)
		score.value = with_guesses;
	return score;
}

/*
 * An unpredicted row is charged the error of guessing the mean, or the predicted rows'
 * mean error if that is more.
 */
static CknnScore
score_mae(const CknnScorer *scorer)
{
	CknnMoments losses = scorer->errors.absolute;

	if (losses.count > 0)
		cknn_moments_repeat(
			&losses, fmax(sqrt(guess_error_sq(scorer)), cknn_moments_mean(&losses)),
			scorer->nunpredicted);
	return cknn_moments_score(&losses);
}

static const CknnObjective objectives[] = {
	[CKNN_OBJECTIVE_ACCURACY] = {cknn_score_accuracy},
	[CKNN_OBJECTIVE_BALANCED_ACCURACY] = {cknn_score_balanced_accuracy,
										  CKNN_DETAIL_LABELS,
										  .max_balanced_classes = PG_INT64_MAX},
	[CKNN_OBJECTIVE_MACRO_F1] = {score_macro_f1,
								 CKNN_DETAIL_LABELS | CKNN_DETAIL_CONFUSIONS},

	/* With more classes, "the rest" is a mixture that balancing would change. */
	[CKNN_OBJECTIVE_ROC_AUC] = {score_roc_auc, CKNN_DETAIL_ROC_AUC,
								.max_balanced_classes = 2},
	[CKNN_OBJECTIVE_AVERAGE_PRECISION] = {score_average_precision, CKNN_DETAIL_ROC_AUC},
	[CKNN_OBJECTIVE_LOG_LOSS] = {score_log_loss, .is_loss = true},
	[CKNN_OBJECTIVE_R2] = {score_r2},
	[CKNN_OBJECTIVE_MAE] = {score_mae, .is_loss = true, .has_units = true},
};

CknnObjectiveId
cknn_objective_id(const CknnModel *model)
{
	Assert(model->objective < lengthof(objectives));
	if (model->objective != CKNN_OBJECTIVE_DEFAULT)
		return model->objective;
	if (model->task == CKNN_TASK_REGRESSION)
		return CKNN_OBJECTIVE_R2;

	/* Class weights give up accuracy on purpose, for the recall of rare classes. */
	return model->classes != NULL ? CKNN_OBJECTIVE_BALANCED_ACCURACY
								  : CKNN_OBJECTIVE_ACCURACY;
}

const CknnObjective *
cknn_objective_of(const CknnModel *model)
{
	return &objectives[cknn_objective_id(model)];
}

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
		const char *target_sql = cknn_target_value_sql(model->target);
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
		targets.impurity += share * (1 - share);
	}
	return targets;
}

double
cknn_objective_baseline(const CknnModel *model, const CknnTargets *targets)
{
	double share = targets->commonest_share;

	switch (cknn_objective_id(model))
	{
		case CKNN_OBJECTIVE_ACCURACY:
			return share;
		case CKNN_OBJECTIVE_BALANCED_ACCURACY:
			return 1 / targets->nclasses;
		case CKNN_OBJECTIVE_MACRO_F1:
			return 2 * share / (1 + share) / targets->nclasses;
		case CKNN_OBJECTIVE_ROC_AUC:
			return 0.5;
		case CKNN_OBJECTIVE_AVERAGE_PRECISION:
			return targets->nclasses == 2 ? 1 - share : 1 / targets->nclasses;
		case CKNN_OBJECTIVE_LOG_LOSS:
			return targets->entropy;
		case CKNN_OBJECTIVE_MAE:
			return targets->mean_deviation;
		case CKNN_OBJECTIVE_R2:
		case CKNN_OBJECTIVE_DEFAULT:
			break;
	}
	return 0;
}
