/*
 * operand.h
 *		Reading the query's side of each condition.
 *
 * A field of the query is first converted to a datum of cknn_operand_type(), which a
 * spool can hold.  The datums of one query are then unpacked together.
 */
#ifndef CKNN_OPERAND_H
#define CKNN_OPERAND_H

#include "pg/value.h"
#include "search/condition.h"

/* The memory that a search takes for each value, apart from copies of its bytes */
#define CKNN_OPERAND_VALUE_NBYTES 80

/* The column's base type, or for ANY an array of that */
extern Oid cknn_operand_type(const CknnCondition *condition);

/* The column of a table of queries that has the field, or NULL */
extern CknnColumn *cknn_operand_column(const CknnCondition *condition, Oid relid);

/* For a query that lacks the field.  The hint says where it belongs. */
extern void cknn_operand_reject_missing(const CknnCondition *condition,
										const char *hint) __attribute__((noreturn));

/*
 * Reads the query's value for a condition of match, and converts it.  It comes from the
 * record's field, or else from the fallback, a column of the table of queries.  Either
 * pointer may be NULL, but a value in neither is an error.
 */
extern NullableDatum cknn_operand_read(CknnCondition *condition, CknnRecord *record,
									   const CknnValue *fallback);

/*
 * Copies count such datums into the current context.  Returns false if they can match
 * no row.  Raises an error if they are too large for one query.
 */
extern bool cknn_operands_unpack(const CknnConditions *conditions, int count,
								 const Datum *datums, const bool *nulls,
								 CknnOperands *operands);

/* Both steps, for a single call.  record is NULL if its query has no names. */
extern bool cknn_operands_read(const CknnConditions *conditions, CknnRecord *record,
							   CknnOperands *operands);

/* The memory that a search takes for them, and the most that one query's may take */
extern Size cknn_operands_nbytes(const CknnConditions *conditions,
								 CknnOperands operands);
extern Size cknn_operands_limit_nbytes(void);

#endif
