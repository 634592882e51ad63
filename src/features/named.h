/*
 * named.h
 *		A query's features, which may come by name in a row or a JSON object.
 */
#ifndef CKNN_NAMED_H
#define CKNN_NAMED_H

#include "nodes/pg_list.h"

#include "features/transform.h"
#include "field/value.h"

/* How to read queries of one type, each of which may or may not have names */
typedef struct CknnNamedInput
{
	Oid type;
	MemoryContext context;
	CknnReader *reader; /* NULL until a value has no names */
	CknnRecord *record; /* the last value, in the context of that call; NULL if it had
						   no names */
} CknnNamedInput;

extern CknnNamedInput *cknn_named_input(Oid type, MemoryContext context);

/*
 * As cknn_transform_apply(), but a row or an object gives the features that a list of
 * CknnFeature names.  If one of those is NULL, so is the result, and *ndims is 0.
 */
extern CknnVector *cknn_named_transform(const CknnTransform *transform,
										const List *features, CknnNamedInput *input,
										Datum datum, int *ndims);

/* A NULL of this type is a gap, if it stands for a sole feature that is filled. */
extern CknnVector *cknn_named_transform_null(const CknnTransform *transform,
											 const List *features, Oid type);

#endif
