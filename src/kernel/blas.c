/*
 * blas.c
 *		Calls into OpenBLAS.
 *
 * Its results differ between CPUs in the last bits, so they never decide an answer.
 */
#include "kernel/kernel.h"

#include <cblas.h>

/*
 * OpenBLAS installs no header for these.  Fortran passes the lengths of strings last.
 */
extern void sgeqrf_(const int *m, const int *n, float *a, const int *lda, float *tau,
					float *work, const int *lwork, int *info);
extern void sorgqr_(const int *m, const int *n, const int *k, float *a, const int *lda,
					const float *tau, float *work, const int *lwork, int *info);
extern void ssyev_(const char *jobz, const char *uplo, const int *n, float *a,
				   const int *lda, float *w, float *work, const int *lwork, int *info,
				   size_t jobz_length, size_t uplo_length);

void
cknn_blas_dots(const float *a, int na, const float *b, int nb, int ndims,
			   float *restrict dots)
{
	cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, na, nb, ndims, 1, a, ndims, b,
				ndims, 0, dots, nb);
}

void
cknn_blas_combine(const float *weights, int nout, const float *b, int nb, int ndims,
				  float *restrict out)
{
	cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, nout, ndims, nb, 1, weights,
				nb, b, ndims, 1, out, ndims);
}

/* LAPACK stores columns one after another, so our rows are its columns. */
void
cknn_blas_orthonormalize(float *rows, int nrows, int ndims, float *work)
{
	int nwork = CKNN_LAPACK_WORK(nrows) - nrows;
	int status;

	sgeqrf_(&ndims, &nrows, rows, &ndims, work, work + nrows, &nwork, &status);
	sorgqr_(&ndims, &nrows, &nrows, rows, &ndims, work, work + nrows, &nwork, &status);
}

bool
cknn_blas_eigenvectors(float *matrix, int nrows, float *work)
{
	int nwork = CKNN_LAPACK_WORK(nrows) - nrows;
	int status;

	ssyev_("V", "L", &nrows, matrix, &nrows, work, work + nrows, &nwork, &status, 1, 1);
	return status == 0;
}
