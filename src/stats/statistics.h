/*
 * statistics.h
 *		The estimators behind a model's assessment.  NaN stands for "undefined".
 */
#ifndef CKNN_STATISTICS_H
#define CKNN_STATISTICS_H

#include <stdint.h>

/* The mean and population variance of a stream of values.  It starts as all zeros. */
typedef struct CknnMoments
{
	int64_t count;
	double sum;
	double running_mean;
	double sum_sq; /* of deviations from the mean */
} CknnMoments;

extern void cknn_moments_add(CknnMoments *moments, double value);
extern void cknn_moments_repeat(CknnMoments *moments, double value, int64_t times);
extern double cknn_moments_mean(const CknnMoments *moments);
extern double cknn_moments_variance(const CknnMoments *moments);

/* The standard error of the mean */
extern double cknn_moments_std_error(const CknnMoments *moments);

/* Either part is NaN if the rows leave it undefined. */
typedef struct CknnScore
{
	double value;
	double std_error;
} CknnScore;

/* The mean, with its standard error */
extern CknnScore cknn_moments_score(const CknnMoments *moments);

/* The loss for giving the true class this probability, clipped to keep it finite */
extern double cknn_log_loss(double probability);

/* Predictions of numbers, against the truth */
typedef struct CknnErrors
{
	CknnMoments actual;
	CknnMoments absolute;
	CknnMoments squared;
} CknnErrors;

extern void cknn_errors_add(CknnErrors *errors, double actual, double predicted);
extern double cknn_errors_r2(const CknnErrors *errors);

/* The distinct distances that one point contributes to an intrinsic dimension */
#define CKNN_DIMENSION_RADII 10

typedef struct CknnDimension
{
	int64_t nterms;
	double log_sum;
} CknnDimension;

/* Takes the distances from one point to its nearest others, in order. */
extern void cknn_dimension_add(CknnDimension *dimension, const double *distances,
							   int count);
extern double cknn_dimension_estimate(const CknnDimension *dimension);

/* A lower bound on the Bayes error, from the limiting error of 1-NN (Cover and Hart) */
extern double cknn_least_bayes_error(double nearest_error, int64_t nclasses);

#endif
