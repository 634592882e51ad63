/*
 * pca.c
 *		The principal components of a sample.
 *
 * This is randomized subspace iteration (Halko, Martinsson and Tropp, 2011): a random
 * basis is multiplied by the rows' scatter matrix until it spans the leading
 * components.  That matrix is never formed, so 20,000 features need no more memory than
 * the sample does.
 */
#include "learn/pca.h"

#include <math.h>

#include "kernel/host.h"
#include "learn/matrix.h"

/* A basis wider than the answer converges sooner. */
#define SPARE_DIRECTIONS(ncomponents) (16 + (ncomponents) / 4)

#define TILE_ROWS 256

/* Centers the rows, and scales them so that float4 holds their products. */
static void
center_rows(const CknnSpace *space, float *rows, int nrows)
{
	size_t ndims = space->ndims;
	float *end = rows + nrows * ndims;
	double *mean = CKNN_ALLOC_ZERO(double, ndims);
	double spread = 0;
	double factor;

	for (const float *row = rows; row < end; row += ndims)
	{
		spread = fmax(spread, space->kernel.routines->linf(row, rows, ndims));
		for (size_t j = 0; j < ndims; j++)
			mean[j] += row[j];
	}
	for (size_t j = 0; j < ndims; j++)
		mean[j] /= nrows;
	factor = spread > 0 ? 1 / spread : 0;
	for (float *row = rows; row < end; row += ndims)
		for (size_t j = 0; j < ndims; j++)
			row[j] = (float) ((row[j] - mean[j]) * factor);
}

bool
cknn_principal_directions(const float *rows, int nrows, int ndims, int count,
						  int niterations, float *directions)
{
	int width = CKNN_MIN(count + SPARE_DIRECTIONS(count), ndims);
	size_t nentries = (size_t) width * ndims;
	CknnRecipe start = {.method = CKNN_METHOD_SPARSE,
						.density = 1,
						.input_dims = width,
						.output_dims = ndims};
	float *basis = CKNN_ALLOC(float, nentries);
	float *image = CKNN_ALLOC(float, nentries);
	float *dots = CKNN_ALLOC(float, (size_t) CKNN_MAX(width, TILE_ROWS) * width);

	CKNN_ASSERT(count > 0 && count <= ndims);
	cknn_matrix_generate(&start, image);
	for (int i = 0; i < niterations; i++)
	{
		memcpy(basis, image, sizeof(float) * nentries);
		cknn_blas_orthonormalize(basis, width, ndims);

		/* image = basis * the rows' scatter matrix */
		memset(image, 0, sizeof(float) * nentries);
		for (int first = 0; first < nrows; first += TILE_ROWS)
		{
			const float *tile = rows + (size_t) first * ndims;
			int ntaken = CKNN_MIN(TILE_ROWS, nrows - first);

			cknn_host_check_interrupts();
			cknn_blas_dots(basis, width, tile, ntaken, ndims, dots);
			cknn_blas_combine(dots, width, tile, ntaken, ndims, image);
		}
	}

	/* Within the basis, the scatter matrix is small enough to solve outright. */
	for (size_t first = 0; first < (size_t) width; first += TILE_ROWS)
	{
		cknn_host_check_interrupts();
		cknn_blas_dots(basis + first * ndims, CKNN_MIN(TILE_ROWS, width - (int) first),
					   image, width, ndims, dots + first * width);
	}
	if (!cknn_blas_eigenvectors(dots, width))
		return false;
	memset(image, 0, sizeof(float) * nentries);
	for (size_t first = 0; first < (size_t) width; first += TILE_ROWS)
	{
		cknn_host_check_interrupts();
		cknn_blas_combine(dots + first * width,
						  CKNN_MIN(TILE_ROWS, width - (int) first), basis, width, ndims,
						  image + first * ndims);
	}
	for (int i = 0; i < count; i++)
		memcpy(directions + (size_t) i * ndims,
			   image + (size_t) (width - 1 - i) * ndims, sizeof(float) * ndims);
	return true;
}

bool
cknn_pca(const CknnSpace *space, float *rows, int nrows, int ncomponents, float *matrix)
{
	size_t ndims = space->ndims;
	float *directions = cknn_host_alloc(ncomponents, sizeof(float) * ndims);

	/* To preserve angles, the rows are normalized and not centered. */
	if (space->metric == CKNN_METRIC_COSINE)
		for (size_t i = 0; i < nrows * ndims; i += ndims)
			cknn_point(space, rows + i, rows + i);
	else
		center_rows(space, rows, nrows);

	if (!cknn_principal_directions(rows, nrows, space->ndims, ncomponents,
								   CKNN_PCA_ITERATIONS, directions))
		return false;

	/* A component's sign is arbitrary, so make its largest entry positive. */
	for (int i = 0; i < ncomponents; i++)
	{
		const float *component = directions + i * ndims;
		float largest = 0;

		for (size_t j = 0; j < ndims; j++)
			largest = fabsf(component[j]) > fabsf(largest) ? component[j] : largest;
		for (size_t j = 0; j < ndims; j++)
			matrix[j * ncomponents + i] = largest < 0 ? -component[j] : component[j];
	}
	return true;
}
