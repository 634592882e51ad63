/*
 * balls.h
 *		The rows of an index that may be within any of many balls.
 */
#ifndef CKNN_BALLS_H
#define CKNN_BALLS_H

#include "index/meta.h"
#include "index/tids.h"

/*
 * A bytea, which a statement takes as a parameter.  Each process charges its own copy
 * for its work, in the units of budget.h.
 */
typedef struct CknnBalls
{
	int32 vl_len_;
	int32 ndims;
	int32 count;
	bool gave_way; /* rows are missing, so the statement's result is wrong */
	double allowance_ns;
	double spent_ns;
	double row_ns; /* the statement's work for each row that it gets */
	double radii[FLEXIBLE_ARRAY_MEMBER]; /* the queries' vectors follow */
} CknnBalls;

typedef struct CknnBallSearch CknnBallSearch;

static inline float *
cknn_balls_vector(CknnBalls *balls, int number)
{
	return (float *) (balls->radii + balls->count) + (Size) number * balls->ndims;
}

/* The caller sets the radii, the vectors and the costs. */
extern CknnBalls *cknn_balls_create(int count, int ndims);

/* The most memory that each ball takes, with its search */
extern Size cknn_ball_nbytes(int ndims);

/* The work of searching an index for count balls that are like those of the sample */
extern double cknn_balls_estimate_ns(CknnBalls *sample, int count, Oid relid);

/* Searches the generation that meta describes, which must serve the snapshot. */
extern CknnBallSearch *cknn_ball_search_begin(CknnBalls *balls, Relation index,
											  const CknnMeta *meta, Snapshot snapshot);

/*
 * Lists one cluster's rows that may be in a ball, each once.  Returns false if the
 * generation is outdated, or if the allowance or the memory has run out.
 */
extern bool cknn_ball_search_cluster(CknnBallSearch *search, int cluster,
									 CknnTidList *found);

#endif
