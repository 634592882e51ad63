/*
 * examples.c
 *		Preparing a sample of labelled rows for learning.
 *
 * Whitening is the first half of linear discriminant analysis.  Shrinking the
 * covariance keeps directions in which the sample hardly varies from being blown up.
 */
#include "learn/examples.h"

#include <math.h>

#include "kernel/kernel.h"

#define TILE_ROWS 256

/* Limits the rows' scale factor, as a learned matrix times it must fit float4. */
#define MAX_FACTOR 1e30

#define MAX_BINS 16
#define MIN_BIN_ROWS 10

/* The rows have unit scale, so a variance below this is rounding. */
#define LEAST_VARIANCE 1e-14

/* A cell is the rows of one class in one scope. */
typedef struct Cells
{
	const CknnExamples *examples;
	const int *classes;
	int ndeviations; /* in the tile */
	float *tile;
	float *scatter;
} Cells;

CknnSubset
cknn_examples_all(const CknnExamples *examples)
{
	CknnSubset all = {examples->nrows, CKNN_ALLOC(int, examples->nrows)};

	for (int i = 0; i < all.count; i++)
		all.rows[i] = i;
	return all;
}

static int
by_scope(const void *left, const void *right, void *arg)
{
	const int *scopes = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;

	return scopes[a] != scopes[b] ? scopes[a] - scopes[b] : a - b;
}

static void
find_mean(const CknnExamples *examples, const int *rows, int count, double *mean)
{
	size_t ndims = examples->ndims;

	memset(mean, 0, sizeof(double) * ndims);
	for (int i = 0; i < count; i++)
	{
		const float *row = cknn_examples_row(examples, rows[i]);

		for (size_t j = 0; j < ndims; j++)
			mean[j] += row[j];
	}
	for (size_t j = 0; j < ndims; j++)
		mean[j] /= count;
}

double
cknn_examples_center(CknnExamples *examples)
{
	const int *scopes = examples->scopes;
	int *order = cknn_examples_all(examples).rows;
	double *mean = CKNN_ALLOC(double, examples->ndims);
	double largest = 0;
	double factor;

	cknn_host_sort(order, examples->nrows, sizeof(int), by_scope, examples->scopes);
	for (int first = 0, end = 0; first < examples->nrows; first = end)
	{
		while (end < examples->nrows && scopes[order[end]] == scopes[order[first]])
			end++;
		find_mean(examples, order + first, end - first, mean);

		/* The differences are halved, so that they fit float4. */
		for (int i = first; i < end; i++)
		{
			float *row = cknn_examples_row(examples, order[i]);

			cknn_host_check_interrupts();
			for (int j = 0; j < examples->ndims; j++)
			{
				row[j] = (float) ((row[j] - mean[j]) / 2);
				largest = CKNN_MAX(largest, fabsf(row[j]));
			}
		}
	}
	factor = largest > 0 ? fmin(1 / largest, MAX_FACTOR) : 1;
	for (size_t i = 0; i < (size_t) examples->nrows * examples->ndims; i++)
		examples->rows[i] = (float) (examples->rows[i] * factor);
	return factor / 2;
}

int *
cknn_examples_compact(CknnExamples *examples)
{
	bool *is_used = CKNN_ALLOC_ZERO(bool, examples->ndims);
	int *kept = CKNN_ALLOC(int, examples->ndims);
	float *next = examples->rows;
	int nkept = 0;

	for (int i = 0; i < examples->nrows; i++)
	{
		const float *row = cknn_examples_row(examples, i);

		for (int j = 0; j < examples->ndims; j++)
			is_used[j] |= row[j] != 0;
	}
	for (int j = 0; j < examples->ndims; j++)
		if (is_used[j])
			kept[nkept++] = j;
	for (int i = 0; i < examples->nrows && nkept < examples->ndims; i++)
	{
		const float *row = cknn_examples_row(examples, i);

		for (int j = 0; j < nkept; j++)
			*next++ = row[kept[j]];
	}
	examples->ndims = nkept;
	return kept;
}

void
cknn_examples_reduce(CknnExamples *examples, const float *basis, int count)
{
	float *tile = cknn_host_alloc(TILE_ROWS, sizeof(float) * count);

	CKNN_ASSERT(count <= examples->ndims);
	for (int first = 0; first < examples->nrows; first += TILE_ROWS)
	{
		int nrows = CKNN_MIN(TILE_ROWS, examples->nrows - first);

		cknn_host_check_interrupts();
		cknn_blas_dots(cknn_examples_row(examples, first), nrows, basis, count,
					   examples->ndims, tile);
		memcpy(examples->rows + (size_t) first * count, tile,
			   sizeof(float) * nrows * count);
	}
	examples->ndims = count;
}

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

				   .scatter = CKNN_ALLOC_ZERO(float, ndims *ndims)};
	double *mean = CKNN_ALLOC(double, ndims);
	double variance = 0;

	CKNN_ASSERT(subset.count > 0);
	cknn_host_sort(order.rows, order.count, sizeof(int), by_cell, &cells);
	for (int first = 0, end = 0; first < order.count; first = end)
	{
		while (end < order.count &&
			   compare_cells(&cells, order.rows[first], order.rows[end]) == 0)
			end++;
		find_mean(examples, order.rows + first, end - first, mean);
		for (int i = first; i < end; i++)
		{
			const float *row = cknn_examples_row(examples, order.rows[i]);
			float *deviation = cells.tile + cells.ndeviations++ * ndims;

			for (size_t j = 0; j < ndims; j++)
				deviation[j] = (float) (row[j] - mean[j]);
			if (cells.ndeviations == TILE_ROWS)
				flush(&cells);
		}
	}
	flush(&cells);

	for (size_t j = 0; j < ndims; j++)
		variance +=
			cells.scatter[j * ndims + j] / ((double) order.count * (double) ndims);
	for (size_t i = 0; i < ndims * ndims; i++)
		cells.scatter[i] *= (1 - shrinkage) / (float) order.count;
	for (size_t j = 0; j < ndims; j++)
		cells.scatter[j * ndims + j] +=
			variance > LEAST_VARIANCE ? (float) (shrinkage * variance) : 1;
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
