/*
 * examples.h
 *		A sample of labelled rows, from which a distance is learned.
 */
#ifndef CKNN_EXAMPLES_H
#define CKNN_EXAMPLES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Every array has an entry for each row.  The rows are in random order. */
typedef struct CknnExamples
{
	int nrows;
	int ndims;
	float *rows;

	int nclasses;	   /* 0 for regression */
	int *labels;	   /* from 0, for classification */
	float *values;	   /* with mean 0 and variance 1, for regression */
	bool seeks_median; /* errors count by their size, not by its square */

	float *votes;  /* at most 1; multiplies the row's vote as a neighbor */
	float *stakes; /* multiplies the row's loss as a query */

	/* A row's neighbors are in its scope and in other groups.  Both count from 0. */
	int *scopes;
	int *groups;

	/* Any further condition on neighbors, or NULL */
	bool (*matches)(int query, int row, void *arg);
	void *arg;

	bool has_conditions; /* if false, a row admits every row but itself */

	uint64_t seed;
} CknnExamples;

/* Positions of some of the rows */
typedef struct CknnSubset
{
	int count;
	int *rows;
} CknnSubset;

static inline float *
cknn_examples_row(const CknnExamples *examples, int row)
{
	return examples->rows + (size_t) row * examples->ndims;
}

static inline bool
cknn_examples_admit(const CknnExamples *examples, int query, int row)
{
	return examples->scopes[query] == examples->scopes[row] &&
		   examples->groups[query] != examples->groups[row] &&
		   (examples->matches == NULL || examples->matches(query, row, examples->arg));
}

extern CknnSubset cknn_examples_all(const CknnExamples *examples);

/*
 * Subtracts each scope's mean, which changes no Euclidean distance within it, and then
 * scales the rows so that float4 can hold their products.  Returns that factor.
 */
extern double cknn_examples_center(CknnExamples *examples);

/*
 * Removes the dimensions that are 0 in every row.  Returns the former position of each
 * that is left.
 */
extern int *cknn_examples_compact(CknnExamples *examples);

/*
 * Replaces each row by its products with the count rows of a basis.  count is at most
 * the number of dimensions.
 */
extern void cknn_examples_reduce(CknnExamples *examples, const float *basis, int count);

/*
 * Whitening is a change of coordinates that makes the covariance within classes the
 * identity.
 *
 * Returns the lower triangle L, such that L times its transpose is the covariance of
 * the subset's rows about the means of their classes, shrunk toward a multiple of the
 * identity.  A regression's classes are bins of its target.  Returns NULL if the
 * shrinkage is too little to outweigh rounding.
 */
extern float *cknn_whitening_fit(const CknnExamples *examples, CknnSubset subset,
								 float shrinkage);

/* Replaces each row x by the inverse of L times x, or with undo, by L times x. */
extern void cknn_whitening_apply(CknnExamples *examples, const float *triangle,
								 bool undo);

#endif
