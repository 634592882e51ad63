/*
 * trial.h
 *		Trying variants of a model, on rows that they did not learn from.
 *
 * A variant is the model with some scale, metric and projection.  A trial never sees
 * the held-out buckets, which are kept for the final score.  It cuts a sample of the
 * others into folds, and predicts each fold by a distance that was learned from the
 * rest.  On a large table, it predicts only one fold.
 */
#ifndef CKNN_TRIAL_H
#define CKNN_TRIAL_H

#include "fit/split.h"

typedef struct CknnTrial
{
	/* Its variant is yet to learn, so a learned scale is still the standard one. */
	CknnOutcome outcome;

	int effort; /* of those that its method has */

	/* If the temperature is to be fitted, this has a multiple of the spread. */
	CknnGridPoint vote;

	/* If it embeds words: any network of the other columns, and its weight */
	const struct CknnTrial *partner;
	double partner_weight;
} CknnTrial;

/*
 * Returns a CknnTrial for each of a list of CknnModel, with its best effort and vote,
 * or NULL for one that did not converge.  Long efforts are spared a variant that scores
 * far worse without them than another, or than the rival, which may be NULL.
 */
extern List *cknn_trials_run(const CknnSplit *split, const List *variants,
							 const CknnTrial *rival);

/* The best of such a list, or the first of equals.  It is an error if all are NULL. */
extern CknnTrial *cknn_trial_best(const List *trials);

/* Whether its score is within a standard error of the best's */
extern bool cknn_trial_nearly_ties(const CknnTrial *trial, const CknnTrial *best);

/* Returns the variant, learned from all the sample, with the trial's vote. */
extern CknnModel *cknn_trial_finish(const CknnSplit *split, const CknnTrial *trial);

/*
 * Learns the options that a model was given and that need its targets.  redo is what
 * cknn_model_configure() returned.
 */
extern void cknn_learn(CknnModel *model, int redo);

#endif
