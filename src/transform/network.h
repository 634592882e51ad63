/*
 * network.h
 *		The learned layers: an ensemble of small networks, and an embedding of words.
 *
 * The ensemble's members read the same inputs (see learn/terms.h), and each has two
 * hidden layers of one width.  The last matrix maps all their hidden values to the
 * search vector.
 */
#ifndef CKNN_TRANSFORM_NETWORK_H
#define CKNN_TRANSFORM_NETWORK_H

#include "transform/layer.h"

/* A network's constants.  The first two are float8[], and the others are projections.
 */
enum
{
	CKNN_NETWORK_TERMS,
	CKNN_NETWORK_EXTENTS, /* see CknnExtent; a single 0 if there are none */
	CKNN_NETWORK_BASIS,	  /* features by components; used if the first term reads one */
	CKNN_NETWORK_FIRST,	 /* inputs and a bias, by each member's hidden values in turn */
	CKNN_NETWORK_SECOND, /* for each member, its hidden values and a bias, by its next
						  */
	CKNN_NETWORK_LAST,
};

static inline const CknnProjection *
cknn_network_matrix(const CknnLayer *layer, int constant)
{
	return layer->constants[constant];
}

/* The constants need not be trusted. */
extern CknnDoubles cknn_network_apply(const CknnLayer *layer, CknnDoubles features);

extern int cknn_network_output_dims(const CknnLayer *layer);
extern double cknn_network_nproducts(const CknnLayer *layer);

/* An embedding joins a row's words to its other numbers, by two projections. */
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
