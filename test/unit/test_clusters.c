/*
 * test_clusters.c
 *		Points join their nearest center, and no bound is past a member.
 */
#include "unit.h"

#include <math.h>

#include "kernel/queue.h"
#include "quantize/clusters.h"

static CknnClusters
make_clusters(CknnKernel kernel, CknnMetric metric, int count, int ndims)
{
	CknnSpace space = {.kernel = kernel, .metric = metric, .ndims = ndims};

	return (CknnClusters){space, count, cknn_host_alloc(count, sizeof(float) * ndims)};
}

static CknnKernel
portable(void)
{
	CknnKernel kernel;

	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &kernel);
	return kernel;
}

static int
first_nearest(const CknnClusters *clusters, const float *point)
{
	int ndims = clusters->space.ndims;
	double least = INFINITY;
	int nearest = 0;

	for (int i = 0; i < clusters->count; i++)
	{
		double dist_sq = 0;

		for (int j = 0; j < ndims; j++)
			dist_sq += pow(point[j] - clusters->centers[i * ndims + j], 2);
		if (dist_sq < least)
		{
			least = dist_sq;
			nearest = i;
		}
	}
	return nearest;
}

/* Small integers make sums exact and ties common.  The points fill several blocks. */
static void
points_join_the_first_of_the_nearest_centers(void **state)
{
	const int ndims = 3, count = 70, npoints = 4200;
	float *points = unit_random_floats((size_t) npoints * ndims);
	CknnKernel kernels[MAX_KERNELS];

	for (int i = 0; i < npoints * ndims; i++)
		points[i] = roundf(3 * points[i]);
	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		CknnClusters clusters =
			make_clusters(kernels[i], CKNN_METRIC_EUCLIDEAN, count, ndims);
		int *nearest = CKNN_ALLOC(int, npoints);

		memcpy(clusters.centers, points, sizeof(float) * count * ndims);
		cknn_clusters_assign(&clusters, points, npoints, nearest);
		for (size_t j = 0; j < npoints; j++)
			assert_int_equal(nearest[j], first_nearest(&clusters, points + j * ndims));
	}
}

/* Both centers start in the first group. */
static void
centers_move_to_the_means_of_their_groups(void **state)
{
	const float points[] = {0, 1, 2, 3, 100, 104};
	CknnClusters clusters = make_clusters(portable(), CKNN_METRIC_EUCLIDEAN, 2, 1);

	cknn_clusters_fit(&clusters, points, lengthof(points));
	assert_same_bits(clusters.centers[0], 1.5);
	assert_same_bits(clusters.centers[1], 102);
}

static void
a_center_without_members_stays(void **state)
{
	const float points[] = {7, 7, 7};
	CknnClusters clusters = make_clusters(portable(), CKNN_METRIC_EUCLIDEAN, 3, 1);

	cknn_clusters_fit(&clusters, points, lengthof(points));
	assert_memory_equal(clusters.centers, points, sizeof(points));
}

static void
measure(const CknnClusters *clusters, const float *point, double *distances,
		double *bounds)
{
	CknnNearCenters near = cknn_clusters_measure(clusters, point, distances);

	for (int i = 0; i < clusters->count; i++)
	{
		bounds[i] = cknn_clusters_bound(clusters, &near, i, distances[i], INFINITY);
		distances[i] = sqrt(distances[i]);
	}
}

/* The centers are at 0, 10, 20 and so on, and the query at 2. */
static void
bounds_on_a_line_are_the_distances_to_the_midpoints(void **state)
{
	CknnClusters clusters = make_clusters(portable(), CKNN_METRIC_EUCLIDEAN, 8, 1);
	double distances[8], bounds[8];

	for (int i = 0; i < clusters.count; i++)
		clusters.centers[i] = (float) (10 * i);
	measure(&clusters, (float[]){2}, distances, bounds);

	assert_same_bits(bounds[0], 0);
	for (int i = 1; i < clusters.count; i++)
	{
		assert_same_bits(distances[i], 10 * i - 2);
		assert_true(bounds[i] <= 10 * i - 7 && bounds[i] > 10 * i - 7.001);
	}
}

