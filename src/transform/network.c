/*
 * network.c
 *		The learned layers: an ensemble of small networks, and an embedding of words.
 *
 * Every sum of a network is a projection's, so it has the same bits on every CPU, and
 * skips the many values that are 0.  docs/formats.md specifies the rest.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "learn/loops.h"
#include "learn/terms.h"
#include "transform/bytes.h"
#include "transform/network.h"
#include "type/reader.h"

/* About so many of a row's inputs are not 0, for estimates. */
#define TYPICAL_INPUTS 48

#define MOST_STRETCH 16

/* For estimates: a row's entries, and the time to find each, in products */
#define TYPICAL_ENTRIES 200
#define ENTRY_NPRODUCTS 400

static CknnTerms
get_terms(const CknnLayer *layer)
{
	CknnDoubles numbers =
		cknn_doubles_in_array((ArrayType *) layer->constants[CKNN_NETWORK_TERMS]);

	return (CknnTerms){numbers.ndims, numbers.values};
}

static bool
reads_components(const CknnLayer *layer)
{
	return get_terms(layer).numbers[CKNN_TERM_FEATURE] >=
		   cknn_network_matrix(layer, CKNN_NETWORK_BASIS)->recipe.input_dims;
}

/* A feature that is too large for float4 is not part of a long vector, and counts 0. */
static CknnDoubles
append_components(const CknnProjection *basis, CknnDoubles features)
{
	CknnVector *vector = cknn_vector_alloc(features.ndims);
	CknnDoubles both = {features.ndims + basis->recipe.output_dims};

	for (int i = 0; i < features.ndims; i++)
		vector->values[i] = (float) Max(Min(features.values[i], FLT_MAX), -FLT_MAX);
	vector = cknn_projection_apply(basis, vector);
	both.values = palloc(sizeof(double) * both.ndims);
	memcpy(both.values, features.values, sizeof(double) * features.ndims);
	for (int i = features.ndims; i < both.ndims; i++)
		both.values[i] = vector->values[i - features.ndims];
	return both;
}

/* What the outputs are multiplied by, which takes a strange input far from every row */
static double
find_stretch(const CknnLayer *layer, CknnDoubles features)
{
	CknnDoubles numbers =
		cknn_doubles_in_array((ArrayType *) layer->constants[CKNN_NETWORK_EXTENTS]);
	double strangeness;

	if (numbers.ndims == 1)
		return 1;
	cknn_bytes_require(numbers.ndims == features.ndims * CKNN_EXTENT_FIELDS);
	strangeness = cknn_strangeness((const CknnExtent *) numbers.values, features.values,
								   features.ndims);
	return strangeness > 1 ? Min(strangeness * strangeness, MOST_STRETCH) : 1;
}

static void
rectify(const float *values, int count, float *out)
{
	for (int i = 0; i < count; i++)
		out[i] = (values[i] + fabsf(values[i])) * 0.5f;
}

CknnDoubles
cknn_network_apply(const CknnLayer *layer, CknnDoubles features)
{
	const CknnProjection *basis = cknn_network_matrix(layer, CKNN_NETWORK_BASIS);
	const CknnProjection *first = cknn_network_matrix(layer, CKNN_NETWORK_FIRST);
	const CknnProjection *second = cknn_network_matrix(layer, CKNN_NETWORK_SECOND);
	const CknnProjection *last = cknn_network_matrix(layer, CKNN_NETWORK_LAST);
	int ninputs = first->recipe.input_dims - 1;
	int width = second->recipe.output_dims;
	int nmembers = first->recipe.output_dims / width;
	float *inputs = palloc0(sizeof(float) * (ninputs + 1));
	float *with_biases = palloc(sizeof(float) * second->recipe.input_dims);
	CknnVector *hidden;
	CknnDoubles outputs;
	double stretch;

	cknn_check_same_ndims(features.ndims, basis->recipe.input_dims);
	cknn_check_doubles(features, false);
	if (reads_components(layer))
		features = append_components(basis, features);
	cknn_bytes_require(first->recipe.output_dims == nmembers * width &&
					   second->recipe.input_dims == nmembers * (width + 1) &&
					   last->recipe.input_dims == nmembers * width &&
					   cknn_terms_apply(get_terms(layer), features.values,
										features.ndims, inputs, ninputs));
	inputs[ninputs] = 1;

	hidden = cknn_projection_apply_part(first, inputs, 0, ninputs + 1);
	for (int member = 0; member < nmembers; member++)
	{
		float *own = hidden->values + (Size) member * width;
		int start = member * (width + 1);

		rectify(own, width, with_biases + start);
		with_biases[start + width] = 1;
		rectify(
			cknn_projection_apply_part(second, with_biases, start, width + 1)->values,
			width, own);
	}
	outputs = cknn_vector_widen(cknn_projection_apply(last, hidden));
	stretch = find_stretch(layer, features);
	for (int i = 0; i < outputs.ndims; i++)
		outputs.values[i] *= stretch;
	return outputs;
}

int
cknn_network_output_dims(const CknnLayer *layer)
{
	return cknn_network_matrix(layer, CKNN_NETWORK_LAST)->recipe.output_dims;
}

double
cknn_network_nproducts(const CknnLayer *layer)
{
	double count = 0;

	for (int i = reads_components(layer) ? CKNN_NETWORK_BASIS : CKNN_NETWORK_FIRST;
		 i <= CKNN_NETWORK_LAST; i++)
	{
		const CknnRecipe *shape = &cknn_network_matrix(layer, i)->recipe;

		count += (double) shape->output_dims *
				 (i == CKNN_NETWORK_FIRST && !reads_components(layer)
					  ? Min(shape->input_dims, TYPICAL_INPUTS)
					  : shape->input_dims);
	}
	return count;
}

CKNN_EVERY_WIDTH static void
add_rows(const float *matrix, int ndims, CknnSparse entries, float *sums)
{
	for (int i = 0; i < entries.count; i++)
		cknn_add_multiple(sums, matrix + (Size) entries.each[i].input * ndims,
						  entries.each[i].value, ndims);
}

CknnDoubles
cknn_embedding_apply(const CknnLayer *layer, CknnDoubles input, CknnSparse entries)
{
	const CknnProjection *words = layer->constants[CKNN_EMBEDDING_WORDS];
	int ndims = words->recipe.output_dims;
	CknnVector *both = cknn_vector_alloc(input.ndims + ndims);
	float *sums = memset(both->values + input.ndims, 0, sizeof(float) * ndims);
	double length_sq = 0;

	cknn_bytes_require(!cknn_projection_has_recipe(words) &&
					   words->recipe.input_dims == CKNN_WORD_BUCKETS);
	memcpy(both->values, cknn_vector_narrow(input)->values,
		   sizeof(float) * input.ndims);
	add_rows(words->entries, ndims, entries, sums);
	for (int j = 0; j < ndims; j++)
		length_sq += (double) sums[j] * sums[j];
	cknn_bytes_require(isfinite(length_sq));
	for (int j = 0; j < ndims && length_sq > 0; j++)
		sums[j] = (float) (sums[j] / sqrt(length_sq));
	return cknn_vector_widen(
		cknn_projection_apply(layer->constants[CKNN_EMBEDDING_JOIN], both));
}

int
cknn_embedding_output_dims(const CknnLayer *layer)
{
	const CknnProjection *join = layer->constants[CKNN_EMBEDDING_JOIN];

	return join->recipe.output_dims;
}

double
cknn_embedding_nproducts(const CknnLayer *layer)
{
	return TYPICAL_ENTRIES * (ENTRY_NPRODUCTS + cknn_embedding_output_dims(layer));
}
