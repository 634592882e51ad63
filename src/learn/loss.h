/*
 * loss.h
 *		How wrong a softmax vote is for one example, the gradient of that, and descent.
 *
 * Each voter has a logit, which is minus its squared distance.  Its share of the vote
 * is in proportion to exp(logit) times its own weight.
 */
#ifndef CKNN_LOSS_H
#define CKNN_LOSS_H

#include <math.h>

#include "kernel/host.h"
#include "learn/examples.h"

/* Regression ignores this choice, and uses the error of the vote's mean. */
typedef enum CknnLoss
{
	CKNN_LOSS_LOG,	   /* minus the log of the true class's share */
	CKNN_LOSS_SQUARED, /* the Brier score */
} CknnLoss;

/* Copies of the voters' targets, side by side so that loops over them vectorize */
typedef struct CknnVoters
{
	const CknnExamples *examples;
	int count;
	int *labels;
	float *values;
	float *votes;
	float *products; /* scratch for each voter */
	float *shares;	 /* scratch for each class, and 0 between calls */
} CknnVoters;

extern CknnVoters cknn_voters_make(const CknnExamples *examples, int capacity);
extern void cknn_voters_set(CknnVoters *voters, const int *rows, int count);

/*
 * Returns the query's loss times stake, and replaces each logit by the derivative of
 * that product.  A voter whose logit is -INFINITY has no vote.  If no voter has one,
 * the results are 0.
 */
extern double cknn_loss(CknnVoters *voters, CknnLoss loss, int query, float stake,
						float *logits);

/* The sum of the squares of count numbers */
extern float cknn_sum_sq(const float *values, int count);

/* Gradient descent by Adam (Kingma and Ba, 2015), with its usual constants */
typedef struct CknnAdam
{
	size_t count;
	int nsteps;
	float *mean; /* of recent gradients */
	float *mean_sq;
} CknnAdam;

static inline CknnAdam
cknn_adam_begin(size_t count)
{
	return (CknnAdam){count, 0, CKNN_ALLOC_ZERO(float, count),
					  CKNN_ALLOC_ZERO(float, count)};
}

/* Moves each parameter by at most about rate. */
static inline void
cknn_adam_step(CknnAdam *adam, const float *restrict gradient, double rate,
			   float *restrict parameters)
{
	float *restrict mean = adam->mean;
	float *restrict mean_sq = adam->mean_sq;
	int nsteps = ++adam->nsteps;
	float length =
		(float) (rate * sqrt(1 - pow(0.999, nsteps)) / (1 - pow(0.9, nsteps)));

	for (size_t i = 0; i < adam->count; i++)
	{
		mean[i] += 0.1f * (gradient[i] - mean[i]);
		mean_sq[i] += 0.001f * (gradient[i] * gradient[i] - mean_sq[i]);
		parameters[i] -= length * mean[i] / (sqrtf(mean_sq[i]) + 1e-9f);
	}
}

#endif
