/*
 * row_vector.h
 *		SQL that gives each row of a scan its search vector.
 */
#ifndef CKNN_ROW_VECTOR_H
#define CKNN_ROW_VECTOR_H

#include "pg/statement.h"
#include "transform/transform.h"

/* Binds the transform in the statement, and adds its work to the estimate. */
extern char *cknn_row_vector_sql(CknnStatement *statement,
								 const CknnTransform *transform, const List *features,
								 const char *id_sql);

/* Just the features, joined.  as_real is for features that are not to be scaled. */
extern char *cknn_row_features_sql(const List *features, bool as_real,
								   const char *id_sql);

extern void cknn_reject_length(const char *id, int ndims, int expected);

/* About how long it takes to fetch a vector that is too long to be in its row */
extern double cknn_detoast_ns(int ndims);

#endif
