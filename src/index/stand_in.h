/*
 * stand_in.h
 *		What the plan nodes that stand in for a table's scan have in common.
 */
#ifndef CKNN_STAND_IN_H
#define CKNN_STAND_IN_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

extern bool cknn_stand_in_is_possible(const RelOptInfo *rel);

/* Makes a virtual slot point into another, with the same columns. */
extern TupleTableSlot *cknn_stand_in_point(TupleTableSlot *slot, TupleTableSlot *row);

/* The same for the node's scan slot and a row of its table */
extern TupleTableSlot *cknn_stand_in_store(ScanState *node, TupleTableSlot *row);

/* For ExecScan() */
extern bool cknn_stand_in_recheck(ScanState *node, TupleTableSlot *slot);

#endif
