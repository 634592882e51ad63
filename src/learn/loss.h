/*
 * loss.h
 *		How wrong a batch of examples is, when each is predicted by the others.
 */
#ifndef CKNN_LOSS_H
#define CKNN_LOSS_H

#include "learn/examples.h"

typedef struct CknnLoss CknnLoss;

/*
 * For batches of count points.  A vote falls exponentially with the distance, or if
 * is_squared, with its square.
 */
extern CknnLoss *cknn_loss_begin(const CknnExamples *examples, int count, int ndims,
								 bool is_squared);

/* Returns the mean loss, and replaces the points by its derivatives by them. */
extern double cknn_loss(CknnLoss *loss, const int *batch, float *points);

#endif
