/*
 * network.c
 *		A function from examples to points, and its gradient.
 *
 * A number's parameters are those of ramps, which rise from 0 to 1 between its knots
 * (Gorishniy and others, arXiv 2203.05556), so that what is learned of one value
 * carries over to its neighbors.  But a value has all the ramps below it, and lies
 * between only two knots.  So each pass sums the ramps' rows into rows for the knots.
 */
#include "learn/network.h"

#include <math.h>

#include "kernel/elementary.h"
#include "kernel/kernel.h"
#include "learn/loops.h"

/* Each row takes its dropout from a random place among this many draws. */
#define NDRAWS 4096

/* A draw is 0, or the factor that makes up for those. */
struct CknnDropout
{
	uint64_t key;
	float *of_units;
	float *of_hidden;
	float hidden_factor;
	float *jitters;
};

struct CknnPass
{
	const CknnNetwork *network;
	int count;
	float *ones;		 /* for each unit and hidden value */
	const float **draws; /* for each row, for its units */
	float hidden_factor;

	float *first_layer;				/* with no layer, the inputs' weights */
	float *dense;					/* the batch's inputs */
	float *outputs[CKNN_MAX_DEPTH]; /* of each layer, or else of the weights */
	float *pulls[CKNN_MAX_DEPTH];	/* the derivatives by those */
	float *norms;
};

CknnNetwork
cknn_network_make(const CknnInputs *inputs, CknnShape shape)
{
	CknnNetwork network = {inputs, shape};
	size_t starts[CKNN_MAX_DEPTH + 1] = {0};

	for (int i = 0; i < shape.nlayers; i++)
		starts[i + 1] = starts[i] + (size_t) (cknn_layer_ninputs(&network, i) + 1) *
										cknn_layer_noutputs(&network, i);
	network.nparameters = starts[shape.nlayers] + inputs->nunits + 1;
	network.parameters = CKNN_ALLOC_ZERO(float, network.nparameters);
	for (int i = 0; i < shape.nlayers; i++)
		network.layers[i] = network.parameters + starts[i];
	network.log_weights = network.parameters + starts[shape.nlayers];
	network.log_factor = network.log_weights + inputs->nunits;
	return network;
}

static float
input_weight(const CknnNetwork *network, int input)
{
	const CknnInputs *inputs = network->inputs;

	return inputs->nunits > 0 ? expf(network->log_weights[inputs->units[input]]) : 1;
}

/* The ramps that follow an input, which if there are any is a number's first knot */
static int
count_ramps(const CknnInputs *inputs, int input)
{
	int end = input + 1;

	while (inputs->ramp_means != NULL && end < inputs->count &&
		   inputs->ramp_means[end] >= 0)
		end++;
	return end - input - 1;
}

void
cknn_network_first_layer(const CknnNetwork *network, float *restrict matrix)
{
	const CknnInputs *inputs = network->inputs;
	const float *rows = network->layers[0];
	size_t width = cknn_layer_noutputs(network, 0);

	memset(matrix, 0, sizeof(float) * (inputs->count + 1) * width);
	for (int i = 0, nramps; i < inputs->count; i += 1 + nramps)
	{
		float weight = input_weight(network, i);
		float *first = matrix + i * width;

		nramps = count_ramps(inputs, i);
		if (nramps == 0)
			cknn_add_multiple(first, rows + i * width, weight, (int) width);
		weight *= CKNN_RAMP_HEIGHT;
		for (int r = 1; r <= nramps; r++)
			cknn_add_multiple(first, rows + (i + r) * width,
							  -weight * inputs->ramp_means[i + r], (int) width);
		for (int r = 1; r <= nramps; r++)
			for (size_t j = r * width; j < (r + 1) * width; j++)
				first[j] = first[j - width] + weight * rows[i * width + j];
	}
	cknn_add_multiple(matrix + inputs->count * width, rows + inputs->count * width, 1,
					  (int) width);
}

/* Turns derivatives by that matrix into those by the parameters that it was made of. */
static void
unfold_first_layer(const CknnPass *pass, CknnNetwork *gradient)
{
	const CknnInputs *inputs = pass->network->inputs;
	int width = cknn_layer_noutputs(gradient, 0);

	for (int i = 0, nramps; i < inputs->count; i += 1 + nramps)
	{
		float weight = input_weight(pass->network, i);
		float *first = gradient->layers[0] + (size_t) i * width;

		nramps = count_ramps(inputs, i);
		if (inputs->nunits > 0)
			gradient->log_weights[inputs->units[i]] += cknn_dot(
				first, pass->first_layer + (size_t) i * width, (1 + nramps) * width);
		for (int r = nramps; r > 0; r--)
			cknn_add_multiple(first + (size_t) (r - 1) * width,
							  first + (size_t) r * width, 1, width);
		for (int r = 1; r <= nramps; r++)
			for (int j = 0; j < width; j++)
				first[r * width + j] =
					weight * CKNN_RAMP_HEIGHT *
					(first[r * width + j] - inputs->ramp_means[i + r] * first[j]);
		for (int j = 0; j < width; j++)
			first[j] *= nramps == 0 ? weight : 0;
	}
}

