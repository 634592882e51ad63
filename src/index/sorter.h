/*
 * sorter.h
 *		Records, sorted by their bytes.
 */
#ifndef CKNN_SORTER_H
#define CKNN_SORTER_H

#include "utils/tuplesort.h"

/* Records are byteas, so their keys must be big-endian. */
typedef struct CknnSorter CknnSorter;

/*
 * coordinate is as for tuplesort_begin_heap(), and may be NULL.  A worker's records go
 * to the leader when its sorter ends.
 */
extern CknnSorter *cknn_sorter_begin(int budget_kb, SortCoordinate coordinate);

/* Sets the record's length word. */
extern void cknn_sorter_put(CknnSorter *sorter, void *record, Size nbytes);

/*
 * Returns a copy of the next record for the caller to free, or NULL at the end.  No
 * record may be put after the first call.
 */
extern void *cknn_sorter_next(CknnSorter *sorter);

extern void cknn_sorter_end(CknnSorter *sorter);

#endif
