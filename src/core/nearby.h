/*
 * nearby.h
 *		Some examples' nearest others, and how well those predict them.
 *
 * The distances are rounded, since they only guide learning and decide no answer.
 */
#ifndef CKNN_NEARBY_H
#define CKNN_NEARBY_H

#include "core/examples.h"

typedef struct CknnNearby
{
	CknnSubset queries;
	int k;

	/* Each query has k places in the last two, of which it fills counts[query]. */
	int *counts;
	int *rows;
	float *dist_sq;
} CknnNearby;

/* Searches examples->rows for the rows that each query admits. */
extern CknnNearby cknn_nearby_find(const CknnExamples *examples, CknnSubset queries,
								   int k);

/*
 * The factor for squared distances under which softmax votes have the least squared
 * loss, with a stake for each query.  losses gets each query's, unless it is NULL.
 */
extern double cknn_nearby_sharpness(const CknnNearby *nearby,
									const CknnExamples *examples, const float *stakes,
									double *losses);

#endif
