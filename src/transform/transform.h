/*
 * transform.h
 *		From a row's features to the vector that is searched.
 *
 * It holds the constants of the steps that steps.c lists: scale, center the row, and
 * project.  Features stay in float8 until the first two are done.
 */
#ifndef CKNN_TRANSFORM_H
#define CKNN_TRANSFORM_H

#include "type/projection.h"
#include "type/reader.h"

typedef struct CknnTransform
{
	int input_dims; /* 0 if the model was created without knowing */

	/* Each feature becomes (x - shift) * factor.  Both are float8[], or both NULL. */
	ArrayType *shift;
	ArrayType *factor;

	bool centers_rows;
	CknnProjection *projection; /* or NULL */
} CknnTransform;

/*
 * Sets *ndims to the number of features found, and returns NULL if that is not
 * input_dims, so that the caller can say whose features they were.
 */
extern CknnVector *cknn_transform_apply(const CknnTransform *transform,
										CknnReader *reader, Datum features, int *ndims);

/* The same for features that have been read.  It overwrites them. */
extern CknnVector *cknn_transform_doubles(const CknnTransform *transform,
										  CknnDoubles features);

/* An empty shift stands for zeros. */
extern void cknn_transform_set_scale(CknnTransform *transform, CknnDoubles shift,
									 CknnDoubles factor);

/* Whether a step comes before the features are narrowed to float4 */
extern bool cknn_transform_needs_doubles(const CknnTransform *transform);

/* Whether the search vector is the features, merely converted */
extern bool cknn_transform_is_identity(const CknnTransform *transform);

/* The search vector's dimensions, or 0 if they are not known */
extern int cknn_transform_output_dims(const CknnTransform *transform);

static inline CknnTransform
cknn_transform_unprojected(CknnTransform transform)
{
	transform.projection = NULL;
	return transform;
}

#endif
