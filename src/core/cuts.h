/*
 * cuts.h
 *		The probability from which predictions can be accepted.
 */
#ifndef CKNN_CUTS_H
#define CKNN_CUTS_H

#include <stdbool.h>

#define CKNN_MAX_CUTS 200

typedef struct CknnPredicted
{
	double probability;
	double unfitted; /* the probability by coefficients that were fitted without it */
	bool is_right;
} CknnPredicted;

/* Thresholds, from the highest.  Each array has count entries. */
typedef struct CknnCuts
{
	int count;
	double *probabilities;
	double *nrows;		/* independent ones, whose probability is at least that */
	double *accuracies; /* a lower bound on the accuracy of such rows */
} CknnCuts;

/*
 * Sorts the predictions.  There may be none.  So many of them count as one independent
 * row as group_size says.
 */
extern CknnCuts cknn_cuts_make(CknnPredicted *predictions, int nrows,
							   double group_size);

/* The least probability to accept, which is infinite if none can be */
extern double cknn_cuts_threshold(const CknnCuts *cuts, double confidence);

#endif
