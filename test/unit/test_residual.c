/*
 * test_residual.c
 *		A residual's bound is never past the true distance, and not far short of it.
 */
#include "unit.h"

#include <float.h>
#include <math.h>

#include "quantize/residual.h"

#define MOST_DIMS 8000

/* More than the rows that are measured at a time, and not a multiple of four */
#define NPOINTS 71

typedef struct Cluster
{
	int ndims;
	float *center;
	float *points;
	size_t stride;
	char *residuals;
} Cluster;

/* 1 to 130 and the most that an index holds; then 0 */
static int
next_ndims(int ndims)
{
	return ndims < 130 ? ndims + 1 : ndims == 130 ? MOST_DIMS : 0;
}

static double
distance(const float *a, const float *b, int ndims)
{
	double sum = 0;

	for (int i = 0; i < ndims; i++)
		sum += ((double) a[i] - b[i]) * ((double) a[i] - b[i]);
	return sqrt(sum);
}

static float *
random_points(int count, int ndims, double offset, double spread)
{
	float *points = CKNN_ALLOC(float, (size_t) count *ndims);

	for (int i = 0; i < count * ndims; i++)
		points[i] = (float) (offset + spread * unit_random());
	return points;
}

static float *
point_at(const Cluster *cluster, int number)
{
	return cluster->points + (size_t) number * cluster->ndims;
}

static CknnResidual *
residual_at(const Cluster *cluster, int number)
{
	return (CknnResidual *) (cluster->residuals + number * cluster->stride);
}

/* The stride leaves a gap, as an index's row pointers do. */
static Cluster
encode(float *center, float *points, int ndims)
{
	size_t stride = cknn_residual_nbytes(ndims) + 8;
	Cluster cluster = {ndims, center, points, stride,
					   CKNN_ALLOC(char, NPOINTS *stride)};

	for (int i = 0; i < NPOINTS; i++)
		cknn_residual_encode(point_at(&cluster, i), center, ndims,
							 residual_at(&cluster, i));
	return cluster;
}

static void
measure(const Cluster *cluster, CknnKernel kernel, const float *query, double *bounds)
{
	CknnQueryCodes encoded;

	cknn_query_codes_init(&encoded,
						  &(CknnSpace){.kernel = kernel, .ndims = cluster->ndims});
	cknn_query_codes_set(&encoded, query, cluster->center);
	cknn_residual_bounds(&encoded, residual_at(cluster, 0), cluster->stride, NPOINTS,
						 bounds);
}

static void
check_query(const Cluster *cluster, const float *query)
{
	CknnKernel kernels[MAX_KERNELS];
	int nkernels = unit_kernels(kernels);
	double portable[NPOINTS];
	double bounds[NPOINTS];

	measure(cluster, kernels[0], query, portable);
	for (int i = 0; i < NPOINTS; i++)
	{
		assert_true(isfinite(portable[i]));
		assert_true(portable[i] <=
					distance(query, point_at(cluster, i), cluster->ndims));
	}
	for (int i = 1; i < nkernels; i++)
	{
		measure(cluster, kernels[i], query, bounds);
		assert_memory_equal(bounds, portable, sizeof(bounds));
	}
}

/* One point is the center, and another is a unit in the last place from a third. */
static void
check_scale(int ndims, double offset, double spread)
{
	float *points = random_points(NPOINTS, ndims, offset, spread);
	Cluster cluster;

	for (int i = 0; i < ndims; i++)
		points[2 * ndims + i] = nextafterf(points[ndims + i], 0);
	cluster = encode(points, points, ndims);
	for (int i = 0; i < 3; i++)
		check_query(&cluster, point_at(&cluster, i));
	check_query(&cluster, random_points(1, ndims, offset, spread));
	check_query(&cluster, random_points(1, ndims, 0, FLT_MAX));
	check_query(&cluster, random_points(1, ndims, 0, 1e-38));
}

static void
bounds_hold_at_every_scale(void **state)
{
	const double scales[][2] = {{0, 1},		{1e6, 1},	{0, FLT_MAX}, {1e38, 1e33},
								{0, 1e-38}, {0, 1e-44}, {0, 0}};

	for (int ndims = 1; ndims != 0; ndims = next_ndims(ndims))
	{
		for (int i = 0; i < lengthof(scales); i++)
			check_scale(ndims, scales[i][0], scales[i][1]);
		unit_end(state);
	}
}

