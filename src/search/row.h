/*
 * row.h
 *		What a search keeps about a training row: its id's fields, any weight, and its
 *		target.
 */
#ifndef CKNN_ROW_H
#define CKNN_ROW_H

#include "executor/tuptable.h"

#include "knn/topk.h"
#include "pg/field.h"
#include "type/vector.h"

/* One allocation, with any values that are passed by reference at its end */
typedef struct CknnTrainingRow
{
	CknnRow head;
	int position; /* scratch, for whoever numbers the rows of a block */
	Size nbytes;
	uint64 id_hash; /* 0 until a tie needs it */
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} CknnTrainingRow;

typedef struct CknnRowType
{
	CknnRowMethods methods;
	CknnKey id;
	bool shuffles_ties; /* rows go by the hashes of their ids first */
	CknnField *target;
	int nfields;
	CknnField *fields; /* the id's, any weight, the target, and any extras */
	Size live_nbytes;  /* of the rows made and not yet discarded */
} CknnRowType;

/* columns has a CknnColumn for each field of the id, any weight, and the target. */
extern void cknn_row_type_init(CknnRowType *type, const List *columns, bool has_weight);

/* Adds extras.  Rows that have them can still be read as rows of the original type. */
extern void cknn_row_type_extend(CknnRowType *type, const List *columns);

/*
 * Both raise an error for a NULL id.  The second also does so for a vector that does
 * not have ndims dimensions.
 */
extern void cknn_row_check_id(const CknnKey *id, const bool *nulls);
extern void cknn_row_check(const CknnRowType *type, Datum *values, const bool *nulls,
						   const CknnVector *vector, int ndims);

/*
 * Checks a slot that holds the fields and then the vector.  Returns the
 * vector, or NULL if the row is to be skipped.
 */
extern const CknnVector *cknn_row_read(const CknnRowType *type, TupleTableSlot *slot,
									   int ndims);

/*
 * The most that the rows of a lone query's k neighbors may take, in each of nprocesses.
 * A batch that needs more is cut into smaller blocks, but one query cannot be.
 */
extern Size cknn_row_limit_nbytes(int k, int nprocesses);

/* What a row is likely to take */
extern Size cknn_row_guess_nbytes(const CknnRowType *type);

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
	return cknn_row_values(row)[type->target - type->fields];
}

static inline const Datum *
cknn_row_extras(const CknnRowType *type, const CknnRow *row)
{
	return cknn_row_values(row) + (type->target - type->fields) + 1;
}

/* The type must have a weight. */
extern double cknn_row_weight(const CknnRowType *type, const CknnRow *row);

/* A row that lacks any field after its id is skipped. */
static inline bool
cknn_row_is_complete(const CknnRowType *type, const bool *nulls)
{
	for (int i = type->id.nfields; i < type->nfields; i++)
		if (nulls[i])
			return false;
	return true;
}

#endif
