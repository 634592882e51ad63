/*
 * calibration.c
 *		Statistics of held-out rows, from which a model says how sure an answer is.
 *
 * Sets and intervals are by split conformal prediction.  A label's score is 1 minus its
 * share of the vote (Sadinle and others, 2019).  A value's score is its error, relative
 * to how far the neighbors' values reach on that side (Romano and others, 2019; Sesia
 * and Candes, 2020).  Each stratum that has enough rows has its own bound, so that a
 * rare class is covered too.
 *
 * Among n exchangeable scores and a new one, the new one's rank is uniform.  So it is
 * within the score of rank ceil((n + 1) c) with a chance of at least c (Vovk, Gammerman
 * and Shafer, 2005).  Where that rank was not kept, the next one up stands for it.
 */
#include "stats/calibration.h"

#include <float.h>

#include "kernel/elementary.h"

#define REMOTENESS_NEIGHBORS 3

/* Doubt begins past the remoteness of this share of the calibration rows. */
#define FAMILIAR_SHARE 0.99

/* The weight of remoteness in a label's score: so small that it only breaks ties */
#define TIE_BREAK 1e-9

/* The score of a label that the query's scope lacks, which is above any other */
#define STRAY_SCORE 2

#define NFOLDS 5

/*
 * A stratum has its own scores from so many rows, or from twice those of all the rest.
 * The rest should have the second number.
 */
#define STRATUM_ROWS 100
#define POOLED_ROWS 20

#define NQUARTERS 4

/*
 * Multiples of the misses that a confidence allows: those that rows in time order are
 * calibrated for, and those that a class should have at two standard errors
 */
#define TIMED_MISSES (2.0 / 3)
#define MOST_MISSES 1.5

/* Ranges are made narrowest at this confidence, by trying each of these floors. */
#define USUAL_CONFIDENCE 0.9
static const double floors[] = {0.5, 0.125, 2, 8};

/* Smaller relative differences may be due to rounding. */
#define ROUNDING 1e-12

/* A product such as 20 * 0.95 must not round up past the integer that it stands for. */
#define RANK_TOLERANCE 1e-9

/* Sorts the scores, none of which may be NaN.  There may be none. */
static CknnQuantiles
make_quantiles(double *scores, int nrows)
{
	int count = CKNN_MIN(nrows, CKNN_MAX_QUANTILES);
	CknnQuantiles quantiles = {nrows, count, CKNN_ALLOC(double, count)};

	cknn_host_sort(scores, nrows, sizeof(double), cknn_compare_doubles, NULL);
	for (int i = 0; i < count; i++)
		quantiles.values[i] = scores[((int64_t) (i + 1) * nrows - 1) / count];
	return quantiles;
}

static double
at_rank(const CknnQuantiles *quantiles, double fractional_rank)
{
	int64_t rank = (int64_t) fmax(ceil(fractional_rank - RANK_TOLERANCE), 1);

	if (rank > quantiles->nrows)
		return INFINITY;
	return quantiles->values[(rank - 1) * quantiles->count / quantiles->nrows];
}

/*
 * The first value that at least this share of the scores do not exceed.  There must be
 * at least one score.
 */
static double
quantile_at(const CknnQuantiles *quantiles, double share)
{
	CKNN_ASSERT(quantiles->nrows > 0 && share <= 1);
	return at_rank(quantiles, quantiles->nrows * share);
}

static const CknnQuantiles *
scores_of(const CknnCalibration *calibration, int stratum)
{
	return stratum >= 0 && stratum < calibration->nstrata &&
				   calibration->strata[stratum].nrows > 0
			   ? &calibration->strata[stratum]
			   : &calibration->scores;
}

bool
cknn_calibration_barely_knows(const CknnCalibration *calibration, int stratum)
{
	return calibration->strata[0].nrows > 0 &&
		   scores_of(calibration, stratum)->nrows < POOLED_ROWS;
}

/*
 * Rows of one group tell little more than one of them does, so the rank counts groups.
 * It holds on average, and is raised where one model could fall far short of that: for
 * a class of few rows, and for rows in time order, whose errors come in spells.
 */
