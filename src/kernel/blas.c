/*
 * blas.c
 *		Calls into OpenBLAS and its LAPACK.
 *
 * Its results differ between CPUs in the last bits, so they never decide an answer.
 *
 * Cholesky, QR and eigenvectors go in steps short enough to be cancelled between.
 * LAPACK's own drivers would run for a minute at the largest sizes, so this calls their
 * parts (Golub and Van Loan, Matrix Computations, 5.2 and 8.3).  LAPACK stores columns
 * one after another, so our rows are its columns.
 */
#include "kernel/kernel.h"

#include <float.h>
#include <math.h>

#include "kernel/openblas.h"

#define STEP_ROWS 64
#define WORK_FLOATS(nrows) (66 * (nrows))
#define SWEEPS_PER_EIGENVALUE 30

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

/* At the largest size this takes a fraction of a second, so it is one step. */
bool
cknn_blas_cholesky(float *matrix, int nrows)
{
	int status;

	cknn_openblas()->spotrf("U", &nrows, matrix, &nrows, &status, 1);
	return status == 0;
}

/* Householder reflectors: row i holds one after its diagonal, and tau[i] its factor. */
typedef struct Reflectors
{
	float *rows;
	int nrows;
	int ndims;
	int stride;
	float *tau; /* followed by the rest of the work space */
} Reflectors;

/* The part of the reflectors that one step works on */
typedef struct Step
{
	float *corner;
	int nrows;
	int ndims;
	int nlater; /* rows */
	float *tau;
	float *work;
	int nwork;
} Step;

static Step
step_from(const Reflectors *all, int first)
{
	int left = all->nrows - first;
	int nrows = CKNN_MIN(left, STEP_ROWS);

	return (Step){.corner = all->rows + (size_t) first * all->stride + first,
				  .nrows = nrows,
				  .ndims = all->ndims - first,
				  .nlater = left - nrows,
				  .tau = all->tau + first,
				  .work = all->tau + all->nrows,
				  .nwork = WORK_FLOATS(all->nrows) - all->nrows};
}

static void
reflect_later_rows(const Step *step, int stride, const char *transpose)
{
	int status;

	if (step->nlater > 0)
		cknn_openblas()->sormqr("L", transpose, &step->ndims, &step->nlater,
								&step->nrows, step->corner, &stride, step->tau,
								step->corner + (size_t) step->nrows * stride, &stride,
								step->work, &step->nwork, &status, 1, 1);
}

/* Replaces the reflectors by their product. */
static void
multiply_out(const Reflectors *all)
{
	for (int first = (all->nrows - 1) / STEP_ROWS * STEP_ROWS; first >= 0;
		 first -= STEP_ROWS)
	{
		Step step = step_from(all, first);
		int status;

		cknn_host_check_interrupts();
		reflect_later_rows(&step, all->stride, "N");
		cknn_openblas()->sorgqr(&step.ndims, &step.nrows, &step.nrows, step.corner,
								&all->stride, step.tau, step.work, &step.nwork,
								&status);
		CKNN_ASSERT(status == 0);
		for (int i = first; i < first + step.nrows; i++)
			memset(all->rows + (size_t) i * all->stride, 0, sizeof(float) * first);
	}
}

void
cknn_blas_orthonormalize(float *rows, int nrows, int ndims)
{
	Reflectors all = {rows, nrows, ndims, ndims,
					  CKNN_ALLOC(float, WORK_FLOATS((size_t) nrows))};

	CKNN_ASSERT(nrows > 0 && nrows <= ndims);
	for (int first = 0; first < nrows; first += STEP_ROWS)
	{
		Step step = step_from(&all, first);
		int status;

		cknn_host_check_interrupts();
		cknn_openblas()->sgeqrf(&step.ndims, &step.nrows, step.corner, &ndims, step.tau,
								step.work, &step.nwork, &status);
		CKNN_ASSERT(status == 0);
		reflect_later_rows(&step, ndims, "T");
	}
	multiply_out(&all);
}

