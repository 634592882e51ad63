/*
 * avx512.c
 *		The routines for AVX-512 with VNNI.
 */
#include "kernel/kernel.h"

#ifdef __x86_64__

#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#define PROJECT_REGISTERS 16

typedef __m512d Doubles;
typedef __m512 Floats;

TARGET static inline Doubles
widen(const float *p)
{
	return _mm512_cvtps_pd(_mm256_loadu_ps(p));
}

TARGET static inline void
narrow(float *p, Doubles v)
{
	_mm256_storeu_ps(p, _mm512_cvtpd_ps(v));
}

TARGET static inline Doubles
absolute(Doubles v)
{
	return _mm512_abs_pd(v);
}

TARGET static inline Doubles
fused(Doubles a, Doubles b, Doubles c)
{
	return _mm512_fmadd_pd(a, b, c);
}

TARGET static inline uint64_t
not_less(Floats a, Floats b)
{
	return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ);
}

#include "kernel/simd.h"

const CknnRoutines cknn_routines_avx512 = {
	.l2sq = l2sq,
	.l1 = l1,
	.products = products,
	.project = project,
	.shift = shift,
	.sift = sift,
};

#endif
