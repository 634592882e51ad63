/*
 * avx2.c
 *		The routines for AVX2 with FMA.
 */
#include "kernel/kernel.h"

#ifdef __x86_64__

#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define PROJECT_REGISTERS 8

typedef __m256d Doubles;
typedef __m256 Floats;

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

TARGET static inline Doubles
absolute(Doubles v)
{
	return _mm256_andnot_pd(_mm256_set1_pd(-0.0), v);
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

#include "kernel/simd.h"

const CknnRoutines cknn_routines_avx2 = {
	.l2sq = l2sq,
	.l1 = l1,
	.products = products,
	.project = project,
	.shift = shift,
	.sift = sift,
};

#endif
