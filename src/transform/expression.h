/*
 * expression.h
 *		A search vector as an SQL expression: writing it, and recognizing it.
 *
 * Every role can read an expression that a view, a column or an index holds.
 */
#ifndef CKNN_EXPRESSION_H
#define CKNN_EXPRESSION_H

#include "transform/input.h"

/* SQL for one value that joins the features' numbers */
extern char *cknn_features_sql(const List *features);

/*
 * These parse what cknn_features_sql() and cknn_input_sql() wrote, on this range table
 * entry, back into a list of CknnFeature.  They return NIL for any other expression.
 */
extern List *cknn_features_read(Node *expression, Oid relid, int varno);
extern List *cknn_input_read(Node *expression, Oid relid, int varno, CknnFitName *fit);

/* The whole pipeline, with its numbers spelled out */
extern char *cknn_expression_sql(const CknnPipeline *pipeline);

/* A generous estimate of that form's size in a catalog, where it is compressed */
extern Size cknn_expression_nbytes(const CknnPipeline *pipeline);

/* Whether an expression on this relation computes just that, spelled out or held */
extern bool cknn_expression_matches(Node *expression, Oid relid,
									const CknnPipeline *pipeline);

/* A call of cknn_held_vector(): see holder.h */
typedef struct CknnHeld
{
	Oid holder;
	pg_uuid_t digest;
	List *features; /* with the encodings that are outside the holder */
} CknnHeld;

/* by_name is as for cknn_input_sql(). */
extern char *cknn_held_sql(const CknnHeld *held, bool by_name);

/* NULL if the expression is no such call */
extern CknnHeld *cknn_held_read(Node *expression, Oid relid, int varno);
extern bool cknn_held_matches(const CknnHeld *held, const CknnPipeline *pipeline);

#endif
