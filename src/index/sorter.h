/*
 * sorter.h
 *		Records, sorted by their bytes.
 */
#ifndef CKNN_SORTER_H
#define CKNN_SORTER_H

/* Records are byteas, so their keys must be big-endian. */
typedef struct CknnSorter CknnSorter;

extern CknnSorter *cknn_sorter_begin(int budget_kb);

/* Sets the record's length word. */
extern void cknn_sorter_put(CknnSorter *sorter, void *record, Size nbytes);

/* Returns a copy for the caller to free, or NULL at the end.  No more may be put. */
extern void *cknn_sorter_next(CknnSorter *sorter);

extern void cknn_sorter_end(CknnSorter *sorter);

#endif
