/*
 * ranking.h
 *		How well vote shares rank each class's rows above the rest: the ROC AUC.
 */
#ifndef CKNN_RANKING_H
#define CKNN_RANKING_H

#include "search/ballot.h"
#include "stats/statistics.h"

typedef struct CknnRanking CknnRanking;

/* It allocates in the context that is current now, and spills past the budget. */
extern CknnRanking *cknn_ranking_begin(CknnField *target, Size budget_nbytes);

/* classes are the ballot's.  There are none for a row with no prediction. */
extern void cknn_ranking_add(CknnRanking *ranking, Datum truth,
							 const CknnBallot *ballot, const CknnClass *classes,
							 int nclasses);

/* The standard error is NaN unless asked for, since it takes memory for each row. */
extern CknnScore cknn_ranking_end(CknnRanking *ranking, bool with_error);

#endif
