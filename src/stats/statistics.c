/*
 * statistics.c
 *		The estimators behind a model's assessment.
 */
#include "stats/statistics.h"

#include <float.h>
#include <math.h>

/* Welford's method, which leaves equal values a variance of exactly 0 */
void
cknn_moments_add(CknnMoments *moments, double value)
{
	double step = value - moments->running_mean;

	moments->sum += value;
	moments->running_mean += step / (double) ++moments->count;
	moments->sum_sq += step * (value - moments->running_mean);
}

void
cknn_moments_repeat(CknnMoments *moments, double value, int64_t times)
{
	double step = value - moments->running_mean;

	if (times == 0)
		return;
	moments->count += times;
	moments->sum += value * (double) times;
	moments->running_mean += step * ((double) times / (double) moments->count);
	moments->sum_sq += step * (value - moments->running_mean) * (double) times;
}

double
cknn_moments_mean(const CknnMoments *moments)
{
	return moments->count > 0 ? moments->sum / (double) moments->count : NAN;
}

double
cknn_moments_variance(const CknnMoments *moments)
{
	return moments->count > 0 ? moments->sum_sq / (double) moments->count : NAN;
}

double
cknn_moments_std_error(const CknnMoments *moments)
{
	return sqrt(cknn_moments_variance(moments) / (double) moments->count);
}

CknnScore
cknn_moments_score(const CknnMoments *moments)
{
	return (CknnScore){cknn_moments_mean(moments), cknn_moments_std_error(moments)};
}

/* The clip is that of scikit-learn's log_loss(), for float64. */
double
cknn_log_loss(double probability)
{
	return -log(fmin(fmax(probability, DBL_EPSILON), 1 - DBL_EPSILON));
}

void
cknn_errors_add(CknnErrors *errors, double actual, double predicted)
{
	double error = predicted - actual;

	cknn_moments_add(&errors->actual, actual);
	cknn_moments_add(&errors->absolute, fabs(error));
	cknn_moments_add(&errors->squared, error * error);
}

/*
 * As in scikit-learn's r2_score(), fewer than two rows have no score, and constant
 * targets score 1 if they are predicted exactly and 0 otherwise.
 */
double
cknn_errors_r2(const CknnErrors *errors)
{
	if (errors->actual.count < 2)
		return NAN;
	if (errors->actual.sum_sq == 0)
		return errors->squared.sum == 0;
	return 1 - errors->squared.sum / errors->actual.sum_sq;
}

/*
 * This is the maximum likelihood estimator of Levina and Bickel (2004), pooled over
 * points as MacKay and Ghahramani (2005) advise.  Copies of a row would make the
 * dimension seem 0 or infinite, so each positive distance counts once.
 */
void
cknn_dimension_add(CknnDimension *dimension, const double *distances, int count)
{
	double last = 0;
	int nradii = 0;

	for (int i = 0; i < count && nradii < CKNN_DIMENSION_RADII; i++)
	{
		if (distances[i] <= last)
			continue;

		/*
		 * The estimator sums log(outermost / r) over the inner radii r.  A new
		 * outermost radius adds the same amount to each of those terms.
		 */
		if (nradii > 0)
		{
			dimension->log_sum += nradii * log(distances[i] / last);
			dimension->nterms++;
		}
		last = distances[i];
		nradii++;
	}
}

double
cknn_dimension_estimate(const CknnDimension *dimension)
{
	return dimension->nterms > 0 ? (double) dimension->nterms / dimension->log_sum
								 : NAN;
}

/*
 * Cover and Hart (1967) bound the limiting 1-NN error R by B (2 - B / guess), where B
 * is the Bayes error and guess is the error of a uniform guess.  This solves for B.
 */
double
cknn_least_bayes_error(double nearest_error, int64_t nclasses)
{
	double guess = 1 - 1 / (double) nclasses;

	if (nearest_error >= guess)
		return guess;
	return guess * (1 - sqrt(1 - nearest_error / guess));
}
