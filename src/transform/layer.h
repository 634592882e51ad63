/*
 * layer.h
 *		The kinds of layer that a transform is made of.
 *
 * One table drives applying a layer, packing it, writing it as SQL and recognizing that
 * SQL.  Each kind is also an SQL function with the same bits, so that a generated
 * column can hold the result.
 */
#ifndef CKNN_LAYER_H
#define CKNN_LAYER_H

#include "learn/examples.h"
#include "type/projection.h"

#define CKNN_MAX_LAYER_CONSTANTS 6

/* Packed transforms hold these numbers.  A model's layers come in this order. */
typedef enum CknnLayerId
{
	CKNN_LAYER_SCALE, /* (x - shift) * factor, of two float8[] */
	CKNN_LAYER_CENTER,
	CKNN_LAYER_PROJECT,
	CKNN_LAYER_NETWORK,	  /* stands in for a projection */
	CKNN_LAYER_EMBEDDING, /* likewise, by itself or after a network */
	CKNN_NLAYER_KINDS,
} CknnLayerId;

typedef struct CknnLayer
{
	CknnLayerId id;
	const void *constants[CKNN_MAX_LAYER_CONSTANTS]; /* varlenas */
} CknnLayer;

typedef struct CknnLayerKind
{
	/* It takes the layer's input, and then its constants.  NULL if it needs entries. */
	const char *function;
	int nconstants;
	int narrays; /* so many of them are float8[], and the rest projections */

	/* A kind has just one of these.  They check that the input has the right length. */
	CknnDoubles (*apply_to_doubles)(const CknnLayer *layer,
									CknnDoubles input); /* may overwrite it */
	CknnVector *(*apply_to_vector)(const CknnLayer *layer, const CknnVector *input);
	CknnDoubles (*apply_with_entries)(const CknnLayer *layer, CknnDoubles input,
									  CknnSparse entries);

	/* Both are NULL if it works element by element. */
	int (*output_dims)(const CknnLayer *layer);
	double (*nproducts)(const CknnLayer *layer);
} CknnLayerKind;

extern const CknnLayerKind cknn_layer_kinds[CKNN_NLAYER_KINDS];

static inline const CknnLayerKind *
cknn_layer_kind(const CknnLayer *layer)
{
	return &cknn_layer_kinds[layer->id];
}

extern Oid cknn_layer_constant_type(const CknnLayer *layer, int constant);
extern bool cknn_layer_equal(const CknnLayer *a, const CknnLayer *b);

#endif
