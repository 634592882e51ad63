/*
 * row_vector.h
 *		SQL that gives each row of a scan its search vector.
 */
#ifndef CKNN_ROW_VECTOR_H
#define CKNN_ROW_VECTOR_H

#include "pg/statement.h"
#include "transform/input.h"

/* A pipeline that a fit's table keeps, and the proof that the caller may apply it */
typedef struct CknnKeptPipeline
{
	Oid table;
	CknnHash hash;
} CknnKeptPipeline;

/*
 * Adds the work to the statement's estimate.  The pipeline is bound in the statement,
 * unless kept says where it is and every server that has rows can read it there.
 */
extern char *cknn_row_vector_sql(CknnStatement *statement, const CknnPipeline *pipeline,
								 const CknnKeptPipeline *kept, const char *id_sql);

/* Just the features, joined, as float8[] */
extern char *cknn_row_features_sql(CknnStatement *statement, List *features,
								   const char *id_sql);

/*
 * If the expression calls cknn_row_vector() with the right hash for a fit, returns the
 * call's cknn_input, which an index may have as its key.  Otherwise returns the
 * expression.
 */
extern Node *cknn_row_vector_key(Node *expression);

extern void cknn_reject_length(const char *id, int ndims, int expected);

/* About how long it takes to fetch a vector that is too long to be in its row */
extern double cknn_detoast_ns(int ndims);

#endif
