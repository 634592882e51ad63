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
	const CknnSplit *split; /* of the current run */
	List *trials;
} CknnChooser;

/* Returns the best model, learned from all of the split's visible rows. */
extern CknnModel *cknn_chooser_run(CknnChooser *chooser, const CknnSplit *split);

/* The options that the base must be without, since a chooser applies them */
extern const char *const cknn_projection_options[];

#endif
