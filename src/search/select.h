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

	/* If not NULL, this column of rows or JSON objects stands in for the vector. */
	const CknnColumn *named;
} CknnSelection;

/*
 * Makes a statement that selects the scope if the model has one, the id's fields, the
 * vector that cknn_query_transform() gives, and the target if it is wanted.
 */
extern CknnSelection cknn_select_queries(CknnStatement *statement,
										 const CknnModel *model,
										 const CknnQueries *queries);

#endif
