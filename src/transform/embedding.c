/*
 * embedding.c
 *		The layer that joins a row's words to its other numbers.
 */
#include "postgres.h"

#include "learn/loops.h"
#include "transform/bytes.h"
#include "transform/embedding.h"

/* For estimates: a row's entries, and the time to find each, in products */
#define TYPICAL_ENTRIES 200
#define ENTRY_NPRODUCTS 400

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
