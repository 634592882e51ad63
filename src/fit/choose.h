/*
 * choose.h
 *		Choosing a model's scale, metric, projection and vote.
 */
#ifndef CKNN_CHOOSE_H
#define CKNN_CHOOSE_H

#include "fit/trial.h"
#include "model/options.h"

typedef struct CknnChooser
{
	/* Configured with the options given, but for dims, method, seed and candidates */
	const CknnModel *base;
	const CknnOptions *given;
	int64 nrows;

	/* private */
	List *variants;
} CknnChooser;

/* Returns the best model, chosen and learned without the held-out buckets. */
extern CknnModel *cknn_chooser_run(CknnChooser *chooser, const CknnBuckets *buckets,
								   const Bitmapset *held_out);

#endif
