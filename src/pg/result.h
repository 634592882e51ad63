/*
 * result.h
 *		Building a function's result, one column at a time.
 */
#ifndef CKNN_RESULT_H
#define CKNN_RESULT_H

#include <math.h>

#include "utils/builtins.h"

#define CKNN_MAX_RESULT_COLUMNS 32

typedef struct CknnResultRow
{
	int ncolumns;
	Datum values[CKNN_MAX_RESULT_COLUMNS];
	bool nulls[CKNN_MAX_RESULT_COLUMNS];
} CknnResultRow;

static inline void
cknn_put_nullable(CknnResultRow *row, Datum value, bool isnull)
{
	Assert(row->ncolumns < CKNN_MAX_RESULT_COLUMNS);
	row->values[row->ncolumns] = value;
	row->nulls[row->ncolumns++] = isnull;
}

static inline void
cknn_put(CknnResultRow *row, Datum value)
{
	cknn_put_nullable(row, value, false);
}

static inline void
cknn_put_null(CknnResultRow *row)
{
	cknn_put_nullable(row, 0, true);
}

/* NaN stands for NULL. */
static inline void
cknn_put_number(CknnResultRow *row, double value)
{
	cknn_put_nullable(row, Float8GetDatum(value), isnan(value));
}

static inline void
cknn_put_pointer(CknnResultRow *row, const void *value)
{
	cknn_put_nullable(row, PointerGetDatum(value), value == NULL);
}

static inline void
cknn_put_string(CknnResultRow *row, const char *value)
{
	cknn_put_pointer(row, value == NULL ? NULL : cstring_to_text(value));
}

#endif
