/*
 * entry_scan.h
 *		A plan node that yields a table's rows from the nearest on, by a fit's index.
 */
#ifndef CKNN_ENTRY_SCAN_H
#define CKNN_ENTRY_SCAN_H

#include "nodes/pathnodes.h"

#include "index/index.h"

/* The statement's parameter.  It has a pointer, so the statement must be serial. */
typedef struct CknnEntryScan
{
	int32 vl_len_;
	CknnIndexBudget *budget; /* has the query */
	double radius;			 /* the caller lowers this as it takes rows */
	double distance;		 /* of the row that the statement has just returned */
} CknnEntryScan;

extern Path *cknn_entry_scan_path(RelOptInfo *rel, Oid index, int paramid);
extern void cknn_entry_scan_init(void);

#endif
