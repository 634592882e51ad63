/*
 * avx2.c
 *		The routines for AVX2 with FMA.
 */
#include "kernel/kernel.h"

#ifdef __x86_64__

#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define ROUTINES cknn_routines_avx2
#define MAX_SIGNED_CODE 64
#define SHORT_SUMS
#define PROJECT_REGISTERS 8
#define ADDS_ZERO 0
#define BLOCK_REGISTERS 2
#define BLOCK_VECTORS 3

typedef __m256d Doubles;
typedef __m256 Floats;
typedef int32_t Ints __attribute__((vector_size(32)));

TARGET static inline Doubles
widen(const float *p)
{
	return _mm256_cvtps_pd(_mm_loadu_ps(p));
}

TARGET static inline Doubles
widen_some(const float *p, int count)
{
	return _mm256_cvtps_pd(_mm_maskload_ps(
		p, _mm_cmpgt_epi32(_mm_set1_epi32(count), _mm_setr_epi32(0, 1, 2, 3))));
}

TARGET static inline void
narrow(float *p, Doubles v)
{
	_mm_storeu_ps(p, _mm256_cvtpd_ps(v));
}

TARGET static inline Floats
load_floats(const float *p)
{
	return _mm256_loadu_ps(p);
}

TARGET static inline Floats
load_some(const float *p, int count)
{
	return _mm256_maskload_ps(p, (__m256i) ((Ints){0, 1, 2, 3, 4, 5, 6, 7} < count));
}

TARGET static inline void
store_codes(int8_t *p, Ints v)
{
	__m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i) v),
									 _mm256_extracti128_si256((__m256i) v, 1));

	_mm_storel_epi64((__m128i *) p, _mm_packs_epi16(halves, halves));
}

TARGET static inline void
store_floats(float *p, Floats v)
{
	_mm256_storeu_ps(p, v);
}

TARGET static inline double
fold_register(Doubles v)
{
	__m128d pair = _mm256_castpd256_pd128(v) + _mm256_extractf128_pd(v, 1);

	return pair[0] + pair[1];
}

TARGET static inline Doubles
larger(Doubles a, Doubles b)
{
	return _mm256_max_pd(a, b);
}

TARGET static inline Doubles
fused(Doubles a, Doubles b, Doubles c)
{
	return _mm256_fmadd_pd(a, b, c);
}

TARGET static inline uint64_t
not_less(Floats a, Floats b)
{
	return (uint64_t) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLT_UQ));
}

TARGET static inline Floats
larger_floats(Floats a, Floats b)
{
	return _mm256_max_ps(a, b);
}

TARGET static inline Floats
square_root(Floats v)
{
	return _mm256_sqrt_ps(v);
}

TARGET static inline Floats
multiply_add(Floats a, Floats b, Floats c)
{
	return _mm256_fmadd_ps(a, b, c);
}

/*
 * Widening each pair of products would take a second multiplication, and so halve the
 * speed.  Instead each half of a run has a 16-bit sum, until its segment ends.  A pair
 * saturates at 16 bits, which codes within 64 cannot reach.
 */
TARGET static inline Ints
add_runs(Ints sums, Ints u, Ints s)
{
	return (Ints) _mm256_add_epi16((__m256i) sums,
								   _mm256_maddubs_epi16((__m256i) u, (__m256i) s));
}

#include "kernel/simd.h"
#include "kernel/x86.h"

INLINE uint32_t
add_lanes_of(Ints v)
{
	return add_eight((__m256i) v);
}

TARGET static void
find_bias(const int8_t *codes, size_t nruns, uint32_t *restrict bias)
{
	for (size_t first = 0; first < nruns; first += CKNN_SEGMENT_RUNS)
	{
		size_t end = CKNN_MIN(first + CKNN_SEGMENT_RUNS, nruns);
		uint16_t low = 0;
		uint16_t high = 0;

		for (const int8_t *run = codes + first * CKNN_CODE_RUN;
			 run < codes + end * CKNN_CODE_RUN; run += CKNN_CODE_RUN)
		{
			low -= 128 * (run[0] + run[1]);
			high -= 128 * (run[2] + run[3]);
		}
		*bias++ = (uint32_t) high << 16 | low;
	}
}

#include "kernel/simd_int8.h"

#define SEGMENT_DIMS (CKNN_SEGMENT_RUNS * CKNN_CODE_RUN)

/*
 * Of the values that meet in one 16-bit sum.  Rounding 64 of them adds less than 5, and
 * by Cauchy-Schwarz the sum is then within 181^2 < 2^15.
 */
#define MAX_NORM 176

INLINE float
limit_factor(const float *values, size_t ndims, float factor)
{
	float largest_sq = MAX_NORM * MAX_NORM;

	for (size_t first = 0; first < ndims; first += SEGMENT_DIMS)
	{
		size_t end = CKNN_MIN(first + SEGMENT_DIMS, ndims);
		Floats sums = {0};
		size_t i = first;

		for (; i + NFLOATS <= end; i += NFLOATS)
			sums +=
				(load_floats(values + i) * factor) * (load_floats(values + i) * factor);
		for (; i < end; i++)
			sums[i % NFLOATS] += (values[i] * factor) * (values[i] * factor);
		for (int j = 0; j < CKNN_CODE_RUN; j += 2)
		{
			float norm_sq = sums[j] + sums[j + 1] + sums[j + 4] + sums[j + 5];

			largest_sq = norm_sq > largest_sq ? norm_sq : largest_sq;
		}
	}
	return factor * (MAX_NORM / sqrtf(largest_sq));
}

INLINE Ints
widen_sums(Ints sums)
{
	return (Ints) _mm256_madd_epi16((__m256i) sums, _mm256_set1_epi16(1));
}

INLINE void
multiply_block(const int8_t *members, const Operand *vectors, size_t count,
			   size_t nruns, Block sums)
{
	memset(sums, 0, sizeof(Block));
	for (size_t from = 0; from < nruns; from += CKNN_SEGMENT_RUNS)
	{
		size_t to = CKNN_MIN(from + CKNN_SEGMENT_RUNS, nruns);
		Block halves;

		sum_runs(members, vectors, count, from, to, halves);
		UNROLLED(v, count)
			UNROLLED(r, BLOCK_REGISTERS)
				sums[v][r] += widen_sums(halves[v][r]);
	}
}

INLINE Ints
add_wide_runs(Ints sums, Ints u, Ints s)
{
	return sums + widen_sums((Ints) _mm256_maddubs_epi16((__m256i) u, (__m256i) s));
}

#endif
