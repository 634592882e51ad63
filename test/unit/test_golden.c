/*
 * test_golden.c
 *		Matrices, projections and distances have the same bits on every CPU.
 *
 * Stored columns depend on these hashes, so they must never change.  They come from
 * NumPy: see test/oracle/test_golden.py.
 */
#include "unit.h"

#include <math.h>

#include "kernel/metric.h"
#include "learn/matrix.h"

#define GOLDEN_GAUSSIAN 0x434DBFC3
#define GOLDEN_SPARSE 0x72498260
#define GOLDEN_PROJECTION 0xA23DE356
#define GOLDEN_EUCLIDEAN 0x82492412
#define GOLDEN_COSINE 0x820BF423
#define GOLDEN_MANHATTAN 0xB77B1D73
#define GOLDEN_CHEBYSHEV 0x9100B144
#define GOLDEN_MINKOWSKI_WHOLE 0x1D2049BE
#define GOLDEN_MINKOWSKI_FRACTION 0x168A04E0

#define NROWS 20

static const int dims[] = {1, 15, 16, 17, 130, 784};

/* zlib's crc32() */
static uint32_t
extend_crc(uint32_t crc, const void *bytes, size_t nbytes)
{
	crc = ~crc;
	for (size_t i = 0; i < nbytes; i++)
	{
		crc ^= ((const uint8_t *) bytes)[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
	}
	return ~crc;
}

static float *
generate(int input_dims, int output_dims, int64_t seed, double density)
{
	CknnMethod method = density > 0 ? CKNN_METHOD_SPARSE : CKNN_METHOD_GAUSSIAN;
	float *matrix = CKNN_ALLOC(float, (size_t) input_dims *output_dims);

	cknn_matrix_generate(&(CknnRecipe){seed, density, method, input_dims, output_dims},
						 matrix);
	return matrix;
}

static uint32_t
add_matrix(uint32_t crc, int64_t seed, double density)
{
	return extend_crc(crc, generate(784, 128, seed, density),
					  sizeof(float) * 784 * 128);
}

/* Mixed magnitudes make any change in the order of a sum show in its bits. */
static float *
ragged_rows(int ndims)
{
	float *values = generate(NROWS, ndims, ndims, 0);

	for (int i = 0; i < NROWS * ndims; i++)
		values[i] = ldexpf(values[i], i * 7 % 25 - 12);
	return values;
}

static uint32_t
projections_crc(const CknnRoutines *routines)
{
	uint32_t crc = 0;

	for (int in = 0; in < lengthof(dims); in++)
		for (int out = 0; out < lengthof(dims) - 1; out++)
		{
			const float *row = ragged_rows(dims[in]);
			const float *matrix = generate(dims[in], dims[out], 42, 0);
			float *projected = CKNN_ALLOC(float, dims[out]);

			for (int i = 0; i < NROWS; i++, row += dims[in])
			{
				routines->project(row, matrix, dims[in], dims[out], projected);
				crc = extend_crc(crc, projected, sizeof(float) * dims[out]);
			}
		}
	return crc;
}

static uint32_t
distances_crc(CknnKernel kernel, CknnMetric metric, double power)
{
	uint32_t crc = 0;

	for (int i = 0; i < lengthof(dims); i++)
	{
		CknnSpace space = {kernel, metric, power, dims[i]};
		const float *rows = ragged_rows(dims[i]);

		for (size_t pair = 0; pair < NROWS * NROWS; pair++)
		{
			double distance = cknn_distance(&space, rows + pair / NROWS * dims[i],
											rows + pair % NROWS * dims[i]);

			crc = extend_crc(crc, &distance, sizeof(distance));
		}
	}
	return crc;
}

static void
matrices_are_golden(void **state)
{
	assert_int_equal(add_matrix(add_matrix(0, 42, 0), INT64_MIN, 0), GOLDEN_GAUSSIAN);
	assert_int_equal(
		add_matrix(add_matrix(add_matrix(0, 42, 1), 42, 1.0 / 3), 42, 0.01),
		GOLDEN_SPARSE);
}

static void
projections_are_golden(void **state)
{
	CknnKernel kernels[MAX_KERNELS];

	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
		assert_int_equal(projections_crc(kernels[i].routines), GOLDEN_PROJECTION);
}

static void
distances_are_golden(void **state)
{
	const struct
	{
		CknnMetric metric;
		uint32_t crc;
		double power;
	} cases[] = {
		{CKNN_METRIC_EUCLIDEAN, GOLDEN_EUCLIDEAN},
		{CKNN_METRIC_COSINE, GOLDEN_COSINE},
		{CKNN_METRIC_MANHATTAN, GOLDEN_MANHATTAN},
		{CKNN_METRIC_CHEBYSHEV, GOLDEN_CHEBYSHEV},
		{CKNN_METRIC_MINKOWSKI, GOLDEN_MINKOWSKI_WHOLE, 3},
		{CKNN_METRIC_MINKOWSKI, GOLDEN_MINKOWSKI_FRACTION, 1.5},
	};
	CknnKernel kernels[MAX_KERNELS];

	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
		for (int j = 0; j < lengthof(cases); j++)
			assert_int_equal(distances_crc(kernels[i], cases[j].metric, cases[j].power),
							 cases[j].crc);
}

int
test_golden(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(matrices_are_golden),
		UNIT_TEST(projections_are_golden),
		UNIT_TEST(distances_are_golden),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
