/*
 * objective.c
 *		What tuning seeks.
 *
 * Each objective is a metric of cknn_evaluate(), and equals it if every row is
 * predicted.  Three of those metrics would improve if hard rows went unpredicted, so
 * here they charge for such rows.  Standard errors treat the rows as independent draws.
 */
#include "postgres.h"

#include <math.h>

#include "fit/objective.h"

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

/* Adds the effect that each row of one true label has on the sum of the F1s. */
static void
add_f1_effects(const CknnScorer *scorer, const CknnLabel *actual, CknnMoments *effects)
{
	ListCell *cell;

	cknn_moments_repeat(effects, -f1_slope(scorer, actual), actual->nunpredicted);
	foreach(cell, cknn_map_entries(actual->confusions))
	{
		const CknnConfusion *confusion = lfirst(cell);
		const CknnLabel *predicted =
			cknn_map_find(scorer->labels, confusion->predicted.key);
		double gain = predicted == actual ? 2 / f1_denominator(scorer, actual) : 0;

		cknn_moments_repeat(
			effects, gain - f1_slope(scorer, actual) - f1_slope(scorer, predicted),
			confusion->count);
	}
}

/* The error is by the delta method. */
static CknnScore
score_macro_f1(const CknnScorer *scorer)
{
	CknnMoments f1s = {0};
	CknnMoments effects = {0};
	ListCell *cell;

	foreach(cell, cknn_map_entries(scorer->labels))
	{
		const CknnLabel *label = lfirst(cell);

		cknn_moments_add(&f1s, f1(scorer, label));
		if (label->support > 0)
			add_f1_effects(scorer, label, &effects);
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

static double
guess_accuracy(const CknnTargets *targets)
{
	return targets->commonest_share;
}

static double
guess_balanced_accuracy(const CknnTargets *targets)
{
	return 1 / targets->nclasses;
}

static double
guess_macro_f1(const CknnTargets *targets)
{
	return 2 * targets->commonest_share / (1 + targets->commonest_share) /
		   targets->nclasses;
}

static double
guess_roc_auc(const CknnTargets *targets)
{
	return 0.5;
}

static double
guess_log_loss(const CknnTargets *targets)
{
	return targets->entropy;
}

static double
guess_r2(const CknnTargets *targets)
{
	return 0;
}

static double
guess_mae(const CknnTargets *targets)
{
	return targets->mean_deviation;
}

static const CknnObjective objectives[] = {
	[CKNN_OBJECTIVE_ACCURACY] = {cknn_score_accuracy, guess_accuracy},
	[CKNN_OBJECTIVE_BALANCED_ACCURACY] = {cknn_score_balanced_accuracy,
										  guess_balanced_accuracy, CKNN_DETAIL_LABELS,
										  .max_balanced_classes = PG_INT64_MAX},
	[CKNN_OBJECTIVE_MACRO_F1] = {score_macro_f1, guess_macro_f1,
								 CKNN_DETAIL_LABELS | CKNN_DETAIL_CONFUSIONS},

	/* With more classes, "the rest" is a mixture that balancing would change. */
	[CKNN_OBJECTIVE_ROC_AUC] = {score_roc_auc, guess_roc_auc, CKNN_DETAIL_ROC_AUC,
								.max_balanced_classes = 2},
	[CKNN_OBJECTIVE_LOG_LOSS] = {score_log_loss, guess_log_loss, .is_loss = true},
	[CKNN_OBJECTIVE_R2] = {score_r2, guess_r2},
	[CKNN_OBJECTIVE_MAE] = {score_mae, guess_mae, .is_loss = true, .has_units = true},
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
