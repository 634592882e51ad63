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
	/* Configured with the options that were given, but for cknn_projection_options */
	const CknnModel *base;
	const CknnOptions *given;
	int64 nrows;

	/* private */
	List *variants;
} CknnChooser;

/* Returns the best model, chosen and learned without the held-out buckets. */
extern CknnModel *cknn_chooser_run(CknnChooser *chooser, const CknnBuckets *buckets,
								   const Bitmapset *held_out);

/* The options that the base must be without, since a chooser applies them */
extern const char *const cknn_projection_options[];

#endif
