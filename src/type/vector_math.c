/*
 * vector_math.c
 *		Distances, arithmetic, sums and averages of vectors.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"

#include "kernel/metric.h"
#include "pg/guc.h"
#include "type/reader.h"

static Datum
distance(FunctionCallInfo fcinfo, CknnMetric metric)
{
	CknnVector *a = CKNN_GETARG_VECTOR(0);
	CknnVector *b = CKNN_GETARG_VECTOR(1);
	CknnSpace space = {
		.kernel = cknn_kernel, .metric = metric, .ndims = cknn_vector_ndims(a)};

	cknn_check_same_ndims(space.ndims, cknn_vector_ndims(b));
	PG_RETURN_FLOAT8(cknn_distance(&space, a->values, b->values));
}

PG_FUNCTION_INFO_V1(cknn_euclidean_distance);
Datum
cknn_euclidean_distance(PG_FUNCTION_ARGS)
{
	return distance(fcinfo, CKNN_METRIC_EUCLIDEAN);
}

PG_FUNCTION_INFO_V1(cknn_cosine_distance);
Datum
cknn_cosine_distance(PG_FUNCTION_ARGS)
{
	return distance(fcinfo, CKNN_METRIC_COSINE);
}

PG_FUNCTION_INFO_V1(cknn_manhattan_distance);
Datum
cknn_manhattan_distance(PG_FUNCTION_ARGS)
{
	return distance(fcinfo, CKNN_METRIC_MANHATTAN);
}

static Datum
add_multiple(FunctionCallInfo fcinfo, double multiple)
{
	CknnDoubles sum = cknn_vector_widen(CKNN_GETARG_VECTOR(0));
	CknnVector *b = CKNN_GETARG_VECTOR(1);

	cknn_check_same_ndims(sum.ndims, cknn_vector_ndims(b));
	for (int i = 0; i < sum.ndims; i++)
		sum.values[i] += multiple * b->values[i];
	PG_RETURN_POINTER(cknn_vector_narrow(sum));
}

PG_FUNCTION_INFO_V1(cknn_vector_add);
Datum
cknn_vector_add(PG_FUNCTION_ARGS)
{
	return add_multiple(fcinfo, 1);
}

PG_FUNCTION_INFO_V1(cknn_vector_subtract);
Datum
cknn_vector_subtract(PG_FUNCTION_ARGS)
{
	return add_multiple(fcinfo, -1);
}

static Datum
multiply(CknnVector *vector, double numerator, double denominator)
{
	CknnDoubles product = cknn_vector_widen(vector);

	if (denominator == 0)
		ereport(ERROR, errcode(ERRCODE_DIVISION_BY_ZERO), errmsg("division by zero"));
	for (int i = 0; i < product.ndims; i++)
		product.values[i] = product.values[i] * numerator / denominator;
	PG_RETURN_POINTER(cknn_vector_narrow(product));
}

PG_FUNCTION_INFO_V1(cknn_vector_times_number);
Datum
cknn_vector_times_number(PG_FUNCTION_ARGS)
{
	return multiply(CKNN_GETARG_VECTOR(0), PG_GETARG_FLOAT8(1), 1);
}

PG_FUNCTION_INFO_V1(cknn_number_times_vector);
Datum
cknn_number_times_vector(PG_FUNCTION_ARGS)
{
	return multiply(CKNN_GETARG_VECTOR(1), PG_GETARG_FLOAT8(0), 1);
}

PG_FUNCTION_INFO_V1(cknn_vector_divide);
Datum
cknn_vector_divide(PG_FUNCTION_ARGS)
{
	return multiply(CKNN_GETARG_VECTOR(0), 1, PG_GETARG_FLOAT8(1));
}

static double
norm(const CknnVector *vector)
{
	return sqrt(
		cknn_kernel.routines
			->products(vector->values, vector->values, cknn_vector_ndims(vector))
			.aa);
}

PG_FUNCTION_INFO_V1(cknn_dims);
Datum
cknn_dims(PG_FUNCTION_ARGS)
{
	if (cknn_argument_is_blank(fcinfo, 0))
		PG_RETURN_NULL();
	PG_RETURN_INT32(
		cknn_read_doubles(cknn_argument_reader(fcinfo, 0), PG_GETARG_DATUM(0)).ndims);
}

PG_FUNCTION_INFO_V1(cknn_norm);
Datum
cknn_norm(PG_FUNCTION_ARGS)
{
	if (cknn_argument_is_blank(fcinfo, 0))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(norm(cknn_read_argument(fcinfo, 0)));
}

/* A zero vector has no direction, and stays zero. */
PG_FUNCTION_INFO_V1(cknn_normalize);
Datum
cknn_normalize(PG_FUNCTION_ARGS)
{
	CknnVector *vector;
	CknnDoubles unit;
	double length;

	if (cknn_argument_is_blank(fcinfo, 0))
		PG_RETURN_NULL();
	vector = cknn_read_argument(fcinfo, 0);
	unit = cknn_vector_widen(vector);
	length = norm(vector);
	for (int i = 0; length > 0 && i < unit.ndims; i++)
		unit.values[i] /= length;
	PG_RETURN_POINTER(cknn_vector_narrow(unit));
}

