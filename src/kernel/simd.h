/*
 * simd.h
 *		The routines that differ between instruction sets only in register width.
 *
 * The including file defines:
 *
 *		TARGET				the attribute that enables its instructions
 *		Doubles, Floats		a register of each
 *		widen(p)			loads a register of doubles from floats
 *		narrow(p, v)		stores one as floats
 *		load_floats(p), store_floats(p, v)
 *		absolute(v), larger(a, b)
 *		fold_register(v)	folds its lanes as CKNN_LANES describes
 *		fused(a, b, c)		a * b + c, for products that are exact
 *		not_less(a, b)		a bit for each float of a that is not less than b's
 *		PROJECT_REGISTERS	how many sums fit in registers at once
 */
#include <string.h>

#define INLINE TARGET static inline __attribute__((always_inline))

/* A loop over registers.  Its count is a constant once it is inlined. */
#define UNROLLED(i, count)                                                             \
	_Pragma("GCC unroll 16") for (size_t i = 0; (i) < (count); (i)++)

#define NDOUBLES (sizeof(Doubles) / sizeof(double))
#define NFLOATS (sizeof(Floats) / sizeof(float))
#define NSUMS (CKNN_LANES / NDOUBLES)

typedef enum Term
{
	TERM_SQUARED_DIFFERENCE,
	TERM_ABSOLUTE_DIFFERENCE,
	TERM_PRODUCTS,
} Term;

typedef struct Sums
{
	Doubles ab[NSUMS];
	Doubles aa[NSUMS];
	Doubles bb[NSUMS];
} Sums;

INLINE double
fold(Doubles *sums)
{
	if (NSUMS == 4)
		return fold_register((sums[0] + sums[NSUMS / 2]) + (sums[1] + sums[NSUMS - 1]));
	return fold_register(sums[0] + sums[1]);
}

INLINE void
add_lanes(Term term, const float *a, const float *b, Sums *sums)
{
	UNROLLED(r, NSUMS)
	{
		Doubles x = widen(a + r * NDOUBLES);
		Doubles y = widen(b + r * NDOUBLES);

		if (term == TERM_SQUARED_DIFFERENCE)
			sums->ab[r] += (x - y) * (x - y);
		else if (term == TERM_ABSOLUTE_DIFFERENCE)
			sums->ab[r] += absolute(x - y);
		else
		{
			sums->ab[r] = fused(x, y, sums->ab[r]);
			sums->aa[r] = fused(x, x, sums->aa[r]);
			sums->bb[r] = fused(y, y, sums->bb[r]);
		}
	}
}

/* Callers pass a constant term, and the sums that it leaves unused compile away. */
INLINE CknnProducts
sum_terms(Term term, const float *a, const float *b, size_t ndims)
{
	Sums sums = {0};
	size_t i = 0;

	for (; i + CKNN_LANES <= ndims; i += CKNN_LANES)
		add_lanes(term, a + i, b + i, &sums);
	if (i < ndims)
	{
		/* Padding adds zeros, which change no sum. */
		float a_tail[CKNN_LANES] = {0};
		float b_tail[CKNN_LANES] = {0};

		memcpy(a_tail, a + i, (ndims - i) * sizeof(float));
		memcpy(b_tail, b + i, (ndims - i) * sizeof(float));
		add_lanes(term, a_tail, b_tail, &sums);
	}
	return (CknnProducts){fold(sums.ab), fold(sums.aa), fold(sums.bb)};
}

TARGET static double
l2sq(const float *a, const float *b, size_t ndims)
{
	return sum_terms(TERM_SQUARED_DIFFERENCE, a, b, ndims).ab;
}

TARGET static double
l1(const float *a, const float *b, size_t ndims)
{
	return sum_terms(TERM_ABSOLUTE_DIFFERENCE, a, b, ndims).ab;
}

TARGET static CknnProducts
products(const float *a, const float *b, size_t ndims)
{
	return sum_terms(TERM_PRODUCTS, a, b, ndims);
}

