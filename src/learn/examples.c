/*
 * examples.c
 *		Preparing the numbers of a sample for learning.
 */
#include "learn/examples.h"

#include <math.h>

#include "kernel/host.h"

/* Limits the rows' scale factor, as a learned matrix times it must fit float4. */
#define MAX_FACTOR 1e30

CknnSubset
cknn_subset_all(const CknnExamples *examples)
{
	CknnSubset all = {examples->nrows, CKNN_ALLOC(int, examples->nrows)};

	for (int i = 0; i < all.count; i++)
		all.rows[i] = i;
	return all;
}

static int
by_class(const void *left, const void *right, void *arg)
{
	const int *classes = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;

	return classes[a] != classes[b] ? classes[a] - classes[b] : a - b;
}

CknnSubset
cknn_subset_sort(CknnSubset subset, const int *classes)
{
	subset.rows =
		memcpy(CKNN_ALLOC(int, subset.count), subset.rows, sizeof(int) * subset.count);
	cknn_host_sort(subset.rows, subset.count, sizeof(int), by_class, (void *) classes);
	return subset;
}

void
cknn_rows_mean(CknnRows rows, CknnSubset subset, double *mean)
{
	memset(mean, 0, sizeof(double) * rows.ndims);
	for (int i = 0; i < subset.count; i++)
	{
		const float *row = cknn_rows_at(rows, subset.rows[i]);

		for (int j = 0; j < rows.ndims; j++)
			mean[j] += row[j];
	}
	for (int j = 0; j < rows.ndims; j++)
		mean[j] /= subset.count;
}

CknnRows
cknn_rows_copy(CknnRows rows, CknnSubset subset)
{
	size_t nbytes = sizeof(float) * rows.ndims;
	CknnRows copy = {rows.ndims, cknn_host_alloc(subset.count, nbytes)};

	for (int i = 0; i < subset.count; i++)
		memcpy(cknn_rows_at(copy, i), cknn_rows_at(rows, subset.rows[i]), nbytes);
	return copy;
}

double
cknn_rows_center(CknnRows rows, CknnSubset subset, const int *scopes)
{
	const int *order = cknn_subset_sort(subset, scopes).rows;
	double *mean = CKNN_ALLOC(double, rows.ndims);
	float largest = 0;
	double factor;

	for (int first = 0, end = 0; first < subset.count; first = end)
	{
		while (end < subset.count && scopes[order[end]] == scopes[order[first]])
			end++;
		cknn_rows_mean(rows, (CknnSubset){end - first, (int *) order + first}, mean);

		/* The differences are halved, so that they fit float4. */
		for (int i = first; i < end; i++)
		{
			float *row = cknn_rows_at(rows, order[i]);

			cknn_host_check_interrupts();
			for (int j = 0; j < rows.ndims; j++)
			{
				row[j] = (float) ((row[j] - mean[j]) / 2);
				largest = CKNN_MAX(largest, fabsf(row[j]));
			}
		}
	}
	factor = largest > 0 ? fmin(1.0 / largest, MAX_FACTOR) : 1;
	for (int i = 0; i < subset.count; i++)
	{
		float *row = cknn_rows_at(rows, order[i]);

		for (int j = 0; j < rows.ndims; j++)
			row[j] = (float) (row[j] * factor);
	}
	return factor / 2;
}

int *
cknn_rows_compact(CknnRows *rows, int nrows)
{
	bool *is_used = CKNN_ALLOC_ZERO(bool, rows->ndims);
	int *kept = CKNN_ALLOC(int, rows->ndims);
	float *next = rows->values;
	int nkept = 0;

	for (int i = 0; i < nrows; i++)
	{
		const float *row = cknn_rows_at(*rows, i);

		for (int j = 0; j < rows->ndims; j++)
			is_used[j] |= row[j] != 0;
	}
	for (int j = 0; j < rows->ndims; j++)
		if (is_used[j])
			kept[nkept++] = j;
	for (int i = 0; i < nrows && nkept < rows->ndims; i++)
	{
		const float *row = cknn_rows_at(*rows, i);

		for (int j = 0; j < nkept; j++)
			*next++ = row[kept[j]];
	}
	rows->ndims = nkept;
	return kept;
}
