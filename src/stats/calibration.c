/*
 * calibration.c
 *		Statistics of held-out rows, from which a model says how sure an answer is.
 *
 * Sets and intervals are by split conformal prediction.  A label's score is 1 minus its
 * share of the vote (Sadinle and others, 2019).  A value's score is its error, relative
 * to the deviation of the neighbors' values (Papadopoulos and others, 2011).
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

/* Smaller relative differences may be due to rounding. */
#define ROUNDING 1e-12

/* A product such as 20 * 0.95 must not round up past the integer that it stands for. */
#define RANK_TOLERANCE 1e-9

static int
compare_scores(const void *left, const void *right, void *arg)
{
	double a = *(const double *) left;
	double b = *(const double *) right;

	return (a > b) - (a < b);
}

/* Sorts the scores, none of which may be NaN.  There may be none. */
static CknnQuantiles
make_quantiles(double *scores, int nrows)
{
	int count = CKNN_MIN(nrows, CKNN_MAX_QUANTILES);
	CknnQuantiles quantiles = {nrows, count, CKNN_ALLOC(double, count)};

	cknn_host_sort(scores, nrows, sizeof(double), compare_scores, NULL);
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

double
cknn_quantiles_bound(const CknnQuantiles *quantiles, double confidence)
{
	return at_rank(quantiles, (quantiles->nrows + 1.0) * confidence);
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

static CknnShares
shares_of(const CknnCalibration *calibration, const CknnEvidence *evidence)
{
	CknnShares shares = evidence->shares;

	shares.typicality = cknn_calibration_typicality(calibration, evidence->remoteness);
	return shares;
}

void
cknn_calibration_probabilities(const CknnCalibration *calibration,
							   const CknnEvidence *evidence, double *probabilities)
{
	CknnShares shares = shares_of(calibration, evidence);
	double guess = 1 / fmax(calibration->probability_model.nclasses, shares.count);
	double weight = doubt(calibration, evidence);

	cknn_probability_apply(&calibration->probability_model, &shares, probabilities);
	for (int i = 0; i < shares.count; i++)
		probabilities[i] = rint(((1 - weight) * probabilities[i] + weight * guess) *
								CKNN_PROBABILITY_UNITS) /
						   CKNN_PROBABILITY_UNITS;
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
cknn_calibration_needs_strays(const CknnCalibration *calibration, double bound)
{
	return bound >= STRAY_SCORE && calibration->scores.nrows > 0 &&
		   quantile_at(&calibration->scores, 1) >= STRAY_SCORE;
}

static double
unit_of_error(const CknnCalibration *calibration, const CknnEvidence *evidence)
{
	return fmin(evidence->estimate.stddev + calibration->least_deviation, DBL_MAX);
}

/*
 * Past the familiar rows, the interval grows in proportion to the remoteness, or is
 * infinite if the query is foreign and there is no radius or familiar remoteness to
 * scale by.  Its ends are rounded outward, so that an error that ties with the bound is
 * inside.
 */
CknnInterval
cknn_calibration_interval(const CknnCalibration *calibration,
						  const CknnEvidence *evidence, double bound)
{
	double value = evidence->estimate.mean;
	double familiar = quantile_at(&calibration->remoteness, FAMILIAR_SHARE);
	double radius = bound * unit_of_error(calibration, evidence) * (1 + ROUNDING);

	if (!evidence->has_votes || bound >= DBL_MAX ||
		((radius == 0 || familiar == 0) &&
		 cknn_calibration_is_foreign(calibration, evidence)))
		return (CknnInterval){-INFINITY, INFINITY};
	if (radius == 0)
		return (CknnInterval){value, value};
	if (evidence->remoteness > familiar)
		radius *= evidence->remoteness / familiar;
	return (CknnInterval){nextafter(value - radius, -INFINITY),
						  nextafter(value + radius, INFINITY)};
}

static void
fit_values(CknnCalibration *calibration, const CknnCase *const *cases, int count)
{
	double *scores = CKNN_ALLOC(double, count);
	double *deviations = CKNN_ALLOC(double, count);
	CknnQuantiles quantiles;
	int nvaried = 0;

	/* Half the median deviation, among the votes whose neighbors differ */
	for (int i = 0; i < count; i++)
	{
		CknnEstimate estimate = cases[i]->evidence.estimate;

		if (estimate.stddev > fmax(ROUNDING * fabs(estimate.mean), DBL_MIN))
			deviations[nvaried++] = estimate.stddev;
	}
	quantiles = make_quantiles(deviations, nvaried);
	calibration->least_deviation = nvaried > 0 ? quantile_at(&quantiles, 0.5) / 2 : 1;

	for (int i = 0; i < count; i++)
		scores[i] = fmin(fabs(cases[i]->true_value - cases[i]->evidence.estimate.mean) /
							 unit_of_error(calibration, &cases[i]->evidence),
						 DBL_MAX);
	calibration->scores = make_quantiles(scores, count);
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
fit_thresholds(CknnCalibration *calibration, const CknnCase *const *cases, int count,
			   double group_size)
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

		if (cknn_calibration_is_foreign(calibration, evidence))
			continue;
		cknn_calibration_probabilities(calibration, evidence, probabilities);
		prediction->probability = probabilities[0];
		cknn_calibration_probabilities(&without[i % NFOLDS], evidence, probabilities);
		prediction->unfitted = probabilities[0];
		prediction->is_right = cases[i]->true_class == 0;
		npredictions++;
	}
	calibration->thresholds =
		cknn_thresholds_make(predictions, npredictions, group_size);
}

/* A query with no votes gets every label or every value, so it needs no score. */
CknnCalibration
cknn_calibration_fit(const CknnCase *cases, int count, double nclasses,
					 double group_size)
{
	double *remoteness = CKNN_ALLOC(double, count);
	const CknnCase **voted = CKNN_ALLOC(const CknnCase *, count);
	CknnCalibration calibration = {0};
	int nvoted = 0;

	CKNN_ASSERT(count > 0);
	for (int i = 0; i < count; i++)
	{
		remoteness[i] = cases[i].evidence.remoteness;
		if (cases[i].evidence.has_votes)
			voted[nvoted++] = &cases[i];
	}
	calibration.remoteness = make_quantiles(remoteness, count);
	if (nclasses > 0)
	{
		double *scores = CKNN_ALLOC(double, nvoted);

		for (int i = 0; i < nvoted; i++)
			scores[i] = voted[i]->is_stray
							? STRAY_SCORE
							: cknn_label_score(voted[i]->true_share,
											   voted[i]->evidence.remoteness);
		calibration.scores = make_quantiles(scores, nvoted);
		calibration.probability_model =
			fit_probabilities(&calibration, voted, nvoted, fmax(nclasses, 2), -1);
		fit_thresholds(&calibration, voted, nvoted, group_size);
	}
	else
		fit_values(&calibration, voted, nvoted);
	return calibration;
}
