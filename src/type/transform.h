/*
 * transform.h
 *		From a row's features to the vector that is searched.
 */
#ifndef CKNN_TRANSFORM_H
#define CKNN_TRANSFORM_H

#include "type/projection.h"
#include "type/reader.h"

typedef struct CknnTransform
{
	int input_dims;				/* 0 if the model was created without knowing */
	CknnProjection *projection; /* or NULL */
} CknnTransform;

/*
 * Sets *ndims to the number of features found, and returns NULL if that is not
 * input_dims, so that the caller can say whose features they were.
 */
extern CknnVector *cknn_transform_apply(const CknnTransform *transform,
										CknnReader *reader, Datum features, int *ndims);

/* Whether the search vector is the features, merely converted */
extern bool cknn_transform_is_identity(const CknnTransform *transform);

/* The search vector's dimensions, or 0 if they are not known */
extern int cknn_transform_output_dims(const CknnTransform *transform);

#endif
