/*
 * elementary.h
 *		Logarithms and powers that give the same bits everywhere, which libm's do not.
 *
 * They use only IEEE 754's correctly rounded operations, and are good to 1e-15 or so.
 * Stored vectors depend on cknn_log(), so no bit of it may ever change.
 */
#ifndef CKNN_ELEMENTARY_H
#define CKNN_ELEMENTARY_H

#include <math.h>

#define CKNN_LN2 0.6931471805599453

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

/* For x within the range of an int, by Taylor's series on its fraction */
static inline double
cknn_exp2(double x)
{
	double whole = floor(x + 0.5);
	double t = (x - whole) * CKNN_LN2;
	double sum = 1;

	for (int n = 13; n > 0; n--)
		sum = 1 + sum * t * (1.0 / n);
	return ldexp(sum, (int) whole);
}

#endif
