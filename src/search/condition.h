/*
 * condition.h
 *		What a neighbor must meet, given the query: the options match and groups.
 *
 * A condition is tested in one of three ways, which all use the B-tree order of its
 * column.  A statement for one query has it in its WHERE clause, the row cache tests
 * the values that it holds, and the aggregate tests ranks: see ranks.h.
 */
#ifndef CKNN_CONDITION_H
#define CKNN_CONDITION_H

#include "model/match.h"
#include "pg/field.h"

/* One more CknnOperator: as <>, but a NULL on either side passes. */
#define CKNN_OTHER_GROUP (CKNN_EQUAL_ANY + 1)

#define CKNN_MAX_CONDITIONS (CKNN_MAX_COMPARISONS + 1)

typedef struct CknnCondition
{
	int op;
	CknnColumn *column;
	CknnField field;
	const CknnComparison *comparison; /* NULL for groups */
} CknnCondition;

/* The conditions of match, likely the most selective first, and then that of groups */
typedef struct CknnConditions
{
	int count;
	int nmatched; /* without groups, which only leave-one-out obeys */
	CknnCondition *items;
} CknnConditions;

/* The query's side of a condition: one value, none for a NULL, or for ANY a set */
typedef struct CknnOperand
{
	int count;
	Datum *values; /* in order, and distinct */
} CknnOperand;

/* One for each of the first count conditions.  Only that of groups can be empty. */
typedef struct CknnOperands
{
	int count;
	CknnOperand *items;
} CknnOperands;

extern CknnConditions cknn_conditions_make(const CknnModel *model);

/* The CknnColumns of the first count */
extern List *cknn_conditions_columns(const CknnConditions *conditions, int count);

/* Whether a row passes.  It has a value that is not NULL for each operand. */
extern bool cknn_conditions_hold(const CknnConditions *conditions,
								 CknnOperands operands, const Datum *row);

/* How many conditions a WHERE clause needs for these operands */
extern int cknn_conditions_nbound(CknnOperands operands);

/* Appends the first nbound conditions.  cknn_conditions_bind() gives their values. */
extern void cknn_conditions_restrict(CknnStatement *statement,
									 const CknnConditions *conditions, int nbound);

/* Writes those conditions' parameter values, and returns where the next value goes. */
extern Datum *cknn_conditions_bind(const CknnConditions *conditions,
								   CknnOperands operands, Datum *values);

/*
 * The time that a WHERE clause may take to test the operands on one row.  The server
 * searches an array linearly.
 */
extern double cknn_conditions_row_ns(CknnOperands operands);

#endif
