/*
 * near_scan.h
 *		A plan node that reads just the rows of a table that are nearest to some
 *queries.
 */
#ifndef CKNN_NEAR_SCAN_H
#define CKNN_NEAR_SCAN_H

#include "nodes/pathnodes.h"

#include "type/vector.h"

/* A bytea, so that a plan can hold it */
typedef struct CknnNearRows
{
	int32 vl_len_;
	Oid index;
	int k;
	double max_distance;
	double allowance_ns; /* for the index: see budget.h */
} CknnNearRows;

/*
 * The path yields each query's k nearest rows and any that tie with the last, once
 * each. If the index overruns its allowance, it yields the fallback's rows instead.
 */
extern Path *cknn_near_scan_path(Path *fallback, CknnNearRows wanted,
								 const float *queries, int nqueries, int ndims);

extern void cknn_near_scan_init(void);

#endif
