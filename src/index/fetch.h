/*
 * fetch.h
 *		From an index's entry to its row's vector.
 */
#ifndef CKNN_FETCH_H
#define CKNN_FETCH_H

#include "access/genam.h"

#include "type/vector.h"

typedef struct CknnFetcher CknnFetcher;

extern CknnFetcher *cknn_fetcher_begin(IndexScanDesc desc);

/* NULL if the scan's snapshot does not see the row.  It lasts until the next call. */
extern const CknnVector *cknn_fetcher_get(CknnFetcher *fetcher, ItemPointerData tid);

/*
 * Raises "snapshot too old" if old_snapshot_threshold may have let the row be removed
 * while the scan's snapshot could still see it.
 */
extern void cknn_fetcher_check_snapshot(const CknnFetcher *fetcher,
										ItemPointerData tid);

extern void cknn_fetcher_end(CknnFetcher *fetcher);

#endif
