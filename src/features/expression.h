/*
 * expression.h
 *		A search vector as an SQL expression: writing it, and recognizing it.
 */
#ifndef CKNN_EXPRESSION_H
#define CKNN_EXPRESSION_H

#include "features/transform.h"

/* One value that holds a list of CknnColumn */
extern char *cknn_features_sql(const List *columns);

/* The columns that such an expression reads, as Vars; NIL if it is anything else */
extern List *cknn_features_vars(Node *expression);

/* The whole transform, with its constants spelled out, as an index or a column has it
 */
extern char *cknn_expression_sql(const CknnTransform *transform, const List *columns);

/* Whether an expression on the columns' relation is just that */
extern bool cknn_expression_matches(Node *expression, const CknnTransform *transform,
									const List *columns);

#endif