/* Every code is at its limit, so the products' sums are at theirs. */
static void
bounds_hold_between_opposite_corners(void **state)
{
	for (int ndims = 1; ndims != 0; ndims = next_ndims(ndims))
	{
		float *low = random_points(1, ndims, -FLT_MAX, 0);
		Cluster cluster = encode(low, random_points(NPOINTS, ndims, FLT_MAX, 0), ndims);

		check_query(&cluster, low);
		check_query(&cluster, cluster.points);
		cluster = encode(random_points(1, ndims, 0, 0), cluster.points, ndims);
		check_query(&cluster, low);
		check_query(&cluster, cluster.points);
	}
}

/*
 * Offsets are within 1, so a code is off by at most 1/254 and a query's by far less.
 * A bound can lose each error twice: in the copies' distance, and in subtracting it.
 */
static void
bounds_are_tight(void **state)
{
	CknnKernel kernel;
	double bounds[NPOINTS];

	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &kernel);
	for (int ndims = 1; ndims != 0; ndims = next_ndims(ndims))
	{
		Cluster cluster = encode(random_points(1, ndims, 50, 0),
								 random_points(NPOINTS, ndims, 50, 1), ndims);
		float *query = random_points(1, ndims, 50, 1);

		measure(&cluster, kernel, query, bounds);
		for (int i = 0; i < NPOINTS; i++)
			assert_true(bounds[i] >= distance(query, point_at(&cluster, i), ndims) -
										 sqrt(ndims) / 100);
	}
}

static void
a_residual_is_within_its_error_of_the_point(void **state)
{
	for (int ndims = 1; ndims != 0; ndims = next_ndims(ndims))
	{
		Cluster cluster = encode(random_points(1, ndims, 0, 1),
								 random_points(NPOINTS, ndims, 0, 1), ndims);

		for (int row = 0; row < NPOINTS; row++)
		{
			const CknnResidual *residual = residual_at(&cluster, row);
			double error_sq = 0;
			int64_t sum_sq = 0;

			for (int i = 0; i < ndims; i++)
			{
				error_sq +=
					pow((double) point_at(&cluster, row)[i] - cluster.center[i] -
							(double) residual->unit * residual->codes[i],
						2);
				sum_sq += (int64_t) residual->codes[i] * residual->codes[i];
			}
			assert_true(sqrt(error_sq) <= residual->error);
			assert_int_equal(residual->sum_sq, sum_sq);
			for (int i = ndims; i % CKNN_LANES != 0; i++)
				assert_int_equal(residual->codes[i], 0);
		}
	}
}

/* With a sign, all the terms are as large as the contract allows, and of that sign. */
static void
check_dots(CknnKernel kernel, size_t ncodes, size_t count, int sign)
{
	size_t stride = ncodes + 3;
	int limit = (int) CKNN_MIN(INT16_MAX, INT32_MAX / INT8_MAX / ncodes);
	int16_t *query = CKNN_ALLOC(int16_t, ncodes);
	int8_t *codes = CKNN_ALLOC(int8_t, count * stride + 1);
	int32_t *dots = CKNN_ALLOC(int32_t, count + 1);

	for (size_t i = 0; i < ncodes; i++)
		query[i] = (int16_t) (limit * (sign != 0 ? sign : unit_random()));
	for (size_t i = 0; i < count * stride; i++)
		codes[i] = (int8_t) (INT8_MAX * (sign != 0 ? 1 : unit_random()));
	dots[count] = 42;
	kernel.routines->code_dots(query, codes, ncodes, stride, count, dots);
	for (size_t row = 0; row < count; row++)
	{
		int64_t expected = 0;

		for (size_t i = 0; i < ncodes; i++)
			expected += (int64_t) query[i] * codes[row * stride + i];
		assert_true(dots[row] == expected);
	}
	assert_int_equal(dots[count], 42);
}

static void
code_dots_are_exact(void **state)
{
	const size_t lengths[] = {16, 32, 48, 128, 144, 512, 528, MOST_DIMS};
	CknnKernel kernels[MAX_KERNELS];

	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
		for (int j = 0; j < lengthof(lengths); j++)
			for (size_t count = 0; count < 10; count++)
				for (int sign = -1; sign <= 1; sign++)
					check_dots(kernels[i], lengths[j], count, sign);
}

int
test_residual(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(a_residual_is_within_its_error_of_the_point),
		UNIT_TEST(bounds_hold_at_every_scale),
		UNIT_TEST(bounds_hold_between_opposite_corners),
		UNIT_TEST(bounds_are_tight),
		UNIT_TEST(code_dots_are_exact),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
