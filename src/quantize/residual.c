/*
 * residual.c
 *		Points as int8 offsets from a cluster's center, and how far they must be from a
 *		query.
 *
 * By the triangle inequality, two points are at least as far apart as their rounded
 * copies, less both rounding errors.  The copies' distance needs only one product of
 * integers, and float8 has the range for the rest whatever the data's scale.
 *
 * Rounding the offset from a coarse center is the layout of IVFADC (Jegou, Douze and
 * Schmid, "Product quantization for nearest neighbor search", 2011).  That estimates
 * distances from product codes.  We round each dimension alone and keep the error, to
 * get a bound in place of an estimate.
 */
#include "quantize/residual.h"

#include <math.h>

/* An upper bound on this file's float8 rounding, relative to the squared norms */
#define MARGIN 0x1p-40

/* The number of dot products in one call of the kernel */
#define CHUNK 64

static size_t
count_codes(int ndims)
{
	return CKNN_ROUND_UP((size_t) ndims, CKNN_LANES);
}

size_t
cknn_residual_nbytes(int ndims)
{
	return sizeof(CknnResidual) + count_codes(ndims);
}

/* Halves round away from zero.  Unlike rint(), this vectorizes on any CPU. */
static inline int
round_to_code(double x)
{
	return (int) (x + copysign(0.5, x));
}

void
cknn_residual_encode(const float *point, const float *center, int ndims,
					 CknnResidual *residual)
{
	double largest = cknn_routines_portable.linf(point, center, ndims);
	double error_sq = 0;
	double unit;

	/* Rounding the unit up keeps the codes in range, and the unit above 0. */
	memset(residual, 0, cknn_residual_nbytes(ndims));
	unit = residual->unit = nextafterf((float) (largest / INT8_MAX), INFINITY);
	for (int i = 0; i < ndims; i++)
	{
		double offset = (double) point[i] - center[i];
		int code = round_to_code(offset / unit);

		CKNN_ASSERT(code >= -INT8_MAX && code <= INT8_MAX);
		residual->codes[i] = (int8_t) code;
		residual->sum_sq += code * code;
		error_sq += (offset - code * unit) * (offset - code * unit);
	}
	residual->error = nextafterf((float) (sqrt(error_sq) + MARGIN * largest), INFINITY);
}

void
cknn_query_codes_init(CknnQueryCodes *encoded, const CknnSpace *space)
{
	*encoded = (CknnQueryCodes){
		*space, .codes = CKNN_ALLOC_ZERO(int16_t, count_codes(space->ndims))};
}

void
cknn_query_codes_set(CknnQueryCodes *encoded, const float *point, const float *center)
{
	int ndims = encoded->space.ndims;
	int max_code = CKNN_MIN(INT16_MAX, INT32_MAX / INT8_MAX / ndims);
	double largest = encoded->space.kernel.routines->linf(point, center, ndims);
	double factor = largest > 0 ? max_code / largest : 0;
	int16_t *restrict codes = encoded->codes;
	int64_t sum_sq = 0;

	for (int i = 0; i < ndims; i++)
	{
		int code = round_to_code(((double) point[i] - center[i]) * factor);

		CKNN_ASSERT(code >= -max_code && code <= max_code);
		codes[i] = (int16_t) code;
		sum_sq += (int32_t) (code * code);
	}
	encoded->unit = largest / max_code;
	encoded->error = 0.501 * encoded->unit * sqrt(ndims);
	encoded->norm_sq = (double) sum_sq * encoded->unit * encoded->unit;
}

static inline const CknnResidual *
nth(const CknnResidual *first, size_t stride, int n)
{
	return (const CknnResidual *) ((const char *) first + n * stride);
}

/* Each row keeps its own error, or one outlier would loosen its neighbors' bounds. */
void
cknn_residual_bounds(const CknnQueryCodes *encoded, const CknnResidual *first,
					 size_t stride, int count, double *restrict bounds)
{
	for (int done = 0; done < count; done += CHUNK)
	{
		int nchunk = CKNN_MIN(CHUNK, count - done);
		int32_t dots[CHUNK];

		encoded->space.kernel.routines->code_dots(
			encoded->codes, nth(first, stride, done)->codes,
			count_codes(encoded->space.ndims), stride, nchunk, dots);
		for (int i = 0; i < nchunk; i++)
		{
			const CknnResidual *residual = nth(first, stride, done + i);
			double unit = residual->unit;
			double norms_sq = encoded->norm_sq + residual->sum_sq * unit * unit;
			double dist_sq =
				norms_sq * (1 - MARGIN) - 2 * encoded->unit * unit * dots[i];

			bounds[done + i] =
				sqrt(CKNN_MAX(dist_sq, 0)) - encoded->error - residual->error;
		}
	}
}
