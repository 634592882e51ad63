/*
 * metric.c
 *		The distances that decide answers.
 *
 * No sum here can overflow or underflow: float8 has the range for the fourth power of
 * any float4.
 */
#include "kernel/metric.h"

#include "kernel/elementary.h"

/* cknn_distance_exceeds() looks at the sum after each of about this many parts. */
#define NPARTS 4
#define MIN_PART_DIMS (2 * CKNN_LANES)

/* Allows for the rounding of a sum of up to a million terms, taken in another order. */
#define ORDER_MARGIN (1 + 0x1p-30)

bool
cknn_lacks_direction(CknnMetric metric, const float *vector, int ndims)
{
	if (metric != CKNN_METRIC_COSINE)
		return false;
	for (int i = 0; i < ndims; i++)
		if (vector[i] != 0)
			return false;
	return true;
}

double
cknn_inverse_norm(const CknnSpace *space, const float *vector)
{
	double norm_sq = space->kernel.routines->products(vector, vector, space->ndims).aa;

	return norm_sq > 0 ? 1 / sqrt(norm_sq) : 0;
}

void
cknn_point(const CknnSpace *space, const float *vector, float *point)
{
	double factor =
		space->metric == CKNN_METRIC_COSINE ? cknn_inverse_norm(space, vector) : 1;

	CKNN_ASSERT(cknn_metric_uses_dots(space->metric));
	for (int i = 0; i < space->ndims; i++)
		point[i] = (float) (vector[i] * factor);
}

/* A whole power is multiplied out, and so is often exact. */
static double
raise_to(double x, double power)
{
	double result = 1;

	if (power != floor(power))
		return x == 0 ? 0 : cknn_exp2(power * cknn_log(x) / CKNN_LN2);
	for (int n = (int) power; n > 0; n /= 2, x *= x)
		if (n % 2 == 1)
			result *= x;
	return result;
}

/*
 * Scaling by a power of two keeps the terms in range, and rounds nothing.  So data of
 * small integers has exact sums, and its ties stay ties.
 */
static double
minkowski_distance(const CknnSpace *space, const float *a, const float *b)
{
	double largest = space->kernel.routines->linf(a, b, space->ndims);
	double sum = 0;
	double factor;
	double mantissa;
	double root;
	int scale_exponent;
	int sum_exponent;

	CKNN_ASSERT(space->power >= 1 && space->power <= CKNN_MAX_POWER);
	if (largest == 0)
		return 0;
	frexp(largest, &scale_exponent);
	factor = ldexp(1, -scale_exponent);
	for (int i = 0; i < space->ndims; i++)
		sum += raise_to(fabs((double) a[i] - b[i]) * factor, space->power);
	mantissa = frexp(sum, &sum_exponent);
	root = cknn_exp2(
		(scale_exponent * space->power + sum_exponent + cknn_log(mantissa) / CKNN_LN2) /
		space->power);

	/* The root is off in its last bits.  One Newton step makes an integer exact. */
	return root +
		   root * (sum / raise_to(root * factor, space->power) - 1) / space->power;
}

double
cknn_distance(const CknnSpace *space, const float *a, const float *b)
{
	const CknnRoutines *routines = space->kernel.routines;
	CknnProducts sums;
	double distance;

	CKNN_ASSERT(space->ndims > 0);
	switch (space->metric)
	{
		case CKNN_METRIC_COSINE:
			sums = routines->products(a, b, space->ndims);
			if (sums.aa == 0 || sums.bb == 0)
				return 1;
			distance = 1 - sums.ab / sqrt(sums.aa * sums.bb);
			return CKNN_MIN(CKNN_MAX(distance, 0), 2);
		case CKNN_METRIC_MANHATTAN:
			return routines->l1(a, b, space->ndims);
		case CKNN_METRIC_CHEBYSHEV:
			return routines->linf(a, b, space->ndims);
		case CKNN_METRIC_MINKOWSKI:
			return minkowski_distance(space, a, b);
		case CKNN_METRIC_EUCLIDEAN:
			break;
	}
	return sqrt(routines->l2sq(a, b, space->ndims));
}

bool
cknn_distance_exceeds(const CknnSpace *space, const float *a, const float *b,
					  double radius)
{
	int step =
		CKNN_MAX(CKNN_ROUND_UP(space->ndims / NPARTS, CKNN_LANES), MIN_PART_DIMS);
	double limit = radius * radius * ORDER_MARGIN;
	double sum = 0;

	if (space->kernel.filter == CKNN_FILTER_NONE)
		return false;
	if (space->metric == CKNN_METRIC_MINKOWSKI)
		return space->kernel.routines->linf(a, b, space->ndims) > radius * ORDER_MARGIN;
	if (space->metric != CKNN_METRIC_EUCLIDEAN)
		return false;
	for (int i = 0; i < space->ndims && sum <= limit; i += step)
		sum += space->kernel.routines->l2sq(a + i, b + i,
											CKNN_MIN(step, space->ndims - i));
	return sum > limit;
}
