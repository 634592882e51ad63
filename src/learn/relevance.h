/*
 * relevance.h
 *		Learning a multiplier for each feature, by how well it predicts the target.
 */
#ifndef CKNN_RELEVANCE_H
#define CKNN_RELEVANCE_H

#include "learn/nearby.h"

/*
 * Dimensions with the same number in units[] share a multiplier, as a category's
 * indicators do.  factors holds a first guess for each unit, and gets the learned
 * multipliers.  Overwrites the rows.
 */
extern void cknn_relevance_learn(CknnExamples *examples, const int *units, int nunits,
								 double *factors);

/*
 * The loss of count of the queries, from the first given, if each dimension's squared
 * differences are multiplied by its weight.  gradient gets the loss's derivatives by
 * the weights.
 */
extern double cknn_relevance_loss(const CknnExamples *examples,
								  const CknnNearby *nearby, const float *stakes,
								  int first, int count, const float *weights,
								  float *gradient);

#endif
