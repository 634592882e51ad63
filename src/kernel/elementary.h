/*
 * elementary.h
 *		Logarithms, powers and random numbers that are the same bits everywhere, which
 *		libc's are not.
 *
 * They use only IEEE 754's correctly rounded operations, and are good to 1e-15 or so.
 * Stored vectors depend on cknn_mix() and cknn_log(), so no bit of those may ever
 * change.
 */
#ifndef CKNN_ELEMENTARY_H
#define CKNN_ELEMENTARY_H

#include <math.h>
#include <stdint.h>

#define CKNN_LN2 0.6931471805599453

/* One step of SplitMix64 (Steele, Lea and Flood, 2014), as a function of its state */
static inline uint64_t
cknn_mix(uint64_t x)
{
	x += UINT64_C(0x9E3779B97F4A7C15);
	x = (x ^ (x >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
	x = (x ^ (x >> 27)) * UINT64_C(0x94D049BB133111EB);
	return x ^ (x >> 31);
}

/* For x > 0, by the series 2 atanh(t) on a mantissa near 1 */
static inline double
cknn_log(double x)
{
	int exponent;
	double mantissa = frexp(x, &exponent);
	double sum = 0;
	double t;

	if (mantissa < 0.75)
	{
		mantissa *= 2;
		exponent--;
	}
	t = (mantissa - 1) / (mantissa + 1);
	for (int n = 19; n > 0; n -= 2)
		sum = sum * (t * t) + 1.0 / n;
	return 2 * t * sum + exponent * CKNN_LN2;
}

#define CKNN_EXP2_BATCH 8

/*
 * Replaces each x[i] by 2 to that power.  count is at most CKNN_EXP2_BATCH, and the
 * values must be within the range of an int.  The Taylor series of all the values are
 * summed side by side, because each step of one series must wait for the one before.
 */
static inline void
cknn_exp2_batch(double *x, int count)
{
	double wholes[CKNN_EXP2_BATCH];
	double sums[CKNN_EXP2_BATCH];

	for (int i = 0; i < count; i++)
	{
		wholes[i] = floor(x[i] + 0.5);
		x[i] = (x[i] - wholes[i]) * CKNN_LN2;
		sums[i] = 1;
	}
	for (int n = 13; n > 0; n--)
		for (int i = 0; i < count; i++)
			sums[i] = 1 + sums[i] * x[i] * (1.0 / n);
	for (int i = 0; i < count; i++)
		x[i] = ldexp(sums[i], (int) wholes[i]);
}

static inline double
cknn_exp2(double x)
{
	cknn_exp2_batch(&x, 1);
	return x;
}

#endif
