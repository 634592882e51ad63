/*
 * votes.h
 *		Choosing how the neighbors that a trial found should vote.
 *
 * A fitted temperature is tried as a multiple of the spread: the geometric mean of how
 * much farther a row's last neighbor is than its first.  Distances that are learned
 * from different rows differ in scale, but their best temperatures are much the same
 * multiple of it.  It does not depend on the targets.
 */
#ifndef CKNN_VOTES_H
#define CKNN_VOTES_H

#include "fit/job.h"
#include "fit/sample.h"

/* The neighbors that the spread is measured on, and that a temperature is tried with */
#define CKNN_SOFT_K 100

/* The largest k that is chosen */
#define CKNN_MAX_CHOSEN_K 200

/* Which of a model's own settings a trial may replace */
typedef struct CknnFreedom
{
	bool of_k;
	bool of_weighting;
	bool of_dims; /* of a network */
} CknnFreedom;

/* The neighbors that one way of learning a variant found */
typedef struct CknnOutcome
{
	const CknnTrainingSet *set;
	const CknnModel *variant;
	List *jobs; /* a search for each fold */
} CknnOutcome;

/* For comparing distances: the best soft vote, whatever the variant's own weighting */
extern CknnGridPoint cknn_votes_soft(const CknnOutcome *outcome);

/* The best vote that the freedom allows */
extern CknnGridPoint cknn_votes_choose(const CknnOutcome *outcome, CknnFreedom freedom);

/* Refines any temperature, and then takes the smallest k that costs nothing. */
extern CknnGridPoint cknn_votes_refine(const CknnOutcome *outcome, CknnFreedom freedom,
									   CknnGridPoint vote);

/* The position of the best in a list of CknnGridPoint.  The earlier of equals wins. */
extern int cknn_votes_best(const List *votes, const CknnModel *model);

/* Whether it is worse than the best by too little to matter */
extern bool cknn_vote_costs_nothing(const CknnGridPoint *vote,
									const CknnGridPoint *best, const CknnModel *model);

/* Gives the vote to a model that has learned, by the spread of some of its rows. */
extern void cknn_vote_apply(CknnGridPoint vote, CknnFreedom freedom, CknnQueries rows,
							CknnModel *model);

#endif
