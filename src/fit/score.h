/*
 * score.h
 *		Tallying predictions against the truth, and the scores that follow.
 *
 * Evaluating and tuning both count with a CknnScorer, so their figures agree.
 */
#ifndef CKNN_SCORE_H
#define CKNN_SCORE_H

#include "fit/roc_auc.h"
#include "pg/map.h"
#include "search/ballot.h"
#include "stats/statistics.h"

/* What a scorer of labels keeps besides its totals, as bits */
typedef enum CknnDetail
{
	CKNN_DETAIL_LABELS = 1 << 0,
	CKNN_DETAIL_CONFUSIONS = 1 << 1, /* needs the labels */
	CKNN_DETAIL_ROC_AUC = 1 << 2,	 /* the caller must end it */
} CknnDetail;

/* The rows of one true label that were given one predicted label */
typedef struct CknnConfusion
{
	CknnMapEntry predicted;
	int64 count;
} CknnConfusion;

/* A label that is true of some row, or was predicted for one */
typedef struct CknnLabel
{
	CknnMapEntry entry;
	int64 support;			  /* rows of which it is true */
	int64 nright;			  /* of those, the rows that were given it */
	int64 nunpredicted;		  /* of those, the rows that got no votes */
	int64 npredicted;		  /* rows that were given it, rightly or not */
	CknnFieldMap *confusions; /* NULL without support or CKNN_DETAIL_CONFUSIONS */
} CknnLabel;

typedef struct CknnScorer
{
	CknnTask task;
	int details;
	CknnField *target;
	MemoryContext context;
	int64 nrows;
	int64 nunpredicted;

	/* For classification */
	int64 nright;
	int64 nin_top3;
	CknnMoments log_losses;
	CknnMoments brier_scores;
	CknnFieldMap *labels; /* of CknnLabel; NULL without CKNN_DETAIL_LABELS */
	CknnRocAuc *roc_auc;  /* NULL without CKNN_DETAIL_ROC_AUC */

	/* For regression */
	CknnErrors errors; /* of the rows that were predicted */
	CknnMoments targets;
	CknnMoments unpredicted_targets;
} CknnScorer;

/*
 * The scorer allocates in the context that is current now.  nscorers is how many are in
 * use at once, and so share the memory for the ROC AUC.
 */
extern CknnScorer *cknn_scorer_create(CknnPredictor *predictor, int details,
									  int nscorers);

/* truth is a label, or float8 for regression.  The ballot may have no votes. */
extern void cknn_scorer_add(CknnScorer *scorer, Datum truth, const CknnBallot *ballot);

/* A row with no prediction counts as wrong. */
extern CknnScore cknn_score_accuracy(const CknnScorer *scorer);
extern CknnScore cknn_score_balanced_accuracy(const CknnScorer *scorer);

#endif
