/*
 * cuts.h
 *		The least probability at which a prediction can be accepted.
 */
#ifndef CKNN_CUTS_H
#define CKNN_CUTS_H

#include <stdbool.h>

#define CKNN_MAX_CUTS 200

typedef struct CknnPredicted
{
	double probability;
	double unfitted; /* the same, by coefficients fitted without this row */
	bool is_right;
} CknnPredicted;

/* Thresholds, from the highest.  Each array has count entries. */
typedef struct CknnCuts
{
	int count;
	double *probabilities;
	double *nrows;		/* independent rows at or above the threshold */
	double *accuracies; /* a lower bound on the accuracy of such rows */
} CknnCuts;

/*
 * Sorts the predictions in place; there may be none.  Every group_size of them count as
 * one independent row.
 */
extern CknnCuts cknn_cuts_make(CknnPredicted *predictions, int nrows,
							   double group_size);

/* The least probability to accept, which is infinite if none can be */
extern double cknn_cuts_threshold(const CknnCuts *cuts, double confidence);

#endif
