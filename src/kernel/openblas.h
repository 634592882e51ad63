/*
 * openblas.h
 *		What cknn-openblas.so offers.  openblas/module.c is its source.
 */
#ifndef CKNN_OPENBLAS_H
#define CKNN_OPENBLAS_H

#include <cblas.h>
#include <stddef.h>

/* OpenBLAS installs no header for these.  Fortran passes strings' lengths last. */
extern void sgeqrf_(const int *m, const int *n, float *a, const int *lda, float *tau,
					float *work, const int *lwork, int *info);
extern void sorgqr_(const int *m, const int *n, const int *k, float *a, const int *lda,
					const float *tau, float *work, const int *lwork, int *info);
extern void sormqr_(const char *side, const char *trans, const int *m, const int *n,
					const int *k, float *a, const int *lda, const float *tau, float *c,
					const int *ldc, float *work, const int *lwork, int *info,
					size_t side_length, size_t trans_length);
extern void spotrf_(const char *triangle, const int *n, float *a, const int *lda,
					int *info, size_t triangle_length);
extern void slarfg_(const int *n, float *alpha, float *x, const int *incx, float *tau);

/*
 * Add members only at the end: a backend that started before an upgrade may load the
 * module that was installed by it.
 */
typedef struct CknnOpenblas
{
	/* The loader sets this.  It does not return. */
	void (*out_of_memory)(size_t nbytes);

	__typeof__(cblas_saxpy) *saxpy;
	__typeof__(cblas_sdot) *sdot;
	__typeof__(cblas_sgemm) *sgemm;
	__typeof__(cblas_srot) *srot;
	__typeof__(cblas_sswap) *sswap;
	__typeof__(cblas_ssymv) *ssymv;
	__typeof__(cblas_ssyr2) *ssyr2;
	__typeof__(cblas_strmm) *strmm;
	__typeof__(cblas_strsm) *strsm;
	__typeof__(sgeqrf_) *sgeqrf;
	__typeof__(slarfg_) *slarfg;
	__typeof__(sorgqr_) *sorgqr;
	__typeof__(sormqr_) *sormqr;
	__typeof__(spotrf_) *spotrf;
} CknnOpenblas;

/* Loads the module if need be.  It may not return, as for cknn_blas_load(). */
extern const CknnOpenblas *cknn_openblas(void);

#endif
