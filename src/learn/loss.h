/*
 * loss.h
 *		How wrong a softmax vote is for one example, and the gradient of that.
 *
 * Each voter has a logit, which is minus its squared distance.  Its share of the vote
 * is in proportion to exp(logit) times its own weight.
 */
#ifndef CKNN_LOSS_H
#define CKNN_LOSS_H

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

#endif
