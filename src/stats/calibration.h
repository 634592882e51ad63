/*
 * calibration.h
 *		Statistics of held-out rows, from which a model says how sure an answer is.
 */
#ifndef CKNN_CALIBRATION_H
#define CKNN_CALIBRATION_H

#include "stats/vote.h"

/* probability.c */

#define CKNN_PROBABILITY_TERMS 7

typedef struct CknnProbabilityModel
{
	double nclasses; /* the number of possible classes; at least 2 */
	double coefficients[CKNN_PROBABILITY_TERMS];
} CknnProbabilityModel;

/* One query's vote */
typedef struct CknnShares
{
	int count;		/* of the classes that it lists, the winner first */
	double *values; /* they sum to 1, and some may be 0 */
	int marked;		/* the position of the later of a model's two labels, or -1 */
	double typicality;
} CknnShares;

/* A vote's truth is the position of its true class, or -1 if that is not listed. */
extern CknnProbabilityModel cknn_probability_fit(const CknnShares *votes,
												 const int *truths, int nvotes,
												 double nclasses);

/* Fills in each listed class's probability, and returns that of any unlisted one. */
extern double cknn_probability_apply(const CknnProbabilityModel *model,
									 const CknnShares *vote, double *probabilities);

/* thresholds.c */

#define CKNN_MAX_THRESHOLDS 200

typedef struct CknnPredicted
{
	double probability;
	double unfitted; /* the same, by coefficients fitted without this row */
	bool is_right;
} CknnPredicted;

/* Thresholds, from the highest.  Each array has count entries. */
typedef struct CknnThresholds
{
	int count;
	double *probabilities;
	double *nrows;		/* independent rows at or above the threshold */
	double *accuracies; /* a lower bound on the accuracy of such rows */
} CknnThresholds;

/*
 * Sorts the predictions in place; there may be none.  Every group_size of them count as
 * one independent row.
 */
extern CknnThresholds cknn_thresholds_make(CknnPredicted *predictions, int nrows,
										   double group_size);

/* The least probability to accept, which is infinite if none can be */
extern double cknn_thresholds_find(const CknnThresholds *thresholds, double confidence);

/* calibration.c */

#define CKNN_MAX_QUANTILES 500

/* values[i] is the score of rank ceil((i + 1) * nrows / count), counting from 1. */
typedef struct CknnQuantiles
{
	int nrows;
	int count; /* the lesser of nrows and CKNN_MAX_QUANTILES */
	double *values;
} CknnQuantiles;

/*
 * A bound that a new score stays within with at least this confidence, if it is
 * exchangeable with the others.  The bound is infinite if there are too few scores.
 */
extern double cknn_quantiles_bound(const CknnQuantiles *quantiles, double confidence);

/* Probabilities are rounded to this many decimal places. */
#define CKNN_PROBABILITY_DIGITS 12
#define CKNN_PROBABILITY_UNITS 1e12

typedef struct CknnCalibration
{
	CknnQuantiles remoteness; /* of the rows that had neighbors */
	CknnQuantiles scores; /* of those that had votes: lower is a better prediction */

	/* For classification */
	CknnProbabilityModel probability_model;
	CknnThresholds thresholds;

	/* For regression: what is added to the neighbors' deviation */
	double least_deviation;
} CknnCalibration;

/* What one query's neighbors say */
typedef struct CknnEvidence
{
	double remoteness; /* infinite if it has no neighbors, or no direction */
	bool has_votes;

	/* For classification: as if no class were weighted */
	CknnShares shares;

	/* For regression */
	CknnEstimate estimate;
} CknnEvidence;

/* A calibration row */
typedef struct CknnCase
{
	CknnEvidence evidence;
	int true_class;	   /* a position in its shares, or -1 */
	double true_share; /* of the vote itself */
	bool is_stray;	   /* whether no other row of its scope has its label */
	double true_value;
} CknnCase;

typedef struct CknnInterval
{
	double low;
	double high;
} CknnInterval;

/* The mean distance of the nearest few */
extern double cknn_remoteness(const CknnHit *hits, int count);

/*
 * nclasses is 0 for regression.  Every case must have a finite remoteness.  group_size
 * is the mean number of cases in a case's group.
 */
extern CknnCalibration cknn_calibration_fit(const CknnCase *cases, int count,
											double nclasses, double group_size);

extern double cknn_calibration_typicality(const CknnCalibration *calibration,
										  double remoteness);

/* Whether the query has no votes, or is so remote that its votes count for nothing */
extern bool cknn_calibration_is_foreign(const CknnCalibration *calibration,
										const CknnEvidence *evidence);

/* Fills in a probability for each class in evidence->shares. */
extern void cknn_calibration_probabilities(const CknnCalibration *calibration,
										   const CknnEvidence *evidence,
										   double *probabilities);

/* A label's conformal score, to compare with cknn_quantiles_bound() of the scores */
extern double cknn_label_score(double share, double remoteness);

/*
 * Whether, at this bound, a prediction set must include labels that the query's scope
 * lacks in order to reach its coverage
 */
extern bool cknn_calibration_needs_strays(const CknnCalibration *calibration,
										  double bound);

/* bound is cknn_quantiles_bound() of the scores. */
extern CknnInterval cknn_calibration_interval(const CknnCalibration *calibration,
											  const CknnEvidence *evidence,
											  double bound);

#endif
