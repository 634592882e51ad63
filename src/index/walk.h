/*
 * walk.h
 *		An index's entries, in order of the least that their distance can be.
 */
#ifndef CKNN_WALK_H
#define CKNN_WALK_H

#include "index/budget.h"

/*
 * Clusters are taken in rounds, nearest center first, and each round is ordered only
 * within itself.  Bounds are distances between places.  Infinity stands for NULL.
 */
typedef struct CknnWalk CknnWalk;

/*
 * query may be NULL.  With a round_size of 0 there is one round.  nread counts the
 * entries read.
 */
extern CknnWalk *cknn_walk_begin(Relation index, const CknnVector *query,
								 int round_size, int64 *nread, CknnIndexBudget *budget);

/* Returns false if there are no more. */
extern bool cknn_walk_begin_round(CknnWalk *walk);
extern bool cknn_walk_round_is_over(const CknnWalk *walk);

/* For all that is left of the round */
extern double cknn_walk_bound(const CknnWalk *walk);

/*
 * Takes the entry that has that bound, or if it is a cluster's, reads that and returns
 * false.
 */
extern bool cknn_walk_step(CknnWalk *walk, ItemPointer tid);

#endif
