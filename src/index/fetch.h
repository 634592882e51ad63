/*
 * fetch.h
 *		From an index's entry to its row's vector.
 */
#ifndef CKNN_FETCH_H
#define CKNN_FETCH_H

#include "executor/tuptable.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

#include "type/vector.h"

typedef struct CknnFetcher CknnFetcher;

/* The snapshot is for cknn_fetcher_find(), and may otherwise be NULL. */
extern CknnFetcher *cknn_fetcher_begin(Relation table, Relation index,
									   Snapshot snapshot);

/* NULL if the snapshot does not see the row.  It lasts until the next call. */
extern TupleTableSlot *cknn_fetcher_find(CknnFetcher *fetcher, ItemPointerData tid);

/*
 * Finds the row unless no snapshot on this server can ever see it.  In that case, any
 * transaction that deleted it precedes *horizon.
 */
extern bool cknn_fetcher_find_undead(CknnFetcher *fetcher, ItemPointerData tid,
									 TransactionId *horizon);

/* The found row's indexed value, or NULL.  It lasts as long as the row. */
extern const CknnVector *cknn_fetcher_vector(CknnFetcher *fetcher);

/*
 * Raises "snapshot too old" if old_snapshot_threshold may have let the row be removed
 * while the snapshot could still see it.
 */
extern void cknn_fetcher_check_snapshot(const CknnFetcher *fetcher,
										ItemPointerData tid);

extern void cknn_fetcher_end(CknnFetcher *fetcher);

#endif
