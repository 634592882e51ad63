/*
 * select.h
 *		The statement that reads a batch's queries.
 */
#ifndef CKNN_SELECT_H
#define CKNN_SELECT_H

#include "search/query.h"

typedef struct CknnSelection
{
	List *id; /* of CknnColumn */
	const char *id_sql;

	/* If not NULL, this column of rows or JSON objects stands in for the vector. */
	const CknnColumn *named;

	/* The operand's column for each condition that applies; NULL if only in named */
	int noperands;
	const CknnColumn *operands[CKNN_MAX_CONDITIONS];

	/* A CknnColumn for each feature, if domains are checked and named is NULL */
	const List *checked;
} CknnSelection;

/*
 * Makes a statement that selects the scope if the model has one, the id's fields, the
 * vector that cknn_query_transform() gives, the target if it is wanted, for
 * each operand its column or NULL, and likewise for each feature that is checked.
 */
extern CknnSelection cknn_select_queries(CknnStatement *statement,
										 const CknnPredictor *predictor,
										 const CknnQueries *queries);

#endif