double
cknn_calibration_bound(const CknnCalibration *calibration, int stratum,
					   double confidence)
{
	const CknnQuantiles *scores = scores_of(calibration, stratum);
	double ngroups = fmax(
		floor(scores->nrows / fmax(calibration->group_size, 1) + RANK_TOLERANCE), 1);
	double rank = ceil((ngroups + 1) * confidence - RANK_TOLERANCE);
	double misses = 1 - confidence;
	double level = calibration->has_time ? 1 - TIMED_MISSES * misses : confidence;

	if (calibration->probability_model.nclasses > 0 && calibration->strata[0].nrows > 0)
		level = fmax(level, 1 - MOST_MISSES * misses +
								2 * sqrt(confidence * misses / ngroups));
	rank = fmax(rank, fmin(ceil((ngroups + 1) * level - RANK_TOLERANCE), ngroups));

	/* Keep the bound finite, or a class of so few rows would be in every set. */
	if (cknn_calibration_barely_knows(calibration, stratum))
		rank = fmin(rank, ngroups);
	return at_rank(scores, rank * scores->nrows / ngroups);
}

double
cknn_remoteness(const CknnHit *hits, int count)
{
	double sum = 0;

	count = CKNN_MIN(count, REMOTENESS_NEIGHBORS);
	for (int i = 0; i < count; i++)
		sum += hits[i].distance;
	return count > 0 ? sum / count : INFINITY;
}

/* The share of the kept values that are at least this one; 0 if there are none */
double
cknn_calibration_typicality(const CknnCalibration *calibration, double remoteness)
{
	const CknnQuantiles *quantiles = &calibration->remoteness;
	int nbelow = 0;
	int end = quantiles->count;

	while (nbelow < end)
	{
		int middle = (nbelow + end) / 2;

		if (quantiles->values[middle] < remoteness)
			nbelow = middle + 1;
		else
			end = middle;
	}
	return (double) (quantiles->count - nbelow) / CKNN_MAX(quantiles->count, 1);
}

/*
 * How far to distrust a query's vote, from 0 to 1.  The calibration rows say nothing
 * about a query that is more remote than they are, even if its neighbors all agree.
 * Doubt is 0 up to the remoteness at FAMILIAR_SHARE.  It then rises linearly to 1, over
 * a range as wide as that between the median and that remoteness.
 */
static double
doubt(const CknnCalibration *calibration, const CknnEvidence *evidence)
{
	double familiar = quantile_at(&calibration->remoteness, FAMILIAR_SHARE);
	double range = familiar - quantile_at(&calibration->remoteness, 0.5);
	double excess = evidence->remoteness - familiar;

	if (evidence->has_votes && excess <= ROUNDING * familiar)
		return 0;
	return evidence->has_votes && excess < range * (1 - ROUNDING) ? excess / range : 1;
}

bool
cknn_calibration_is_foreign(const CknnCalibration *calibration,
							const CknnEvidence *evidence)
{
	return doubt(calibration, evidence) == 1;
}

bool
cknn_calibration_may_accept(const CknnCalibration *calibration,
							const CknnEvidence *evidence)
{
	return calibration->group_size == 0 || doubt(calibration, evidence) == 0;
}

static CknnShares
shares_of(const CknnCalibration *calibration, const CknnEvidence *evidence)
{
	CknnShares shares = evidence->shares;

	shares.typicality = cknn_calibration_typicality(calibration, evidence->remoteness);
	return shares;
}

int
cknn_calibration_probabilities(const CknnCalibration *calibration,
							   const CknnEvidence *evidence, double *probabilities)
{
	CknnShares shares = shares_of(calibration, evidence);
	double guess = 1 / fmax(calibration->probability_model.nclasses, shares.count);
	double weight = doubt(calibration, evidence);
	int best = 0;

	cknn_probability_apply(&calibration->probability_model, &shares, probabilities);
	for (int i = 0; i < shares.count; i++)
	{
		if (shares.base_rates != NULL)
			guess = shares.base_rates[i];
		probabilities[i] = rint(((1 - weight) * probabilities[i] + weight * guess) *
								CKNN_PROBABILITY_UNITS) /
						   CKNN_PROBABILITY_UNITS;
		if (!evidence->keeps_winner && probabilities[i] > probabilities[best])
			best = i;
	}
	return best;
}

