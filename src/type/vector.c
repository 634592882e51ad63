/*
 * vector.c
 *		The cvector type: its rules, type modifier, binary form, order and hash.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "utils/array.h"

#include "type/vector.h"

void
cknn_check_ndims(int64 ndims)
{
	if (ndims < 1)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a vector must have at least 1 dimension"));
	if (ndims > CKNN_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a vector cannot have more than %d dimensions", CKNN_MAX_DIMS));
}

void
cknn_check_same_ndims(int a, int b)
{
	if (a != b)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("vectors have different dimensions: %d and %d", a, b));
}

void
cknn_reject_element(int64 position, double value)
{
	if (isfinite(value))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("vector element %lld is out of range for type real",
					   (long long) position));
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("vector element %lld is %s", (long long) position,
				   isnan(value) ? "NaN" : "infinite"),
			errhint("Vectors hold finite numbers only."));
}

void
cknn_check_finite(const float *values, Size count)
{
	for (Size i = 0; i < count; i++)
		if (unlikely(!isfinite(values[i])))
			cknn_reject_element((int64) i + 1, values[i]);
}

void
cknn_check_doubles(CknnDoubles doubles, bool as_real)
{
	for (int i = 0; i < doubles.ndims; i++)
		if (unlikely(
				!isfinite(as_real ? (float) doubles.values[i] : doubles.values[i])))
			cknn_reject_element(i + 1, doubles.values[i]);
}

CknnVector *
cknn_vector_from_datum(Datum datum)
{
	CknnVector *vector = (CknnVector *) DatumGetPointer(datum);

	if (VARATT_IS_EXTENDED(vector))
		vector = (CknnVector *) PG_DETOAST_DATUM(datum);
	if (unlikely(vector->format != CKNN_VECTOR_FORMAT))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cvector has unknown format %u", vector->format),
				errhint("A later version of cknn may have written it."));
	return vector;
}

int
cknn_vector_datum_ndims(Datum datum)
{
	return (int) ((toast_raw_datum_size(datum) - offsetof(CknnVector, values)) /
				  sizeof(float));
}

CknnVector *
cknn_vector_alloc(int64 ndims)
{
	CknnVector *vector;
	Size nbytes;

	cknn_check_ndims(ndims);
	nbytes = offsetof(CknnVector, values) + sizeof(float) * ndims;
	vector = palloc(nbytes);
	SET_VARSIZE(vector, nbytes);
	vector->format = CKNN_VECTOR_FORMAT;
	return vector;
}

CknnVector *
cknn_vector_narrow(CknnDoubles doubles)
{
	CknnVector *vector = cknn_vector_alloc(doubles.ndims);

	for (int i = 0; i < doubles.ndims; i++)
	{
		vector->values[i] = (float) doubles.values[i];
		if (unlikely(!isfinite(vector->values[i])))
			cknn_reject_element(i + 1, doubles.values[i]);
	}
	return vector;
}

CknnDoubles
cknn_vector_widen(const CknnVector *vector)
{
	CknnDoubles doubles = {.ndims = cknn_vector_ndims(vector)};

	doubles.values = palloc(sizeof(double) * doubles.ndims);
	for (int i = 0; i < doubles.ndims; i++)
		doubles.values[i] = vector->values[i];
	return doubles;
}

CknnVector *
cknn_vector_check_typmod(CknnVector *vector, int32 typmod)
{
	if (typmod >= 0 && typmod != cknn_vector_ndims(vector))
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg_plural("vector has %d dimension, but type cvector(%d) expects %d",
						  "vector has %d dimensions, but type cvector(%d) expects %d",
						  cknn_vector_ndims(vector), cknn_vector_ndims(vector), typmod,
						  typmod));
	return vector;
}

PG_FUNCTION_INFO_V1(cknn_vector_typmod_in);
Datum
cknn_vector_typmod_in(PG_FUNCTION_ARGS)
{
	int count;
	int32 *modifiers = ArrayGetIntegerTypmods(PG_GETARG_ARRAYTYPE_P(0), &count);

	if (count != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("type cvector takes one modifier, its number of dimensions"));
	cknn_check_ndims(modifiers[0]);
	PG_RETURN_INT32(modifiers[0]);
}

PG_FUNCTION_INFO_V1(cknn_vector_enforce_typmod);
Datum
cknn_vector_enforce_typmod(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(
		cknn_vector_check_typmod(CKNN_GETARG_VECTOR(0), PG_GETARG_INT32(1)));
}

/* The wire format is pgvector's, whose spare 16 bits carry the count's high half. */
PG_FUNCTION_INFO_V1(cknn_vector_recv);
Datum
cknn_vector_recv(PG_FUNCTION_ARGS)
{
	StringInfo in = (StringInfo) PG_GETARG_POINTER(0);
	int64 low = pq_getmsgint(in, 2);
	int64 ndims = low + ((int64) pq_getmsgint(in, 2) << 16);
	CknnVector *vector = cknn_vector_alloc(ndims);

	for (int i = 0; i < ndims; i++)
		vector->values[i] = pq_getmsgfloat4(in);
	cknn_check_finite(vector->values, ndims);
	PG_RETURN_POINTER(cknn_vector_check_typmod(vector, PG_GETARG_INT32(2)));
}

