/*
 * vector_order.c
 *		Comparison and hashing of vectors.  They order as arrays do.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "type/vector.h"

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
