/*
 * shapes.h
 *		Data that is hard on a search.
 */
#ifndef CKNN_SHAPES_H
#define CKNN_SHAPES_H

#include <math.h>

/* Turns a random number from -1 to 1 into one feature of a vector. */
typedef double (*Shape)(double x, int vector, int feature);

#define SHAPE(name, expression)                                                        \
	static inline double name(double x, int vector, int feature)                       \
	{                                                                                  \
		return expression;                                                             \
	}

/* clang-format off */
SHAPE(plain, x)
SHAPE(far_from_origin, 10000 + x)
SHAPE(huge, 3e38 * x)
SHAPE(tiny, 1e-38 * x)
SHAPE(denormal, 1e-44 * x)
SHAPE(grid, round(x))
SHAPE(identical, 0.1)
SHAPE(one_huge_feature, feature == 0 ? 1000 * x : x)
SHAPE(far_clusters, x + 1e4 * (vector % 3))
SHAPE(every_magnitude, ldexp(x, vector * 37 % 270 - 143))
SHAPE(some_zero_vectors, vector % 7 == 0 ? 0 : x)
SHAPE(nearly_parallel, (1 + vector % 11) * (1 + feature + 1e-6 * x))
SHAPE(opposed_or_zero, vector % 50 == 0 ? 0 : (vector < 600 ? 1 : -1) * (2 + x))
/* clang-format on */

static const Shape hard_shapes[] = {far_from_origin,
									huge,
									tiny,
									denormal,
									grid,
									identical,
									one_huge_feature,
									far_clusters,
									every_magnitude,
									some_zero_vectors,
									nearly_parallel,
									opposed_or_zero};

#endif
