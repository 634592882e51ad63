/*
 * pending.h
 *		The entries that a scan has read but not yet taken, in bounded memory.
 *
 * When the entries outgrow the memory, those at or beyond some bound are dropped, as
 * are any such that come later.  That bound is the horizon.  A scan that reaches it
 * must find its remaining rows another way.
 */
#ifndef CKNN_PENDING_H
#define CKNN_PENDING_H

#include "storage/itemptr.h"

typedef struct CknnPending CknnPending;

extern CknnPending *cknn_pending_create(Size max_nbytes);

/* After adding, call cknn_pending_flush() before any of the functions below it. */
extern void cknn_pending_add(CknnPending *pending, const double *bounds,
							 const ItemPointerData *tids, int count);
extern void cknn_pending_flush(CknnPending *pending);

/* Whether no entry is left to take.  Dropped entries do not count. */
extern bool cknn_pending_is_empty(const CknnPending *pending);

/* The least bound of any entry, dropped or not; infinity if there is none */
extern double cknn_pending_bound(const CknnPending *pending);

extern bool cknn_pending_has_dropped(const CknnPending *pending);

/* Removes the entry with the least bound. */
extern ItemPointerData cknn_pending_take(CknnPending *pending);

#endif
