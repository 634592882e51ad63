/*
 * row_vector.h
 *		SQL that gives each row of a scan its search vector.
 */
#ifndef CKNN_ROW_VECTOR_H
#define CKNN_ROW_VECTOR_H

#include "features/transform.h"
#include "statement/statement.h"

/* Binds the transform in the statement, and adds its work to the estimate. */
extern char *cknn_row_vector_sql(CknnStatement *statement,
								 const CknnTransform *transform,
								 const char *features_sql, const char *id_sql);

/* About how long it takes to fetch a vector that is too long to be in its row */
extern double cknn_detoast_ns(int ndims);

#endif
