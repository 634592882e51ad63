/*
 * test_kernel.c
 *		The exact routines: the reference against arithmetic, the rest against it.
 */
#include "unit.h"

#include <math.h>

#include "kernel/metric.h"

static const CknnRoutines *const reference = &cknn_routines_portable;

/* Mixed magnitudes make any change in the order of a sum show in its bits. */
static float *
ragged_floats(int count)
{
	/* The extra float leaves the vector off every register's alignment. */
	float *values = unit_random_floats(count + 1) + 1;

	for (int i = 0; i < count; i++)
		values[i] =
			unit_random() < -0.5 ? 0 : ldexpf(values[i], (int) (12 * unit_random()));
	return values;
}

static void
reference_computes_the_sums(void **state)
{
	const float a[] = {1, 2, 3};
	const float b[] = {4, -2, 3};
	const float matrix[] = {1, 10, 2, 20, -1, 30};
	float projected[2];

	assert_same_bits(reference->l2sq(a, b, 3), 25);
	assert_same_bits(reference->short_l2sq(a, b, 3), 25);
	assert_same_bits(reference->l1(a, b, 3), 7);
	assert_same_bits(reference->linf(a, b, 3), 4);
	assert_same_bits(reference->products(a, b, 3).ab, 9);
	assert_same_bits(reference->products(a, b, 3).aa, 14);
	assert_same_bits(reference->products(a, b, 3).bb, 29);
	reference->project(a, matrix, 3, 2, projected);
	assert_same_bits(projected[0], 2);
	assert_same_bits(projected[1], 140);
}

static void
sums_match_the_reference(void **state)
{
	CknnKernel kernels[MAX_KERNELS];
	int nkernels = unit_kernels(kernels);

	for (int ndims = 1; ndims != 0; ndims = unit_next_ndims(ndims))
	{
		const float *a = ragged_floats(ndims);
		const float *b = ragged_floats(ndims);
		CknnProducts expected = reference->products(a, b, ndims);

		for (int i = 0; i < nkernels; i++)
		{
			const CknnRoutines *routines = kernels[i].routines;
			CknnProducts products = routines->products(a, b, ndims);

			assert_same_bits(routines->l2sq(a, b, ndims), reference->l2sq(a, b, ndims));
			assert_same_bits(routines->short_l2sq(a, b, ndims),
							 reference->short_l2sq(a, b, ndims));
			assert_same_bits(routines->l1(a, b, ndims), reference->l1(a, b, ndims));
			assert_same_bits(routines->linf(a, b, ndims), reference->linf(a, b, ndims));
			assert_memory_equal(&products, &expected, sizeof(expected));
		}
	}
}

static void
check_projection(int nin, int nout)
{
	CknnKernel kernels[MAX_KERNELS];
	const float *vector = ragged_floats(nin);
	const float *matrix = ragged_floats(nin * nout);
	float *expected = CKNN_ALLOC(float, nout);

	reference->project(vector, matrix, nin, nout, expected);
	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		float *actual = CKNN_ALLOC(float, nout);

		kernels[i].routines->project(vector, matrix, nin, nout, actual);
		assert_memory_equal(actual, expected, sizeof(float) * nout);
	}
}

static void
projections_match_the_reference(void **state)
{
	for (int ndims = 1; ndims != 0; ndims = unit_next_ndims(ndims))
	{
		check_projection(ndims, 19);
		check_projection(19, ndims);
	}
}

/* Sums of small integers are exact in any order. */
static void
products_of_matrices_are_right(void **state)
{
	enum
	{
		NROWS = 13,
		NDIMS = 21,
		WIDTH = 2 * CKNN_MULTIPLIED_COLUMNS
	};
	CknnKernel kernels[MAX_KERNELS];
	float rows[NROWS][NDIMS];
	float matrix[NDIMS][WIDTH];
	float expected[NROWS][WIDTH] = {0};

	for (int i = 0; i < NDIMS; i++)
		for (int row = 0; row < NROWS; row++)
			for (int j = 0; j < WIDTH; j++)
			{
				rows[row][i] = (float) (row * i % 7 + 1);
				matrix[i][j] = (float) (i * i + j);
				expected[row][j] += rows[row][i] * matrix[i][j];
			}
	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		float actual[NROWS][WIDTH];

		kernels[i].routines->multiply((float *) rows, NROWS, (float *) matrix, NDIMS,
									  WIDTH, (float *) actual);
		assert_memory_equal(actual, expected, sizeof(expected));
	}
}

static void
distances_hold_at_the_ends_of_the_range(void **state)
{
	const float huge[] = {0x1p127f, 0};
	const float opposite[] = {-0x1p127f, 0};
	const float tiny[] = {0, 0x1p-149f};
	const float zero[] = {0, 0};
	CknnSpace space = {.metric = CKNN_METRIC_EUCLIDEAN, .ndims = 2};

	cknn_kernel_choose(CKNN_KERNEL_AUTO, &space.kernel);
	assert_same_bits(cknn_distance(&space, huge, opposite), 0x1p128);
	assert_same_bits(cknn_distance(&space, tiny, zero), 0x1p-149);
	space.metric = CKNN_METRIC_COSINE;
	assert_same_bits(cknn_distance(&space, huge, opposite), 2);
	assert_same_bits(cknn_distance(&space, tiny, tiny), 0);
	assert_same_bits(cknn_distance(&space, zero, zero), 1);
}

int
test_kernel(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(reference_computes_the_sums),
		UNIT_TEST(sums_match_the_reference),
		UNIT_TEST(projections_match_the_reference),
		UNIT_TEST(products_of_matrices_are_right),
		UNIT_TEST(distances_hold_at_the_ends_of_the_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
