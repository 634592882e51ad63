/*
 * transform.c
 *		From a row's features to the vector that is searched.
 */
#include "postgres.h"

#include "transform/steps.h"

bool
cknn_transform_needs_doubles(const CknnTransform *transform)
{
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (step->apply_to_doubles != NULL && cknn_step_is_taken(step, transform))
			return true;
	return false;
}

static bool
fits(const CknnTransform *transform, int ndims)
{
	return transform->input_dims == 0 || transform->input_dims == ndims;
}

static CknnVector *
transform_vector(const CknnTransform *transform, CknnVector *vector)
{
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (step->apply_to_vector != NULL && cknn_step_is_taken(step, transform))
			vector = step->apply_to_vector(transform, vector);
	return vector;
}

CknnVector *
cknn_transform_doubles(const CknnTransform *transform, CknnDoubles features)
{
	if (!fits(transform, features.ndims))
		return NULL;
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (step->apply_to_doubles != NULL && cknn_step_is_taken(step, transform))
			step->apply_to_doubles(transform, features);
	return transform_vector(transform, cknn_vector_narrow(features));
}

CknnVector *
cknn_transform_apply(const CknnTransform *transform, CknnReader *reader, Datum features,
					 int *ndims)
{
	CknnVector *vector;

	if (cknn_transform_needs_doubles(transform))
	{
		CknnDoubles doubles = cknn_read_doubles(reader, features);

		*ndims = doubles.ndims;
		return cknn_transform_doubles(transform, doubles);
	}
	vector = cknn_read_vector(reader, features);
	*ndims = cknn_vector_ndims(vector);
	return fits(transform, *ndims) ? transform_vector(transform, vector) : NULL;
}

/* Adding 0 turns -0 into 0, so that the bits are the same after a trip through JSON. */
static ArrayType *
without_negative_zeros(CknnDoubles numbers)
{
	cknn_check_doubles(numbers, false);
	for (int i = 0; i < numbers.ndims; i++)
		numbers.values[i] += 0.0;
	return cknn_doubles_to_array(numbers);
}

void
cknn_transform_set_scale(CknnTransform *transform, CknnDoubles shift,
						 CknnDoubles factor)
{
	if (shift.ndims == 0)
		shift = (CknnDoubles){factor.ndims, palloc0(sizeof(double) * factor.ndims)};
	transform->shift = without_negative_zeros(shift);
	transform->factor = without_negative_zeros(factor);
}

bool
cknn_transform_is_identity(const CknnTransform *transform)
{
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
		if (cknn_step_is_taken(step, transform))
			return false;
	return true;
}

int
cknn_transform_output_dims(const CknnTransform *transform)
{
	if (transform->projection != NULL)
		return transform->projection->recipe.output_dims;
	return transform->input_dims;
}
