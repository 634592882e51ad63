/*
 * key_filter.h
 *		Conditions that keep the rows with certain ids or scopes.
 *
 * A list of constants lets the planner prune partitions, and goes to shards.  But it is
 * copied and estimated again for every partition.  A long list is therefore joined
 * instead, or for shards, which would not be sent a join, taken in pieces.
 */
#ifndef CKNN_KEY_FILTER_H
#define CKNN_KEY_FILTER_H

#include "search/predictor.h"

/* Values of one of the source's columns */
typedef struct CknnValues
{
	const CknnColumn *column;
	const CknnField *field;
	Datum *values;
	int count;
} CknnValues;

/* How many of them, from the first, may be listed in one statement; at least one */
extern int cknn_key_filter_limit(const CknnPredictor *predictor, CknnValues wanted);

/*
 * Appends a list of the values as a condition.  Several values of a type that has no
 * arrays cannot be listed, so the caller must be ready for other rows too.
 */
extern void cknn_key_filter_list(CknnStatement *statement, CknnValues wanted);

/* The same, but uses a join if the list is too long.  The values must be in order. */
extern void cknn_key_filter_any(CknnStatement *statement,
								const CknnPredictor *predictor, CknnValues wanted);

/*
 * Keeps the rows whose CknnColumns equal the elements at any one position of the
 * arrays, which are given as SQL.
 */
extern void cknn_key_filter_join(CknnStatement *statement, const List *columns,
								 const List *arrays_sql);

/* The type of an array of the column's values, or InvalidOid if there is none */
extern Oid cknn_key_filter_array_type(const CknnColumn *column);
extern Datum cknn_key_filter_array(CknnValues wanted);

#endif
