/*
 * thresholds.c
 *		The least probability at which a prediction can be accepted.
 *
 * The threshold at which the calibration rows just reach an accuracy misses it on new
 * rows half the time.  So each threshold must pass a binomial test, with the bound of
 * Clopper and Pearson (1934).  They are tested from the highest down, and the first
 * failure ends the search.  Tests in a fixed order need no correction for their number
 * (Angelopoulos and others, "Learn then Test", 2021).
 *
 * The probabilities were fitted to these same rows, which moves lucky ones to the top.
 * So the errors among the surest n are also counted in the order that cross-validation
 * gives, and the larger count is tested.
 */
#include "stats/calibration.h"

/* The chance that a bound is too high */
#define RISK 0.1

/* However many others are right, a label that is likely to be wrong is not accepted. */
#define LEAST_ACCEPTED 0.5

#define NBISECTIONS 50

/*
 * Thresholds that cover few rows are not tested, because one error there would end the
 * search.  The first test covers a fifth of the rows, or else just enough rows to pass
 * with five errors, whichever is fewer.  The latter is about FIRST_EXPECTED_ERRORS
 * divided by the allowed error rate.
 */
#define FIRST_ONE_IN 5
#define FIRST_EXPECTED_ERRORS 9.27

/* The chance of at most nwrong errors.  The rate must exceed nwrong / nrows. */
static double
binomial_tail(int nwrong, int nrows, double rate)
{
	double term =
		exp(lgamma(nrows + 1.0) - lgamma(nwrong + 1.0) - lgamma(nrows - nwrong + 1.0) +
			nwrong * log(rate) + (nrows - nwrong) * log1p(-rate));
	double sum = 0;

	for (int i = nwrong; i >= 0 && sum + term > sum; i--)
	{
		sum += term;
		term *= i * (1 - rate) / ((nrows - i + 1) * rate);
	}
	return sum;
}

static double
least_accuracy(int nwrong, int nrows)
{
	double low = (double) nwrong / nrows;
	double high = 1;

	for (int i = 0; i < NBISECTIONS && nwrong < nrows; i++)
	{
		double rate = (low + high) / 2;

		*(binomial_tail(nwrong, nrows, rate) > RISK ? &low : &high) = rate;
	}
	return 1 - high;
}

static int
surest_first(const void *left, const void *right, void *arg)
{
	double a = ((const CknnPredicted *) left)->probability;
	double b = ((const CknnPredicted *) right)->probability;

	return (a < b) - (a > b);
}

/* Errors come first among ties, so that the sort's choice cannot matter. */
static int
surest_unfitted_first(const void *left, const void *right, void *arg)
{
	const CknnPredicted *a = left;
	const CknnPredicted *b = right;

	if (a->unfitted == b->unfitted)
		return a->is_right - b->is_right;
	return a->unfitted < b->unfitted ? 1 : -1;
}

/* Entry n is the number of errors among the first n. */
static int *
count_errors(const CknnPredicted *predictions, int nrows)
{
	int *nwrong = CKNN_ALLOC(int, nrows + 1);

	nwrong[0] = 0;
	for (int i = 0; i < nrows; i++)
		nwrong[i + 1] = nwrong[i] + !predictions[i].is_right;
	return nwrong;
}

CknnThresholds
cknn_thresholds_make(CknnPredicted *predictions, int nrows, double group_size)
{
	CknnThresholds thresholds = {0, CKNN_ALLOC(double, CKNN_MAX_THRESHOLDS),
								 CKNN_ALLOC(double, CKNN_MAX_THRESHOLDS),
								 CKNN_ALLOC(double, CKNN_MAX_THRESHOLDS)};
	int64_t last_step = 0;
	const int *unfitted_errors;
	const int *errors;

	CKNN_ASSERT(group_size >= 1);
	cknn_host_sort(predictions, nrows, sizeof(CknnPredicted), surest_unfitted_first,
				   NULL);
	unfitted_errors = count_errors(predictions, nrows);
	cknn_host_sort(predictions, nrows, sizeof(CknnPredicted), surest_first, NULL);
	errors = count_errors(predictions, nrows);
	for (int ntaken = 1; ntaken <= nrows; ntaken++)
	{
		double probability = predictions[ntaken - 1].probability;
		int64_t step = (int64_t) ntaken * CKNN_MAX_THRESHOLDS / nrows;
		int nindependent = (int) (ntaken / group_size);
		double nwrong = CKNN_MAX(errors[ntaken], unfitted_errors[ntaken]) / group_size;

		/* A threshold cannot part rows that tie. */
		if (step == last_step || nindependent == 0 ||
			(ntaken < nrows && predictions[ntaken].probability == probability))
			continue;
		last_step = step;
		thresholds.probabilities[thresholds.count] = probability;
		thresholds.nrows[thresholds.count] = nindependent;
		thresholds.accuracies[thresholds.count++] =
			least_accuracy((int) ceil(nwrong), nindependent);
	}
	return thresholds;
}

double
cknn_thresholds_find(const CknnThresholds *thresholds, double confidence)
{
	double threshold = INFINITY;
	double first_nrows;

	if (thresholds->count == 0)
		return threshold;

	/* With fewer than log(RISK) / log(confidence) rows, even 0 errors would fail. */
	first_nrows = fmax(log(RISK) / log(confidence),
					   fmin(thresholds->nrows[thresholds->count - 1] / FIRST_ONE_IN,
							FIRST_EXPECTED_ERRORS / (1 - confidence)));
	for (int i = 0; i < thresholds->count; i++)
	{
		if (thresholds->nrows[i] < first_nrows)
			continue;
		if (thresholds->accuracies[i] < confidence)
			break;
		threshold = thresholds->probabilities[i];
	}
	return fmax(threshold, fmin(confidence, LEAST_ACCEPTED));
}
