/*
 * reader.h
 *		Conversion between vectors and the other types that can stand for one.
 */
#ifndef CKNN_READER_H
#define CKNN_READER_H

#include "utils/array.h"

#include "pg/catalog.h"
#include "pg/value.h"
#include "type/vector.h"

typedef enum CknnInputKind
{
	CKNN_INPUT_VECTOR,
	CKNN_INPUT_NUMBER,
	CKNN_INPUT_ARRAY,
	CKNN_INPUT_TEXT,
	CKNN_INPUT_CSTRING,
	CKNN_INPUT_JSON,
	CKNN_INPUT_JSONB,
	CKNN_INPUT_CAST, /* pgvector's types, and any with an immutable cast to real[] */
} CknnInputKind;

/* How to read values of one type */
typedef struct CknnReader
{
	CknnInputKind kind;
	Oid number_type; /* of the number, or of the array's elements */
	FmgrInfo cast;
	bool cast_prints; /* it is the output function of pgvector's sparsevec */
} CknnReader;

/* Raises an error if the type cannot stand for a vector. */
extern CknnReader *cknn_reader_create(Oid type, MemoryContext context);

/*
 * Whether the value stands for NULL: it is a single number that is not finite, blank
 * text, or JSON's null, which is how ORMs store None.  Such a value must not be passed
 * to the functions that read.
 */
extern bool cknn_is_blank(const CknnReader *reader, Datum value);

/* The result is a fresh copy, and may hold values that float4 cannot. */
extern CknnDoubles cknn_read_doubles(CknnReader *reader, Datum value);

/* The same, but a NULL element is no error, and becomes NaN. */
extern CknnDoubles cknn_read_with_gaps(CknnReader *reader, Datum value);

/* The result may be the value itself. */
extern CknnVector *cknn_read_vector(CknnReader *reader, Datum value);

/* For a function's one vector argument.  These take over fn_extra. */
extern CknnReader *cknn_argument_reader(FunctionCallInfo fcinfo, int argno);
extern bool cknn_argument_is_blank(FunctionCallInfo fcinfo, int argno);
extern CknnVector *cknn_read_argument(FunctionCallInfo fcinfo, int argno);

/*
 * These take base types.  A scalar is a number, money, a boolean or a time, and gives
 * one feature.
 */
extern bool cknn_type_is_time(Oid type);
extern bool cknn_type_is_scalar(Oid type);
extern bool cknn_type_is_text(Oid type);

/*
 * Reads any scalar: a boolean as 0 or 1, and a time in days.  That is extract(epoch
 * FROM value) / 86400, so the same under every TimeZone, and it may be infinite.
 */
extern double cknn_number_to_double(Oid type, Datum value);

extern ArrayType *cknn_doubles_to_array(CknnDoubles doubles);

/* That as a function's result, which is NULL if there are no numbers */
extern Datum cknn_return_doubles(FunctionCallInfo fcinfo, CknnDoubles doubles);

/* The values of a float8[].  The result points into the array. */
extern CknnDoubles cknn_doubles_in_array(ArrayType *array);

#endif