/*
 * Remoteness breaks ties between equal shares.  Such ties are common, and would make
 * sets cover far more than was asked.  Near neighbors make the majority's label
 * likelier, and any other label less likely.
 */
double
cknn_label_score(double share, double remoteness)
{
	double lean = TIE_BREAK * cknn_log(remoteness + FLT_MIN);

	return 1 - share + (share >= 0.5 ? lean : -lean);
}

bool
cknn_calibration_needs_strays(const CknnCalibration *calibration, double confidence)
{
	for (int i = -1; i < calibration->nstrata; i++)
		if (cknn_calibration_bound(calibration, i, confidence) >= STRAY_SCORE &&
			scores_of(calibration, i)->nrows > 0 &&
			quantile_at(scores_of(calibration, i), 1) >= STRAY_SCORE)
			return true;
	return false;
}

/* How far the neighbors' values reach below the estimate, and above it */
static CknnInterval
reach_of(const CknnCalibration *calibration, const CknnEvidence *evidence)
{
	CknnEstimate estimate = evidence->estimate;
	CknnInterval reach = {fmax(estimate.mean - evidence->usual.low, 0),
						  fmax(evidence->usual.high - estimate.mean, 0)};

	if (calibration->group_size == 0)
		reach = (CknnInterval){estimate.stddev, estimate.stddev};
	return (CknnInterval){fmin(reach.low + calibration->least_deviation, DBL_MAX),
						  fmin(reach.high + calibration->least_deviation, DBL_MAX)};
}

static int
quarter_of(const CknnCalibration *calibration, double value)
{
	int quarter = 0;

	while (quarter < calibration->nstrata - 1 && value > calibration->quarters[quarter])
		quarter++;
	return quarter;
}

/*
 * Past the familiar rows, the interval grows in proportion to the remoteness, or is
 * infinite if the query is foreign and there is no radius, usual error or familiar
 * remoteness to scale by.  Its ends are rounded outward, so that an error that ties
 * with the bound is inside.
 */
CknnInterval
cknn_calibration_interval(const CknnCalibration *calibration,
						  const CknnEvidence *evidence, double confidence)
{
	double value = evidence->estimate.mean;
	double familiar = quantile_at(&calibration->remoteness, FAMILIAR_SHARE);
	int quarter = quarter_of(calibration, value);
	const CknnQuantiles *scores = scores_of(calibration, quarter);
	double bound = cknn_calibration_bound(calibration, quarter, confidence);
	CknnInterval radius = reach_of(calibration, evidence);
	double growth =
		evidence->remoteness > familiar ? evidence->remoteness / familiar : 1;
	CknnInterval interval = {-INFINITY, INFINITY};

	if (isinf(bound) && scores != &calibration->scores)
		bound = fmax(cknn_calibration_bound(calibration, -1, confidence),
					 quantile_at(scores, 1));
	radius.low = bound * radius.low * (1 + ROUNDING);
	radius.high = bound * radius.high * (1 + ROUNDING);
	if (evidence->has_votes && bound < DBL_MAX &&
		!((radius.high == 0 || familiar == 0 ||
		   (calibration->group_size > 0 && quantile_at(scores, 0.5) == 0)) &&
		  cknn_calibration_is_foreign(calibration, evidence)))
		interval =
			radius.high == 0
				? (CknnInterval){value, value}
				: (CknnInterval){nextafter(value - radius.low * growth, -INFINITY),
								 nextafter(value + radius.high * growth, INFINITY)};
	if (calibration->stops_at_zero && value >= 0 && evidence->usual.low >= 0)
		interval.low = fmax(interval.low, 0);
	return interval;
}

