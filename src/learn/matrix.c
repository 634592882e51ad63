/*
 * matrix.c
 *		Random projection matrices, from a recipe.
 *
 * Stored vectors were projected with these entries, so nothing here may ever change a
 * bit of them.  docs/formats.md specifies the generator, and the tests hold it to a
 * NumPy version of that text.
 *
 * Gaussian entries preserve distances by the Johnson-Lindenstrauss lemma (1984).
 * Sparse ones are those of Achlioptas, "Database-friendly random projections" (2003),
 * with any density, as in Li, Hastie and Church (2006).
 */
#include "learn/matrix.h"

#include <math.h>
#include <stdbool.h>

#include "kernel/elementary.h"
#include "kernel/host.h"

/* Maps 32 bits onto (-1, 1), symmetrically, and never onto 0. */
static inline double
coordinate(uint32_t bits)
{
	return (bits + 0.5) * 0x1p-31 - 1;
}

/* Marsaglia's polar method.  Each attempt hashes the entry's key with a counter. */
static inline double
standard_normal(uint64_t key)
{
	for (uint64_t attempt = 0;; attempt++)
	{
		uint64_t bits = cknn_mix(key + attempt);
		double u = coordinate((uint32_t) (bits >> 32));
		double v = coordinate((uint32_t) bits);
		double s = u * u + v * v;

		if (s < 1)
			return u * sqrt(-2 * cknn_log(s) / s);
	}
}

/* The high 53 bits decide whether the entry is 0, and the lowest gives its sign. */
static inline double
sparse_sign(uint64_t key, double density)
{
	uint64_t bits = cknn_mix(key);

	if ((double) (bits >> 11) * 0x1p-53 >= density)
		return 0;
	return bits & 1 ? -1 : 1;
}

void
cknn_matrix_generate(const CknnRecipe *recipe, float *matrix)
{
	bool is_sparse = recipe->method == CKNN_METHOD_SPARSE;
	uint64_t seed_key = cknn_mix((uint64_t) recipe->seed);
	double divisor = sqrt((is_sparse ? recipe->density : 1) * recipe->output_dims);

	CKNN_ASSERT(is_sparse || recipe->method == CKNN_METHOD_GAUSSIAN);
	CKNN_ASSERT(divisor > 0);
	for (int feature = 0; feature < recipe->input_dims; feature++)
	{
		uint64_t feature_key = cknn_mix(seed_key + feature);

		cknn_host_check_interrupts();
		for (int component = 0; component < recipe->output_dims; component++)
		{
			uint64_t key = cknn_mix(feature_key + component);
			double entry =
				is_sparse ? sparse_sign(key, recipe->density) : standard_normal(key);

			*matrix++ = (float) (entry / divisor);
		}
	}
}
