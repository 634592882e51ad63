/*
 * avx512.c
 *		The routines for AVX-512 with VNNI.
 */
#include "kernel/kernel.h"

#ifdef __x86_64__

#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#define ROUTINES cknn_routines_avx512
#define MAX_SIGNED_CODE 127
#define PROJECT_REGISTERS 16
#define ADDS_ZERO 0
#define BLOCK_REGISTERS 4
#define BLOCK_VECTORS 6

typedef __m512d Doubles;
typedef __m512 Floats;
typedef int32_t Ints __attribute__((vector_size(64)));

TARGET static inline Doubles
widen(const float *p)
{
	return _mm512_cvtps_pd(_mm256_loadu_ps(p));
}

TARGET static inline Doubles
widen_some(const float *p, int count)
{
	return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(count > 0 ? (1 << count) - 1 : 0, p));
}

TARGET static inline void
narrow(float *p, Doubles v)
{
	_mm256_storeu_ps(p, _mm512_cvtpd_ps(v));
}

TARGET static inline Floats
load_floats(const float *p)
{
	return _mm512_loadu_ps(p);
}

TARGET static inline Floats
load_some(const float *p, int count)
{
	return _mm512_maskz_loadu_ps((1 << count) - 1, p);
}

TARGET static inline void
store_codes(int8_t *p, Ints v)
{
	_mm_storeu_si128((__m128i *) p, _mm512_cvtepi32_epi8((__m512i) v));
}

TARGET static inline void
store_floats(float *p, Floats v)
{
	_mm512_storeu_ps(p, v);
}

TARGET static inline double
fold_register(Doubles v)
{
	__m256d quad = _mm512_castpd512_pd256(v) + _mm512_extractf64x4_pd(v, 1);
	__m128d pair = _mm256_castpd256_pd128(quad) + _mm256_extractf128_pd(quad, 1);

	return pair[0] + pair[1];
}

TARGET static inline Doubles
larger(Doubles a, Doubles b)
{
	return _mm512_max_pd(a, b);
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

TARGET static inline Floats
larger_floats(Floats a, Floats b)
{
	return _mm512_max_ps(a, b);
}

TARGET static inline Floats
square_root(Floats v)
{
	return _mm512_sqrt_ps(v);
}

TARGET static inline Floats
multiply_add(Floats a, Floats b, Floats c)
{
	return _mm512_fmadd_ps(a, b, c);
}

TARGET static inline Ints
add_runs(Ints sums, Ints u, Ints s)
{
	return (Ints) _mm512_dpbusd_epi32((__m512i) sums, (__m512i) u, (__m512i) s);
}

#include "kernel/simd.h"
#include "kernel/x86.h"

INLINE uint32_t
add_lanes_of(Ints v)
{
	return add_eight(_mm256_add_epi32(_mm512_castsi512_si256((__m512i) v),
									  _mm512_extracti64x4_epi64((__m512i) v, 1)));
}

/* Sums have 32 bits, so the first word serves every segment. */
TARGET static void
find_bias(const int8_t *codes, size_t nruns, uint32_t *restrict bias)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < nruns * CKNN_CODE_RUN; i++)
		sum -= (uint32_t) codes[i];
	bias[0] = 128 * sum;
}

#include "kernel/simd_int8.h"

#endif
