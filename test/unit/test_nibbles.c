/*
 * test_nibbles.c
 *		A head's bound is never past the true distance, and is the same on every kernel.
 */
#include "unit.h"

#include "core/nibbles.h"
#include "shapes.h"

#define NCLUSTERS 3
#define NPLACES 608 /* whole blocks, and enough to fit 64 components */
#define NQUERIES 6

/* Most of the variance lies in a few directions, none of them an axis. */
SHAPE(steep, 0.01 * x + sin(0.7 * vector + feature) + cos(1.9 * vector + 3 * feature))

typedef struct Heads
{
	CknnClusters clusters;
	float *places;
	int *nearest;
	CknnNibbleFrame frame;
	CknnNibbler *nibbler;
	char *blocks; /* of all places, whatever their clusters */
} Heads;

static float *
make_places(Shape shape, int count, int ndims)
{
	float *places = CKNN_ALLOC(float, (size_t) count *ndims);

	for (int i = 0; i < count * ndims; i++)
		places[i] = (float) shape(unit_random(), i / ndims, i % ndims);
	return places;
}

static float *
place_at(const Heads *heads, int number)
{
	return heads->places + (size_t) number * heads->clusters.space.ndims;
}

static CknnNibbleBlock *
block_of(const Heads *heads, int number)
{
	size_t first = number - number % CKNN_NIBBLE_ROWS;

	return (CknnNibbleBlock *) (heads->blocks +
								first * cknn_nibbles_nbytes(&heads->frame));
}

/* The clusters and the frame come from one shape, and the places from another. */
static Heads
encode(Shape fitted, Shape shape, int ndims)
{
	float *sample = make_places(fitted, NPLACES, ndims);
	Heads heads = {{{.ndims = ndims}, NCLUSTERS, make_places(plain, NCLUSTERS, ndims)},
				   make_places(shape, NPLACES, ndims),
				   CKNN_ALLOC(int, NPLACES)};
	size_t nbytes;
	char *rows;

	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &heads.clusters.space.kernel);
	cknn_clusters_fit(&heads.clusters, sample, NPLACES);
	cknn_nibbles_fit(&heads.frame, &heads.clusters, sample, NPLACES);
	cknn_clusters_assign(&heads.clusters, heads.places, NPLACES, heads.nearest);

	nbytes = cknn_nibbles_nbytes(&heads.frame);
	rows = cknn_host_alloc(NPLACES, nbytes);
	heads.blocks = cknn_host_alloc(NPLACES, nbytes);
	heads.nibbler = cknn_nibbler_create(&heads.clusters.space, &heads.frame, NPLACES);
	cknn_nibbles_encode(heads.nibbler, &heads.clusters, heads.places, heads.nearest,
						NPLACES, (CknnNibbles *) rows);
	for (int i = 0; i < NPLACES; i++)
		cknn_nibbles_put(&heads.frame, (CknnNibbles *) (rows + i * nbytes),
						 block_of(&heads, i), i % CKNN_NIBBLE_ROWS);
	return heads;
}

static void
measure(const Heads *heads, const float *place, int cluster, float *bounds)
{
	const float *center = cknn_clusters_center(&heads->clusters, cluster);
	CknnTurnedPlace turned = cknn_turned_place(heads->nibbler, place);
	double turned_center[CKNN_MAX_NIBBLE_COMPONENTS];
	CknnKernel kernels[MAX_KERNELS];
	CknnNibbleQuery query;
	float others[NPLACES];

	cknn_rotation_turn(&heads->frame.rotation, &cknn_routines_portable, center,
					   turned_center);
	cknn_nibble_query_init(&query, &heads->frame);
	cknn_nibble_query_set(heads->nibbler, &query, &turned, center, turned_center);
	cknn_routines_portable.measure_nibbles(&query, block_of(heads, 0),
										   NPLACES / CKNN_NIBBLE_ROWS, bounds);
	for (int i = unit_kernels(kernels) - 1; i >= 0; i--)
	{
		kernels[i].routines->measure_nibbles(&query, block_of(heads, 0),
											 NPLACES / CKNN_NIBBLE_ROWS, others);
		assert_memory_equal(others, bounds, sizeof(others));
	}
}

