/*
 * test_sq4.c
 *		A prefix's bound is never past the true distance, and is the same on every
 * kernel.
 */
#include "unit.h"

#include "quantize/sq4.h"
#include "shapes.h"

#define NCLUSTERS 3
#define NPOINTS 608 /* whole blocks, and enough to fit 64 components */
#define NQUERIES 6

/* Most of the variance lies in a few directions, none of them an axis. */
SHAPE(steep, 0.01 * x + sin(0.7 * vector + feature) + cos(1.9 * vector + 3 * feature))

typedef struct Prefixes
{
	CknnClusters clusters;
	float *points;
	int *nearest;
	CknnSq4Frame frame;
	CknnSq4Coder *coder;
	char *blocks; /* of all points, whatever their clusters */
} Prefixes;

static float *
make_points(Shape shape, int count, int ndims)
{
	float *points = CKNN_ALLOC(float, (size_t) count *ndims);

	for (int i = 0; i < count * ndims; i++)
		points[i] = (float) shape(unit_random(), i / ndims, i % ndims);
	return points;
}

static float *
point_at(const Prefixes *prefixes, int number)
{
	return prefixes->points + (size_t) number * prefixes->clusters.space.ndims;
}

static CknnSq4Block *
block_of(const Prefixes *prefixes, int number)
{
	size_t first = number - number % CKNN_SQ4_ROWS;

	return (CknnSq4Block *) (prefixes->blocks +
							 first * cknn_sq4_nbytes(&prefixes->frame));
}

/* The clusters and the frame come from one shape, and the points from another. */
static Prefixes
encode(Shape fitted, Shape shape, int ndims)
{
	float *sample = make_points(fitted, NPOINTS, ndims);
	Prefixes prefixes = {
		{{.ndims = ndims}, NCLUSTERS, make_points(plain, NCLUSTERS, ndims)},
		make_points(shape, NPOINTS, ndims),
		CKNN_ALLOC(int, NPOINTS)};
	size_t nbytes;
	char *rows;

	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &prefixes.clusters.space.kernel);
	cknn_clusters_fit(&prefixes.clusters, sample, NPOINTS);
	cknn_sq4_fit(&prefixes.frame, &prefixes.clusters, sample, NPOINTS);
	cknn_clusters_assign(&prefixes.clusters, prefixes.points, NPOINTS,
						 prefixes.nearest);

	nbytes = cknn_sq4_nbytes(&prefixes.frame);
	rows = cknn_host_alloc(NPOINTS, nbytes);
	prefixes.blocks = cknn_host_alloc(NPOINTS, nbytes);
	prefixes.coder =
		cknn_sq4_coder_create(&prefixes.clusters.space, &prefixes.frame, NPOINTS);
	cknn_sq4_encode(prefixes.coder, &prefixes.clusters, prefixes.points,
					prefixes.nearest, NPOINTS, (CknnSq4 *) rows);
	for (int i = 0; i < NPOINTS; i++)
		cknn_sq4_put(&prefixes.frame, (CknnSq4 *) (rows + i * nbytes),
					 block_of(&prefixes, i), i % CKNN_SQ4_ROWS);
	return prefixes;
}

static void
measure(const Prefixes *prefixes, const float *point, int cluster, float *bounds)
{
	const float *center = cknn_clusters_center(&prefixes->clusters, cluster);
	CknnRotatedPoint rotated = cknn_rotated_point(prefixes->coder, point);
	double rotated_center[CKNN_MAX_SQ4_COMPONENTS];
	CknnKernel kernels[MAX_KERNELS];
	CknnSq4Query query;
	float others[NPOINTS];

	cknn_rotation_exact(&prefixes->frame.rotation, &cknn_routines_portable, center,
						rotated_center);
	cknn_sq4_query_init(&query, &prefixes->frame);
	cknn_sq4_query_set(prefixes->coder, &query, &rotated, center, rotated_center);
	cknn_routines_portable.measure_sq4(&query, block_of(prefixes, 0),
									   NPOINTS / CKNN_SQ4_ROWS, bounds);
	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		kernels[i].routines->measure_sq4(&query, block_of(prefixes, 0),
										 NPOINTS / CKNN_SQ4_ROWS, others);
		assert_memory_equal(others, bounds, sizeof(others));
	}
}

