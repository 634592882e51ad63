/*
 * ensemble.h
 *		Training networks, and joining them into one layer.
 */
#ifndef CKNN_ENSEMBLE_H
#define CKNN_ENSEMBLE_H

#include "fit/training_set.h"

/* A table's rows tell which of so many ways to train suits it. */
#define CKNN_NETWORK_EFFORTS 3

/* How many members a finished model has */
extern int cknn_ensemble_size(const CknnTrainingSet *set, int effort);

/* About how long one member takes to train */
extern double cknn_ensemble_member_ns(const CknnTrainingSet *set, int effort);

/*
 * Trains one member on the transform's vectors, and adds it to that as a layer.  It has
 * at least ndims outputs.  Returns false if it diverged.
 */
extern bool cknn_ensemble_train(const CknnTrainingSet *set, CknnSubset subset,
								int effort, int ndims, uint64 seed,
								CknnTransform *transform);

/*
 * Takes a list of such transforms, which must differ only by their seeds, and makes one
 * that gives the leading principal components of all their outputs.  Returns false if
 * LAPACK did not converge.
 */
extern bool cknn_ensemble_join(const CknnTrainingSet *set, const List *members,
							   int ndims, CknnTransform *transform);

/* The same for one layer, which is put in the transform.  Its last matrix changes. */
extern bool cknn_ensemble_reduce(const CknnTrainingSet *set, CknnLayer layer, int ndims,
								 CknnTransform *transform);

#endif
