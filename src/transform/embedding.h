/*
 * embedding.h
 *		The layer that joins a row's words to its other numbers.
 */
#ifndef CKNN_TRANSFORM_EMBEDDING_H
#define CKNN_TRANSFORM_EMBEDDING_H

#include "transform/layer.h"

/* Its constants, which are projections */
enum
{
	CKNN_EMBEDDING_WORDS, /* buckets by the elements of a vector, which gets length 1 */
	CKNN_EMBEDDING_JOIN,  /* the layer's input and then that vector, by the output */
};

/* The constants need not be trusted. */
extern CknnDoubles cknn_embedding_apply(const CknnLayer *layer, CknnDoubles input,
										CknnSparse entries);

extern int cknn_embedding_output_dims(const CknnLayer *layer);
extern double cknn_embedding_nproducts(const CknnLayer *layer);

#endif
