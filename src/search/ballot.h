/*
 * ballot.h
 *		The vote of a query's neighbors, by a model's rules.  Every route ends here.
 */
#ifndef CKNN_BALLOT_H
#define CKNN_BALLOT_H

#include "search/predictor.h"
#include "search/query.h"

typedef struct CknnBallot
{
	CknnRowType *type;
	int count; /* of the neighbors that vote; 0 if their weights are all 0 */
	const CknnHit *hits;
	double *weights;

	/* private: what holds for the neighbors however they vote.  Any may be NULL. */
	int nneighbors;
	double *class_sizes;
	double *row_weights;
	double *values;
	int *labels;
	int nlabels;
} CknnBallot;

/* The nearest k of the neighbors vote, by the model's weights. */
extern CknnBallot cknn_ballot_cast(CknnPredictor *predictor, CknnNeighbors neighbors,
								   int k);

/*
 * For voting in many ways: prepare a ballot once, then recast it for each k and rule.
 * Recasting overwrites the weights.
 */
extern CknnBallot cknn_ballot_prepare(CknnPredictor *predictor,
									  CknnNeighbors neighbors);
extern void cknn_ballot_recast(CknnBallot *ballot, int k, const CknnWeights *rule);

/*
 * These need count > 0.  The first lists the classes, most probable first, and returns
 * their number.
 */
extern int cknn_ballot_classes(const CknnBallot *ballot, CknnClass **classes);
extern CknnEstimate cknn_ballot_estimate(const CknnBallot *ballot);
extern CknnInterval cknn_ballot_usual(const CknnBallot *ballot);

/* The label that wins.  This needs count > 0 too. */
extern Datum cknn_ballot_winner(const CknnBallot *ballot);

static inline Datum
cknn_ballot_target(const CknnBallot *ballot, int neighbor)
{
	return cknn_row_target(ballot->type, ballot->hits[neighbor].row);
}

#endif
