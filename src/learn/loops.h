/*
 * loops.h
 *		The short loops that learning spends its time in, beside OpenBLAS.
 */
#ifndef CKNN_LOOPS_H
#define CKNN_LOOPS_H

#include <string.h>

#include "kernel/elementary.h"

/*
 * Compiles a function, and all that it calls, once for each register width.  The loader
 * picks one.  They give the same bits, since no sum is reordered or fused.
 */
#if defined(__x86_64__) && !defined(__clang__)
#define CKNN_EVERY_WIDTH                                                               \
	__attribute__((flatten, target_clones("avx512f", "avx2", "default")))
#else
#define CKNN_EVERY_WIDTH
#endif

/* From -1 to 1, evenly */
static inline float
cknn_signed_draw(uint64_t key)
{
	return (float) (cknn_mix(key) >> 40) * 0x1p-23f - 1;
}

/* Without fast-math, a sum vectorizes only if it is written as several. */
static inline float
cknn_dot(const float *a, const float *b, int count)
{
	typedef float Lanes __attribute__((vector_size(8 * sizeof(float))));
	Lanes sums[2] = {0};
	Lanes left;
	Lanes right;
	float sum;
	int i = 0;

	for (; i + 16 <= count; i += 16)
		for (int half = 0; half < 2; half++)
		{
			memcpy(&left, a + i + 8 * half, sizeof(Lanes));
			memcpy(&right, b + i + 8 * half, sizeof(Lanes));
			sums[half] += left * right;
		}
	left = sums[0] + sums[1];
	sum = ((left[0] + left[4]) + (left[2] + left[6])) +
		  ((left[1] + left[5]) + (left[3] + left[7]));
	for (; i < count; i++)
		sum += a[i] * b[i];
	return sum;
}

static inline void
cknn_add_multiple(float *restrict sum, const float *restrict row, float factor,
				  int count)
{
	for (int j = 0; j < count; j++)
		sum[j] += factor * row[j];
}

#endif
