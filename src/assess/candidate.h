/*
 * candidate.h
 *		Scoring many ways to vote with one search of a sample.
 */
#ifndef CKNN_CANDIDATE_H
#define CKNN_CANDIDATE_H

#include "assess/objective.h"
#include "assess/sample.h"

/* A way to vote in some search space */
typedef struct CknnCandidate
{
	int k;
	CknnWeighting weighting; /* by rank only as the searched model has it */
	CknnScore score;
} CknnCandidate;

/*
 * Sets the score of each in a list of CknnCandidate.  If the predictor's model has the
 * option "candidates", no k may exceed it.
 */
extern void cknn_candidates_score(const List *candidates, const CknnSample *sample,
								  CknnPredictor *predictor,
								  const CknnObjective *objective);

#endif
