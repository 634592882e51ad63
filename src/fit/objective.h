/*
 * objective.h
 *		What tuning seeks, and what a guess would score.
 */
#ifndef CKNN_OBJECTIVE_H
#define CKNN_OBJECTIVE_H

#include "fit/buckets.h"
#include "fit/score.h"

/* Statistics of the targets alone, from which baseline scores follow */
typedef struct CknnTargets
{
	double nclasses;
	double commonest_share;
	double entropy;
	double impurity;	   /* the chance that two rows differ */
	double mean_deviation; /* absolute, from the mean */
} CknnTargets;

typedef struct CknnObjective
{
	CknnScore (*score)(const CknnScorer *scorer); /* call it once for a scorer */

	int details;	/* that score() needs */
	bool is_loss;	/* lower is better */
	bool has_units; /* the score is in the target's units */

	/* With up to so many classes, their shares of the rows do not affect the score. */
	int64 max_balanced_classes;
} CknnObjective;

extern CknnObjectiveId cknn_objective_id(const CknnModel *model);
extern const CknnObjective *cknn_objective_of(const CknnModel *model);

/* The score, negated if it is a loss, so that higher is better */
static inline double
cknn_objective_merit(const CknnObjective *objective, CknnScore score)
{
	return objective->is_loss ? -score.value : score.value;
}

/* Of the rows in a set of buckets */
extern CknnTargets cknn_targets_summarize(const CknnModel *whole,
										  const CknnBuckets *buckets,
										  const Bitmapset *set);

/* The score for giving every row the same prediction */
extern double cknn_objective_baseline(const CknnModel *model,
									  const CknnTargets *targets);

#endif
