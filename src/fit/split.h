/*
 * split.h
 *		A sample of a model's rows, cut into folds.
 */
#ifndef CKNN_SPLIT_H
#define CKNN_SPLIT_H

#include "fit/votes.h"

typedef struct CknnFold
{
	CknnSubset others;
	CknnSubset queries;
} CknnFold;

/* What the trials of one model share.  It is all in its own memory context. */
typedef struct CknnSplit
{
	MemoryContext context;
	const Bitmapset *held_out;
	const CknnTrainingSet *set;
	List *folds; /* of CknnFold */
	CknnFreedom freedom;
} CknnSplit;

/* "what" names the thing being fitted, for errors. */
extern CknnSplit *cknn_split_begin(const CknnModel *model, const CknnBuckets *buckets,
								   const Bitmapset *held_out, CknnFreedom freedom,
								   const char *what);
extern void cknn_split_end(CknnSplit *split);

/* A seeded sample of the rows in these buckets, to be predicted by leave-one-out */
extern CknnQueries cknn_split_sample(const CknnModel *model, const Bitmapset *set,
									 int max_rows);

#endif
