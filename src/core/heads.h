/*
 * heads.h
 *		Short vectors whose distances are lower bounds on those of long ones.
 */
#ifndef CKNN_HEADS_H
#define CKNN_HEADS_H

#include "core/sketch.h"

/* Places are rotated this many at a time. */
#define CKNN_HEAD_BATCH 64

#define CKNN_MAX_HEAD_DIMS 64

typedef struct CknnRotation
{
	int ndims;		 /* of a place */
	int ncomponents; /* 0 if places are short enough to be their own heads */
	float *basis;	 /* the components, one after another */
	double error;	 /* of a rotated place, relative to its norm */
	float *rotated;	 /* the last batch */
} CknnRotation;

/* Whether a few components hold enough of these vectors' variance for bounds to pay */
extern bool cknn_heads_may_pay(const CknnFrame *frame, const float *vectors, int count);

/* Takes the principal components of a sample.  Returns false if that fails. */
extern bool cknn_rotation_fit(CknnRotation *rotation, const CknnFrame *frame,
							  const float *vectors, int count, int ncomponents);

/* Sets rotation->error.  Returns false if the basis is far from orthonormal. */
extern bool cknn_rotation_measure(CknnRotation *rotation, const CknnRoutines *routines);

/* Gives a place's coordinates in float8, the same on every kernel. */
extern void cknn_rotation_turn(const CknnRotation *rotation,
							   const CknnRoutines *routines, const float *place,
							   double *restrict turned);

/*
 * Returns the last value of a vector's head: the norm of what the components leave out.
 * norm_sq is the vector's squared norm, and head_sq that of the head's other values,
 * which are within slack of the true ones.  Sets *error for the whole head.
 */
extern float cknn_head_rest(double norm_sq, double head_sq, double slack,
							double *error);

/* Rotates a batch of copies, whose values must lie one after another. */
extern void cknn_rotation_apply(CknnRotation *rotation, const CknnCopy *copies,
								int count);

/*
 * The head of copies[i], from the last batch.  It has head_dims values, which is at
 * most one more than the components, or else all of the place's.
 */
extern CknnCopy cknn_rotation_head(const CknnRotation *rotation, const CknnCopy *copies,
								   int i, int head_dims, float *values);

#endif
