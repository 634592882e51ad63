/*
 * candidate.h
 *		Scoring many ways to vote with one search of a sample.
 */
#ifndef CKNN_CANDIDATE_H
#define CKNN_CANDIDATE_H

#include "fit/objective.h"
#include "fit/sample.h"

/* A way to vote in some search space */
typedef struct CknnCandidate
{
	int k;
	CknnWeights weights;

	/* Results.  Of equal scores, that with the smaller Brier score was the surer. */
	CknnScore score;
	double brier_score; /* 0 for regression */

	CknnScorer *scorer; /* between beginning and ending */
} CknnCandidate;

/*
 * These take a list of CknnCandidate.  The predictor given to begin supplies the types
 * and the objective.  Several samples can then be added, each searched by a variant of
 * that model.  If a variant has the option "candidates", no k may exceed it.
 */
extern void cknn_candidates_begin(const List *candidates, CknnPredictor *predictor);
extern void cknn_candidates_add(const List *candidates, const CknnQueries *sample,
								CknnPredictor *variant);
extern void cknn_candidates_end(const List *candidates, const CknnModel *model);

#endif
