/*
 * budget.h
 *		What the steps of an index scan cost, for charging them to a CknnIndexBudget.
 *
 * Costs are in nanoseconds, for pages in shared buffers.  Only their ratios matter.  On
 * the same scale, a sequential scan by the search aggregate for one query costs about
 * 100 + 0.7 * ndims for each row that is not in TOAST.  A busy machine can take three
 * times as long over all of them.
 */
#ifndef CKNN_BUDGET_H
#define CKNN_BUDGET_H

#include "index/directory.h"
#include "index/index.h"

/*
 * A route other than the scan may spend this share of the scan's estimated time.  If it
 * gives way, it and the scan together take under twice that time, with room for error.
 */
#define CKNN_SCAN_SHARE 0.5

/* Includes the executor's setting up of the scan, but not planning. */
#define CKNN_SCAN_START_NS 15000.0

/* The executor fetches each row that a scan returns, and tests its conditions. */
#define CKNN_RETURN_NS 300.0

/* Reading one center from the directory's pages, when the relcache has no copy */
static inline double
cknn_load_center_ns(int ndims)
{
	return 10 + 2.0 * ndims;
}

/* Measuring one center, and queuing its cluster */
static inline double
cknn_center_ns(int ndims)
{
	return 12 + 0.07 * ndims;
}

/* Bounding one cluster, encoding the query for it, and finding its first page */
static inline double
cknn_cluster_ns(int ndims)
{
	return 500 + 2.0 * ndims;
}

/* Reading and bounding one prefix, of so many values */
static inline double
cknn_prefix_ns(int width)
{
	return 2 + 0.06 * width;
}

/* Reading and bounding one entry of a consecutive run */
static inline double
cknn_entry_ns(int ndims)
{
	return 10 + 0.15 * ndims;
}

/* The extra cost of an entry that is read alone */
#define CKNN_LONE_ENTRY_NS 150.0

/* Fetching one row from a random point in the table, and measuring it exactly */
static inline double
cknn_fetch_ns(int ndims)
{
	return 700 + 1.0 * ndims;
}

/* Reading one row in a sequential scan of the table, and measuring it */
static inline double
cknn_sequential_row_ns(int ndims)
{
	return 100 + 0.7 * ndims;
}

/* The least that one page of such a scan costs */
#define CKNN_SEQUENTIAL_PAGE_NS 2000.0

/* A scan that reads one cluster and returns one row, if the build chose the clusters */
static inline double
cknn_index_least_ns(double nrows, int ndims)
{
	int nclusters = cknn_default_nclusters(nrows, ndims);

	return CKNN_SCAN_START_NS + nclusters * cknn_center_ns(ndims) +
		   cknn_cluster_ns(ndims) + nrows / nclusters * cknn_entry_ns(ndims) +
		   cknn_fetch_ns(ndims) + CKNN_RETURN_NS;
}

/* A scan asks this before each step, and ends if the answer is true. */
static inline bool
cknn_index_budget_overruns(CknnIndexBudget *budget)
{
	if (budget->spent_ns > budget->allowance_ns)
		budget->overran = true;
	return budget->overran;
}

#endif
