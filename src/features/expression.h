/*
 * expression.h
 *		A search vector as an SQL expression: writing it, and recognizing it.
 */
#ifndef CKNN_EXPRESSION_H
#define CKNN_EXPRESSION_H

#include "features/feature.h"
#include "features/transform.h"

/* A typed constant, which follows the renaming of an enum's labels as text would not */
extern char *cknn_array_sql(ArrayType *array);

/* The numbers of one feature, and one value that holds those of a list */
extern const char *cknn_feature_sql(const CknnFeature *feature);
extern char *cknn_features_sql(const List *features);

/*
 * The list again, from such an expression on this range table entry; NIL if it is
 * anything else
 */
extern List *cknn_features_read(Node *expression, Oid relid, int varno);

/*
 * The whole transform, with its constants spelled out, as an index or a column has
 * it
 */
extern char *cknn_expression_sql(const CknnTransform *transform, const List *features);

/* Whether an expression on this relation is just that */
extern bool cknn_expression_matches(Node *expression, Oid relid,
									const CknnTransform *transform,
									const List *features);

#endif
