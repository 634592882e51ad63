/*
 * whiten.c
 *		A change of coordinates that makes the covariance within classes the identity.
 *
 * This is the first half of linear discriminant analysis.  Shrinking the covariance
 * keeps directions in which the sample hardly varies from being blown up.
 */
#include "learn/whiten.h"

#include "kernel/host.h"
#include "kernel/kernel.h"

#define TILE_ROWS 256

#define MAX_BINS 16
#define MIN_BIN_ROWS 10

/* A cell is the rows of one class in one scope. */
typedef struct Cells
{
	const CknnExamples *examples;
	const int *classes;
	int ndeviations; /* in the tile */
	float *tile;
	double *mean;
	float *scatter;
} Cells;

static int
by_value(const void *left, const void *right, void *arg)
{
	const float *values = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;

	return values[a] != values[b] ? (values[a] > values[b] ? 1 : -1) : a - b;
}

/* Bins have equally many rows, but equal values stay together. */
static int *
bin_values(const CknnExamples *examples, CknnSubset order)
{
	int nbins = CKNN_MAX(CKNN_MIN(order.count / MIN_BIN_ROWS, MAX_BINS), 2);
	int *bins = CKNN_ALLOC(int, examples->nrows);
	const int *rows = order.rows;

	cknn_host_sort(order.rows, order.count, sizeof(int), by_value, examples->values);
	for (int i = 0; i < order.count; i++)
		bins[rows[i]] =
			i > 0 && examples->values[rows[i]] == examples->values[rows[i - 1]]
				? bins[rows[i - 1]]
				: (int) ((int64_t) i * nbins / order.count);
	return bins;
}

static int
compare_cells(const Cells *cells, int a, int b)
{
	const int *scopes = cells->examples->scopes;

	return scopes[a] != scopes[b] ? scopes[a] - scopes[b]
								  : cells->classes[a] - cells->classes[b];
}

static int
by_cell(const void *left, const void *right, void *cells)
{
	int a = *(const int *) left;
	int b = *(const int *) right;
	int order = compare_cells(cells, a, b);

	return order != 0 ? order : a - b;
}

static void
flush(Cells *cells)
{
	int ndims = cells->examples->ndims;

	cknn_host_check_interrupts();
	if (cells->ndeviations > 0)
		cknn_blas_outer(cells->tile, ndims, cells->tile, ndims, cells->ndeviations,
						cells->scatter);
	cells->ndeviations = 0;
}

static void
add_cell(Cells *cells, const int *rows, int count)
{
	size_t ndims = cells->examples->ndims;

	memset(cells->mean, 0, sizeof(double) * ndims);
	for (int i = 0; i < count; i++)
	{
		const float *row = cknn_examples_row(cells->examples, rows[i]);

		for (size_t j = 0; j < ndims; j++)
			cells->mean[j] += row[j];
	}
	for (size_t j = 0; j < ndims; j++)
		cells->mean[j] /= count;
	for (int i = 0; i < count; i++)
	{
		const float *row = cknn_examples_row(cells->examples, rows[i]);
		float *deviation = cells->tile + cells->ndeviations++ * ndims;

		for (size_t j = 0; j < ndims; j++)
			deviation[j] = (float) (row[j] - cells->mean[j]);
		if (cells->ndeviations == TILE_ROWS)
			flush(cells);
	}
}

/* The rows have unit scale, so a variance below this is rounding. */
static void
shrink(float *scatter, size_t ndims, int nrows, float shrinkage)
{
	const double least_variance = 1e-14;
	double variance = 0;

	for (size_t j = 0; j < ndims; j++)
		variance += scatter[j * ndims + j] / ((double) nrows * (double) ndims);
	for (size_t i = 0; i < ndims * ndims; i++)
		scatter[i] *= (1 - shrinkage) / (float) nrows;
	for (size_t j = 0; j < ndims; j++)
		scatter[j * ndims + j] +=
			variance > least_variance ? (float) (shrinkage * variance) : 1;
}

float *
cknn_whitening_fit(const CknnExamples *examples, CknnSubset subset, float shrinkage)
{
	size_t ndims = examples->ndims;
	CknnSubset order = {subset.count, memcpy(CKNN_ALLOC(int, subset.count), subset.rows,
											 sizeof(int) * subset.count)};
	Cells cells = {examples,
				   examples->nclasses > 0 ? examples->labels
										  : bin_values(examples, order),
				   .tile = cknn_host_alloc(TILE_ROWS, sizeof(float) * ndims),
				   .mean = CKNN_ALLOC(double, ndims),
				   .scatter = CKNN_ALLOC_ZERO(float, ndims *ndims)};

	CKNN_ASSERT(subset.count > 0);
	cknn_host_sort(order.rows, order.count, sizeof(int), by_cell, &cells);
	for (int first = 0, end = 0; first < order.count; first = end)
	{
		while (end < order.count &&
			   compare_cells(&cells, order.rows[first], order.rows[end]) == 0)
			end++;
		add_cell(&cells, order.rows + first, end - first);
	}
	flush(&cells);
	shrink(cells.scatter, ndims, order.count, shrinkage);
	return cknn_blas_cholesky(cells.scatter, examples->ndims) ? cells.scatter : NULL;
}

void
cknn_whitening_apply(CknnExamples *examples, const float *triangle, bool undo)
{
	for (int first = 0; first < examples->nrows; first += TILE_ROWS)
	{
		cknn_host_check_interrupts();
		cknn_blas_triangular(undo ? CKNN_TRIANGLE : CKNN_TRIANGLE_INVERSE, triangle,
							 examples->ndims, cknn_examples_row(examples, first),
							 CKNN_MIN(TILE_ROWS, examples->nrows - first));
	}
}
