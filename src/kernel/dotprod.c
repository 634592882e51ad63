/*
 * dotprod.c
 *		The routines for aarch64 with the dot-product instructions.
 */
#include "kernel/kernel.h"

#ifdef __aarch64__

#include <arm_neon.h>
#include <string.h>

#ifdef __clang__
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define ROUTINES cknn_routines_dotprod
#define MAX_SIGNED_CODE 127
#define PROJECT_REGISTERS 16
#define ADDS_ZERO 128
#define BLOCK_REGISTERS 4
#define BLOCK_VECTORS 6

typedef double Doubles __attribute__((vector_size(16)));
typedef float Floats __attribute__((vector_size(16)));
typedef int32_t Ints __attribute__((vector_size(16)));

TARGET static inline Doubles
widen(const float *p)
{
	return (Doubles) vcvt_f64_f32(vld1_f32(p));
}

TARGET static inline Doubles
widen_some(const float *p, int count)
{
	return (Doubles){count > 0 ? p[0] : 0, count > 1 ? p[1] : 0};
}

TARGET static inline void
narrow(float *p, Doubles v)
{
	vst1_f32(p, vcvt_f32_f64((float64x2_t) v));
}

TARGET static inline Floats
load_floats(const float *p)
{
	return (Floats) vld1q_f32(p);
}

TARGET static inline Floats
load_some(const float *p, int count)
{
	return (Floats){p[0], count > 1 ? p[1] : 0, count > 2 ? p[2] : 0, 0};
}

TARGET static inline void
store_codes(int8_t *p, Ints v)
{
	int16x4_t halves = vmovn_s32((int32x4_t) v);
	int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));

	memcpy(p, &bytes, 4);
}

TARGET static inline void
store_floats(float *p, Floats v)
{
	vst1q_f32(p, (float32x4_t) v);
}

TARGET static inline double
fold_register(Doubles v)
{
	return v[0] + v[1];
}

TARGET static inline Doubles
larger(Doubles a, Doubles b)
{
	return (Doubles) vmaxq_f64((float64x2_t) a, (float64x2_t) b);
}

TARGET static inline Doubles
fused(Doubles a, Doubles b, Doubles c)
{
	return (Doubles) vfmaq_f64((float64x2_t) c, (float64x2_t) a, (float64x2_t) b);
}

TARGET static inline uint64_t
not_less(Floats a, Floats b)
{
	return (uint64_t) vaddvq_s32((int32x4_t) (~(a < b) & (Ints){1, 2, 4, 8}));
}

TARGET static inline Floats
larger_floats(Floats a, Floats b)
{
	return (Floats) vmaxq_f32((float32x4_t) a, (float32x4_t) b);
}

TARGET static inline Floats
square_root(Floats v)
{
	return (Floats) vsqrtq_f32((float32x4_t) v);
}

TARGET static inline Floats
multiply_add(Floats a, Floats b, Floats c)
{
	return (Floats) vfmaq_f32((float32x4_t) c, (float32x4_t) a, (float32x4_t) b);
}

TARGET static inline uint32_t
add_lanes_of(Ints v)
{
	return vaddvq_u32((uint32x4_t) v);
}

/*
 * SDOT wants both sides signed, so this takes the 128 off again, and no bias is needed.
 * Older versions of clang declare its intrinsic only under -march.
 */
TARGET static inline Ints
add_runs(Ints sums, Ints u, Ints s)
{
	__asm__("sdot %0.4s, %1.16b, %2.16b"
			: "+w"(sums)
			: "w"(u ^ (int32_t) 0x80808080), "w"(s));
	return sums;
}

#include "kernel/simd.h"

TARGET static void
find_bias(const int8_t *codes, size_t nruns, uint32_t *restrict bias)
{
	bias[0] = 0;
}

TARGET static void
code_dots(const int16_t *query, const int8_t *codes, size_t ncodes, size_t stride,
		  size_t count, int32_t *restrict dots)
{
	cknn_routines_portable.code_dots(query, codes, ncodes, stride, count, dots);
}

#include "kernel/simd_int8.h"

#endif
