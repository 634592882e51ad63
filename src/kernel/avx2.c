/*
 * avx2.c
 *		The routines for AVX2 with FMA.
 */
#include "kernel/kernel.h"

#ifdef __x86_64__

#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define PROJECT_REGISTERS 8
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
absolute(Doubles v)
{
	return _mm256_andnot_pd(_mm256_set1_pd(-0.0), v);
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
multiply_add(Floats a, Floats b, Floats c)
{
	return _mm256_fmadd_ps(a, b, c);
}

/* Pairs of products saturate at 16 bits, which codes within 64 cannot reach. */
TARGET static inline Ints
add_runs(Ints sums, Ints u, Ints s)
{
	__m256i pairs = _mm256_maddubs_epi16((__m256i) u, (__m256i) s);

	return (Ints) _mm256_add_epi32((__m256i) sums,
								   _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

#include "kernel/simd.h"
#include "kernel/simd_int8.h"

const CknnRoutines cknn_routines_avx2 = {
	.l2sq = l2sq,
	.l1 = l1,
	.products = products,
	.linf = linf,
	.project = project,
	.shift = shift,
	.sift = sift,
	.max_signed_code = 64,
	.encode = encode,
	.sift_codes = sift_codes,
};

#endif
