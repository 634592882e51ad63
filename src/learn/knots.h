/*
 * knots.h
 *		Where a network's function of one number may bend.
 */
#ifndef CKNN_KNOTS_H
#define CKNN_KNOTS_H

#include "learn/examples.h"

#define CKNN_MAX_KNOTS 56

typedef struct CknnKnots
{
	/* The z-score is (value - shift) * factor.  The factor is 0 if all are equal. */
	double shift;
	double factor;

	int count;
	double scores[CKNN_MAX_KNOTS]; /* rising */
} CknnKnots;

/* For one of the rows' dimensions.  nquantiles is at most 32, and most at least 8. */
extern CknnKnots cknn_knots_fit(const CknnExamples *examples, CknnSubset subset,
								CknnRows rows, int dimension, int nquantiles, int most);

#endif
