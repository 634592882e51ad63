/*
 * batches.h
 *		Drawing examples that are to predict each other.
 */
#ifndef CKNN_BATCHES_H
#define CKNN_BATCHES_H

#include "learn/network.h"

typedef struct CknnBatches CknnBatches;

/* Each batch has count of the subset's rows, and lasts until the next is drawn. */
extern CknnBatches *cknn_batches_begin(const CknnExamples *examples, CknnSubset subset,
									   int count, uint64_t seed);

extern const int *cknn_batches_random(CknnBatches *batches);

/* A few clusters of rows that the network puts near each other.  Reuses the pass. */
extern const int *cknn_batches_local(CknnBatches *batches, CknnPass *pass,
									 int noutputs);

#endif
