/*
 * match_mask.h
 *		Which queries admit a row, by conditions that are reduced to integers.
 *
 * A query admits the rows whose ranks are in its ranges for every condition.
 */
#ifndef CKNN_MATCH_MASK_H
#define CKNN_MATCH_MASK_H

#include "kernel/kernel.h"
#include "kernel/ranges.h"

typedef struct CknnMatchMask CknnMatchMask;

/* Serves count queries from first on, and numbers them from 0. */
extern CknnMatchMask *cknn_mask_create(const CknnRankRanges *conditions,
									   int nconditions, int first, int count);

/*
 * A bit for each query that admits a row, of the panel that starts at first.  ranks has
 * those of every row, one row after another.
 */
extern uint64_t cknn_mask_panel(const CknnMatchMask *match_mask, int first,
								const int32_t *ranks, size_t row);

/*
 * Quick tests, which return false only if no query can admit.  cknn_mask_may_admit()
 * tests one row against all queries.  cknn_mask_panel_may_admit() tests one panel
 * against a set of rows, whose ranks for condition c all lie within spread[c].
 */
extern bool cknn_mask_may_admit(const CknnMatchMask *match_mask, const int32_t *ranks);
extern bool cknn_mask_panel_may_admit(const CknnMatchMask *match_mask, int first,
									  const CknnRankRange *spread);

#endif
