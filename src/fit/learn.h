/*
 * learn.h
 *		Learning the options that a model was given and that need its targets.
 */
#ifndef CKNN_LEARN_H
#define CKNN_LEARN_H

#include "fit/buckets.h"

/* redo is what cknn_model_configure() returned. */
extern void cknn_learn(CknnModel *model, int redo);

/*
 * Cuts all the buckets into a list of sets, and holds out the first, unless the model
 * has held-out buckets already.  "what" names the thing being fitted, for errors.
 */
extern List *cknn_hold_out(CknnModel *model, const CknnBuckets *buckets,
						   const char *what);

#endif