static float *
draw(int count, float share, uint64_t *key)
{
	float *draws = CKNN_ALLOC(float, count);

	for (int i = 0; i < count; i++)
		draws[i] = (double) cknn_mix((*key)++) < share * 0x1p64 ? 0 : 1 / (1 - share);
	return draws;
}

CknnDropout *
cknn_dropout_make(const CknnNetwork *network, CknnNoise noise, uint64_t seed)
{
	CknnDropout *dropout = CKNN_ALLOC(CknnDropout, 1);
	int njitters = NDRAWS + network->inputs->dense.ndims;

	dropout->key = cknn_mix(seed);
	dropout->of_units =
		draw(NDRAWS + network->inputs->nunits, noise.unit_dropout, &dropout->key);
	dropout->of_hidden =
		draw(NDRAWS + network->shape.width, noise.hidden_dropout, &dropout->key);
	dropout->hidden_factor = 1 / (1 - noise.hidden_dropout);
	dropout->jitters = CKNN_ALLOC(float, njitters);
	for (int i = 0; i < njitters; i++)
		dropout->jitters[i] =
			noise.jitter * sqrtf(3) * cknn_signed_draw(dropout->key++);
	return dropout;
}

CknnPass *
cknn_pass_begin(const CknnNetwork *network, int count)
{
	CknnPass *pass = CKNN_ALLOC(CknnPass, 1);
	const CknnInputs *inputs = network->inputs;
	int width = network->shape.nlayers > 0 ? cknn_layer_noutputs(network, 0) : 1;

	*pass = (CknnPass){
		network,
		count,
		draw(inputs->nunits + network->shape.width, 0, &(uint64_t){0}),
		CKNN_ALLOC(const float *, count),
		.first_layer = cknn_host_alloc(inputs->count + 1, sizeof(float) * width),
		.dense = cknn_host_alloc(count, sizeof(float) * inputs->dense.ndims),
		.norms = CKNN_ALLOC(float, count)};
	for (int i = 0; i < CKNN_MAX(network->shape.nlayers, 1); i++)
	{
		size_t nbytes = sizeof(float) * cknn_layer_noutputs(network, i);

		pass->outputs[i] = cknn_host_alloc(count, nbytes);
		pass->pulls[i] = cknn_host_alloc(count, nbytes);
	}
	return pass;
}

/*
 * Adds the first layer's rows to the batch's, in proportion to the sparse inputs.
 * Going back, it adds the batch's to the layer's.
 */
static void
add_entries(const CknnPass *pass, const int *batch, float *matrix, float *rows,
			bool is_back)
{
	const CknnInputs *inputs = pass->network->inputs;
	size_t width = cknn_layer_noutputs(pass->network, 0);

	for (int i = 0; inputs->spans != NULL && i < pass->count; i++)
		for (size_t e = inputs->spans[batch[i]].first; e < inputs->spans[batch[i]].end;
			 e++)
		{
			CknnNonzero entry = inputs->entries[e];
			float *own = matrix + entry.input * width;
			float value = entry.value * pass->draws[i][inputs->units[entry.input]];

			if (value != 0)
				cknn_add_multiple(is_back ? own : rows + i * width,
								  is_back ? rows + i * width : own, value, (int) width);
		}
}

static void
apply_layer(const CknnPass *pass, int layer, const int *batch)
{
	const CknnInputs *inputs = pass->network->inputs;
	const float *matrix = layer == 0 ? pass->first_layer : pass->network->layers[layer];
	size_t ninputs = cknn_layer_ninputs(pass->network, layer);
	int width = cknn_layer_noutputs(pass->network, layer);
	float *outputs = pass->outputs[layer];

	for (size_t i = 0; i < (size_t) pass->count; i++)
		memcpy(outputs + i * width, matrix + ninputs * width, sizeof(float) * width);
	if (layer > 0)
	{
		cknn_blas_combine(pass->outputs[layer - 1], pass->count, matrix, (int) ninputs,
						  width, outputs);
		return;
	}
	if (inputs->dense.ndims > 0)
		cknn_blas_combine(pass->dense, pass->count, matrix, inputs->dense.ndims, width,
						  outputs);
	add_entries(pass, batch, pass->first_layer, outputs, false);
}

