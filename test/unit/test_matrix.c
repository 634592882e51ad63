/*
 * test_matrix.c
 *		Generated matrices have the distribution that they claim.
 */
#include "unit.h"

#include <math.h>
#include <stdlib.h>

#include "learn/matrix.h"

#define INPUT_DIMS 4000
#define OUTPUT_DIMS 64
#define NENTRIES (INPUT_DIMS * OUTPUT_DIMS)

static float *
generate(CknnRecipe recipe)
{
	float *matrix = CKNN_ALLOC(float, NENTRIES);

	recipe.input_dims = INPUT_DIMS;
	recipe.output_dims = OUTPUT_DIMS;
	cknn_matrix_generate(&recipe, matrix);
	return matrix;
}

static int
by_value(const void *a, const void *b)
{
	return (*(const float *) a > *(const float *) b) -
		   (*(const float *) a < *(const float *) b);
}

/* Kolmogorov and Smirnov's test, at the 0.1% level */
static void
entries_are_normal(void **state)
{
	float *entries = generate((CknnRecipe){.method = CKNN_METHOD_GAUSSIAN, .seed = 7});
	double gap = 0;

	qsort(entries, NENTRIES, sizeof(float), by_value);
	for (int i = 0; i < NENTRIES; i++)
	{
		double expected = erfc(-entries[i] * sqrt(OUTPUT_DIMS / 2.0)) / 2;

		gap = fmax(gap, fabs(expected - (i + 0.5) / NENTRIES));
	}
	assert_true(gap < 1.95 / sqrt(NENTRIES));
}

static double
correlation(const float *a, const float *b, int count)
{
	CknnProducts sums = cknn_routines_portable.products(a, b, count);

	return fabs(sums.ab) / sqrt(sums.aa * sums.bb);
}

static void
neighboring_counters_are_uncorrelated(void **state)
{
	const float *a = generate((CknnRecipe){.method = CKNN_METHOD_GAUSSIAN, .seed = 0});
	const float *b = generate((CknnRecipe){.method = CKNN_METHOD_GAUSSIAN, .seed = 1});
	int count = NENTRIES - OUTPUT_DIMS;
	double four_sigma = 4 / sqrt(count);

	assert_true(correlation(a, b, count) < four_sigma);
	assert_true(correlation(a, a + 1, count) < four_sigma);
	assert_true(correlation(a, a + OUTPUT_DIMS, count) < four_sigma);
	assert_true(correlation(b, a + OUTPUT_DIMS, count) < four_sigma);
}

static void
sparse_entries_have_their_density_and_either_sign(void **state)
{
	const double densities[] = {1, 1.0 / 3, 0.01};

	for (int i = 0; i < lengthof(densities); i++)
	{
		const float *entries = generate(
			(CknnRecipe){.method = CKNN_METHOD_SPARSE, .density = densities[i]});
		float magnitude = (float) (1 / sqrt(densities[i] * OUTPUT_DIMS));
		double share = densities[i] / 2;
		double four_sigma = 4 * sqrt(NENTRIES * share * (1 - share));
		int npositive = 0;
		int nnegative = 0;

		for (int j = 0; j < NENTRIES; j++)
		{
			assert_true(entries[j] == 0 || fabsf(entries[j]) == magnitude);
			npositive += entries[j] > 0;
			nnegative += entries[j] < 0;
		}
		assert_true(fabs(npositive - NENTRIES * share) < four_sigma);
		assert_true(fabs(nnegative - NENTRIES * share) < four_sigma);
		assert_true(correlation(entries, entries + 1, NENTRIES - 1) <
					4 / sqrt(NENTRIES));
	}
}

int
test_matrix(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(entries_are_normal),
		UNIT_TEST(neighboring_counters_are_uncorrelated),
		UNIT_TEST(sparse_entries_have_their_density_and_either_sign),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
