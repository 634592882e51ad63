/*
 * test_pca.c
 *		PCA finds the directions that were planted in its rows.
 */
#include "unit.h"

#include <math.h>

#include "learn/pca.h"

#define NDIMS 64
#define NROWS 512
#define NPLANTED 4

/* Walsh functions, which are orthogonal, and have mean 0 unless n is 0 */
static double
walsh(int n, int i)
{
	return __builtin_parity(n & i) ? -1 : 1;
}

/* Direction n is Walsh function n + 1.  Rows vary half as much along the next. */
static float *
plant(double offset, double unit)
{
	float *rows = CKNN_ALLOC(float, NROWS *NDIMS);

	for (int i = 0; i < NROWS; i++)
		for (int j = 0; j < NDIMS; j++)
		{
			double value = offset + 0.01 * unit_random();

			for (int n = 0; n < NPLANTED; n++)
				value += ldexp(walsh(1 << n, i) * walsh(n + 1, j), -n);
			rows[i * NDIMS + j] = (float) (value * unit);
		}
	return rows;
}

/* The components must be the Walsh functions from first on, up to their signs. */
static void
check(CknnMetric metric, float *rows, int first)
{
	CknnSpace space = {.metric = metric, .ndims = NDIMS};
	float *matrix = CKNN_ALLOC(float, NDIMS *NPLANTED);

	cknn_kernel_choose(CKNN_KERNEL_AUTO, &space.kernel);
	assert_true(cknn_pca(&space, rows, NROWS, NPLANTED, matrix));
	for (int n = 0; n < NPLANTED; n++)
		for (int j = 0; j < NDIMS; j++)
		{
			double expected =
				copysign(1 / sqrt(NDIMS), matrix[n]) * walsh(first + n, j);

			assert_true(fabs(matrix[j * NPLANTED + n] - expected) < 0.002);
		}
}

static void
finds_planted_directions_at_any_offset_and_scale(void **state)
{
	check(CKNN_METRIC_EUCLIDEAN, plant(0, 1), 1);
	check(CKNN_METRIC_EUCLIDEAN, plant(1000, 1), 1);
	check(CKNN_METRIC_EUCLIDEAN, plant(0, 1e38), 1);
	check(CKNN_METRIC_EUCLIDEAN, plant(0, 1e-40), 1);
}

/* Angles are taken at the origin, so the offset is itself the first direction. */
static void
cosine_does_not_center(void **state)
{
	check(CKNN_METRIC_COSINE, plant(2, 1), 0);
	check(CKNN_METRIC_COSINE, plant(2, 1e37), 0);
}

/* Builds a matrix whose eigenvalue i is i / repeats, and asks for its eigenvectors. */
static void
check_decompositions(int n, int repeats)
{
	size_t nentries = (size_t) n * n;
	float *basis = CKNN_ALLOC(float, nentries);
	float *matrix = CKNN_ALLOC_ZERO(float, nentries);
	float *vectors = CKNN_ALLOC(float, nentries);
	float *dots = CKNN_ALLOC(float, nentries);

	for (size_t i = 0; i < nentries; i++)
		vectors[i] = basis[i] = (float) unit_random();
	unit_ninterrupt_checks = 0;
	cknn_blas_orthonormalize(basis, n, n);
	assert_true(unit_ninterrupt_checks > n / 64);

	/* As in Gram-Schmidt, each row is at right angles to all the earlier inputs. */
	cknn_blas_dots(basis, n, vectors, n, n, dots);
	for (int i = 0; i < n; i++)
		for (int j = 0; j < i; j++)
			assert_true(fabsf(dots[i * n + j]) < 1e-4);

	for (int i = 0, value = 0; i < n; value = ++i / repeats)
		for (size_t j = 0; j < nentries; j++)
			matrix[j] += (float) value * basis[(size_t) i * n + j / n] *
						 basis[(size_t) i * n + j % n];
	memcpy(vectors, matrix, sizeof(float) * nentries);
	unit_ninterrupt_checks = 0;
	assert_true(cknn_blas_eigenvectors(vectors, n));
	assert_true(unit_ninterrupt_checks >= n - 1);

	cknn_blas_dots(vectors, n, matrix, n, n, dots);
	for (int i = 0, value = 0; i < n; value = ++i / repeats)
		for (int j = 0; j < n; j++)
			assert_true(fabsf(dots[i * n + j] - (float) value * vectors[i * n + j]) <
						1e-3);
	cknn_blas_dots(vectors, n, vectors, n, n, dots);
	for (int i = 0; i < n; i++)
		for (int j = 0; j < n; j++)
			assert_true(fabsf(dots[i * n + j] - (float) (i == j)) < 1e-4);
}

static void
decomposes_in_short_steps(void **state)
{
	const int sizes[] = {1, 2, 3, 64, 65, 66, 150};

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
	{
		check_decompositions(sizes[i], 1);
		check_decompositions(sizes[i], 50);
	}
}

int
test_pca(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(finds_planted_directions_at_any_offset_and_scale),
		UNIT_TEST(cosine_does_not_center),
		UNIT_TEST(decomposes_in_short_steps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
