/*
 * embedding.h
 *		Learning an embedding of a row's words, and joining it to a network.
 */
#ifndef CKNN_FIT_EMBEDDING_H
#define CKNN_FIT_EMBEDDING_H

#include "fit/training_set.h"

#define CKNN_EMBEDDING_EFFORTS 2

/* About how long it takes to learn */
extern double cknn_embedding_ns(const CknnTrainingSet *set, int effort);

/*
 * Adds a layer that has at least ndims outputs, and ignores all but the entries.
 * Returns false if it diverged.
 */
extern bool cknn_embedding_train(const CknnTrainingSet *set, CknnSubset subset,
								 int effort, int ndims, uint64 seed,
								 CknnTransform *transform);

/*
 * Puts such a layer after a transform, whose outputs then count by this weight, and
 * keeps the leading principal components.  Returns false if LAPACK did not converge.
 */
extern bool cknn_embedding_join(const CknnTrainingSet *set, CknnLayer layer,
								double weight, int ndims, CknnTransform *transform);

#endif
