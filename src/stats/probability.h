/*
 * probability.h
 *		From the classes' shares of a vote to their chances of being right.
 */
#ifndef CKNN_PROBABILITY_H
#define CKNN_PROBABILITY_H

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

/* Fills in each listed class's chance.  Unlisted classes share the rest of 1. */
extern void cknn_probability_apply(const CknnProbabilityModel *model,
								   const CknnShares *vote, double *probabilities);

#endif
