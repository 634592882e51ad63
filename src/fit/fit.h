/*
 * fit.h
 *		Fitting what needs no search: class sizes, a scale, and principal components.
 *
 * These read the training rows with the caller's privileges.  The view need not exist.
 */
#ifndef CKNN_FIT_H
#define CKNN_FIT_H

#include "model/model.h"

extern void cknn_fit_reject_empty(const char *what);
extern void cknn_fit_classes(CknnModel *model);
extern void cknn_fit_scale(CknnModel *model);

/* Repeats a column's multiplier for each of its features, if they were given so. */
extern void cknn_fit_multipliers(CknnModel *model);

extern CknnProjection *cknn_matrix_of_zeros(int nrows, int ncolumns);
extern bool cknn_matrix_is_finite(const CknnProjection *matrix);

/* The most dimensions that cknn_fit_projection() can learn from this many rows */
extern int cknn_fit_max_components(int input_dims, int64 nrows);

/* The model needs no target for this, and no id. */
extern CknnProjection *cknn_fit_projection(const CknnModel *model, int output_dims,
										   int64 seed);

#endif
