/*
 * vector.h
 *		The cvector type.
 */
#ifndef CKNN_VECTOR_H
#define CKNN_VECTOR_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "pg/compat.h"

#define CKNN_MAX_DIMS 1000000

/* A later layout must take a new number, and keep reading this one. */
#define CKNN_VECTOR_FORMAT 1

/* The size gives the number of values.  All are finite. */
typedef struct CknnVector
{
	int32 vl_len_;
	uint32 format;
	float values[FLEXIBLE_ARRAY_MEMBER];
} CknnVector;

/* A vector before it is narrowed to float4 */
typedef struct CknnDoubles
{
	int ndims;
	double *values;
} CknnDoubles;

#define CKNN_GETARG_VECTOR(n) cknn_vector_from_datum(PG_GETARG_DATUM(n))

static inline int
cknn_vector_ndims(const CknnVector *vector)
{
	return (int) ((VARSIZE(vector) - offsetof(CknnVector, values)) / sizeof(float));
}

extern CknnVector *cknn_vector_from_datum(Datum datum);

/* A vector's dimensions, without fetching it from TOAST */
extern int cknn_vector_datum_ndims(Datum datum);

/* The values are left for the caller to fill. */
extern CknnVector *cknn_vector_alloc(int64 ndims);

extern CknnVector *cknn_vector_narrow(CknnDoubles doubles);
extern CknnDoubles cknn_vector_widen(const CknnVector *vector);

/* Returns the vector, or raises an error if cvector(typmod) cannot hold it. */
extern CknnVector *cknn_vector_check_typmod(CknnVector *vector, int32 typmod);

extern void cknn_check_ndims(int64 ndims);
extern void cknn_check_same_ndims(int a, int b);
extern void cknn_check_finite(const float *values, Size count);

/* Raises an error unless all are finite, and with as_real, within float4's range. */
extern void cknn_check_doubles(CknnDoubles doubles, bool as_real);

/* Raises the error for a value that float4 cannot hold.  Positions count from 1. */
extern void cknn_reject_element(int64 position, double value);

/* vector_math.c */

extern PGDLLEXPORT Datum cknn_euclidean_distance(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum cknn_cosine_distance(PG_FUNCTION_ARGS);

/* vector_text.c */

#define CKNN_SPACES " \t\n\r\f\v"

typedef enum CknnTextKind
{
	CKNN_TEXT_BLANK,
	CKNN_TEXT_NUMBERS,	  /* meant as numbers, though it may not parse */
	CKNN_TEXT_NOT_FINITE, /* such as NaN or Inf, which may be a word too */
	CKNN_TEXT_WORDS,

	/* Only a column's profile tells these from words and numbers. */
	CKNN_TEXT_CODE, /* digits with a leading zero */
	CKNN_TEXT_AMOUNT,
	CKNN_TEXT_TIME,
	CKNN_NTEXT_KINDS,
} CknnTextKind;

extern CknnTextKind cknn_text_kind(const char *text);

/* With as_float4, digits are rounded straight to float4, so that output round-trips. */
extern CknnDoubles cknn_vector_parse(const char *text, bool as_float4);

/* An element that is the word NULL gets the value of gap. */
extern CknnDoubles cknn_vector_parse_with_gaps(const char *text, double gap);

extern void cknn_vector_print(StringInfo out, const float *values, int ndims);

/* brackets holds the opening and the closing character. */
extern char *cknn_doubles_print(CknnDoubles numbers, const char *brackets);

#endif
