/*
 * training_set.h
 *		The sample of a model's rows that it learns from, in memory.
 */
#ifndef CKNN_TRAINING_SET_H
#define CKNN_TRAINING_SET_H

#include "fit/buckets.h"
#include "learn/examples.h"
#include "search/predictor.h"

/*
 * Features in float4, with what float8 would keep of them: each is stored as
 * (feature - shift) * factor.
 */
typedef struct CknnFeatureRows
{
	CknnRows rows;
	double *shifts;
	double *factors; /* alike within a column */
} CknnFeatureRows;

typedef struct CknnTrainingSet
{
	CknnExamples examples;
	CknnFeatureRows features; /* before any layer */
	CknnOrigin *origins;

	/* There are none unless the model reads them. */
	CknnSpan *spans;
	CknnNonzero *entries;
	Size nentries;

	/* Workers lack these. */
	CknnPredictor *predictor;
	CknnRow **rows; /* of its row type */
	int *buckets;
} CknnTrainingSet;

/* Samples a set of buckets.  "what" names the thing being fitted, for errors. */
extern CknnTrainingSet *cknn_training_set_load(const CknnModel *whole,
											   const CknnBuckets *buckets,
											   const Bitmapset *members,
											   const char *what);

/* A label, or float8 for regression.  Workers cannot call this. */
extern Datum cknn_training_set_target(const CknnTrainingSet *set, int row);

/* What a transform makes of one row, and of the first count */
extern CknnVector *cknn_training_set_vector(const CknnTrainingSet *set,
											const CknnTransform *transform, int row);
extern CknnRows cknn_training_set_vectors(const CknnTrainingSet *set,
										  const CknnTransform *transform, int count);

#endif
