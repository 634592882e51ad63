/*
 * blas.c
 *		Calls into OpenBLAS.
 *
 * Its results differ between CPUs in the last bits, so they never decide an answer.
 */
#include "kernel/kernel.h"

#include <cblas.h>
#include <stdlib.h>

/* OpenBLAS installs no header for this. */
extern void blas_memory_free(void *buffer);

/*
 * OpenBLAS has no way to report that it is out of memory.  For its work buffer (128 MB
 * on x86-64) it tries mmap() and malloc() in turn for ever, in driver/others/memory.c,
 * and its sgemm for small matrices uses malloc()'s result unchecked.
 *
 * So we supply its malloc().  The definition is hidden, and OpenBLAS is linked
 * statically, so it serves every routine of OpenBLAS and nothing outside this library.
 * Its memory can be passed to libc's free().
 */
extern void *cknn_blas_malloc(size_t nbytes) __asm__("malloc")
	__attribute__((visibility("hidden")));

void *
cknn_blas_malloc(size_t nbytes)
{
	void *block;

	if (posix_memalign(&block, _Alignof(max_align_t), nbytes) == 0)
		return block;

	/*
	 * OpenBLAS holds no lock here, but may have claimed a slot in its table of buffers.
	 * That slot's address is still NULL.  Release it, or repeated failures would fill
	 * the table.
	 */
	blas_memory_free(NULL);
	cknn_host_out_of_memory(nbytes);
}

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

void
cknn_blas_outer(const float *a, int na, const float *b, int nb, int count,
				float *restrict out)
{
	CKNN_ASSERT(na > 0 && nb > 0 && count > 0);
	cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, na, nb, count, 1, a, na, b, nb,
				1, out, nb);
}

void
cknn_blas_triangular(CknnTriangle form, const float *triangle, int ndims, float *rows,
					 int nrows)
{
	/* The rows are on the left, so BLAS is given the transpose of the form. */
	(form == CKNN_TRIANGLE ? cblas_strmm : cblas_strsm)(
		CblasRowMajor, CblasRight, CblasLower,
		form == CKNN_TRIANGLE_INVERSE_TRANSPOSED ? CblasNoTrans : CblasTrans,
		CblasNonUnit, nrows, ndims, 1, triangle, ndims, rows, ndims);
}
