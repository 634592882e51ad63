/*
 * linear.h
 *		The linear distances: a multiplier for each feature, and a projection.
 *
 * Both are learned from a subset of the examples.  They overwrite the rows, and return
 * false if learning did not converge.
 */
#ifndef CKNN_LINEAR_H
#define CKNN_LINEAR_H

#include "kernel/metric.h"
#include "learn/examples.h"

#define CKNN_SCALE_STEPS 400

/* Sets a factor for each dimension, of which the largest is 1. */
extern bool cknn_linear_scale(const CknnExamples *examples, CknnSubset subset,
							  CknnRows rows, const CknnOrigin *origins, uint64_t seed,
							  double *factors);

/*
 * Returns the lower triangle L, such that L times its transpose is the covariance of
 * the subset's rows about the means of their classes, shrunk toward a multiple of the
 * identity.  Returns NULL if the shrinkage is too little to outweigh rounding.
 */
extern float *cknn_whitening_fit(const CknnExamples *examples, CknnSubset subset,
								 CknnRows rows, float shrinkage);

typedef struct CknnLinearPlan
{
	int ncomponents;
	float shrinkage; /* of the covariance within classes, from 0 to 1 */
	int nsteps;		 /* of descent; may be 0 */
	uint64_t seed;
} CknnLinearPlan;

extern int cknn_linear_batch_nrows(CknnSubset subset);

/*
 * Lays the matrix out as cknn_matrix_generate() does.  Components beyond what the rows
 * span are 0.
 */
extern bool cknn_linear_projection(const CknnExamples *examples, CknnSubset subset,
								   CknnRows rows, const CknnSpace *space,
								   CknnLinearPlan plan, float *matrix);

#endif
