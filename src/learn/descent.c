/*
 * descent.c
 *		Training a network, so that examples' neighbors predict them.
 *
 * The steps are AdamW's (Loshchilov and Hutter, 2019), at a rate that warms up and then
 * falls as a cosine.
 */
#include "learn/descent.h"

#include <math.h>

#include "kernel/elementary.h"
#include "kernel/host.h"
#include "learn/batches.h"
#include "learn/loops.h"
#include "learn/loss.h"

/* Shares of the steps: the warm-up, and those before any batch is local */
#define WARM_UP 0.05
#define LOCAL_FROM 0.2

/* The newest gradient's share of Adam's two means */
#define MOMENTUM 0.1f
#define MOMENTUM_SQ 0.01f

/*
 * A regression's penalties hold in full at this loss.  The less noise its targets have,
 * the less there is to overfit, so they fall with the root of the loss.
 */
#define NOISY_LOSS 0.4

typedef struct Adam
{
	const float *gradient;
	float *parameters;
	float *mean;
	float *mean_sq;
	float damping;
	float scale; /* of the gradient */
} Adam;

void
cknn_descent_start(CknnNetwork *network, uint64_t seed)
{
	uint64_t key = cknn_mix(~seed);

	for (int layer = 0; layer < network->shape.nlayers; layer++)
	{
		int ninputs = cknn_layer_ninputs(network, layer);
		size_t count = (size_t) (ninputs + (layer < network->shape.nlayers - 1)) *
					   cknn_layer_noutputs(network, layer);

		for (size_t i = 0; i < count; i++)
			network->layers[layer][i] =
				cknn_signed_draw(key++) / sqrtf((float) CKNN_MAX(ninputs, 1));
	}
}

/* Multiplies count parameters by kept, and moves each by at most about length. */
static void
move(const Adam *adam, size_t first, size_t count, float length, float kept)
{
	const float *gradient = adam->gradient + first;
	float *restrict parameters = adam->parameters + first;
	float *restrict mean = adam->mean + first;
	float *restrict mean_sq = adam->mean_sq + first;
	float damping = adam->damping;
	float scale = adam->scale;

	for (size_t i = 0; i < count; i++)
	{
		/* The addend keeps the means of a dead unit from becoming subnormal. */
		float slope = scale * gradient[i] + 1e-14f;

		mean[i] += MOMENTUM * (slope - mean[i]);
		mean_sq[i] += MOMENTUM_SQ * (slope * slope - mean_sq[i]);
		parameters[i] =
			kept * parameters[i] - length * mean[i] / (sqrtf(mean_sq[i]) + damping);
	}
}

/* Adds the penalties' derivatives times a factor.  norms_sq is scratch. */
static void
penalize(const CknnNetwork *network, const CknnDescent *descent, float factor,
		 float *norms_sq, CknnNetwork *gradient)
{
	const CknnInputs *inputs = network->inputs;
	float *of_units =
		memset(norms_sq + inputs->count, 0, sizeof(float) * inputs->nunits);
	int width = cknn_layer_noutputs(network, 0);

	for (int i = 0; i < inputs->nunits; i++)
		gradient->log_weights[i] +=
			factor * descent->weight_prior * network->log_weights[i];
	if (descent->unit_lasso == 0 && descent->input_lasso == 0)
		return;
	for (int i = 0; i < inputs->count; i++)
	{
		const float *row = network->layers[0] + (size_t) i * width;

		of_units[inputs->units[i]] += norms_sq[i] = cknn_dot(row, row, width);
	}
	for (int i = 0; i < inputs->count; i++)
	{
		const float *row = network->layers[0] + (size_t) i * width;
		float slope =
			factor * (descent->unit_lasso / sqrtf(of_units[inputs->units[i]] + 1e-8f) +
					  descent->input_lasso / sqrtf(norms_sq[i] + 1e-8f));

		cknn_add_multiple(gradient->layers[0] + (size_t) i * width, row, slope, width);
	}
}

CKNN_EVERY_WIDTH bool
cknn_descend(CknnNetwork *network, const CknnExamples *examples, CknnSubset subset,
			 const CknnDescent *descent)
{
	const CknnInputs *inputs = network->inputs;
	int count = CKNN_MIN(descent->batch_nrows, subset.count);
	size_t nparameters = network->nparameters;
	size_t nlayered = network->log_weights - network->parameters;
	CknnNetwork gradient = cknn_network_make(inputs, network->shape);
	Adam adam = {gradient.parameters, network->parameters,
				 CKNN_ALLOC_ZERO(float, nparameters),
				 CKNN_ALLOC_ZERO(float, nparameters), descent->damping + 1e-9f};
	CknnBatches *batches = cknn_batches_begin(examples, subset, count, descent->seed);
	CknnPass *pass = cknn_pass_begin(network, count);
	CknnDropout *dropout =
		network->shape.nlayers > 1 || descent->noise.unit_dropout > 0
			? cknn_dropout_make(network, descent->noise, descent->seed)
			: NULL;
	CknnLoss *loss =
		cknn_loss_begin(examples, count, network->shape.noutputs, descent->is_squared);
	float *scratch = CKNN_ALLOC(float, inputs->count + inputs->nunits);
	double recent_loss = 0;

	for (int step = 1; step <= descent->nsteps; step++)
	{
		double done = (step - 0.5) / descent->nsteps;
		float pace = (float) (fmin(done / WARM_UP, 1) * (1 + cos(M_PI * done)) / 2);
		float length = (float) (pace * sqrt(1 - pow(1 - MOMENTUM_SQ, step)) /
								(1 - pow(1 - MOMENTUM, step)));
		const int *batch =
			done > LOCAL_FROM &&
					fmod(step * (double) descent->local_share, 1) < descent->local_share
				? cknn_batches_local(batches, pass, network->shape.noutputs)
				: cknn_batches_random(batches);

		cknn_host_check_interrupts();
		recent_loss +=
			fmax(0.05, 1.0 / step) *
			(cknn_loss(loss, batch, cknn_pass_forward(pass, batch, dropout)) -
			 recent_loss);
		if (!isfinite(recent_loss))
			return false;
		cknn_pass_backward(pass, batch, &gradient);

		adam.scale = examples->nclasses > 0
						 ? 1
						 : (float) sqrt(NOISY_LOSS / (recent_loss + 1e-6));
		penalize(network, descent, 1 / adam.scale / (float) subset.count, scratch,
				 &gradient);
		move(&adam, 0, nlayered, length * descent->rate,
			 1 - pace * descent->rate * descent->decay);
		move(&adam, nlayered, inputs->nunits, length * descent->weight_rate, 1);
		move(&adam, nparameters - 1, 1, length * descent->factor_rate, 1);
	}
	for (size_t i = 0; i < nparameters; i++)
		if (!isfinite(network->parameters[i]))
			return false;
	return true;
}
