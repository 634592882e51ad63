/*
 * matrix.c
 *		Random projection matrices, from a recipe.
 *
 * Stored vectors were projected with these entries, so nothing here may ever change a
 * bit of them.  Only integer arithmetic and IEEE 754's correctly rounded operations
 * are used: libm's log() differs between platforms.  docs/formats.md specifies the
 * generator, and the tests hold it to a NumPy version of that text.
 */
#include "core/matrix.h"

#include <math.h>
#include <stddef.h>

#include "core/host.h"

/* One step of SplitMix64 (Steele, Lea and Flood, 2014), as a function of its state */
static inline uint64_t
mix(uint64_t x)
{
	x += UINT64_C(0x9E3779B97F4A7C15);
	x = (x ^ (x >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
	x = (x ^ (x >> 27)) * UINT64_C(0x94D049BB133111EB);
	return x ^ (x >> 31);
}

/* By the series 2 atanh(t), on a mantissa near 1.  Good to 1e-15 or so. */
static inline double
natural_log(double x)
{
	int exponent;
	double mantissa = frexp(x, &exponent);
	double sum = 0;
	double t;

	if (mantissa < 0.75)
	{
		mantissa *= 2;
		exponent--;
	}
	t = (mantissa - 1) / (mantissa + 1);
	for (int n = 19; n > 0; n -= 2)
		sum = sum * (t * t) + 1.0 / n;
	return 2 * t * sum + exponent * 0.6931471805599453;
}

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
		uint64_t bits = mix(key + attempt);
		double u = coordinate((uint32_t) (bits >> 32));
		double v = coordinate((uint32_t) bits);
		double s = u * u + v * v;

		if (s < 1)
			return u * sqrt(-2 * natural_log(s) / s);
	}
}

void
cknn_matrix_generate(const CknnRecipe *recipe, float *matrix)
{
	uint64_t seed_key = mix((uint64_t) recipe->seed);
	double divisor = sqrt(recipe->output_dims);

	for (int feature = 0; feature < recipe->input_dims; feature++)
	{
		uint64_t feature_key = mix(seed_key + feature);

		cknn_host_check_interrupts();
		for (int component = 0; component < recipe->output_dims; component++)
			*matrix++ =
				(float) (standard_normal(mix(feature_key + component)) / divisor);
	}
}
