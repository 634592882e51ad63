/*
 * transform.c
 *		From a row's features to the vector that is searched.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "pg/catalog.h"
#include "transform/transform.h"

static void
scale(const CknnTransform *transform, CknnDoubles features)
{
	CknnDoubles shift = cknn_doubles_in_array(transform->shift);
	CknnDoubles factor = cknn_doubles_in_array(transform->factor);

	cknn_check_same_ndims(features.ndims, shift.ndims);
	cknn_check_same_ndims(features.ndims, factor.ndims);
	cknn_check_doubles(features, false);
	for (int i = 0; i < features.ndims; i++)
		features.values[i] = (features.values[i] - shift.values[i]) * factor.values[i];
}

/*
 * Subtracts the row's mean.  Working relative to the first feature makes a constant row
 * exactly zero.
 */
static void
center(const CknnTransform *transform, CknnDoubles features)
{
	double first = features.values[0];
	double mean = 0;

	cknn_check_doubles(features, false);
	for (int i = 0; i < features.ndims; i++)
		mean += features.values[i] - first;
	mean /= features.ndims;
	for (int i = 0; i < features.ndims; i++)
		features.values[i] = (features.values[i] - first) - mean;
}

static CknnVector *
project(const CknnTransform *transform, const CknnVector *vector)
{
	return cknn_projection_apply(transform->projection, vector);
}

static Oid
doubles_type(void)
{
	return FLOAT8ARRAYOID;
}

static char *
print_doubles(const void *array)
{
	return cknn_doubles_print(cknn_doubles_in_array((ArrayType *) array), "{}");
}

static char *
print_projection(const void *projection)
{
	return cknn_projection_print(projection);
}

/* Shards rely on this order, since it is that of cknn_row_vector()'s arguments. */
const CknnStep cknn_steps[CKNN_NSTEPS] = {
	{"cknn_scale",
	 2,
	 {{offsetof(CknnTransform, shift), doubles_type, print_doubles},
	  {offsetof(CknnTransform, factor), doubles_type, print_doubles}},
	 .apply_to_doubles = scale},
	{"cknn_center", .flag_offset = offsetof(CknnTransform, centers_rows),
	 .apply_to_doubles = center},
	{"cknn_project",
	 1,
	 {{offsetof(CknnTransform, projection), cknn_projection_type, print_projection}},
	 .apply_to_vector = project},
};

const void *
cknn_step_constant(const CknnStep *step, int number, const CknnTransform *transform)
{
	Assert(number < step->nconstants);
	return *(void *const *) ((const char *) transform + step->constants[number].offset);
}

bool
cknn_step_is_taken(const CknnStep *step, const CknnTransform *transform)
{
	if (step->nconstants == 0)
		return *((const bool *) ((const char *) transform + step->flag_offset));
	return cknn_step_constant(step, 0, transform) != NULL;
}

void
cknn_step_take(const CknnStep *step, CknnTransform *transform, void *const *constants)
{
	if (step->nconstants == 0)
		*(bool *) ((char *) transform + step->flag_offset) = true;
	for (int i = 0; i < step->nconstants; i++)
		*(void **) ((char *) transform + step->constants[i].offset) = constants[i];
}

static Datum
apply_to_argument(FunctionCallInfo fcinfo, const CknnTransform *transform,
				  void (*apply)(const CknnTransform *transform, CknnDoubles features))
{
	CknnDoubles features;

	if (cknn_argument_is_blank(fcinfo, 0))
		PG_RETURN_NULL();
	features = cknn_read_doubles(cknn_argument_reader(fcinfo, 0), PG_GETARG_DATUM(0));
	apply(transform, features);
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(features));
}

PG_FUNCTION_INFO_V1(cknn_scale);
Datum
cknn_scale(PG_FUNCTION_ARGS)
{
	CknnTransform transform = {.shift = PG_GETARG_ARRAYTYPE_P(1),
							   .factor = PG_GETARG_ARRAYTYPE_P(2)};

	return apply_to_argument(fcinfo, &transform, scale);
}

PG_FUNCTION_INFO_V1(cknn_center);
Datum
cknn_center(PG_FUNCTION_ARGS)
{
	return apply_to_argument(fcinfo, NULL, center);
}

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
