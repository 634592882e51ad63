/*
 * load.h
 *		Reading a sample of a model's rows as examples to learn from.
 */
#ifndef CKNN_LOAD_H
#define CKNN_LOAD_H

#include "learn/examples.h"
#include "model/model.h"

/*
 * Loads at most max_rows rows, through the transform, which must have no projection.
 * nrows is about how many the model has, and must be at least 1.
 */
extern CknnExamples *cknn_examples_load(const CknnModel *model,
										const CknnTransform *transform, int64 nrows,
										int max_rows, int64 seed);

#endif
