/*
 * blas.c
 *		Calls into OpenBLAS.
 *
 * Its results differ between CPUs in the last bits, so they never decide an answer.
 */
#include "kernel/kernel.h"

#include "kernel/openblas.h"

void
cknn_blas_dots(const float *a, int na, const float *b, int nb, int ndims,
			   float *restrict dots)
{
	CKNN_ASSERT(na > 0 && nb > 0 && ndims > 0);
	cknn_openblas()->sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, na, nb, ndims, 1, a,
						   ndims, b, ndims, 0, dots, nb);
}

void
cknn_blas_combine(const float *weights, int nout, const float *b, int nb, int ndims,
				  float *restrict out)
{
	CKNN_ASSERT(nout > 0 && nb > 0 && ndims > 0);
	cknn_openblas()->sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, nout, ndims, nb,
						   1, weights, nb, b, ndims, 1, out, ndims);
}

void
cknn_blas_outer(const float *a, int na, const float *b, int nb, int count,
				float *restrict out)
{
	CKNN_ASSERT(na > 0 && nb > 0 && count > 0);
	cknn_openblas()->sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, na, nb, count, 1, a,
						   na, b, nb, 1, out, nb);
}

void
cknn_blas_triangular(CknnTriangle form, const float *triangle, int ndims, float *rows,
					 int nrows)
{
	/* The rows are on the left, so BLAS is given the transpose of the form. */
	(form == CKNN_TRIANGLE ? cknn_openblas()->strmm : cknn_openblas()->strsm)(
		CblasRowMajor, CblasRight, CblasLower,
		form == CKNN_TRIANGLE_INVERSE_TRANSPOSED ? CblasNoTrans : CblasTrans,
		CblasNonUnit, nrows, ndims, 1, triangle, ndims, rows, ndims);
}