/* Gives their own scores to the strata that have enough. */
static void
divide_scores(CknnCalibration *calibration, const double *scores, const int *strata,
			  int count)
{
	double *own = CKNN_ALLOC(double, count);

	for (int stratum = 0; stratum < calibration->nstrata; stratum++)
	{
		int nrows = 0;
		bool is_enough;

		for (int i = 0; i < count; i++)
			if (strata[i] == stratum)
				own[nrows++] = scores[i];
		is_enough = nrows >= STRATUM_ROWS ||
					(nrows >= 2 * (count - nrows) && count - nrows >= POOLED_ROWS);
		calibration->strata[stratum] = make_quantiles(own, is_enough ? nrows : 0);
	}
}

/* Fits the scores under one floor, and returns the total width of the cases' ranges. */
static double
score_values(CknnCalibration *calibration, const CknnCase *const *cases, int count)
{
	double *scores = CKNN_ALLOC(double, count);
	int *quarters = CKNN_ALLOC(int, count);
	double width = 0;

	for (int i = 0; i < count; i++)
	{
		double error = cases[i]->true_value - cases[i]->evidence.estimate.mean;
		CknnInterval reach = reach_of(calibration, &cases[i]->evidence);

		scores[i] = fmin(fabs(error) / (error < 0 ? reach.low : reach.high), DBL_MAX);
		quarters[i] = quarter_of(calibration, cases[i]->evidence.estimate.mean);
	}
	divide_scores(calibration, scores, quarters, count);
	calibration->scores = make_quantiles(scores, count);
	for (int i = 0; i < count; i++)
	{
		CknnInterval interval = cknn_calibration_interval(
			calibration, &cases[i]->evidence, USUAL_CONFIDENCE);

		width += interval.high - interval.low;
	}
	return width;
}

/* Few neighbors reach far or near by chance.  A floor under their reach damps that. */
static void
fit_values(CknnCalibration *calibration, const CknnCase *const *cases, int count)
{
	double *deviations = CKNN_ALLOC(double, count);
	double *values = CKNN_ALLOC(double, count);
	double least_width = INFINITY;
	CknnCalibration trial;
	CknnQuantiles quantiles;
	double unit;
	int nvaried = 0;

	calibration->stops_at_zero = true;
	for (int i = 0; i < count; i++)
	{
		CknnEstimate estimate = cases[i]->evidence.estimate;

		values[i] = estimate.mean;
		calibration->stops_at_zero &=
			cases[i]->true_value >= 0 && cases[i]->evidence.usual.low >= 0;
		if (estimate.stddev > fmax(ROUNDING * fabs(estimate.mean), DBL_MIN))
			deviations[nvaried++] = estimate.stddev;
	}
	quantiles = make_quantiles(deviations, nvaried);
	unit = nvaried > 0 ? quantile_at(&quantiles, 0.5) : 1;

	quantiles = make_quantiles(values, count);
	calibration->nstrata = count >= NQUARTERS * STRATUM_ROWS ? NQUARTERS : 0;
	calibration->quarters = CKNN_ALLOC(double, NQUARTERS);
	for (int i = 1; i < calibration->nstrata; i++)
		calibration->quarters[i - 1] = quantile_at(&quantiles, (double) i / NQUARTERS);

	trial = *calibration;
	for (size_t i = 0;
		 i < (count >= STRATUM_ROWS ? sizeof(floors) / sizeof(double) : 1); i++)
	{
		double width;

		trial.least_deviation = fmin(floors[i] * unit, DBL_MAX);
		width = score_values(&trial, cases, count);
		if (i > 0 && !(width < least_width * (1 - RANK_TOLERANCE)))
			continue;
		least_width = width;
		*calibration = trial;
	}
}

