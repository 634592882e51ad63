/*
 * toast.h
 *		Testing whether a row's TOASTed values still exist.
 */
#ifndef CKNN_TOAST_H
#define CKNN_TOAST_H

#include "executor/tuptable.h"
#include "utils/snapshot.h"

/* Whether the snapshot sees every chunk of each TOASTed value in the slot */
extern bool cknn_toast_is_whole(TupleTableSlot *slot, Snapshot snapshot);

#endif
