/*
 * embedding.c
 *		Learning an embedding of a row's words, and joining it to a network.
 *
 * It is one linear layer, to a vector of length 1.  It learns its rows' labels by
 * heart, so a network that was trained on its outputs would trust them and nothing
 * else.  That is why the two are learned apart, and weighed on rows that neither has
 * seen.
 */
#include "postgres.h"

#include <math.h>

#include "fit/embedding.h"
#include "fit/ensemble.h"
#include "fit/fit.h"
#include "learn/descent.h"
#include "learn/loops.h"
#include "transform/network.h"

/* The loss sees the vector at this length. */
#define LENGTH 3.5f

/* It learns better with more elements than are kept in the end. */
#define LEAST_WIDTH 96

/* Steps are given for so many rows, and grow with the root of more, to a limit. */
#define USUAL_ROWS 8000
#define MOST_ROWS_FACTOR 4

#define STEP_NS 1e7

/*
 * Adam would move a rare word as far as a common one, and so overfit.  The damping
 * leaves small gradients small.
 */
static const CknnDescent efforts[CKNN_EMBEDDING_EFFORTS] = {
	{200, 1024, true, .rate = 0.02f, .damping = 0.02f, .noise = {0.75f}},
	{200, 1024, true, .rate = 0.02f, .damping = 0.03f, .noise = {0.55f}},
};

static CknnDescent
plan_effort(const CknnTrainingSet *set, int effort)
{
	CknnDescent descent = efforts[effort];
	double rows_factor = (double) set->examples.nrows / USUAL_ROWS;

	descent.nsteps =
		(int) (descent.nsteps * sqrt(Max(Min(rows_factor, MOST_ROWS_FACTOR), 0.25)));
	return descent;
}

double
cknn_embedding_ns(const CknnTrainingSet *set, int effort)
{
	return plan_effort(set, effort).nsteps * STEP_NS;
}

/*
 * Has the layer output its ninputs inputs times the weight, unless that is 0, and then
 * the embedding.
 */
static void
set_layer(CknnLayer *layer, int ninputs, double weight)
{
	const CknnProjection *words = layer->constants[CKNN_EMBEDDING_WORDS];
	int ndims = words->recipe.output_dims;
	Size nkept = weight > 0 ? ninputs : 0;
	Size noutputs = nkept + ndims;
	CknnProjection *join = cknn_matrix_of_zeros(ninputs + ndims, (int) noutputs);

	for (Size i = 0; i < nkept; i++)
		join->entries[i * noutputs + i] = (float) weight;
	for (Size i = 0; i < (Size) ndims; i++)
		join->entries[(ninputs + i) * noutputs + nkept + i] = LENGTH;
	layer->constants[CKNN_EMBEDDING_JOIN] = join;
}

/*
 * A step costs as much as there are inputs, so only the buckets that are used become
 * inputs.  Each is a unit, so that dropout takes them one by one.
 */
static CknnInputs
list_inputs(const CknnTrainingSet *set, int *buckets)
{
	int *numbers = palloc0(sizeof(int) * CKNN_WORD_BUCKETS); /* from 1 */
	CknnInputs inputs = {0,
						 {0, set->features.rows.values},
						 set->spans,
						 palloc(sizeof(CknnNonzero) * set->nentries),
						 .units = palloc(sizeof(int) * CKNN_WORD_BUCKETS)};

	for (Size i = 0; i < set->nentries; i++)
	{
		CknnNonzero entry = set->entries[i];

		if (numbers[entry.input] == 0)
		{
			buckets[inputs.count] = entry.input;
			inputs.units[inputs.count] = inputs.count;
			numbers[entry.input] = inputs.nunits = ++inputs.count;
		}
		inputs.entries[i] = (CknnNonzero){numbers[entry.input] - 1, entry.value};
	}
	return inputs;
}

/* Words that it never meets keep their random start, and so still tell rows apart. */
bool
cknn_embedding_train(const CknnTrainingSet *set, CknnSubset subset, int effort,
					 int ndims, uint64 seed, CknnTransform *transform)
{
	int *buckets = palloc(sizeof(int) * CKNN_WORD_BUCKETS);
	CknnInputs inputs = list_inputs(set, buckets);
	Size width = Max(ndims, LEAST_WIDTH);
	CknnNetwork network = cknn_network_make(
		&inputs, (CknnShape){1, .noutputs = (int) width, .is_angular = true});
	CknnProjection *words = cknn_matrix_of_zeros(CKNN_WORD_BUCKETS, (int) width);
	CknnDescent descent = plan_effort(set, effort);
	CknnLayer layer = {CKNN_LAYER_EMBEDDING, {words}};

	for (Size i = 0; i < CKNN_WORD_BUCKETS * width; i++)
		words->entries[i] = cknn_signed_draw(~seed + i) / sqrtf(CKNN_WORD_BUCKETS);
	for (int i = 0; i < inputs.count; i++)
		memcpy(network.layers[0] + i * width, words->entries + buckets[i] * width,
			   sizeof(float) * width);
	descent.seed = seed;
	*network.log_factor = logf(LENGTH);
	if (!cknn_descend(&network, &set->examples, subset, &descent))
		return false;
	for (int i = 0; i < inputs.count; i++)
		memcpy(words->entries + buckets[i] * width, network.layers[0] + i * width,
			   sizeof(float) * width);
	set_layer(&layer, transform->input_dims, 0);
	cknn_transform_set(transform, layer);
	return true;
}

bool
cknn_embedding_join(const CknnTrainingSet *set, CknnLayer layer, double weight,
					int ndims, CknnTransform *transform)
{
	cknn_transform_remove(transform, CKNN_LAYER_EMBEDDING);
	set_layer(&layer, cknn_transform_output_dims(transform), weight);
	return cknn_ensemble_reduce(set, layer, ndims, transform);
}
