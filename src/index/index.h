/*
 * index.h
 *		The index access method.
 *
 * An index sorts rows into k-means clusters, and holds each as a short, rounded offset
 * from its cluster's center.  That gives a lower bound on its distance from a query,
 * so a scan needs the exact distances of only a few rows more than it returns.
 */
#ifndef CKNN_INDEX_H
#define CKNN_INDEX_H

#include "access/amapi.h"
#include "access/genam.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "pg/statement.h"
#include "type/vector.h"

typedef struct CknnIndexOptions
{
	int32 vl_len_;
	int nclusters; /* 0 leaves it to the build */
	bool may_reorganize;
} CknnIndexOptions;

/*
 * What this process's scans have done so far.  Those of a table that hides rows from
 * the role are left out, as the counts would tell how many of them lie near a query.
 */
typedef struct CknnIndexUsage
{
	int64 entries_read;
	int64 rows_measured;
} CknnIndexUsage;

extern CknnIndexUsage cknn_index_usage;

/*
 * A limit on the work of all the index scans of one statement, in the estimated
 * nanoseconds of budget.h.
 *
 * It governs just the scans that are ordered by the distance from its own copy of the
 * query.  So bind that copy as a parameter, without PARAM_FLAG_CONST, and run the
 * statement in this process.  With probes, such scans may return rows out of
 * order, and the caller must sort them.
 */
typedef struct CknnIndexBudget
{
	const CknnVector *query;
	double allowance_ns; /* may be infinite */

	/* The caller may set these four, which start at 0. */
	int probes;		  /* in place of cknn.probes */
	int nwanted;	  /* the rows that it expects to take */
	double vector_ns; /* to detoast or compute one row's indexed value */
	double filter_ns; /* to test the statement's conditions on one row */

	double spent_ns;
	bool overran; /* a scan ended early, so the statement's result is wrong */
} CknnIndexBudget;

/* order.c */

/* The budget lasts until the current memory context is reset, as by an error. */
extern CknnIndexBudget *cknn_index_budget_create(const CknnVector *query,
												 double allowance_ns);

/* range_scan.c */
extern void cknn_range_scan_init(void);
extern void cknn_range_scan_plan(const CknnStatement *statement, PlannerInfo *root,
								 RelOptInfo *rel, const RangeTblEntry *rte);

/* build.c */
extern IndexBuildResult *cknn_index_build(Relation heap, Relation index,
										  IndexInfo *info);
extern void cknn_index_build_empty(Relation index);
extern char *cknn_index_phase_name(int64 phase);

/* insert.c */
/* The caller must keep the generation from being replaced.  vector may be NULL. */
extern void cknn_index_add_row(Relation index, ItemPointerData tid,
							   const CknnVector *vector);

extern bool cknn_index_insert(Relation index, Datum *values, bool *nulls,
							  ItemPointer tid, Relation heap, IndexUniqueCheck unique,
							  bool is_unchanged, IndexInfo *info);

/* nearest.c */
extern IndexScanDesc cknn_index_begin_scan(Relation index, int nkeys, int norderbys);
extern void cknn_index_rescan(IndexScanDesc desc, ScanKey keys, int nkeys,
							  ScanKey orderbys, int norderbys);
extern bool cknn_index_get_tuple(IndexScanDesc desc, ScanDirection direction);
extern void cknn_index_end_scan(IndexScanDesc desc);

/* probes.c */

/* Set in a scan's first ordering key, if cknn.probes may apply to the scan */
#define CKNN_SK_SORTED_LATER 0x00010000

/* For the planner's final relation, and as a planstate_tree_walker() */
extern void cknn_probes_add_sorts(PlannerInfo *root, RelOptInfo *output_rel);
extern bool cknn_probes_flag_scans(PlanState *node, void *context);

/* reorganize.c */

/* Returns false if it leaves the index's rows as they are. */
extern bool cknn_index_reorganize(const IndexVacuumInfo *info);

/* vacuum.c */
extern IndexBulkDeleteResult *cknn_index_bulk_delete(IndexVacuumInfo *info,
													 IndexBulkDeleteResult *stats,
													 IndexBulkDeleteCallback is_dead,
													 void *arg);
extern IndexBulkDeleteResult *cknn_index_vacuum_cleanup(IndexVacuumInfo *info,
														IndexBulkDeleteResult *stats);

/* handler.c */
extern bool cknn_is_our_index(Oid relid);

/* Whether one of our indexes is valid, and it and its partitions lack no rows */
extern bool cknn_index_is_usable(Oid relid);

extern bool cknn_plans_our_index(const IndexOptInfo *info);
extern void cknn_index_init(void);

#endif
