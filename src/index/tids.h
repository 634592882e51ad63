/*
 * tids.h
 *		A growing list of rows.
 */
#ifndef CKNN_TIDS_H
#define CKNN_TIDS_H

#include "storage/itemptr.h"

/* A list that is all zeros is empty. */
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
