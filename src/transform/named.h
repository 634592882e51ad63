/*
 * named.h
 *		A query's features, which may come by name in a row or a JSON object.
 */
#ifndef CKNN_NAMED_H
#define CKNN_NAMED_H

#include "nodes/pg_list.h"

#include "transform/pipeline.h"

/* How to read queries of one type, each of which may or may not have names */
typedef struct CknnNamedInput
{
	Oid type;
	MemoryContext context;
	CknnReader *reader; /* NULL until a value has no names */
	/* The last value, in that call's memory context; NULL if it had no names */
	CknnRecord *record;
	CknnCells cells; /* likewise, one for each feature; or none, if it was one vector */
} CknnNamedInput;

extern CknnNamedInput *cknn_named_input(Oid type, MemoryContext context);

/* Sets a query's value in a cell that is zeroed, or was last used for this feature. */
extern void cknn_named_set_cell(CknnCell *cell, const CknnFeature *feature,
								CknnValue value);

/*
 * As cknn_pipeline_apply(), where a row or an object gives the features by name.  A
 * query that is NULL has a vector only if the sole feature allows NULL.
 */
extern CknnVector *cknn_named_transform(const CknnTransform *transform,
										const List *features, CknnNamedInput *input,
										NullableDatum query, int *ndims);

#endif
