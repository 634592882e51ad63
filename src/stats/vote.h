/*
 * vote.h
 *		From a query's neighbors to its prediction.
 *
 * Neighbors come in rank order, at least one, and their weights are summed in that
 * order.  Weights are not negative, and at least one is positive.
 */
#ifndef CKNN_VOTE_H
#define CKNN_VOTE_H

#include "kernel/metric.h"

typedef enum CknnWeighting
{
	CKNN_WEIGHTS_UNIFORM,
	CKNN_WEIGHTS_DISTANCE,
	CKNN_WEIGHTS_RANK,
	CKNN_WEIGHTS_SOFTMAX, /* exp(-d^2 / temperature) */
	CKNN_WEIGHTS_EXP,	  /* exp(-d / temperature) */
} CknnWeighting;

static inline bool
cknn_weighting_has_temperature(CknnWeighting weighting)
{
	return weighting >= CKNN_WEIGHTS_SOFTMAX;
}

typedef struct CknnWeights
{
	CknnWeighting weighting;
	const double *by_rank; /* for CKNN_WEIGHTS_RANK */

	double temperature;
	CknnMetric metric;
} CknnWeights;

typedef struct CknnClass
{
	int neighbor; /* the nearest that votes for it */
	int label;	  /* its number */
	double weight;
	double probability;
} CknnClass;

typedef struct CknnEstimate
{
	double mean;
	double stddev; /* of the population */
} CknnEstimate;

typedef struct CknnInterval
{
	double low;
	double high;
} CknnInterval;

/* How much farther one distance is than another, in the units of a temperature */
static inline double
cknn_vote_excess(const CknnWeights *rule, double far, double near)
{
	return rule->weighting == CKNN_WEIGHTS_EXP
			   ? far - near
			   : cknn_excess_sq(rule->metric, far, near);
}

/* count may be 0.  With a temperature, the first hit gets a weight of 1. */
extern void cknn_vote_weigh(const CknnWeights *rule, const CknnHit *hits, int count,
							double *weights);

/* Orders the labels of two neighbors, given by their positions. */
typedef int (*CknnCompareLabels)(int a, int b, void *arg);

/* Numbers the neighbors' labels in order, from 0, and returns how many differ. */
extern int cknn_vote_number_labels(int count, CknnCompareLabels compare, void *arg,
								   int *labels);

/*
 * Fills classes, which has room for nlabels, with those that got votes, and returns
 * their number.  The heaviest comes first, and of equals, the smaller label.
 */
extern int cknn_vote_classes(const double *weights, const int *labels, int count,
							 int nlabels, CknnClass *classes);

extern CknnEstimate cknn_vote_values(const double *weights, const double *values,
									 int count);

/* The first values from either end with which a tenth of the vote is passed */
extern CknnInterval cknn_vote_usual(const double *weights, const double *values,
									int count);

extern double cknn_vote_total(const double *weights, int count);

#endif