/*
 * The state of avg() and sum() is a float8[] of the sums and then the count, or an
 * empty array before the first row.
 */
static CknnDoubles
read_state(ArrayType *state)
{
	if (ARR_NDIM(state) > 1 || ARR_HASNULL(state) || ARR_ELEMTYPE(state) != FLOAT8OID)
		elog(ERROR, "invalid state for avg(cvector)");
	return (CknnDoubles){ArrayGetNItems(ARR_NDIM(state), ARR_DIMS(state)),
						 (double *) ARR_DATA_PTR(state)};
}

static Datum
add_to_state(FunctionCallInfo fcinfo, CknnDoubles terms)
{
	ArrayType *array = AggCheckCallContext(fcinfo, NULL)
						   ? PG_GETARG_ARRAYTYPE_P(0)
						   : PG_GETARG_ARRAYTYPE_P_COPY(0);
	CknnDoubles state = read_state(array);

	if (terms.ndims == 0)
		PG_RETURN_ARRAYTYPE_P(array);
	if (state.ndims == 0)
		PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(terms));
	cknn_check_same_ndims(state.ndims - 1, terms.ndims - 1);
	for (int i = 0; i < state.ndims; i++)
		state.values[i] += terms.values[i];
	PG_RETURN_ARRAYTYPE_P(array);
}

PG_FUNCTION_INFO_V1(cknn_vector_avg_step);
Datum
cknn_vector_avg_step(PG_FUNCTION_ARGS)
{
	CknnDoubles terms = cknn_vector_widen(CKNN_GETARG_VECTOR(1));

	terms.values = repalloc(terms.values, sizeof(double) * (terms.ndims + 1));
	terms.values[terms.ndims++] = 1;
	return add_to_state(fcinfo, terms);
}

PG_FUNCTION_INFO_V1(cknn_vector_avg_combine);
Datum
cknn_vector_avg_combine(PG_FUNCTION_ARGS)
{
	return add_to_state(fcinfo, read_state(PG_GETARG_ARRAYTYPE_P(1)));
}

static Datum
finish(FunctionCallInfo fcinfo, bool is_mean)
{
	CknnDoubles sums = read_state(PG_GETARG_ARRAYTYPE_P_COPY(0));

	if (sums.ndims == 0)
		PG_RETURN_NULL();
	sums.ndims--;
	for (int i = 0; is_mean && i < sums.ndims; i++)
		sums.values[i] /= sums.values[sums.ndims];
	PG_RETURN_POINTER(cknn_vector_narrow(sums));
}

PG_FUNCTION_INFO_V1(cknn_vector_avg_final);
Datum
cknn_vector_avg_final(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, true);
}

PG_FUNCTION_INFO_V1(cknn_vector_sum_final);
Datum
cknn_vector_sum_final(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, false);
}
