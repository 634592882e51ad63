/*
 * match.h
 *		The option match: comparisons that a neighbor must pass, given the query.
 */
#ifndef CKNN_MATCH_H
#define CKNN_MATCH_H

#include "model/model.h"

#define CKNN_MAX_COMPARISONS 16

/* The numbers travel in search requests. */
typedef enum CknnOperator
{
	CKNN_EQUAL = 0,
	CKNN_NOT_EQUAL = 1,
	CKNN_LESS = 2,
	CKNN_LESS_OR_EQUAL = 3,
	CKNN_GREATER = 4,
	CKNN_GREATER_OR_EQUAL = 5,
	CKNN_EQUAL_ANY = 6, /* the query's field is an array */
} CknnOperator;

/* column OP query.field */
typedef struct CknnComparison
{
	CknnColumn *column;
	CknnOperator op;

	/*
	 * A field that is named like a column of the source follows that column's renaming,
	 * as a feature does.  A query may still use the name that was written.
	 */
	const char *field;
	const char *written_field;
	CknnColumn *field_column; /* may be NULL */
} CknnComparison;

/* Returns a list of CknnComparison. */
extern List *cknn_match_parse(const CknnModel *model, const char *text);
extern char *cknn_match_print(const List *match);

#endif
