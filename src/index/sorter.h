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

/*
 * Returns a copy of the next record for the caller to free, or NULL at the end.  No
 * record may be put after the first call.
 */
extern void *cknn_sorter_next(CknnSorter *sorter);

extern void cknn_sorter_end(CknnSorter *sorter);

#endif
