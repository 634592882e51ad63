/*
 * network.h
 *		A function from examples to points, and its gradient.
 *
 * Each input is multiplied by its unit's weight, and then come the layers, with a ReLU
 * between each two.  A learned scale has no layer, and a learned projection has one.
 */
#ifndef CKNN_NETWORK_H
#define CKNN_NETWORK_H

#include "learn/examples.h"

#define CKNN_MAX_DEPTH 3

/* How far a ramp rises, from one knot to the next */
#define CKNN_RAMP_HEIGHT 0.35f

/* What a network reads of each example.  The dense inputs come first. */
typedef struct CknnInputs
{
	int count;
	CknnRows dense;
	CknnSpan *spans; /* each example's entries; NULL if all inputs are dense */
	CknnNonzero *entries;

	/* Inputs of one unit share a weight, as a category's values do. */
	int nunits;
	int *units;

	/*
	 * NULL, or for each input: if it is a knot other than a number's first, the mean of
	 * the ramp that rises to it from the one before; or else a negative number.
	 */
	float *ramp_means;
} CknnInputs;

typedef struct CknnShape
{
	int nlayers;
	int width; /* of all but the last */
	int noutputs;
	bool is_angular; /* its outputs are brought to unit length */
} CknnShape;

typedef struct CknnNetwork
{
	const CknnInputs *inputs;
	CknnShape shape;

	/* All in one array, so that descent need not tell them apart */
	size_t nparameters;
	float *parameters;

	/* Each has a row for each of its inputs, and then one of biases, 0 in the last. */
	float *layers[CKNN_MAX_DEPTH];

	float *log_weights; /* of the units */
	float *log_factor;	/* of the outputs */
} CknnNetwork;

/* Every parameter is 0. */
extern CknnNetwork cknn_network_make(const CknnInputs *inputs, CknnShape shape);

static inline int
cknn_layer_ninputs(const CknnNetwork *network, int layer)
{
	return layer == 0 ? network->inputs->count : network->shape.width;
}

static inline int
cknn_layer_noutputs(const CknnNetwork *network, int layer)
{
	return layer < network->shape.nlayers - 1 ? network->shape.width
											  : network->shape.noutputs;
}

/* The first layer as a plain matrix, with the units' weights and the ramps worked in */
extern void cknn_network_first_layer(const CknnNetwork *network,
									 float *restrict matrix);

/* Room for taking a batch of count examples through a network, and back */
typedef struct CknnPass CknnPass;

extern CknnPass *cknn_pass_begin(const CknnNetwork *network, int count);

/* What is done to each row in a pass, so that the network cannot learn it by heart */
typedef struct CknnNoise
{
	/* The shares that are set to 0 */
	float unit_dropout;
	float hidden_dropout;

	float jitter; /* the deviation of what is added to each dense input */
} CknnNoise;

typedef struct CknnDropout CknnDropout;

extern CknnDropout *cknn_dropout_make(const CknnNetwork *network, CknnNoise noise,
									  uint64_t seed);

/* Returns the points.  dropout may be NULL. */
extern float *cknn_pass_forward(CknnPass *pass, const int *batch, CknnDropout *dropout);

/* The points must have been replaced by a function's derivatives by them. */
extern void cknn_pass_backward(CknnPass *pass, const int *batch, CknnNetwork *gradient);

#endif