static void
fit_sets(CknnCalibration *calibration, const CknnCase *const *cases, int count)
{
	double *scores = CKNN_ALLOC(double, count);
	double *pooled = CKNN_ALLOC(double, count);
	int *strata = CKNN_ALLOC(int, count);
	int npooled = 0;

	for (int i = 0; i < count; i++)
	{
		scores[i] =
			cases[i]->is_stray
				? STRAY_SCORE
				: cknn_label_score(cases[i]->true_share, cases[i]->evidence.remoteness);
		strata[i] = cases[i]->stratum;
	}
	divide_scores(calibration, scores, strata, count);
	for (int i = 0; i < count; i++)
		if (scores_of(calibration, strata[i]) == &calibration->scores)
			pooled[npooled++] = scores[i];
	calibration->scores =
		npooled > 0 ? make_quantiles(pooled, npooled) : make_quantiles(scores, count);
}

/* Fits to the cases outside the given fold, or to all cases if fold is -1. */
static CknnProbabilityModel
fit_probabilities(const CknnCalibration *calibration, const CknnCase *const *cases,
				  int count, double nclasses, int fold)
{
	CknnShares *votes = CKNN_ALLOC(CknnShares, count);
	int *truths = CKNN_ALLOC(int, count);
	int nvotes = 0;

	for (int i = 0; i < count; i++)
	{
		if (i % NFOLDS == fold)
			continue;
		votes[nvotes] = shares_of(calibration, &cases[i]->evidence);
		truths[nvotes++] = cases[i]->true_class;
	}
	return cknn_probability_fit(votes, truths, nvotes, nclasses);
}

static void
fit_thresholds(CknnCalibration *calibration, const CknnCase *const *cases, int count)
{
	CknnPredicted *predictions = CKNN_ALLOC(CknnPredicted, count);
	CknnCalibration without[NFOLDS];
	double *probabilities;
	int npredictions = 0;
	int longest = 0;

	for (int fold = 0; fold < NFOLDS; fold++)
	{
		without[fold] = *calibration;
		without[fold].probability_model = fit_probabilities(
			calibration, cases, count, calibration->probability_model.nclasses, fold);
	}
	for (int i = 0; i < count; i++)
		longest = CKNN_MAX(longest, cases[i]->evidence.shares.count);
	probabilities = CKNN_ALLOC(double, longest);
	for (int i = 0; i < count; i++)
	{
		const CknnEvidence *evidence = &cases[i]->evidence;
		CknnPredicted *prediction = &predictions[npredictions];
		int best;

		if (cases[i]->rests_on_unknown ||
			!cknn_calibration_may_accept(calibration, evidence))
			continue;
		best = cknn_calibration_probabilities(calibration, evidence, probabilities);
		prediction->probability = probabilities[best];
		cknn_calibration_probabilities(&without[i % NFOLDS], evidence, probabilities);
		prediction->unfitted = probabilities[best];
		prediction->is_right = cases[i]->true_class == best;
		npredictions++;
	}
	calibration->thresholds =
		cknn_thresholds_make(predictions, npredictions, calibration->group_size);
}

/* A query with no votes gets every label or every value, so it needs no score. */
CknnCalibration
cknn_calibration_fit(const CknnCase *cases, int count, double nclasses, int nstrata,
					 double group_size, bool has_time)
{
	double *remoteness = CKNN_ALLOC(double, count);
	const CknnCase **voted = CKNN_ALLOC(const CknnCase *, count);
	CknnCalibration calibration = {
		.group_size = group_size, .has_time = has_time, .nstrata = nstrata};
	int nvoted = 0;

	CKNN_ASSERT(count > 0);
	for (int i = 0; i < count; i++)
	{
		remoteness[i] = cases[i].evidence.remoteness;
		calibration.unknown_share += cases[i].rests_on_unknown;
		if (cases[i].evidence.has_votes)
			voted[nvoted++] = &cases[i];
	}
	calibration.unknown_share /= count;
	calibration.remoteness = make_quantiles(remoteness, count);
	if (nclasses > 0)
	{
		fit_sets(&calibration, voted, nvoted);
		calibration.probability_model =
			fit_probabilities(&calibration, voted, nvoted, fmax(nclasses, 2), -1);
		fit_thresholds(&calibration, voted, nvoted);
	}
	else
		fit_values(&calibration, voted, nvoted);
	return calibration;
}
