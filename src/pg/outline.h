/*
 * outline.h
 *		What a plan will read, and where.
 */
#ifndef CKNN_OUTLINE_H
#define CKNN_OUTLINE_H

#include "nodes/plannodes.h"

/* About how long one unit of the planner's cost takes, for pages in memory */
#define CKNN_COST_UNIT_NS 1000

/* Counts of rows are the planner's estimates. */
typedef struct CknnOutline
{
	/* Everything below the aggregate, if there is one */
	double nrows;
	Cost cost;

	/* Index scans that are ordered by the distance from $1 */
	List *ordered_indexes;		/* OIDs */
	double ordered_table_nrows; /* in their tables */
	double ordered_nrows;		/* of those, the ones that pass the conditions */

	/* All other scans */
	double unordered_ns; /* to read their tables and test the conditions */
	double unordered_nrows;

	/* Other servers.  Each OID is that of the first such server, or InvalidOid. */
	int naggregating;
	Oid waited_for; /* aggregates, but not at the same time as the others */
	Oid sending_rows;
} CknnOutline;

/* The plan's tables must be locked. */
extern CknnOutline cknn_outline(const PlannedStmt *planned);

#endif
