/*
 * score.h
 *		Tallying predictions against the truth, and the scores that follow.
 *
 * Evaluating and tuning both count with a CknnScorer, so their figures agree.
 */
#ifndef CKNN_SCORE_H
#define CKNN_SCORE_H

#include "core/statistics.h"
#include "field/map.h"
#include "search/ballot.h"

/* What a scorer of labels keeps.  Each level includes those before it. */
typedef enum CknnDetail
{
	CKNN_DETAIL_TOTALS,
	CKNN_DETAIL_LABELS,
	CKNN_DETAIL_CONFUSIONS,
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
	CknnDetail detail;
	CknnField *target;
	MemoryContext context;
	int64 nrows;
	int64 nunpredicted;

	/* For classification */
	int64 nright;
	CknnFieldMap *labels; /* of CknnLabel; NULL with CKNN_DETAIL_TOTALS */

	/* For regression, of the rows that were predicted */
	CknnErrors errors;
} CknnScorer;

/* Either part is NaN if the rows leave it undefined. */
typedef struct CknnScore
{
	double value;
	double std_error;
} CknnScore;

/* What tuning seeks.  Higher is always better, so a loss must be negated. */
typedef struct CknnObjective
{
	const char *name;
	CknnTask task;
	CknnDetail detail;			 /* the least that score() needs */
	bool weighs_classes_equally; /* so a sample should too */
	CknnScore (*score)(const CknnScorer *scorer);
} CknnObjective;

/* The scorer allocates in the context that is current now. */
extern CknnScorer *cknn_scorer_create(CknnPredictor *predictor, CknnDetail detail);

/* truth is a label, or float8 for regression.  The ballot may have no votes. */
extern void cknn_scorer_add(CknnScorer *scorer, Datum truth, const CknnBallot *ballot);

/* A row with no prediction counts as wrong. */
extern CknnScore cknn_score_accuracy(const CknnScorer *scorer);
extern CknnScore cknn_score_balanced_accuracy(const CknnScorer *scorer);

extern const CknnObjective *cknn_objective_of(const CknnModel *model);

#endif
