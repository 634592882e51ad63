/*
 * pca.h
 *		The principal components of a sample.
 */
#ifndef CKNN_PCA_H
#define CKNN_PCA_H

#include "kernel/metric.h"

/* Enough rows and iterations for directions that will be stored in a model */
#define CKNN_PCA_ROWS 10000
#define CKNN_PCA_ITERATIONS 5

/*
 * Finds the directions that best preserve the metric's distances between rows, and
 * lays them out as cknn_matrix_generate() does, the most important first.  They are
 * orthonormal, and there can be as many as rows or dimensions.
 *
 * Overwrites the rows.  Returns false if LAPACK did not converge.
 */
extern bool cknn_pca(const CknnSpace *space, float *rows, int nrows, int ncomponents,
					 float *matrix);

/*
 * Like cknn_pca(), but it neither centers nor changes the rows, which must be of about
 * unit scale.  The directions lie one after another.
 */
extern bool cknn_principal_directions(const float *rows, int nrows, int ndims,
									  int count, int niterations, float *directions);

#endif
