/*
 * job.h
 *		Learning a distance from some of a training set, or searching it by one.
 *
 * A job reads nothing but the set, so any process can do it, with the same result.
 */
#ifndef CKNN_JOB_H
#define CKNN_JOB_H

#include "fit/embedding.h"
#include "fit/ensemble.h"

/* What a job adds to the transform, after any learned scale */
typedef enum CknnLearning
{
	CKNN_LEARN_NOTHING,
	CKNN_LEARN_PCA,
	CKNN_LEARN_SUPERVISED,
	CKNN_LEARN_NETWORK, /* one member of an ensemble */
	CKNN_LEARN_EMBEDDING,
} CknnLearning;

#define CKNN_SUPERVISED_EFFORTS 4

typedef struct CknnJob
{
	/* The rows to learn from, or to find the neighbors of among all the others */
	CknnSubset subset;

	CknnTransform transform; /* learning adds to it */
	CknnMetric metric;
	double power;
	int ndims; /* to be learned, or the leading ones that are searched by */

	/* Learning */
	bool learns_scale; /* the transform must have the standard one */
	int64 scale_seed;
	CknnLearning learning;
	int effort;
	uint64 seed;
	bool has_converged;

	/* A search, if k is not 0.  Each query fills its k slots in rank order. */
	int k;
	int candidates; /* or 0 */
	int *counts;
	int *rows;
	float *distances;
} CknnJob;

/* job.c */

extern void cknn_job_do(const CknnTrainingSet *set, CknnJob *job);

/* About how long that takes */
extern double cknn_job_ns(const CknnTrainingSet *set, const CknnJob *job);

/* job_queue.c */

/* Does a list of CknnJob, with parallel workers if they would pay.  Counts progress. */
extern void cknn_jobs_do(const CknnTrainingSet *set, const List *jobs);

#endif
