/*
 * row.h
 *		What a search keeps about a training row: its id's fields, then its target.
 */
#ifndef CKNN_ROW_H
#define CKNN_ROW_H

#include "core/topk.h"
#include "type/field.h"

/* One allocation, with any values that are passed by reference at its end */
typedef struct CknnTrainingRow
{
	CknnRow head;
	int position; /* in the partial result being written */
	Size nbytes;
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} CknnTrainingRow;

typedef struct CknnRowType
{
	CknnRowMethods methods;
	CknnKey id;
	CknnField *target;
	int nfields;
	CknnField *fields; /* the id's, then the target */
	Size live_nbytes;  /* of the rows made and not yet discarded */
} CknnRowType;

/* columns is a list of CknnColumn, with the target last. */
extern void cknn_row_type_init(CknnRowType *type, const List *columns);

/* Copies the values into the context.  The row holds one reference. */
extern CknnRow *cknn_row_make(CknnRowType *type, const Datum *values,
							  MemoryContext context);

static inline Datum *
cknn_row_values(const CknnRow *row)
{
	return ((CknnTrainingRow *) row)->values;
}

static inline Datum
cknn_row_target(const CknnRowType *type, const CknnRow *row)
{
	return cknn_row_values(row)[type->nfields - 1];
}

#endif
