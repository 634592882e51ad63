/*
 * calibration.h
 *		Statistics of held-out rows, from which a model says how sure an answer is.
 */
#ifndef CKNN_CALIBRATION_H
#define CKNN_CALIBRATION_H

#include "stats/probability.h"
#include "stats/quantiles.h"
#include "stats/thresholds.h"
#include "stats/vote.h"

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
