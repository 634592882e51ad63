/*
 * nearby.h
 *		The nearest neighbors of some examples, and how well they predict them.
 *
 * The distances are rounded, since they only guide learning and decide no answer.
 */
#ifndef CKNN_NEARBY_H
#define CKNN_NEARBY_H

#include "learn/examples.h"

typedef struct CknnNearby
{
	CknnSubset queries;
	int k;

	/* Each query has k slots in rows and dist_sq, of which it fills counts[query]. */
	int *counts;
	int *rows;
	float *dist_sq;
} CknnNearby;

/* Searches examples->rows for the rows that each query admits. */
extern CknnNearby cknn_nearby_find(const CknnExamples *examples, CknnSubset queries,
								   int k);

/*
 * Finds the sharpness: the factor on squared distances that gives softmax votes the
 * least squared loss, with each query weighted by its stake.  losses gets each query's
 * loss, unless it is NULL.
 */
extern double cknn_nearby_sharpness(const CknnNearby *nearby,
									const CknnExamples *examples, const float *stakes,
									double *losses);

#endif
