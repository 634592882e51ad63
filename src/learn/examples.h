/*
 * examples.h
 *		A sample of labelled rows, from which a distance is learned.
 */
#ifndef CKNN_EXAMPLES_H
#define CKNN_EXAMPLES_H

#include <stdbool.h>

#include "kernel/ranges.h"

/* All but their features.  Each array has an entry for each row, in random order. */
typedef struct CknnExamples
{
	int nrows;

	int nclasses;	   /* 0 for regression */
	int *labels;	   /* from 0, or all 0 for regression */
	float *values;	   /* with mean 0 and variance 1, or all 1 for classification */
	bool seeks_median; /* errors count by their size, not by its square */

	float *votes;  /* at most 1; multiplies the row's vote as a neighbor */
	float *stakes; /* multiplies the row's loss as a query */

	/* A row's neighbors are in its scope and in other groups.  Neither is negative. */
	int *scopes;
	int *groups;

	/*
	 * For each comparison of match: the ranks that each row admits, and its own.  Those
	 * are negative if no row admits it.
	 */
	int nconditions;
	CknnRankRanges *conditions;
	int32_t *ranks;
} CknnExamples;

/* Numbers for each example, one row after another */
typedef struct CknnRows
{
	int ndims;
	float *values;
} CknnRows;

/* Hashed words, tags and values fall in so many buckets. */
#define CKNN_WORD_BUCKETS 16384

/* One of the few inputs that are not 0 */
typedef struct CknnNonzero
{
	int input;
	float value;
} CknnNonzero;

typedef struct CknnSparse
{
	int count;
	CknnNonzero *each;
} CknnSparse;

/* Where an example's entries are, among those of all */
typedef struct CknnSpan
{
	size_t first;
	size_t end;
} CknnSpan;

/* Positions of some of the examples */
typedef struct CknnSubset
{
	int count;
	int *rows;
} CknnSubset;

/* The length of the code that a category gives a value that it does not list */
#define CKNN_CODE_DIMS 16

/*
 * A code's first few elements tell it from any other, and a network reads only those.
 * If no example has a code, each counts as a little of some known value.  New values
 * then differ, by as much as their column matters.
 */
#define CKNN_SHORT_CODE_DIMS 4

/* The column that a feature comes from */
typedef struct CknnOrigin
{
	int column; /* from 0, and rising */
	int width;	/* of the column */
	bool is_category;
	int code; /* its place in such a code, from 1; or 0 */
} CknnOrigin;

static inline float *
cknn_rows_at(CknnRows rows, int row)
{
	return rows.values + (size_t) row * rows.ndims;
}

static inline CknnSubset
cknn_subset_first(CknnSubset subset, int most)
{
	return (CknnSubset){subset.count < most ? subset.count : most, subset.rows};
}

extern CknnSubset cknn_subset_all(const CknnExamples *examples);

/* A copy, in order of a number that each example has */
extern CknnSubset cknn_subset_sort(CknnSubset subset, const int *classes);

extern void cknn_rows_mean(CknnRows rows, CknnSubset subset, double *mean);
extern CknnRows cknn_rows_copy(CknnRows rows, CknnSubset subset);

/*
 * Subtracts each scope's mean from the subset's rows, which changes no Euclidean
 * distance within it, and scales them so that float4 can hold their products.  Returns
 * that factor.
 */
extern double cknn_rows_center(CknnRows rows, CknnSubset subset, const int *scopes);

/*
 * Removes the dimensions that are 0 in every row.  Returns the former position of each
 * that is left.
 */
extern int *cknn_rows_compact(CknnRows *rows, int nrows);

#endif
