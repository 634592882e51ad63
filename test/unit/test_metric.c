/*
 * test_metric.c
 *		Our own logarithm and powers, and Minkowski's distance, against libm.
 */
#include "unit.h"

#include <math.h>

#include "kernel/elementary.h"
#include "kernel/metric.h"

static bool
is_near(double actual, long double expected, double tolerance)
{
	return fabsl(actual - expected) <= tolerance * fabsl(expected);
}

static void
log_matches_libm(void **state)
{
	assert_same_bits(cknn_log(1), 0);
	for (int i = 0; i < 100000; i++)
	{
		double anywhere = ldexp(1.5 + unit_random() / 2, i % 2098 - 1074);
		double near_one = 1 + ldexp(unit_random(), -1 - i % 50);

		assert_true(is_near(cknn_log(anywhere), logl(anywhere), 2e-15));
		assert_true(is_near(cknn_log(near_one), logl(near_one), 2e-15));
	}
}

static void
exp2_matches_libm(void **state)
{
	for (int n = -1100; n < 1024; n++)
		assert_same_bits(cknn_exp2(n), ldexp(1, n));
	for (int i = 0; i < 100000; i++)
	{
		double x = ldexp(1000 * unit_random(), -(i % 40));

		assert_true(is_near(cknn_exp2(x), exp2l(x), 1e-15));
	}
}

static double
minkowski(double power, const float *a, const float *b, int ndims)
{
	CknnSpace space = {.metric = CKNN_METRIC_MINKOWSKI, .power = power, .ndims = ndims};

	cknn_kernel_choose(CKNN_KERNEL_AUTO, &space.kernel);
	return cknn_distance(&space, a, b);
}

static void
check_minkowski(double power, int exponent, int ndims)
{
	float *a = unit_random_floats(ndims);
	float *b = unit_random_floats(ndims);
	long double sum = 0;

	for (int i = 0; i < ndims; i++)
	{
		a[i] = ldexpf(a[i], exponent);
		b[i] = ldexpf(b[i], exponent);
		sum += powl(ldexpl(fabsl((long double) a[i] - b[i]), -exponent), power);
	}
	assert_true(is_near(minkowski(power, a, b, ndims),
						ldexpl(powl(sum, 1.0L / power), exponent), 1e-13));
	assert_same_bits(minkowski(power, a, a, ndims), 0);
}

static void
minkowski_matches_libm_at_any_scale(void **state)
{
	const double powers[] = {1.001, 1.5, 3, 7.25, 64, 999.5, CKNN_MAX_POWER};

	for (int i = 0; i < lengthof(powers); i++)
		for (int exponent = -145; exponent <= 127; exponent += 8)
			check_minkowski(powers[i], exponent, 37);
}

/* 1 + 1728 = 729 + 1000, and 27 + 64 + 125 = 8 * 27 = 216 */
static void
minkowski_keeps_the_ties_of_integers(void **state)
{
	const float zero[] = {0, 0, 0};

	assert_same_bits(minkowski(3, (float[]){1, 12}, zero, 2),
					 minkowski(3, (float[]){9, -10}, zero, 2));
	assert_same_bits(minkowski(3, (float[]){3, 4, 5}, zero, 3),
					 minkowski(3, (float[]){0, 6, 0}, zero, 3));
	assert_same_bits(minkowski(3, (float[]){3, 3, 3, 3, 3, 3, 3, 3}, (float[8]){0}, 8),
					 minkowski(3, (float[]){6}, zero, 1));
}

int
test_metric(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(log_matches_libm),
		UNIT_TEST(exp2_matches_libm),
		UNIT_TEST(minkowski_matches_libm_at_any_scale),
		UNIT_TEST(minkowski_keeps_the_ties_of_integers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