TARGET static double
linf(const float *a, const float *b, size_t ndims)
{
	Doubles lanes = {0};
	double largest;
	size_t i = 0;

	for (; i + NDOUBLES <= ndims; i += NDOUBLES)
		lanes = larger(lanes, absolute(widen(a + i) - widen(b + i)));
	largest = cknn_routines_portable.linf(a + i, b + i, ndims - i);
	for (size_t lane = 0; lane < NDOUBLES; lane++)
		largest = lanes[lane] > largest ? lanes[lane] : largest;
	return largest;
}

/* Computes nregisters' worth of outputs at a time, from *done on, while they fit. */
INLINE void
project_blocks(size_t nregisters, const float *vector, const float *matrix, size_t nin,
			   size_t nout, float *restrict out, size_t *done)
{
	for (; *done + nregisters * NDOUBLES <= nout; *done += nregisters * NDOUBLES)
	{
		Doubles sums[PROJECT_REGISTERS] = {0};

		for (size_t i = 0; i < nin; i++)
		{
			const float *weights = matrix + i * nout + *done;
			Doubles x = (double) vector[i] - (Doubles){0};

			if (vector[i] == 0)
				continue;
			UNROLLED(r, nregisters)
				sums[r] = fused(x, widen(weights + r * NDOUBLES), sums[r]);
		}
		UNROLLED(r, nregisters)
			narrow(out + *done + r * NDOUBLES, sums[r]);
	}
}

TARGET static void
project(const float *vector, const float *matrix, size_t nin, size_t nout,
		float *restrict out)
{
	size_t done = 0;

	if (nout < NDOUBLES)
	{
		cknn_routines_portable.project(vector, matrix, nin, nout, out);
		return;
	}
	project_blocks(PROJECT_REGISTERS, vector, matrix, nin, nout, out, &done);
	project_blocks(4, vector, matrix, nin, nout, out, &done);
	project_blocks(1, vector, matrix, nin, nout, out, &done);
	if (done < nout)
	{
		/* The last register overlaps its neighbor, and writes the same bits again. */
		done = nout - NDOUBLES;
		project_blocks(1, vector, matrix, nin, nout, out, &done);
	}
}

TARGET static double
shift(const float *vector, double factor, const double *center, size_t ndims,
	  float *restrict out)
{
	for (size_t i = 0; i < ndims; i++)
		out[i] = (float) (vector[i] * factor - center[i]);
	return sum_terms(TERM_PRODUCTS, out, out, ndims).aa;
}

TARGET static uint64_t
sift(const float *dots, CknnBounds panel, float reach, float offset)
{
	uint64_t kept = 0;

	for (size_t i = 0; i < CKNN_PANEL; i += NFLOATS)
		kept |= not_less(load_floats(dots + i) + load_floats(panel.reach + i) * reach,
						 load_floats(panel.offset + i) + offset)
				<< i;
	return kept;
}

/* This is limited by memory bandwidth, so AVX-512 uses 256-bit registers too. */
TARGET static void
code_dots(const int16_t *query, const int8_t *codes, size_t ncodes, size_t stride,
		  size_t count, int32_t *restrict dots)
{
	CKNN_ASSERT(ncodes % CKNN_LANES == 0);
	for (; count >= 4; count -= 4, codes += 4 * stride, dots += 4)
	{
		__m256i sums[4] = {0};

		for (size_t i = 0; i < ncodes; i += CKNN_LANES)
		{
			__m256i part = _mm256_loadu_si256((const __m256i *) (query + i));

			__builtin_prefetch(codes + 8 * stride + 4 * i);
			UNROLLED(r, 4)
			{
				__m128i row =
					_mm_loadu_si128((const __m128i *) (codes + r * stride + i));

				sums[r] = _mm256_add_epi32(
					sums[r], _mm256_madd_epi16(part, _mm256_cvtepi8_epi16(row)));
			}
		}
		sums[0] = _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]),
									_mm256_hadd_epi32(sums[2], sums[3]));
		_mm_storeu_si128((__m128i *) dots,
						 _mm_add_epi32(_mm256_castsi256_si128(sums[0]),
									   _mm256_extracti128_si256(sums[0], 1)));
	}
	for (size_t row = 0; row < count; row++)
	{
		dots[row] = 0;
		for (size_t i = 0; i < ncodes; i++)
			dots[row] += query[i] * codes[row * stride + i];
	}
}