/* Replaces the matrix by a basis in which it is tridiagonal. */
static void
tridiagonalize(float *matrix, int n, double *diagonal, double *band)
{
	const int one = 1;
	float *tau = CKNN_ALLOC(float, WORK_FLOATS((size_t) n));
	float *w = tau + n;

	for (int i = 0; i < n - 1; i++)
	{
		float *v = matrix + (size_t) i * n + i + 1;
		int m = n - i - 1;

		cknn_host_check_interrupts();
		cknn_openblas()->slarfg(&m, v, v + 1, &one, &tau[i]);
		diagonal[i] = v[-1];
		band[i] = v[0];
		v[0] = 1;
		memset(w, 0, sizeof(float) * m);
		cknn_openblas()->ssymv(CblasColMajor, CblasLower, m, tau[i], v + n, n, v, 1, 1,
							   w, 1);
		cknn_openblas()->saxpy(m, -tau[i] / 2 * cknn_openblas()->sdot(m, w, 1, v, 1), v,
							   1, w, 1);
		cknn_openblas()->ssyr2(CblasColMajor, CblasLower, m, -1, v, 1, w, 1, v + n, n);
	}
	diagonal[n - 1] = matrix[(size_t) n * n - 1];
	band[n - 1] = 0;

	/* The reflectors leave the first dimension alone, so they belong one row down. */
	memmove(matrix + n, matrix, sizeof(float) * n * (n - 1));
	for (size_t i = 0; i < (size_t) n; i++)
		matrix[i] = matrix[i * n] = (float) (i == 0);
	if (n > 1)
		multiply_out(&(Reflectors){matrix + n + 1, n - 1, n - 1, n, tau});
}

/* One implicit QL step with Wilkinson's shift, which shrinks band[first] */
static void
sweep(float *basis, int n, double *diagonal, double *band, int first, int last)
{
	double gap = (diagonal[first + 1] - diagonal[first]) / (2 * band[first]);
	double pivot = diagonal[last] - diagonal[first] +
				   band[first] / (gap + copysign(hypot(gap, 1), gap));
	double sine = 1;
	double cosine = 1;
	double moved = 0;

	for (int i = last - 1; i >= first; i--)
	{
		double bulge = sine * band[i];
		double kept = cosine * band[i];
		double length = hypot(bulge, pivot);
		double below = diagonal[i + 1] - moved;
		double mixed;

		band[i + 1] = length;
		sine = length > 0 ? bulge / length : 0;
		cosine = length > 0 ? pivot / length : 1;
		mixed = (diagonal[i] - below) * sine + 2 * cosine * kept;
		moved = sine * mixed;
		diagonal[i + 1] = below + moved;
		pivot = cosine * mixed - kept;
		cknn_openblas()->srot(n, basis + (size_t) (i + 1) * n, 1,
							  basis + (size_t) i * n, 1, (float) cosine, (float) sine);
	}
	diagonal[first] -= moved;
	band[first] = pivot;
	band[last] = 0;
}

bool
cknn_blas_eigenvectors(float *matrix, int nrows)
{
	double *diagonal = CKNN_ALLOC(double, nrows);
	double *band = CKNN_ALLOC(double, nrows);
	int sweeps_left = SWEEPS_PER_EIGENVALUE * nrows;
	double negligible = 0;

	CKNN_ASSERT(nrows > 0);
	tridiagonalize(matrix, nrows, diagonal, band);
	for (int i = 0; i < nrows; i++)
		negligible =
			fmax(negligible, DBL_EPSILON * (fabs(diagonal[i]) + fabs(band[i])));

	for (int first = 0; first < nrows;)
	{
		int last = first;

		while (last < nrows - 1 && fabs(band[last]) > negligible)
			last++;
		cknn_host_check_interrupts();
		if (last == first)
			first++;
		else if (sweeps_left-- > 0)
			sweep(matrix, nrows, diagonal, band, first, last);
		else
			return false;
	}

	/* Sort by eigenvalue. */
	for (size_t i = 0; i < (size_t) nrows; i++)
	{
		size_t least = i;

		for (size_t j = i + 1; j < (size_t) nrows; j++)
			least = diagonal[j] < diagonal[least] ? j : least;
		diagonal[least] = diagonal[i];
		if (least != i)
			cknn_openblas()->sswap(nrows, matrix + i * nrows, 1, matrix + least * nrows,
								   1);
	}
	return true;
}
