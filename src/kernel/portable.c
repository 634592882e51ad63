/*
 * portable.c
 *		The reference routines, in plain C.
 */
#include "kernel/kernel.h"

#include <math.h>

/* Outputs that project() sums at a time */
#define PROJECT_BLOCK 256

static double
fold(double *lanes)
{
	for (int half = CKNN_LANES / 2; half > 0; half /= 2)
		for (int lane = 0; lane < half; lane++)
			lanes[lane] += lanes[lane + half];
	return lanes[0];
}

static double
l2sq(const float *a, const float *b, size_t ndims)
{
	double sums[CKNN_LANES] = {0};

	for (size_t i = 0; i < ndims; i += CKNN_LANES)
		for (size_t lane = 0; lane < CKNN_MIN(ndims - i, CKNN_LANES); lane++)
		{
			double diff = (double) a[i + lane] - b[i + lane];

			sums[lane] += diff * diff;
		}
	return fold(sums);
}

static double
l1(const float *a, const float *b, size_t ndims)
{
	double sums[CKNN_LANES] = {0};

	for (size_t i = 0; i < ndims; i += CKNN_LANES)
		for (size_t lane = 0; lane < CKNN_MIN(ndims - i, CKNN_LANES); lane++)
			sums[lane] += fabs((double) a[i + lane] - b[i + lane]);
	return fold(sums);
}

static float
short_l2sq(const float *a, const float *b, size_t ndims)
{
	float sums[CKNN_LANES] = {0};
	size_t first = 0;

	for (; first + CKNN_LANES <= ndims; first += CKNN_LANES)
		for (size_t i = 0; i < CKNN_LANES; i++)
			sums[i] += (a[first + i] - b[first + i]) * (a[first + i] - b[first + i]);
	for (size_t i = first; i < ndims; i++)
		sums[i - first] += (a[i] - b[i]) * (a[i] - b[i]);
	for (int half = CKNN_LANES / 2; half > 0; half /= 2)
		for (int i = 0; i < half; i++)
			sums[i] += sums[i + half];
	return sums[0];
}

static double
linf(const float *a, const float *b, size_t ndims)
{
	double largest = 0;

	for (size_t i = 0; i < ndims; i++)
	{
		double gap = fabs((double) a[i] - b[i]);

		largest = gap > largest ? gap : largest;
	}
	return largest;
}

static double
dot(const float *a, const float *b, size_t ndims)
{
	double sums[CKNN_LANES] = {0};

	for (size_t i = 0; i < ndims; i += CKNN_LANES)
		for (size_t lane = 0; lane < CKNN_MIN(ndims - i, CKNN_LANES); lane++)
			sums[lane] += (double) a[i + lane] * b[i + lane];
	return fold(sums);
}

static CknnProducts
products(const float *a, const float *b, size_t ndims)
{
	return (CknnProducts){dot(a, b, ndims), dot(a, a, ndims), dot(b, b, ndims)};
}

static void
project(const float *vector, const float *matrix, size_t nin, size_t nout,
		float *restrict out)
{
	for (size_t first = 0; first < nout; first += PROJECT_BLOCK)
	{
		size_t count = CKNN_MIN(nout - first, PROJECT_BLOCK);
		double sums[PROJECT_BLOCK] = {0};

		for (size_t i = 0; i < nin; i++)
			for (size_t j = 0; j < count; j++)
				sums[j] += (double) vector[i] * matrix[i * nout + first + j];
		for (size_t j = 0; j < count; j++)
			out[first + j] = (float) sums[j];
	}
}

static void
multiply(const float *rows, size_t nrows, const float *matrix, size_t ndims,
		 size_t width, float *restrict out)
{
	memset(out, 0, sizeof(float) * nrows * width);
	for (size_t row = 0; row < nrows; row++)
		for (size_t i = 0; i < ndims; i++)
			for (size_t j = 0; j < width; j++)
				out[row * width + j] += rows[row * ndims + i] * matrix[i * width + j];
}

static double
shift(const float *vector, double factor, const double *center, size_t ndims,
	  float *restrict out)
{
	for (size_t i = 0; i < ndims; i++)
		out[i] = (float) (vector[i] * factor - center[i]);
	return dot(out, out, ndims);
}

