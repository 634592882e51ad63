/*
 * expression.h
 *		A search vector as an SQL expression: writing it, and recognizing it.
 */
#ifndef CKNN_EXPRESSION_H
#define CKNN_EXPRESSION_H

#include "transform/feature.h"
#include "transform/transform.h"

static inline const char *
cknn_bool_sql(bool value)
{
	return value ? "true" : "false";
}

/* A typed constant, which follows the renaming of an enum's labels as text would not */
extern char *cknn_array_sql(ArrayType *array);

/* SQL for the numbers of one feature, and for one value that joins those of a list */
extern const char *cknn_feature_sql(const CknnFeature *feature);
extern char *cknn_features_sql(const List *features);

/*
 * Parses what cknn_features_sql() wrote, on this range table entry, back into a list of
 * CknnFeature.  Returns NIL for any other expression.
 */
extern List *cknn_features_read(Node *expression, Oid relid, int varno);

/* The whole transform, for an index or a column, with its numbers spelled out */
extern char *cknn_expression_sql(const CknnTransform *transform, const List *features);

/*
 * Like cknn_expression_sql(), but with the numbers in a holder, if that OID is valid.
 * Naming a holder needs USAGE on its schema, so a statement that will only be run on
 * this server can pass by_name = false to use the OID instead.
 */
extern char *cknn_expression_held_sql(const CknnTransform *transform,
									  const List *features, Oid holder, bool by_name);

/* A generous estimate of either form's size in a catalog, where it is compressed */
extern Size cknn_expression_nbytes(const CknnTransform *transform, const List *features,
								   bool is_held);

/* The holder that an expression names, whatever that holds, or InvalidOid */
extern Oid cknn_expression_holder(Node *expression);

/*
 * Whether an expression on this relation computes exactly this transform of these
 * features, with its numbers either spelled out or in a holder
 */
extern bool cknn_expression_matches(Node *expression, Oid relid,
									const CknnTransform *transform,
									const List *features);

#endif
