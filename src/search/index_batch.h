/*
 * index_batch.h
 *		Answering many queries through an index, with each page read once for all.
 */
#ifndef CKNN_INDEX_BATCH_H
#define CKNN_INDEX_BATCH_H

#include "search/route.h"

/* Both are for the block's first count queries that have vectors, all of one scope. */
extern bool cknn_sharing_is_possible(const CknnBlock *block, int count);

/* share_ns is each query's part of the route's allowance.  Adds to *spent_ns. */
extern CknnOutcome cknn_sharing_search(CknnBlock *block, int count, double share_ns,
									   double *spent_ns);

#endif
