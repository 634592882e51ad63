/*
 * transform.c
 *		From a row's features to the vector that is searched.
 */
#include "postgres.h"

#include "features/transform.h"

static void
scale(CknnDoubles features, ArrayType *shift_array, ArrayType *factor_array)
{
	CknnDoubles shift = cknn_doubles_in_array(shift_array);
	CknnDoubles factor = cknn_doubles_in_array(factor_array);

	cknn_check_same_ndims(features.ndims, shift.ndims);
	cknn_check_same_ndims(features.ndims, factor.ndims);
	cknn_check_doubles(features);
	for (int i = 0; i < features.ndims; i++)
		features.values[i] = (features.values[i] - shift.values[i]) * factor.values[i];
}

/* Starting from the first feature makes a constant row exactly zero. */
static void
center(CknnDoubles features)
{
	double first = features.values[0];
	double mean = 0;

	cknn_check_doubles(features);
	for (int i = 0; i < features.ndims; i++)
		mean += features.values[i] - first;
	mean /= features.ndims;
	for (int i = 0; i < features.ndims; i++)
		features.values[i] = (features.values[i] - first) - mean;
}

static bool
needs_doubles(const CknnTransform *transform)
{
	return transform->factor != NULL || transform->centers_rows;
}

static bool
fits(const CknnTransform *transform, int ndims)
{
	return transform->input_dims == 0 || transform->input_dims == ndims;
}

static CknnVector *
project(const CknnTransform *transform, CknnVector *vector)
{
	if (transform->projection == NULL)
		return vector;
	return cknn_projection_apply(transform->projection, vector);
}

CknnVector *
cknn_transform_doubles(const CknnTransform *transform, CknnDoubles features)
{
	if (!fits(transform, features.ndims))
		return NULL;
	if (transform->factor != NULL)
		scale(features, transform->shift, transform->factor);
	if (transform->centers_rows)
		center(features);
	return project(transform, cknn_vector_narrow(features));
}

CknnVector *
cknn_transform_apply(const CknnTransform *transform, CknnReader *reader, Datum features,
					 int *ndims)
{
	CknnVector *vector;

	if (needs_doubles(transform))
	{
		CknnDoubles doubles = cknn_read_doubles(reader, features);

		*ndims = doubles.ndims;
		return cknn_transform_doubles(transform, doubles);
	}
	vector = cknn_read_vector(reader, features);
	*ndims = cknn_vector_ndims(vector);
	return fits(transform, *ndims) ? project(transform, vector) : NULL;
}

/* Adding 0 turns -0 into 0, as storing it in JSON would. */
static ArrayType *
without_negative_zeros(CknnDoubles numbers)
{
	cknn_check_doubles(numbers);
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
	return transform->projection == NULL && !needs_doubles(transform);
}

int
cknn_transform_output_dims(const CknnTransform *transform)
{
	if (transform->projection != NULL)
		return transform->projection->recipe.output_dims;
	return transform->input_dims;
}

static CknnDoubles
read_argument(FunctionCallInfo fcinfo)
{
	return cknn_read_doubles(cknn_argument_reader(fcinfo, 0), PG_GETARG_DATUM(0));
}

PG_FUNCTION_INFO_V1(cknn_scale);
Datum
cknn_scale(PG_FUNCTION_ARGS)
{
	CknnDoubles features = read_argument(fcinfo);

	scale(features, PG_GETARG_ARRAYTYPE_P(1), PG_GETARG_ARRAYTYPE_P(2));
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(features));
}

PG_FUNCTION_INFO_V1(cknn_center);
Datum
cknn_center(PG_FUNCTION_ARGS)
{
	CknnDoubles features = read_argument(fcinfo);

	center(features);
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(features));
}
