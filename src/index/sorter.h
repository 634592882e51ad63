/*
 * sorter.h
 *		Records, sorted by their bytes.
 */
#ifndef CKNN_SORTER_H
#define CKNN_SORTER_H

#include "utils/tuplesort.h"

/* Records are byteas, so their keys must be big-endian. */
typedef struct CknnSorter CknnSorter;

/* With shared, the records go to cknn_sorter_merge() when the sorter ends. */
extern CknnSorter *cknn_sorter_begin(int budget_kb, Sharedsort *shared);

/* A sorter that holds the records of so many others */
extern CknnSorter *cknn_sorter_merge(int budget_kb, Sharedsort *shared, int nsorters);

/* Sets the record's length word. */
extern void cknn_sorter_put(CknnSorter *sorter, void *record, Size nbytes);

/*
 * Returns a copy of the next record for the caller to free, or NULL at the end.  No
 * record may be put after the first call.
 */
extern void *cknn_sorter_next(CknnSorter *sorter);

extern void cknn_sorter_end(CknnSorter *sorter);

#endif
