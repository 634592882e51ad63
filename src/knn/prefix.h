/*
 * prefix.h
 *		Short vectors whose distances are lower bounds on those of long ones.
 *
 * A vector's prefix is its leading principal components, and the norm of the rest.
 */
#ifndef CKNN_PREFIX_H
#define CKNN_PREFIX_H

#include "knn/quantized.h"

/* Points are rotated this many at a time. */
#define CKNN_PREFIX_BATCH 48

#define CKNN_MAX_PREFIX_DIMS 64

typedef struct CknnRotation
{
	int ndims;		 /* of a point */
	int ncomponents; /* 0 if points are short enough to be their own prefixes */
	float *basis;	 /* the components, one after another */
	double error;	 /* of a rotated point, relative to its norm */
	float *columns;	 /* the basis transposed, and padded to cknn_rotation_width() */
} CknnRotation;

/* Up to CKNN_PREFIX_BATCH vectors, copied into a frame and rotated */
typedef struct CknnRotated
{
	const CknnRotation *rotation;
	CknnCopy copies[CKNN_PREFIX_BATCH];
	float *points;
	float *coordinates;
} CknnRotated;

static inline size_t
cknn_rotation_width(int ncomponents)
{
	return CKNN_ROUND_UP((size_t) ncomponents, CKNN_MULTIPLIED_COLUMNS);
}

/* Whether a few components hold enough of these vectors' variance for bounds to pay */
extern bool cknn_prefixes_may_pay(const CknnFrame *frame, const float *vectors,
								  int count);

/* Takes the principal components of a sample.  Returns false if that fails. */
extern bool cknn_rotation_fit(CknnRotation *rotation, const CknnFrame *frame,
							  const float *vectors, int count, int ncomponents);

/* Sets rotation->error.  Returns false if the basis is far from orthonormal. */
extern bool cknn_rotation_measure(CknnRotation *rotation, const CknnRoutines *routines);

/* Gives a point's coordinates in float8, the same on every kernel. */
extern void cknn_rotation_exact(const CknnRotation *rotation,
								const CknnRoutines *routines, const float *point,
								double *restrict rotated);

/*
 * Returns the last value of a vector's prefix: the norm of what the components leave
 * out.  norm_sq is the vector's squared norm, and prefix_sq that of the prefix's other
 * values, which are within slack of the true ones.  Sets *error for the whole prefix.
 */
extern float cknn_prefix_rest(double norm_sq, double prefix_sq, double slack,
							  double *error);

extern CknnRotated *cknn_rotated_create(int ndims);

/* Takes the vectors that have these count numbers. */
extern void cknn_rotated_fill(CknnRotated *batch, const CknnFrame *frame,
							  const CknnRotation *rotation, const float *vectors,
							  const int *numbers, int count);

/*
 * The prefix of the batch's vector i.  It has prefix_dims values, which is at
 * most one more than the components, or else all of the point's.
 */
extern CknnCopy cknn_rotated_prefix(const CknnRotated *batch, int i, int prefix_dims,
									float *values);

#endif
