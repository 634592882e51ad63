/*
 * sorter.h
 *		Records, sorted by their bytes.
 */
#ifndef CKNN_SORTER_H
#define CKNN_SORTER_H

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "utils/tuplesort.h"

#include "server/compat.h"

/* Records are byteas, so their keys must be big-endian. */
static inline Tuplesortstate *
cknn_sorter_begin(int budget_kb)
{
	return tuplesort_begin_datum(BYTEAOID, ByteaLessOperator, InvalidOid, false,
								 Max(budget_kb, 64), NULL, TUPLESORT_NONE);
}

/* Sets the record's length word. */
static inline void
cknn_sorter_put(Tuplesortstate *sort, void *record, Size nbytes)
{
	SET_VARSIZE(record, nbytes);
	tuplesort_putdatum(sort, PointerGetDatum(record), false);
}

/* Returns a copy for the caller to free, or NULL at the end. */
static inline void *
cknn_sorter_next(Tuplesortstate *sort)
{
	Datum record;
	bool isnull;

	return cknn_tuplesort_getdatum(sort, &record, &isnull) ? DatumGetPointer(record)
														   : NULL;
}

#endif
