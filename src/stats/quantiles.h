/*
 * quantiles.h
 *		A bounded summary of many scores, for split conformal prediction.
 */
#ifndef CKNN_QUANTILES_H
#define CKNN_QUANTILES_H

#define CKNN_MAX_QUANTILES 500

/* values[i] is the score of rank ceil((i + 1) * nrows / count), counting from 1. */
typedef struct CknnQuantiles
{
	int nrows;
	int count; /* the lesser of nrows and CKNN_MAX_QUANTILES */
	double *values;
} CknnQuantiles;

/* Sorts the scores, none of which may be NaN.  There may be none. */
extern CknnQuantiles cknn_quantiles_make(double *scores, int nrows);

/*
 * The first value that at least this share of the scores do not exceed.  There must be
 * at least one score.
 */
extern double cknn_quantiles_at(const CknnQuantiles *quantiles, double share);

/*
 * A bound that a new score stays within with at least this confidence, if it is
 * exchangeable with the others.  The bound is infinite if there are too few scores.
 */
extern double cknn_quantiles_bound(const CknnQuantiles *quantiles, double confidence);

/* The share of the values that are at least this one; 0 if there are none */
extern double cknn_quantiles_share_from(const CknnQuantiles *quantiles, double value);

#endif
