/*
 * simd_int8.h
 *		The int8 filter, for any register width.  Include it after simd.h.
 *
 * The including file also defines:
 *
 *		Ints				a register of 32-bit integers
 *		add_runs(sums, u, s)	adds to each sum the products of a run of unsigned
 *							codes with a run of signed ones
 *		multiply_add(a, b, c)	a * b + c for floats, rounded once or twice
 *		BLOCK_REGISTERS, BLOCK_VECTORS
 *							the part of a panel and of a group whose sums fit in
 *							registers at once
 *
 * and, after including it, the two functions that are declared below.
 */
#include <math.h>

typedef Ints Block[BLOCK_VECTORS][BLOCK_REGISTERS];

/* The most that values may be multiplied by on their way to codes, up to factor */
INLINE float limit_factor(const float *values, size_t ndims, float factor);

/* The products of count vectors with a block's members */
INLINE void multiply_block(const int8_t *members, const int8_t *runs,
						   const uint32_t *bias, size_t count, size_t nruns,
						   Block sums);

/* Values are first cut to this many bits below a code, so that all sums are exact. */
#define FRACTION_BITS 8

TARGET static CknnRounding
encode(const float *values, size_t ndims, int max_code, int8_t *restrict codes)
{
	const int one = 1 << FRACTION_BITS;
	CknnRounding result = {0};
	int64_t error_sq = 0;
	int32_t largest_bits = 0;
	float largest;
	float factor;

	CKNN_ASSERT(max_code > 0 && max_code <= INT8_MAX);

	/* Magnitudes order as their bits do, and a maximum of integers vectorizes. */
	for (size_t i = 0; i < ndims; i++)
	{
		int32_t bits;

		memcpy(&bits, values + i, sizeof(bits));
		bits &= INT32_MAX;
		largest_bits = bits > largest_bits ? bits : largest_bits;
	}
	memcpy(&largest, &largest_bits, sizeof(largest));
	factor = limit_factor(values, ndims, (float) max_code / largest) * (float) one;

	for (size_t i = 0; i < ndims; i++)
	{
		int32_t fine = (int32_t) (values[i] * factor);
		int32_t code = (fine + one / 2) >> FRACTION_BITS;
		int32_t error = fine - code * one;

		codes[i] = (int8_t) code;
		result.sum_sq += (int32_t) (code * code);
		error_sq += (int32_t) (error * error);
	}

	/* Each value lost less than one fine step to the cut, and 2^-9 to the product. */
	result.error = (sqrt((double) error_sq) + 1.01 * sqrt((double) ndims)) / one;
	result.unit = (double) one / factor;
	return result;
}

INLINE Floats
spread(float x)
{
	return x - (Floats){0};
}

/* Starts from each vector's first word of bias, and adds runs from .. to. */
INLINE void
sum_runs(const int8_t *members, const int8_t *runs, const uint32_t *bias, size_t count,
		 size_t nruns, size_t from, size_t to, Block sums)
{
	UNROLLED(v, count)
		UNROLLED(r, BLOCK_REGISTERS)
			sums[v][r] = (int32_t) bias[v * CKNN_SEGMENTS(nruns)] + (Ints){0};

	for (size_t run = from; run < to; run++)
	{
		Ints left[BLOCK_REGISTERS];

		UNROLLED(r, BLOCK_REGISTERS)
			left[r] = (Ints) load_floats((const float *) members + run * CKNN_PANEL +
										 r * NFLOATS);
		UNROLLED(v, count)
		{
			int32_t right;

			memcpy(&right, runs + (v * nruns + run) * CKNN_CODE_RUN, sizeof(right));
			UNROLLED(r, BLOCK_REGISTERS)
				sums[v][r] = add_runs(sums[v][r], left[r], right + (Ints){0});
		}
	}
}

/* Tests vectors first .. first + count against the members from member on. */
INLINE void
sift_block(const CknnCodes *panel, size_t member, const CknnCodes *vectors,
		   size_t first, size_t count, size_t nruns, uint64_t *restrict kept,
		   float *restrict dots)
{
	const CknnBounds theirs = panel->bounds;
	const CknnBounds own = vectors->bounds;
	Block sums;

	multiply_block(panel->codes + member * CKNN_CODE_RUN,
				   vectors->codes + first * nruns * CKNN_CODE_RUN,
				   vectors->bias + first * CKNN_SEGMENTS(nruns), count, nruns, sums);
	UNROLLED(v, count)
	{
		Floats scale = spread(own.scale[first + v]);
		Floats reach = spread(own.reach[first + v]);
		Floats offset = spread(own.offset[first + v]);
		uint64_t mask = 0;

		UNROLLED(r, BLOCK_REGISTERS)
		{
			size_t i = member + r * NFLOATS;
			Floats dot = __builtin_convertvector(sums[v][r], Floats) *
						 load_floats(theirs.scale + i) * scale;

			store_floats(dots + (first + v) * CKNN_PANEL + i, dot);
			mask |= not_less(multiply_add(load_floats(theirs.reach + i), reach, dot),
							 load_floats(theirs.offset + i) + offset)
					<< i;
		}
		kept[first + v] = member == 0 ? mask : kept[first + v] | mask;
	}
}

TARGET static uint64_t
sift_codes(const CknnCodes *panel, const CknnCodes *vectors, int count, size_t nruns,
		   uint64_t *restrict kept, float *restrict dots)
{
	uint64_t any = 0;

	CKNN_ASSERT(count == 1 || count == CKNN_GROUP);
	for (size_t member = 0; member < CKNN_PANEL; member += BLOCK_REGISTERS * NFLOATS)
		if (count == 1)
			sift_block(panel, member, vectors, 0, 1, nruns, kept, dots);
		else
			for (size_t first = 0; first < CKNN_GROUP; first += BLOCK_VECTORS)
				sift_block(panel, member, vectors, first, BLOCK_VECTORS, nruns, kept,
						   dots);
	for (int v = 0; v < count; v++)
		any |= kept[v];
	return any;
}
