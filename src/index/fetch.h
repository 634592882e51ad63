/*
 * fetch.h
 *		From an index's entry to its row's vector.
 */
#ifndef CKNN_FETCH_H
#define CKNN_FETCH_H

#include "access/tableam.h"
#include "executor/tuptable.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

#include "index/key.h"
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

/* The found row's vector, or NULL.  It lasts as long as the row. */
extern const CknnVector *cknn_fetcher_vector(CknnFetcher *fetcher,
											 CknnKeyReader *reader);

/*
 * Raises "snapshot too old" if old_snapshot_threshold may have let the row be removed
 * while the snapshot could still see it.
 */
extern void cknn_fetcher_check_snapshot(const CknnFetcher *fetcher,
										ItemPointerData tid);

extern void cknn_fetcher_end(CknnFetcher *fetcher);

/* Passes on the indexed value of every row that an MVCC snapshot sees. */
extern void cknn_fetch_all(Relation table, Relation index, Snapshot snapshot,
						   IndexBuildCallback receive, void *arg);

/* A growing list of rows.  One that is all zeros is empty. */
typedef struct CknnTidList
{
	Size count;
	Size nsorted;
	Size capacity;
	ItemPointerData *tids;
} CknnTidList;

static inline void
cknn_tid_list_add(CknnTidList *list, ItemPointerData tid)
{
	if (list->count == list->capacity)
	{
		Size nbytes;

		list->capacity = Max(2 * list->capacity, 64);
		nbytes = sizeof(ItemPointerData) * list->capacity;
		list->tids =
			list->tids == NULL ? palloc(nbytes) : repalloc_huge(list->tids, nbytes);
	}
	list->tids[list->count++] = tid;
}

static inline int
cknn_tid_compare(const void *a, const void *b)
{
	return ItemPointerCompare((ItemPointer) a, (ItemPointer) b);
}

static inline void
cknn_tid_list_sort(CknnTidList *list)
{
	list->nsorted = list->count;
	if (list->count > 0)
		qsort(list->tids, list->count, sizeof(ItemPointerData), cknn_tid_compare);
}

/* Whether the row was in the list when that was last sorted */
static inline bool
cknn_tid_list_had(const CknnTidList *list, ItemPointerData tid)
{
	return list->nsorted > 0 &&
		   bsearch(&tid, list->tids, list->nsorted, sizeof(ItemPointerData),
				   cknn_tid_compare) != NULL;
}

#endif
