/*
 * grid.h
 *		Scoring many ways to vote with one search of a sample.
 */
#ifndef CKNN_GRID_H
#define CKNN_GRID_H

#include "fit/objective.h"
#include "fit/sample.h"

/* A way to vote in some search space */
typedef struct CknnGridPoint
{
	int k;
	CknnWeights weights;

	/* Results.  Of equal scores, that with the smaller Brier score was the surer. */
	CknnScore score;
	double brier_score; /* 0 for regression */

	CknnScorer *scorer; /* between beginning and ending */
} CknnGridPoint;

/*
 * These take a list of CknnGridPoint.  The predictor given to begin supplies the types
 * and the objective.  Several samples can then be added, each searched by a variant of
 * that model.  If a variant has the option "candidates", no k may exceed it.
 */
extern void cknn_grid_begin(const List *grid, CknnPredictor *predictor);
extern void cknn_grid_add(const List *grid, const CknnQueries *sample,
						  CknnPredictor *variant);
extern void cknn_grid_end(const List *grid, const CknnModel *model);

#endif
