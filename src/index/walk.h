/*
 * walk.h
 *		An index's entries, in order of the least that their distance can be.
 */
#ifndef CKNN_WALK_H
#define CKNN_WALK_H

#include "index/order.h"

/*
 * Clusters are taken in rounds of cknn.probes, nearest center first, and each round is
 * ordered only within itself.  An exact order has one round.
 */
typedef struct CknnWalk CknnWalk;

typedef enum CknnWalkStep
{
	CKNN_WALK_ENTRY,	/* took the entry that had the bound */
	CKNN_WALK_AGAIN,	/* read a cluster or began a round, so the bound has changed */
	CKNN_WALK_STUCK,	/* the next entry was dropped or left out, so fall back */
	CKNN_WALK_OUTDATED, /* its pages have been reused, so another walk must begin */
	CKNN_WALK_END,
} CknnWalkStep;

/* Entries that have been read take at most max_nbytes. */
extern CknnWalk *cknn_walk_begin(const CknnOrder *order, Size max_nbytes);

/*
 * The least distance from the leading query that a row left in this round can have.
 * Infinity stands for NULL.
 */
extern double cknn_walk_bound(const CknnWalk *walk);

typedef struct CknnWalkEntry
{
	ItemPointerData tid;
	double distance; /* from the leading query; NaN unless the entry has its vector */
} CknnWalkEntry;

extern CknnWalkStep cknn_walk_step(CknnWalk *walk, CknnWalkEntry *entry);

#endif