static void
points_by_cosine_are_directions(void **state)
{
	CknnSpace space = {.kernel = portable(), .metric = CKNN_METRIC_COSINE, .ndims = 2};
	float point[2];

	cknn_point(&space, (float[]){30, -40}, point);
	assert_true(point[0] == 0.6F && point[1] == -0.8F);
	cknn_point(&space, (float[]){0, 0}, point);
	assert_true(point[0] == 0 && point[1] == 0);

	/* Directions that are 1 apart meet at 60 degrees. */
	assert_true(cknn_point_bound(&space, 1) <= 0.5);
	assert_true(cknn_point_bound(&space, 1) > 0.4999);
	assert_same_bits(cknn_point_bound(&space, 0), 0);
}

/* Rounding puts members on the bisectors.  Most of them come after the fit. */
static void
check_bounds(CknnMetric metric, int ndims, double unit, double offset)
{
	const size_t nvectors = 200;
	CknnClusters clusters = make_clusters(portable(), metric, 12, ndims);
	const CknnSpace *space = &clusters.space;
	float *vectors = unit_random_floats(nvectors * ndims);
	float *points = CKNN_ALLOC(float, (size_t) nvectors *ndims);
	int *nearest = CKNN_ALLOC(int, nvectors);
	double distances[12], bounds[12];

	for (size_t i = 0; i < nvectors * ndims; i++)
		vectors[i] = (float) (offset + unit * roundf(16 * vectors[i]));
	for (size_t i = 0; i < nvectors; i++)
		cknn_point(space, vectors + i * ndims, points + i * ndims);
	cknn_clusters_fit(&clusters, points, clusters.count);
	cknn_clusters_assign(&clusters, points, (int) nvectors, nearest);

	for (size_t query = 0; query < nvectors; query++)
	{
		measure(&clusters, points + query * ndims, distances, bounds);
		for (size_t i = 0; i < nvectors; i++)
		{
			double distance =
				cknn_distance(space, vectors + query * ndims, vectors + i * ndims);

			assert_true(cknn_point_bound(space, bounds[nearest[i]]) <= distance);
			assert_true(sqrt(space->kernel.routines->l2sq(points + query * ndims,
														  points + i * ndims, ndims)) <=
						cknn_point_radius(space, distance));
		}
	}
}

static void
no_member_is_nearer_than_its_bound(void **state)
{
	const CknnMetric metrics[] = {CKNN_METRIC_EUCLIDEAN, CKNN_METRIC_COSINE};
	const int ndims[] = {1, 2, 3, 33};
	const double units[] = {1, 0.1, 0x1p-149, 1e-30, 2e37};

	for (int i = 0; i < lengthof(metrics); i++)
		for (int j = 0; j < lengthof(ndims); j++)
		{
			for (int k = 0; k < lengthof(units); k++)
				check_bounds(metrics[i], ndims[j], units[k], 0);
			check_bounds(metrics[i], ndims[j], 1, 1e3);
			check_bounds(metrics[i], ndims[j], 1, 1e7);
		}
}

/* Each key is there four times. */
static void
queue_returns_everything_smallest_first(void **state)
{
	CknnQueued items[100];
	CknnQueue queue = {0, items};
	bool was_popped[100] = {false};

	for (int i = 0; i < lengthof(items); i++)
		cknn_queue_push(&queue, i * 7 % 25, i);
	for (int i = 0; i < lengthof(items); i++)
	{
		CknnQueued item = cknn_queue_pop(&queue);

		assert_int_equal((int) item.key, i / 4);
		assert_int_equal(item.number * 7 % 25, i / 4);
		assert_false(was_popped[item.number]);
		was_popped[item.number] = true;
	}
	assert_int_equal(queue.count, 0);
}

int
test_clusters(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(points_join_the_first_of_the_nearest_centers),
		UNIT_TEST(centers_move_to_the_means_of_their_groups),
		UNIT_TEST(a_center_without_members_stays),
		UNIT_TEST(bounds_on_a_line_are_the_distances_to_the_midpoints),
		UNIT_TEST(points_by_cosine_are_directions),
		UNIT_TEST(no_member_is_nearer_than_its_bound),
		UNIT_TEST(queue_returns_everything_smallest_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
