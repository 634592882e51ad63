/*
 * seed.h
 *		First radii for a panel of queries, from rows that are likely to be near them.
 */
#ifndef CKNN_SEED_H
#define CKNN_SEED_H

#include "knn/shortlist.h"

typedef struct CknnSeed
{
	int nbins;
	float (*least)[CKNN_PANEL]; /* for each bin and query, the least |x|^2 - 2 q.x */
	int nrows;
	double norm_sq; /* the largest of the rows' */
	double error;
} CknnSeed;

/* The number of neighbors that a first radius must hold; 0 if they are too many */
extern int cknn_seed_rank(const CknnTopK *topk);

extern void cknn_seed_init(CknnSeed *seed, const CknnTopK *topk);
extern void cknn_seed_clear(CknnSeed *seed);

/* Adds a row, given its products with the panel.  No row may be added twice. */
extern void cknn_seed_add(CknnSeed *seed, const CknnQuantized *rows, int slot,
						  const float *dots);

/* A span that is at least that of the query's final radius */
extern float cknn_seed_span(const CknnSeed *seed, const CknnTopK *topk,
							const CknnQuantized *queries, int position);

#endif
