/*
 * descent.h
 *		Training a network, so that examples' neighbors predict them.
 */
#ifndef CKNN_DESCENT_H
#define CKNN_DESCENT_H

#include "learn/network.h"

typedef struct CknnDescent
{
	int nsteps;
	int batch_nrows;   /* at most */
	bool is_squared;   /* see cknn_loss_begin() */
	float local_share; /* of the batches, once the points mean something */

	/* Learning rates of the layers, the units' weights, and the outputs' factor */
	float rate;
	float weight_rate;
	float factor_rate;

	float damping; /* gradients well under this size give shorter steps */
	float decay;   /* of the layers, as a share of their rate */
	CknnNoise noise;

	/*
	 * Penalties, as numbers of rows' losses: on the norm of each unit's part of the
	 * first layer, on that of each input's, and on half of each log-weight's square
	 */
	float unit_lasso;
	float input_lasso;
	float weight_prior;

	uint64_t seed;
} CknnDescent;

/* Gives the layers random parameters. */
extern void cknn_descent_start(CknnNetwork *network, uint64_t seed);

/* Learns from the subset only.  Returns false if it diverged. */
extern bool cknn_descend(CknnNetwork *network, const CknnExamples *examples,
						 CknnSubset subset, const CknnDescent *descent);

#endif
