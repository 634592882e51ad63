/*
 * fit.h
 *		What a model learns from its rows.
 *
 * These read the source, with the caller's privileges, and not the view, which may not
 * exist yet.  filter_sql may be NULL.
 */
#ifndef CKNN_FIT_H
#define CKNN_FIT_H

#include "model/model.h"

/* From the columns' types, or else the commonest length among a few rows, or else 0 */
extern int cknn_fit_input_dims(const CknnModel *model, const char *filter_sql);

extern void cknn_fit_scale(CknnModel *model, const char *filter_sql);
extern void cknn_fit_classes(CknnModel *model, const char *filter_sql);

/* The most dimensions that cknn_fit_projection() can learn from this many rows */
extern int cknn_fit_max_components(int input_dims, int64 nrows);

/* The model needs no target for this, and no id. */
extern CknnProjection *cknn_fit_projection(const CknnModel *model,
										   const char *filter_sql, int output_dims,
										   int64 seed);

#endif