CKNN_EVERY_WIDTH float *
cknn_pass_forward(CknnPass *pass, const int *batch, CknnDropout *dropout)
{
	const CknnNetwork *network = pass->network;
	const CknnInputs *inputs = network->inputs;
	CknnRows dense = inputs->dense;
	CknnShape shape = network->shape;
	int last = CKNN_MAX(shape.nlayers - 1, 0);
	float factor = expf(*network->log_factor);

	pass->hidden_factor = dropout != NULL ? dropout->hidden_factor : 1;
	for (size_t i = 0; i < (size_t) pass->count; i++)
	{
		float *row = memcpy(pass->dense + i * dense.ndims,
							cknn_rows_at(dense, batch[i]), sizeof(float) * dense.ndims);

		pass->draws[i] = dropout != NULL
							 ? dropout->of_units + cknn_mix(dropout->key++) % NDRAWS
							 : pass->ones;
		if (dropout == NULL)
			continue;
		cknn_add_multiple(row, dropout->jitters + cknn_mix(dropout->key++) % NDRAWS, 1,
						  dense.ndims);
		for (int j = 0; j < dense.ndims; j++)
			row[j] *= pass->draws[i][inputs->units[j]];
	}
	if (shape.nlayers > 0)
		cknn_network_first_layer(network, pass->first_layer);
	else
	{
		for (int j = 0; j < dense.ndims; j++)
			pass->first_layer[j] = input_weight(network, j);
		for (size_t i = 0; i < (size_t) pass->count * dense.ndims; i += dense.ndims)
			for (int j = 0; j < dense.ndims; j++)
				pass->outputs[0][i + j] = pass->dense[i + j] * pass->first_layer[j];
	}

	for (int layer = 0; layer < shape.nlayers; layer++)
	{
		apply_layer(pass, layer, batch);
		for (size_t i = 0; layer < last && i < (size_t) pass->count; i++)
		{
			float *restrict hidden = pass->outputs[layer] + i * shape.width;
			const float *draws =
				dropout != NULL ? dropout->of_hidden + cknn_mix(dropout->key++) % NDRAWS
								: pass->ones;

			for (int j = 0; j < shape.width; j++)
				hidden[j] = (hidden[j] + fabsf(hidden[j])) * 0.5f * draws[j];
		}
	}

	for (size_t i = 0; i < (size_t) pass->count; i++)
	{
		float *output = pass->outputs[last] + i * shape.noutputs;
		float *restrict point = pass->pulls[last] + i * shape.noutputs;
		float norm =
			shape.is_angular ? sqrtf(cknn_dot(output, output, shape.noutputs)) : 1;

		pass->norms[i] = norm = norm > 1e-10f ? norm : 1;
		for (int j = 0; j < shape.noutputs; j++)
			point[j] = output[j] * (factor / norm);
	}
	return pass->pulls[last];
}

/* Finds the derivatives by a layer's matrix, and by the outputs of the one before. */
static void
pull_layer(const CknnPass *pass, int layer, const int *batch, float *by_matrix)
{
	const CknnNetwork *network = pass->network;
	const CknnInputs *inputs = network->inputs;
	int ninputs = cknn_layer_ninputs(network, layer);
	int width = cknn_layer_noutputs(network, layer);
	const float *pulls = pass->pulls[layer];

	for (size_t i = 0; layer < network->shape.nlayers - 1 && i < (size_t) pass->count;
		 i++)
		cknn_add_multiple(by_matrix + (size_t) ninputs * width, pulls + i * width, 1,
						  width);
	if (layer > 0)
	{
		const float *hidden = pass->outputs[layer - 1];
		float *restrict before = pass->pulls[layer - 1];
		size_t nhidden = (size_t) pass->count * ninputs;
		float factor = pass->hidden_factor;

		cknn_blas_outer(hidden, ninputs, pulls, width, pass->count, by_matrix);
		cknn_blas_dots(pulls, pass->count, network->layers[layer], ninputs, width,
					   before);
		for (size_t i = 0; i < nhidden; i++)
			before[i] *= factor * (float) (hidden[i] != 0);
		return;
	}
	if (inputs->dense.ndims > 0)
		cknn_blas_outer(pass->dense, inputs->dense.ndims, pulls, width, pass->count,
						by_matrix);
	add_entries(pass, batch, by_matrix, pass->pulls[0], true);
}

CKNN_EVERY_WIDTH void
cknn_pass_backward(CknnPass *pass, const int *batch, CknnNetwork *gradient)
{
	const CknnNetwork *network = pass->network;
	CknnShape shape = network->shape;
	int last = CKNN_MAX(shape.nlayers - 1, 0);
	float factor = expf(*network->log_factor);

	memset(gradient->parameters, 0, sizeof(float) * gradient->nparameters);
	for (size_t i = 0; i < (size_t) pass->count; i++)
	{
		const float *output = pass->outputs[last] + i * shape.noutputs;
		float *restrict pull = pass->pulls[last] + i * shape.noutputs;
		float norm = pass->norms[i];
		float outward = cknn_dot(pull, output, shape.noutputs);

		*gradient->log_factor += outward * factor / norm;
		outward = shape.is_angular ? outward / (norm * norm) : 0;
		for (int j = 0; j < shape.noutputs; j++)
			pull[j] = (pull[j] - outward * output[j]) * (factor / norm);
		for (int j = 0; shape.nlayers == 0 && j < shape.noutputs; j++)
			gradient->log_weights[network->inputs->units[j]] += pull[j] * output[j];
	}
	for (int layer = shape.nlayers - 1; layer >= 0; layer--)
		pull_layer(pass, layer, batch, gradient->layers[layer]);
	if (shape.nlayers > 0)
		unfold_first_layer(pass, gradient);
}
