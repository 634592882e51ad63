/*
 * adam.h
 *		Gradient descent by Adam (Kingma and Ba, 2015), with its usual constants.
 */
#ifndef CKNN_ADAM_H
#define CKNN_ADAM_H

#include <math.h>

#include "kernel/host.h"

typedef struct CknnAdam
{
	size_t count;
	int nsteps;
	float *mean; /* of recent gradients */
	float *mean_sq;
} CknnAdam;

static inline CknnAdam
cknn_adam_begin(size_t count)
{
	return (CknnAdam){count, 0, CKNN_ALLOC_ZERO(float, count),
					  CKNN_ALLOC_ZERO(float, count)};
}

/* Moves each parameter by at most about rate. */
static inline void
cknn_adam_step(CknnAdam *adam, const float *restrict gradient, double rate,
			   float *restrict parameters)
{
	float *restrict mean = adam->mean;
	float *restrict mean_sq = adam->mean_sq;
	int nsteps = ++adam->nsteps;
	float length =
		(float) (rate * sqrt(1 - pow(0.999, nsteps)) / (1 - pow(0.9, nsteps)));

	for (size_t i = 0; i < adam->count; i++)
	{
		mean[i] += 0.1f * (gradient[i] - mean[i]);
		mean_sq[i] += 0.001f * (gradient[i] * gradient[i] - mean_sq[i]);
		parameters[i] -= length * mean[i] / (sqrtf(mean_sq[i]) + 1e-9f);
	}
}

#endif
