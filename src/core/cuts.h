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
	bool is_right;
} CknnPredicted;

/* Thresholds, from the highest.  Each array has count entries. */
typedef struct CknnCuts
{
	int count;
	double *probabilities;
	double *nrows;		/* whose probability is at least that */
	double *accuracies; /* a lower bound on the accuracy of such rows */
} CknnCuts;

/* Sorts the predictions.  There may be none. */
extern CknnCuts cknn_cuts_make(CknnPredicted *predictions, int nrows);

/* The least probability to accept, which is infinite if none can be */
extern double cknn_cuts_threshold(const CknnCuts *cuts, double confidence);

#endif
