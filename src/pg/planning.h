/*
 * planning.h
 *		Steering the planner, reading its plans, and deciding on parallel workers.
 */
#ifndef CKNN_PLANNING_H
#define CKNN_PLANNING_H

#include "nodes/plannodes.h"

#include "pg/statement.h"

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

	/*
	 * Every row comes from one of our index's nodes, and is used before the next is
	 * read.  So the node can hand over more than the row, in a parameter.
	 */
	bool is_direct;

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

/* Calls plan, which should run the planner, under the settings that we need. */
extern void cknn_planning_steer(const CknnStatement *statement, int nworkers,
								void (*plan)(void *arg), void *arg);

/* The statement that cknn_planning_steer() is planning, if it has this text */
extern const CknnStatement *cknn_planning_statement(const char *text);

/* For the planner's hook: gives a table's parallel scans the workers asked for. */
extern void cknn_planning_add_workers(RelOptInfo *rel);

/*
 * How many workers to ask for, given the serial plan and the work for each row that the
 * planner cannot see
 */
extern int cknn_planning_nworkers(const CknnOutline *serial, double row_ns);

/* How long work that would take one process serial_ns takes with so many workers */
extern double cknn_planning_shared_ns(double serial_ns, int nworkers);

#endif