/* Returns the share of the distances' sum that the bounds come to. */
static double
check_query(const Heads *heads, const float *query)
{
	double sum_bounds = 0;
	double sum_distances = 0;
	float bounds[NPLACES];

	for (int cluster = 0; cluster < NCLUSTERS; cluster++)
	{
		measure(heads, query, cluster, bounds);
		for (int i = 0; i < NPLACES; i++)
		{
			double dist_sq = 0;

			if (heads->nearest[i] != cluster)
				continue;
			for (int j = 0; j < heads->clusters.space.ndims; j++)
				dist_sq += ((double) query[j] - place_at(heads, i)[j]) *
						   ((double) query[j] - place_at(heads, i)[j]);
			assert_true(bounds[i] >= 0 &&
						bounds[i] / heads->frame.scale <= sqrt(dist_sq));
			sum_bounds += bounds[i] / heads->frame.scale;
			sum_distances += sqrt(dist_sq);
		}
	}
	return sum_bounds / sum_distances;
}

static bool
block_agrees(const Heads *heads, int first)
{
	int ndims = heads->clusters.space.ndims;
	const CknnResidual *residuals[CKNN_NIBBLE_ROWS];

	for (int i = 0; i < CKNN_NIBBLE_ROWS; i++)
	{
		CknnResidual *residual = cknn_host_alloc(1, cknn_residual_nbytes(ndims));

		cknn_residual_encode(
			place_at(heads, first + i),
			cknn_clusters_center(&heads->clusters, heads->nearest[first + i]), ndims,
			residual);
		residuals[i] = residual;
	}
	return cknn_nibbles_agree(heads->nibbler, block_of(heads, first), residuals,
							  CKNN_NIBBLE_ROWS);
}

static void
check_shapes(Shape fitted, Shape shape, int ndims)
{
	Heads heads = encode(fitted, shape, ndims);
	float *queries = make_places(shape, NQUERIES, ndims);

	for (int i = 0; i < NQUERIES; i++)
		check_query(&heads, queries + (size_t) i * ndims);
	check_query(&heads, heads.places);
	check_query(&heads, heads.clusters.centers);
	check_query(&heads, make_places(huge, 1, ndims));
	check_query(&heads, make_places(tiny, 1, ndims));
	for (int first = 0; first < NPLACES; first += CKNN_NIBBLE_ROWS)
		assert_true(block_agrees(&heads, first));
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

/* Sixteen levels leave an error of about a tenth of a norm, which a bound loses once.
 */
static void
only_steep_spectra_are_cut_short(void **state)
{
	Heads flat = encode(plain, plain, 70);
	Heads cut = encode(steep, steep, 70);

	assert_int_equal(cknn_nibbles_width(&flat.frame), 70);
	assert_int_equal(cknn_nibbles_width(&cut.frame), 32);
	assert_true(check_query(&flat, flat.places) > 0.8);
	assert_true(check_query(&cut, cut.places) > 0.7);
}

static void
a_damaged_head_disagrees(void **state)
{
	Heads heads = encode(steep, steep, 70);

	for (int i = 0; i < CKNN_CODE_RUN; i++)
		block_of(&heads, 0)->codes[0][5][i] ^= 0x88;
	assert_false(block_agrees(&heads, 0));
	block_of(&heads, CKNN_NIBBLE_ROWS)->norm_rest[2] += 1 << 23; /* doubles the norm */
	assert_false(block_agrees(&heads, CKNN_NIBBLE_ROWS));
}

int
test_nibbles(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(bounds_hold_on_hard_data),
		UNIT_TEST(bounds_hold_far_from_the_sample),
		UNIT_TEST(only_steep_spectra_are_cut_short),
		UNIT_TEST(a_damaged_head_disagrees),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
