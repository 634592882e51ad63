/*
 * load.h
 *		Reading a sample of a model's rows as examples to learn from.
 */
#ifndef CKNN_LOAD_H
#define CKNN_LOAD_H

#include "core/examples.h"
#include "model/model.h"

/*
 * The rows have been through the transform, which has no projection.  The model has
 * about nrows, and at least one.
 */
extern CknnExamples *cknn_examples_load(const CknnModel *model,
										const CknnTransform *transform, int64 nrows,
										int max_rows, int64 seed);

#endif
