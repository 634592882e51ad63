/*
 * thresholds.h
 *		The least probability at which a prediction can be accepted.
 */
#ifndef CKNN_THRESHOLDS_H
#define CKNN_THRESHOLDS_H

#include <stdbool.h>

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

#endif
