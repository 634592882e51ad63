/*
 * cuts.c
 *		The probability from which predictions can be accepted.
 *
 * The threshold at which the calibration rows just reach an accuracy misses it on new
 * rows half the time.  So each threshold must pass a binomial test, with the bound of
 * Clopper and Pearson (1934).  They are tested from the highest down, and the first
 * failure ends the search.  Tests in a fixed order need no correction for their number
 * (Angelopoulos and others, "Learn then Test", 2021).
 */
#include "core/cuts.h"

#include <math.h>
#include <stdint.h>

#include "core/host.h"

/* The chance that a bound is too high */
#define RISK 0.1

#define NBISECTIONS 50

/*
 * Among few rows, one error would end the search at once.  So the first test takes a
 * fifth of the rows, or if that is fewer, as many as let it pass with five errors:
 * about this number divided by the share of errors that is allowed.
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

CknnCuts
cknn_cuts_make(CknnPredicted *predictions, int nrows)
{
	CknnCuts cuts = {0, CKNN_ALLOC(double, CKNN_MAX_CUTS),
					 CKNN_ALLOC(double, CKNN_MAX_CUTS),
					 CKNN_ALLOC(double, CKNN_MAX_CUTS)};
	int64_t last_step = 0;
	int nwrong = 0;

	cknn_host_sort(predictions, nrows, sizeof(CknnPredicted), surest_first, NULL);
	for (int ntaken = 1; ntaken <= nrows; ntaken++)
	{
		double probability = predictions[ntaken - 1].probability;
		int64_t step = (int64_t) ntaken * CKNN_MAX_CUTS / nrows;

		nwrong += !predictions[ntaken - 1].is_right;

		/* A threshold cannot part rows that tie. */
		if (step == last_step ||
			(ntaken < nrows && predictions[ntaken].probability == probability))
			continue;
		last_step = step;
		cuts.probabilities[cuts.count] = probability;
		cuts.nrows[cuts.count] = ntaken;
		cuts.accuracies[cuts.count++] = least_accuracy(nwrong, ntaken);
	}
	return cuts;
}

double
cknn_cuts_threshold(const CknnCuts *cuts, double confidence)
{
	double threshold = INFINITY;
	double first_nrows;

	if (cuts->count == 0)
		return threshold;

	/* Fewer rows than the first term fail even with no error. */
	first_nrows = fmax(log(RISK) / log(confidence),
					   fmin(cuts->nrows[cuts->count - 1] / FIRST_ONE_IN,
							FIRST_EXPECTED_ERRORS / (1 - confidence)));
	for (int i = 0; i < cuts->count; i++)
	{
		if (cuts->nrows[i] < first_nrows)
			continue;
		if (cuts->accuracies[i] < confidence)
			break;
		threshold = cuts->probabilities[i];
	}
	return threshold;
}
