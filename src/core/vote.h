/*
 * vote.h
 *		From a query's neighbors to its prediction.
 *
 * Neighbors come in rank order, at least one, and their weights are summed in that
 * order.  Weights are not negative, and at least one is positive.
 */
#ifndef CKNN_VOTE_H
#define CKNN_VOTE_H

#include "core/topk.h"

typedef enum CknnWeighting
{
	CKNN_WEIGHTS_UNIFORM,
	CKNN_WEIGHTS_DISTANCE,
	CKNN_WEIGHTS_RANK,
} CknnWeighting;

typedef struct CknnClass
{
	int neighbor; /* the nearest that has this label */
	double weight;
	double probability;
} CknnClass;

typedef struct CknnEstimate
{
	double mean;
	double stddev; /* of the population */
} CknnEstimate;

/* by_rank is read only for CKNN_WEIGHTS_RANK.  count may be 0. */
extern void cknn_vote_weigh(CknnWeighting weighting, const double *by_rank,
							const CknnHit *hits, int count, double *weights);

/* Orders the labels of two neighbors, given by their positions. */
typedef int (*CknnCompareLabels)(int a, int b, void *arg);

/*
 * Fills classes, which has room for count, with those that got votes, and returns
 * their number.  The heaviest comes first, and of equals, the smaller label.
 */
extern int cknn_vote_classes(const double *weights, int count,
							 CknnCompareLabels compare, void *arg, CknnClass *classes);

extern CknnEstimate cknn_vote_values(const double *weights, const double *values,
									 int count);

extern double cknn_vote_total(const double *weights, int count);

#endif
