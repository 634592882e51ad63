/*
 * custom_scan.h
 *		What the plan nodes that stand in for a table's scan have in common.
 */
#ifndef CKNN_CUSTOM_SCAN_H
#define CKNN_CUSTOM_SCAN_H

#include "access/genam.h"
#include "nodes/extensible.h"

#include "type/vector.h"

extern bool cknn_custom_scan_is_possible(const RelOptInfo *rel);

/* A path that yields the relation's rows.  The caller sets their number and cost. */
extern CustomPath *cknn_custom_scan_path(const CustomPathMethods *methods,
										 RelOptInfo *rel, List *private);

/* The plan for a path, with the table's conditions and the path's private list */
extern CustomScan *cknn_custom_scan_plan(const CustomScanMethods *methods,
										 const CustomPath *path, List *targets,
										 List *clauses, List *children);

/* A zeroed state of that size, which begins with a CustomScanState */
extern Node *cknn_custom_scan_state(const CustomExecMethods *methods, Size nbytes);

/* Opens the index, and starts to scan it in order of distance from the query. */
extern IndexScanDesc cknn_custom_scan_order(ScanState *node, Oid index,
											const CknnVector *query);

/* Makes a virtual slot point into another, with the same columns. */
extern TupleTableSlot *cknn_custom_scan_place(TupleTableSlot *slot,
											  TupleTableSlot *row);

/* Makes the node's scan slot point into a row of its table. */
extern TupleTableSlot *cknn_custom_scan_store(ScanState *node, TupleTableSlot *row);

/* For ExecScan() */
extern bool cknn_custom_scan_recheck(ScanState *node, TupleTableSlot *slot);

/*
 * The plan for a path whose private list has an index's OID, the number of a bytea
 * parameter, and perhaps that of a cvector parameter
 */
extern Plan *cknn_custom_scan_with_parameters(const CustomScanMethods *methods,
											  const CustomPath *path, List *targets,
											  List *clauses);

/* The value of one of those parameters, or NULL past the last */
extern void *cknn_custom_scan_parameter(CustomScanState *node, int number);

#endif
