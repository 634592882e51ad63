/*
 * fit.h
 *		What a model learns from its rows.
 *
 * These read the training rows with the caller's privileges.  The view need not exist.
 */
#ifndef CKNN_FIT_H
#define CKNN_FIT_H

#include "model/model.h"

/* encode.c */

/* Whether its type or the options make the column a category, whatever it holds */
extern bool cknn_model_declares_category(const CknnModel *model,
										 const CknnColumn *column);

/*
 * Gives each feature the categories or the means that its values and the options
 * call for.  "old" is the model as it was before its options were given.
 */
extern void cknn_model_encode(CknnModel *model, const CknnModel *old);

/* Puts different categories at distance 1 under the model's metric. */
extern void cknn_model_set_category_heights(CknnModel *model);

/* fit_columns.c: the lists are of some of the model's features */

/*
 * Those of these text columns that hold no numbers.  One that holds both is an
 * error.
 */
extern List *cknn_fit_wordy_columns(const CknnModel *model, const List *features);

extern void cknn_fit_means(const CknnModel *model, const List *features);

/* The numbers that each feature column gives; 0 where no row says */
extern int *cknn_fit_widths(const CknnModel *model);

/* fit_categories.c */
extern CknnCategories *cknn_fit_categories(const CknnModel *model,
										   const CknnColumn *column);

/* fit_scale.c */

/* From the columns' types, or else the commonest length among a few rows, or else 0 */
extern int cknn_fit_input_dims(const CknnModel *model);

extern void cknn_fit_scale(CknnModel *model);

/* Repeats a column's multiplier for each of its features, if they were given so. */
extern void cknn_fit_multipliers(CknnModel *model);

/* fit.c */

extern void cknn_fit_reject_empty(const char *what);
extern void cknn_fit_classes(CknnModel *model);

/* The most dimensions that cknn_fit_projection() can learn from this many rows */
extern int cknn_fit_max_components(int input_dims, int64 nrows);

/* The model needs no target for this, and no id. */
extern CknnProjection *cknn_fit_projection(const CknnModel *model, int output_dims,
										   int64 seed);

#endif
