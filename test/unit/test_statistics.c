/*
 * test_statistics.c
 *		The estimators, on numbers that can be worked out by hand.
 */
#include "unit.h"

#include <math.h>

#include "stats/statistics.h"

#define assert_close(a, b) assert_true(fabs((a) - (b)) < 1e-12)

static CknnMoments
moments_of(const double *values, int count, double shift)
{
	CknnMoments moments = {0};

	for (int i = 0; i < count; i++)
		cknn_moments_add(&moments, values[i] + shift);
	return moments;
}

static double
r2_of(const double *actual, const double *predicted, int count)
{
	CknnErrors errors = {0};

	for (int i = 0; i < count; i++)
		cknn_errors_add(&errors, actual[i], predicted[i]);
	return cknn_errors_r2(&errors);
}

static double
dimension_of(const double *distances, int count)
{
	CknnDimension dimension = {0};

	cknn_dimension_add(&dimension, distances, count);
	return cknn_dimension_estimate(&dimension);
}

static void
moments_are_the_populations(void **state)
{
	const double values[] = {2, 4, 4, 4, 5, 5, 7, 9};
	CknnMoments moments = moments_of(values, lengthof(values), 0);

	assert_close(cknn_moments_mean(&moments), 5);
	assert_close(cknn_moments_variance(&moments), 4);
	assert_close(cknn_moments_std_error(&moments), sqrt(0.5));

	/* A sum of squares would round this variance away. */
	moments = moments_of(values, lengthof(values), 1e10);
	assert_true(fabs(cknn_moments_variance(&moments) - 4) < 1e-4);

	moments = moments_of((double[7]){0}, 7, 0.1);
	assert_same_bits(cknn_moments_variance(&moments), 0);
}

static void
repeating_is_adding_many_times(void **state)
{
	CknnMoments moments = {0};

	cknn_moments_repeat(&moments, NAN, 0);
	cknn_moments_repeat(&moments, 4, 3);
	cknn_moments_add(&moments, 2);
	cknn_moments_repeat(&moments, 5, 2);
	cknn_moments_repeat(&moments, 7, 1);
	cknn_moments_add(&moments, 9);
	assert_close(cknn_moments_score(&moments).value, 5);
	assert_close(cknn_moments_score(&moments).std_error, sqrt(0.5));
}

static void
log_loss_is_clipped(void **state)
{
	assert_close(cknn_log_loss(0.25), 2 * log(2));
	assert_close(cknn_log_loss(0), 52 * log(2));
	assert_true(cknn_log_loss(1) > 0 && cknn_log_loss(1) < 1e-15);
}

static void
nothing_has_no_moments(void **state)
{
	CknnMoments moments = {0};

	assert_true(isnan(cknn_moments_mean(&moments)));
	assert_true(isnan(cknn_moments_variance(&moments)));
	assert_true(isnan(cknn_moments_std_error(&moments)));
}

static void
r2_compares_with_the_mean(void **state)
{
	const double rising[] = {1, 2, 3};
	const double level[] = {2, 2, 2};

	assert_close(r2_of(rising, rising, 3), 1);
	assert_close(r2_of(rising, level, 3), 0);
	assert_close(r2_of(rising, (double[]){3, 2, 1}, 3), -3);
	assert_close(r2_of(level, level, 3), 1);
	assert_close(r2_of(level, rising, 3), 0);
	assert_true(isnan(r2_of(rising, rising, 1)));
}

/* The estimate is 1 over the mean of log(last radius / each other radius). */
static void
dimension_counts_each_positive_distance_once(void **state)
{
	double expected = 2 / (log(4) + log(2));

	assert_close(dimension_of((double[]){1, 2, 4}, 3), expected);
	assert_close(dimension_of((double[]){0, 0, 10, 10, 20, 40, 40}, 7), expected);
	assert_true(isnan(dimension_of((double[]){0, 3, 3}, 3)));
	assert_true(isnan(dimension_of(NULL, 0)));
}

static void
dimension_ignores_far_neighbors(void **state)
{
	double distances[2 * CKNN_DIMENSION_RADII];

	for (int i = 0; i < lengthof(distances); i++)
		distances[i] = exp(i);
	assert_close(dimension_of(distances, lengthof(distances)),
				 2.0 / CKNN_DIMENSION_RADII);
}

/* Among uniform points, the volume from one neighbor to the next is exponential. */
static void
dimension_of_uniform_points_is_found(void **state)
{
	for (int ndims = 1; ndims <= 64; ndims *= 4)
	{
		CknnDimension dimension = {0};

		for (int point = 0; point < 2000; point++)
		{
			double distances[CKNN_DIMENSION_RADII];
			double volume = 0;

			for (int i = 0; i < lengthof(distances); i++)
			{
				volume -= log((1 - unit_random()) / 2);
				distances[i] = pow(volume, 1.0 / ndims);
			}
			cknn_dimension_add(&dimension, distances, lengthof(distances));
		}
		assert_true(fabs(cknn_dimension_estimate(&dimension) / ndims - 1) < 0.03);
	}
}

/* With M classes, a Bayes error of B allows 1-NN an error of B (2 - B M / (M - 1)). */
static void
bayes_error_inverts_cover_and_hart(void **state)
{
	assert_close(cknn_least_bayes_error(0.18, 2), 0.1);
	assert_close(cknn_least_bayes_error(0.5, 10), 0.3);
	assert_close(cknn_least_bayes_error(0, 3), 0);

	/* Nothing is harder than guessing. */
	assert_close(cknn_least_bayes_error(0.9, 4), 0.75);
	assert_close(cknn_least_bayes_error(0, 1), 0);
	assert_true(isnan(cknn_least_bayes_error(NAN, 2)));
}

int
test_statistics(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(moments_are_the_populations),
		UNIT_TEST(repeating_is_adding_many_times),
		UNIT_TEST(log_loss_is_clipped),
		UNIT_TEST(nothing_has_no_moments),
		UNIT_TEST(r2_compares_with_the_mean),
		UNIT_TEST(dimension_counts_each_positive_distance_once),
		UNIT_TEST(dimension_ignores_far_neighbors),
		UNIT_TEST(dimension_of_uniform_points_is_found),
		UNIT_TEST(bayes_error_inverts_cover_and_hart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
