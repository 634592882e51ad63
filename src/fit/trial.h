/*
 * trial.h
 *		Finding a variant's best vote, on rows that it did not learn from.
 *
 * A variant is the model with some scale, metric and projection.  A trial never sees
 * the held-out buckets, which are kept for the final score.  It cuts the other buckets
 * into folds, and predicts each fold by a distance that was learned from the rest.  On
 * a large table, it predicts only one fold.
 */
#ifndef CKNN_TRIAL_H
#define CKNN_TRIAL_H

#include "fit/buckets.h"
#include "fit/sample.h"

/* How rows are divided */
typedef struct CknnSplit
{
	const CknnBuckets *buckets;
	Bitmapset *held_out;
	Bitmapset *visible; /* all the other buckets */
	List *folds;		/* sets of those, each to be predicted in turn */
} CknnSplit;

/* Which of a model's own settings a trial may replace */
typedef struct CknnFreedom
{
	bool of_k;
	bool of_weighting;
} CknnFreedom;

typedef struct CknnTrial
{
	/* Configured, but yet to learn, so a learned scale is still the standard one */
	const CknnModel *variant;

	CknnGridPoint vote;

	/* The vote's temperature, if any, is a multiple of measure_spread()'s result. */
	bool has_multiple;
} CknnTrial;

extern CknnSplit cknn_split_make(const CknnBuckets *buckets, Bitmapset *held_out);

/* A seeded sample of the rows in these buckets, to be predicted by leave-one-out */
extern CknnQueries cknn_split_sample(const CknnModel *model, const Bitmapset *set,
									 int max_rows);

extern CknnTrial *cknn_trial_run(const CknnModel *variant, const CknnSplit *split,
								 CknnFreedom freedom);

/* Of a list of CknnTrial.  The earlier of equals wins. */
extern CknnTrial *cknn_trial_best(const List *trials);

/* Whether its score is within a standard error of the best's */
extern bool cknn_trial_nearly_ties(const CknnTrial *trial, const CknnTrial *best);

/* Gives the trial's vote to a model that has learned the same variant's distance. */
extern void cknn_trial_apply(const CknnTrial *trial, const CknnSplit *split,
							 CknnModel *model);

/*
 * Learns the options that a model was given and that need its targets.  redo is what
 * cknn_model_configure() returned.
 */
extern void cknn_learn(CknnModel *model, int redo);

#endif