static uint64_t
filter_dots(const float *dots, CknnBounds panel, float reach, float offset)
{
	uint64_t kept = 0;
	int ndiscarded = 0;

	/* Counting vectorizes where packing bits does not, and few pairs are kept. */
	for (int i = 0; i < CKNN_PANEL; i++)
		ndiscarded += dots[i] + panel.reach[i] * reach < panel.offset[i] + offset;
	if (ndiscarded == CKNN_PANEL)
		return 0;

	for (int i = 0; i < CKNN_PANEL; i++)
		if (!(dots[i] + panel.reach[i] * reach < panel.offset[i] + offset))
			kept |= UINT64_C(1) << i;
	return kept;
}

static void
code_dots(const int16_t *query, const int8_t *codes, size_t ncodes, size_t stride,
		  size_t count, int32_t *restrict dots)
{
	CKNN_ASSERT(ncodes % CKNN_LANES == 0);
	for (size_t row = 0; row < count; row++)
	{
		dots[row] = 0;
		for (size_t i = 0; i < ncodes; i++)
			dots[row] += query[i] * codes[row * stride + i];
	}
}

static void
measure_sq4(const CknnSq4Query *query, const CknnSq4Block *block, size_t nblocks,
			float *restrict out)
{
	CknnSq4Terms terms = query->terms;

	for (; nblocks > 0; nblocks--)
	{
		for (int row = 0; row < CKNN_SQ4_ROWS; row++)
		{
			CknnSq4Terms own =
				cknn_terms_unpack(block->unit_error[row], block->norm_rest[row]);
			const int8_t *codes = query->codes;
			int32_t sum = 0;
			float twice_dot;
			float dist_sq;
			float bound;

			for (size_t run = 0; run < query->nruns; run++, codes += CKNN_SQ4_RUN)
				for (int i = 0; i < CKNN_CODE_RUN; i++)
					sum += codes[i] * (block->codes[run][row][i] & 15) +
						   codes[i + CKNN_CODE_RUN] * (block->codes[run][row][i] >> 4);
			twice_dot = (float) (2 * sum - 15 * query->sum) * (own.unit * terms.unit) +
						own.rest * (2 * terms.rest);
			dist_sq = own.norm_sq + terms.norm_sq - twice_dot;
			bound = sqrtf(dist_sq > 0 ? dist_sq : 0) - (own.error + terms.error);
			*out++ = bound > 0 ? bound : 0;
		}
		block = (const CknnSq4Block *) (block->codes + query->nruns);
	}
}

static void
measure_box(const CknnBox *box, const float *blocks, size_t nblocks, bool is_gap,
			float *restrict out)
{
	size_t ndims = box->ndims;

	for (size_t point = 0; point < nblocks * CKNN_BOX_POINTS; point++)
	{
		size_t lane = point % CKNN_BOX_POINTS;
		const float *values = blocks + (point - lane) * (ndims + 1) + lane;
		float sum = 0;

		for (size_t j = 0; j < ndims; j++, values += CKNN_BOX_POINTS)
		{
			float offset =
				fabsf(*values - box->middle[j]) - (is_gap ? box->half[j] : 0);

			sum += offset > 0 ? offset * offset : 0;
		}
		out[point] = is_gap ? sqrtf(sum) - *values : sum;
	}
}

static int
count_within(const float *values, size_t nvalues, float limit)
{
	int count = 0;

	for (size_t i = 0; i < nvalues; i++)
		count += values[i] <= limit;
	return count;
}

static int
list_within(const float *values, size_t nvalues, float limit, int *restrict positions)
{
	int count = 0;

	for (size_t i = 0; i < nvalues; i++)
		if (values[i] <= limit)
			positions[count++] = (int) i;
	return count;
}

const CknnRoutines cknn_routines_portable = {
	.l2sq = l2sq,
	.l1 = l1,
	.products = products,
	.short_l2sq = short_l2sq,
	.linf = linf,
	.project = project,
	.multiply = multiply,
	.shift = shift,
	.filter_dots = filter_dots,
	.code_dots = code_dots,
	.measure_sq4 = measure_sq4,
	.measure_box = measure_box,
	.count_within = count_within,
	.list_within = list_within,
};
