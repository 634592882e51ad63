/*
 * ballot.h
 *		The vote of a query's neighbors, by a model's rules.  Every route ends here.
 */
#ifndef CKNN_BALLOT_H
#define CKNN_BALLOT_H

#include "search/search.h"

typedef struct CknnBallot
{
	CknnRowType *type;
	int count; /* of the neighbors that vote; 0 if their weights are all 0 */
	const CknnHit *hits;
	double *weights;
} CknnBallot;

extern CknnBallot cknn_ballot_cast(CknnPredictor *predictor, CknnNeighbors neighbors);

/* These need a vote.  The first returns the number of classes, most probable first. */
extern int cknn_ballot_classes(const CknnBallot *ballot, CknnClass **classes);
extern CknnEstimate cknn_ballot_estimate(const CknnBallot *ballot);

static inline Datum
cknn_ballot_target(const CknnBallot *ballot, int neighbor)
{
	return cknn_row_target(ballot->type, ballot->hits[neighbor].row);
}

#endif
