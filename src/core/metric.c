/*
 * metric.c
 *		The distances that decide answers.
 *
 * No sum here can overflow or underflow: float8 has the range for the fourth power of
 * any float4.
 */
#include "core/metric.h"

#include <math.h>

#include "core/host.h"

static double
cosine_distance(CknnProducts sums)
{
	double distance;

	if (sums.aa == 0 || sums.bb == 0)
		return 1;
	distance = 1 - sums.ab / sqrt(sums.aa * sums.bb);
	return CKNN_MIN(CKNN_MAX(distance, 0), 2);
}

double
cknn_distance(const CknnSpace *space, const float *a, const float *b)
{
	const CknnRoutines *routines = space->kernel.routines;

	switch (space->metric)
	{
		case CKNN_METRIC_COSINE:
			return cosine_distance(routines->products(a, b, space->ndims));
		case CKNN_METRIC_MANHATTAN:
			return routines->l1(a, b, space->ndims);
		case CKNN_METRIC_EUCLIDEAN:
			break;
	}
	return sqrt(routines->l2sq(a, b, space->ndims));
}
