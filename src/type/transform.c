/*
 * transform.c
 *		From a row's features to the vector that is searched.
 */
#include "postgres.h"

#include "type/transform.h"

CknnVector *
cknn_transform_apply(const CknnTransform *transform, CknnReader *reader, Datum features,
					 int *ndims)
{
	CknnVector *vector = cknn_read_vector(reader, features);

	*ndims = cknn_vector_ndims(vector);
	if (transform->input_dims != 0 && transform->input_dims != *ndims)
		return NULL;
	if (transform->projection != NULL)
		vector = cknn_projection_apply(transform->projection, vector);
	return vector;
}

bool
cknn_transform_is_identity(const CknnTransform *transform)
{
	return transform->projection == NULL;
}

int
cknn_transform_output_dims(const CknnTransform *transform)
{
	if (transform->projection != NULL)
		return transform->projection->recipe.output_dims;
	return transform->input_dims;
}
