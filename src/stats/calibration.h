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
	int count;			/* of the classes that it lists, the winner first */
	double *values;		/* they sum to 1, and some may be 0 */
	double *base_rates; /* of those classes; NULL if they count as equal */
	int marked;			/* the position of the later of a model's two labels, or -1 */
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

/* A stratum is the rows of one class, or of one quarter of the predicted values. */
#define CKNN_MAX_STRATA 32

/* Probabilities are rounded to this many decimal places. */
#define CKNN_PROBABILITY_DIGITS 12
#define CKNN_PROBABILITY_UNITS 1e12

typedef struct CknnCalibration
{
	CknnQuantiles remoteness; /* of the rows that had neighbors */
	CknnQuantiles scores; /* of those that had votes: lower is a better prediction */

	/*
	 * A calibration from before 0.3.0 has none of these, and a group_size of 0.  A
	 * stratum that has no rows goes by the scores above.  For classification, those are
	 * of just such strata's rows, if there are any.
	 */
	double group_size;
	double unknown_share; /* of its rows that rest on an unknown value */
	bool sees_all_rows;	  /* no policy hid any from it */
	bool has_time;
	bool stops_at_zero; /* for regression: no row had a negative target */
	int nstrata;
	CknnQuantiles strata[CKNN_MAX_STRATA];

	/* For classification */
	CknnProbabilityModel probability_model;
	CknnThresholds thresholds;

	/* For regression: what is added to the neighbors' spread */
	double least_deviation;
	double *quarters; /* the greatest prediction of each stratum but the last */
} CknnCalibration;

/* What one query's neighbors say */
typedef struct CknnEvidence
{
	double remoteness; /* infinite if it has no neighbors, or no direction */
	bool has_votes;

	/* For classification: as if no class were weighted */
	CknnShares shares;
	bool keeps_winner; /* even if another label is more probable */

	/* For regression */
	CknnEstimate estimate;
	CknnInterval usual; /* holds the middle four fifths of the vote */
} CknnEvidence;

/* A calibration row */
typedef struct CknnCase
{
	CknnEvidence evidence;
	int true_class;	   /* a position in its shares, or -1 */
	int stratum;	   /* of its true class, or -1 */
	double true_share; /* of the vote itself */
	bool is_stray;	   /* whether no other row of its scope has its label */
	bool rests_on_unknown;
	double true_value;
} CknnCase;

/* The mean distance of the nearest few */
extern double cknn_remoteness(const CknnHit *hits, int count);

/*
 * nclasses and nstrata are 0 for regression.  Every case must have a finite remoteness.
 * group_size is the mean number of cases in a case's group.
 */
extern CknnCalibration cknn_calibration_fit(const CknnCase *cases, int count,
											double nclasses, int nstrata,
											double group_size, bool has_time);

/*
 * A bound that a new score of a stratum, which may be -1, stays within with at least
 * this confidence, if it is exchangeable with the others.  It is infinite if they are
 * too few.
 */
extern double cknn_calibration_bound(const CknnCalibration *calibration, int stratum,
									 double confidence);

/* Whether the stratum's scores are few, while the commonest class has its own */
extern bool cknn_calibration_barely_knows(const CknnCalibration *calibration,
										  int stratum);

extern double cknn_calibration_typicality(const CknnCalibration *calibration,
										  double remoteness);

/* The same, if queries that rest on an unknown value rank below all the others */
static inline double
cknn_typicality_given(const CknnCalibration *calibration, double typicality,
					  bool rests_on_unknown)
{
	double share = calibration->unknown_share;

	return rests_on_unknown ? share * typicality : share + (1 - share) * typicality;
}

/* Whether it is no more remote than nearly all of the calibration rows */
extern bool cknn_calibration_may_accept(const CknnCalibration *calibration,
										const CknnEvidence *evidence);

/* Whether the query has no votes, or is so remote that its votes count for nothing */
extern bool cknn_calibration_is_foreign(const CknnCalibration *calibration,
										const CknnEvidence *evidence);

/*
 * Fills in a probability for each class in evidence->shares, and returns the label's
 * position.
 */
extern int cknn_calibration_probabilities(const CknnCalibration *calibration,
										  const CknnEvidence *evidence,
										  double *probabilities);

/* A label's conformal score, to compare with its stratum's bound */
extern double cknn_label_score(double share, double remoteness);

/*
 * Whether, at this confidence, a prediction set must include labels that the query's
 * scope lacks in order to reach its coverage
 */
extern bool cknn_calibration_needs_strays(const CknnCalibration *calibration,
										  double confidence);

extern CknnInterval cknn_calibration_interval(const CknnCalibration *calibration,
											  const CknnEvidence *evidence,
											  double confidence);

#endif
