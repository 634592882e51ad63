/*
 * examples.c
 *		Preparing a sample of labelled rows for learning.
 */
#include "learn/examples.h"

#include <math.h>

#include "kernel/host.h"
#include "kernel/kernel.h"

#define TILE_ROWS 256

/* Limits the rows' scale factor, as a learned matrix times it must fit float4. */
#define MAX_FACTOR 1e30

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

/*
 * Subtracts the rows' mean, and halves the differences so that they fit float4.
 * Returns the largest magnitude among the results.
 */
static double
center_halved(CknnExamples *examples, const int *rows, int count, double *mean)
{
	double largest = 0;

	memset(mean, 0, sizeof(double) * examples->ndims);
	for (int i = 0; i < count; i++)
	{
		const float *row = cknn_examples_row(examples, rows[i]);

		for (int j = 0; j < examples->ndims; j++)
			mean[j] += row[j];
	}
	for (int j = 0; j < examples->ndims; j++)
		mean[j] /= count;
	for (int i = 0; i < count; i++)
	{
		float *row = cknn_examples_row(examples, rows[i]);

		cknn_host_check_interrupts();
		for (int j = 0; j < examples->ndims; j++)
		{
			row[j] = (float) ((row[j] - mean[j]) / 2);
			largest = CKNN_MAX(largest, fabsf(row[j]));
		}
	}
	return largest;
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
		largest =
			fmax(largest, center_halved(examples, order + first, end - first, mean));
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
