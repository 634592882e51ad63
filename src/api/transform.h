/*
 * transform.h
 *		From the query that a function is given to its vector.
 */
#ifndef CKNN_API_TRANSFORM_H
#define CKNN_API_TRANSFORM_H

#include "model/model.h"
#include "transform/named.h"

/*
 * The transform is the model's, with or without its projection.  Returns NULL if the
 * query or a feature is NULL, and is not filled.
 */
extern CknnVector *cknn_transform_query(const CknnModel *model,
										const CknnTransform *transform,
										CknnNamedInput *input, NullableDatum query);

#endif
