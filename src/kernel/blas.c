/*
 * blas.c
 *		Calls into OpenBLAS.
 *
 * Its results differ between CPUs in the last bits, so they never decide an answer.
 */
#include "kernel/kernel.h"

#include <cblas.h>

void
cknn_blas_dots(const float *a, int na, const float *b, int nb, int ndims,
			   float *restrict dots)
{
	CKNN_ASSERT(na > 0 && nb > 0 && ndims > 0);
	cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, na, nb, ndims, 1, a, ndims, b,
				ndims, 0, dots, nb);
}

void
cknn_blas_combine(const float *weights, int nout, const float *b, int nb, int ndims,
				  float *restrict out)
{
	CKNN_ASSERT(nout > 0 && nb > 0 && ndims > 0);
	cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, nout, ndims, nb, 1, weights,
				nb, b, ndims, 1, out, ndims);
}