/* Returns the share of the distances' sum that the bounds come to. */
static double
check_query(const Prefixes *prefixes, const float *query)
{
	double sum_bounds = 0;
	double sum_distances = 0;
	float bounds[NPOINTS];

	for (int cluster = 0; cluster < NCLUSTERS; cluster++)
	{
		measure(prefixes, query, cluster, bounds);
		for (int i = 0; i < NPOINTS; i++)
		{
			double dist_sq = 0;

			if (prefixes->nearest[i] != cluster)
				continue;
			for (int j = 0; j < prefixes->clusters.space.ndims; j++)
				dist_sq += ((double) query[j] - point_at(prefixes, i)[j]) *
						   ((double) query[j] - point_at(prefixes, i)[j]);
			assert_true(bounds[i] >= 0 &&
						bounds[i] / prefixes->frame.scale <= sqrt(dist_sq));
			sum_bounds += bounds[i] / prefixes->frame.scale;
			sum_distances += sqrt(dist_sq);
		}
	}
	return sum_bounds / sum_distances;
}

static bool
block_agrees(const Prefixes *prefixes, int first)
{
	int ndims = prefixes->clusters.space.ndims;
	const CknnResidual *residuals[CKNN_SQ4_ROWS];

	for (int i = 0; i < CKNN_SQ4_ROWS; i++)
	{
		CknnResidual *residual = cknn_host_alloc(1, cknn_residual_nbytes(ndims));

		cknn_residual_encode(
			point_at(prefixes, first + i),
			cknn_clusters_center(&prefixes->clusters, prefixes->nearest[first + i]),
			ndims, residual);
		residuals[i] = residual;
	}
	return cknn_sq4_agree(prefixes->coder, block_of(prefixes, first), residuals,
						  CKNN_SQ4_ROWS);
}

static void
check_shapes(Shape fitted, Shape shape, int ndims)
{
	Prefixes prefixes = encode(fitted, shape, ndims);
	float *queries = make_points(shape, NQUERIES, ndims);

	for (int i = 0; i < NQUERIES; i++)
		check_query(&prefixes, queries + (size_t) i * ndims);
	check_query(&prefixes, prefixes.points);
	check_query(&prefixes, prefixes.clusters.centers);
	check_query(&prefixes, make_points(huge, 1, ndims));
	check_query(&prefixes, make_points(tiny, 1, ndims));
	for (int first = 0; first < NPOINTS; first += CKNN_SQ4_ROWS)
		assert_true(block_agrees(&prefixes, first));
	unit_end(NULL);
}

static void
bounds_hold_on_hard_data(void **state)
{
	const int lengths[] = {9, 70, 1, 8, 133};

	for (int i = 0; i < (unit_is_reduced ? 1 : lengthof(lengths)); i++)
		for (int j = 0; j < lengthof(hard_shapes); j++)
			check_shapes(hard_shapes[j], hard_shapes[j], lengths[i]);
}

static void
bounds_hold_far_from_the_sample(void **state)
{
	for (int j = 0; j < (unit_is_reduced ? 1 : lengthof(hard_shapes)); j++)
		check_shapes(steep, hard_shapes[j], 70);
}

/*
 * Sixteen levels leave an error of about a tenth of a norm, which a bound loses once.
 */
static void
only_steep_spectra_are_cut_short(void **state)
{
	Prefixes flat = encode(plain, plain, 70);
	Prefixes cut = encode(steep, steep, 70);

	assert_int_equal(cknn_sq4_width(&flat.frame), 70);
	assert_int_equal(cknn_sq4_width(&cut.frame), 32);
	assert_true(check_query(&flat, flat.points) > 0.8);
	assert_true(check_query(&cut, cut.points) > 0.7);
}

static void
a_damaged_prefix_disagrees(void **state)
{
	Prefixes prefixes = encode(steep, steep, 70);

	for (int i = 0; i < CKNN_CODE_RUN; i++)
		block_of(&prefixes, 0)->codes[0][5][i] ^= 0x88;
	assert_false(block_agrees(&prefixes, 0));
	block_of(&prefixes, CKNN_SQ4_ROWS)->norm_rest[2] += 1 << 23; /* doubles the norm */
	assert_false(block_agrees(&prefixes, CKNN_SQ4_ROWS));
}

int
test_sq4(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(bounds_hold_on_hard_data),
		UNIT_TEST(bounds_hold_far_from_the_sample),
		UNIT_TEST(only_steep_spectra_are_cut_short),
		UNIT_TEST(a_damaged_prefix_disagrees),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
