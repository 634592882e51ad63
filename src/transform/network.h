/*
 * network.h
 *		The layer that applies an ensemble of small networks.
 *
 * Its members read the same inputs (see learn/terms.h), and each has two hidden layers
 * of one width.  The last matrix maps all their hidden values to the search vector.
 */
#ifndef CKNN_TRANSFORM_NETWORK_H
#define CKNN_TRANSFORM_NETWORK_H

#include "transform/layer.h"

/* Its constants.  The first two are float8[], and the others are projections. */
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

#endif
