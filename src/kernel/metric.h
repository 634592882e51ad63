/*
 * metric.h
 *		The distances that decide answers, and the rows that they are measured to.
 */
#ifndef CKNN_METRIC_H
#define CKNN_METRIC_H

#include <math.h>

#include "kernel/kernel.h"

/* These values are sent in search requests, so they must not change. */
typedef enum CknnMetric
{
	CKNN_METRIC_EUCLIDEAN = 0,
	CKNN_METRIC_COSINE = 1,
	CKNN_METRIC_MANHATTAN = 2,
	CKNN_METRIC_CHEBYSHEV = 3,
	CKNN_METRIC_MINKOWSKI = 4,
} CknnMetric;

/* Past this, the largest term of a Minkowski sum could underflow. */
#define CKNN_MAX_POWER 1000

typedef struct CknnSpace
{
	CknnKernel kernel;
	CknnMetric metric;
	double power; /* Minkowski's, from 1 up */
	int ndims;
} CknnSpace;

/*
 * The start of whatever the host keeps about a training row.  A row is shared by all
 * the queries that it is near, and is discarded when the last lets go.
 */
typedef struct CknnRow
{
	int nrefs;
} CknnRow;

typedef struct CknnHit
{
	double distance;
	CknnRow *row;
} CknnHit;

/* Whether dot products determine the metric, so that filters and projections apply */
static inline bool
cknn_metric_uses_dots(CknnMetric metric)
{
	return metric == CKNN_METRIC_EUCLIDEAN || metric == CKNN_METRIC_COSINE;
}

/*
 * How much larger the square of one distance is than that of another.  Under cosine,
 * the squares are those of the distances between unit vectors.
 */
static inline double
cknn_excess_sq(CknnMetric metric, double far, double near)
{
	return (far - near) * (metric == CKNN_METRIC_COSINE ? 2 : far + near);
}

/* Under cosine, a zero vector is at distance 1 from all, itself included. */
extern bool cknn_lacks_direction(CknnMetric metric, const float *vector, int ndims);

/* 1 / the vector's norm, or 0 for a zero vector */
extern double cknn_inverse_norm(const CknnSpace *space, const float *vector);

/*
 * A vector's point is the vector itself, or under cosine its direction.  So distances
 * between points are always Euclidean.
 */
extern void cknn_point(const CknnSpace *space, const float *vector, float *point);

/* Between finite vectors: finite, not negative, and the same under every kernel. */
extern double cknn_distance(const CknnSpace *space, const float *a, const float *b);

/*
 * Returns true only if the distance is beyond the radius; false promises nothing.  This
 * is cheaper than the distance, as it can stop early on a far pair.
 */
extern bool cknn_distance_exceeds(const CknnSpace *space, const float *a,
								  const float *b, double radius);

#endif
