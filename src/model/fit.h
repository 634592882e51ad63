/*
 * fit.h
 *		What a model learns from its rows.
 *
 * These read the training rows with the caller's privileges.  The view need not exist.
 */
#ifndef CKNN_FIT_H
#define CKNN_FIT_H

#include "model/model.h"

/* From the columns' types, or else the commonest length among a few rows, or else 0 */
extern int cknn_fit_input_dims(const CknnModel *model);

extern void cknn_fit_scale(CknnModel *model);
extern void cknn_fit_classes(CknnModel *model);

/* The most dimensions that cknn_fit_projection() can learn from this many rows */
extern int cknn_fit_max_components(int input_dims, int64 nrows);

/* The model needs no target for this, and no id. */
extern CknnProjection *cknn_fit_projection(const CknnModel *model, int output_dims,
										   int64 seed);

#endif
