/*
 * neighborhood.h
 *		The neighbors of each sampled row, kept so that search spaces can be compared.
 *
 * A "length" here is the model's distance, except under cosine, where it is the
 * Euclidean distance between unit vectors.  A projection's guarantees are stated for
 * that, and not for the cosine distance.
 */
#ifndef CKNN_NEIGHBORHOOD_H
#define CKNN_NEIGHBORHOOD_H

#include "fit/sample.h"
#include "stats/statistics.h"

/* Each row is measured against this many of the sample's rows before it. */
#define CKNN_PAIRS_PER_ROW 16

/* Of one sampled row */
typedef struct CknnNeighborhood
{
	double pair_lengths[CKNN_PAIRS_PER_ROW]; /* 0 where there is no such pair */
	double kth_length;						 /* 0 if it has no neighbors */
	int nneighbors;
	uint32 *neighbors;		  /* hashes of their ids, in order of hash */
	NullableDatum prediction; /* float8 for regression */
} CknnNeighborhood;

/* Of a whole sample, in one search space */
typedef struct CknnNeighborhoods
{
	int count;
	CknnNeighborhood *rows;
	CknnDimension dimension;
	bool is_cut_short; /* some row may have more neighbors than were searched for */

	/* For classification.  Each row adds 0 or 1, so the means are shares of rows. */
	CknnMoments nearest_is_wrong;
	CknnMoments is_near_tie;
} CknnNeighborhoods;

/* Searches for depth neighbors, which must be at least the model's k. */
extern CknnNeighborhoods cknn_neighborhoods_find(const CknnSample *sample,
												 CknnPredictor *predictor, int depth);

#endif