PG_FUNCTION_INFO_V1(cknn_vector_send);
Datum
cknn_vector_send(PG_FUNCTION_ARGS)
{
	CknnVector *vector = CKNN_GETARG_VECTOR(0);
	int ndims = cknn_vector_ndims(vector);
	StringInfoData out;

	pq_begintypsend(&out);
	pq_sendint16(&out, ndims & 0xFFFF);
	pq_sendint16(&out, ndims >> 16);
	for (int i = 0; i < ndims; i++)
		pq_sendfloat4(&out, vector->values[i]);
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}

/* Vectors order as arrays do. */
static int
compare(FunctionCallInfo fcinfo)
{
	CknnVector *a = CKNN_GETARG_VECTOR(0);
	CknnVector *b = CKNN_GETARG_VECTOR(1);
	int shared = Min(cknn_vector_ndims(a), cknn_vector_ndims(b));
	int order = (cknn_vector_ndims(a) > shared) - (cknn_vector_ndims(b) > shared);

	for (int i = 0; i < shared; i++)
		if (a->values[i] != b->values[i])
		{
			order = a->values[i] < b->values[i] ? -1 : 1;
			break;
		}

	/* Index support functions must not leak. */
	PG_FREE_IF_COPY(a, 0);
	PG_FREE_IF_COPY(b, 1);
	return order;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define COMPARISON(name, op)                                                           \
	PG_FUNCTION_INFO_V1(name);                                                         \
	Datum name(PG_FUNCTION_ARGS)                                                       \
	{                                                                                  \
		PG_RETURN_BOOL(compare(fcinfo) op 0);                                          \
	}                                                                                  \
	extern int no_such_variable
/* NOLINTEND(bugprone-macro-parentheses) */

COMPARISON(cknn_vector_lt, <);
COMPARISON(cknn_vector_le, <=);
COMPARISON(cknn_vector_eq, ==);
COMPARISON(cknn_vector_ne, !=);
COMPARISON(cknn_vector_ge, >=);
COMPARISON(cknn_vector_gt, >);

PG_FUNCTION_INFO_V1(cknn_vector_cmp);
Datum
cknn_vector_cmp(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(compare(fcinfo));
}

static uint64
hash(FunctionCallInfo fcinfo, uint64 seed)
{
	CknnVector *vector = CKNN_GETARG_VECTOR(0);
	int ndims = cknn_vector_ndims(vector);
	float *values = palloc(sizeof(float) * ndims);
	uint64 result;

	/* Minus zero equals zero, so it must hash alike. */
	for (int i = 0; i < ndims; i++)
		values[i] = vector->values[i] == 0 ? 0 : vector->values[i];
	result = hash_bytes_extended((unsigned char *) values, (int) sizeof(float) * ndims,
								 seed);
	pfree(values);
	PG_FREE_IF_COPY(vector, 0);
	return result;
}

PG_FUNCTION_INFO_V1(cknn_vector_hash);
Datum
cknn_vector_hash(PG_FUNCTION_ARGS)
{
	PG_RETURN_UINT32((uint32) hash(fcinfo, 0));
}

PG_FUNCTION_INFO_V1(cknn_vector_hash_extended);
Datum
cknn_vector_hash_extended(PG_FUNCTION_ARGS)
{
	PG_RETURN_UINT64(hash(fcinfo, PG_GETARG_INT64(1)));
}
