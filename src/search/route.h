/*
 * route.h
 *		The ways to find a block of queries' neighbors, and the choice among them.
 *
 * Without cknn.probes, every route gives the same neighbors.  To add one, write a file
 * that defines a CknnRoute, declare it here, and list it in route.c.
 */
#ifndef CKNN_ROUTE_H
#define CKNN_ROUTE_H

#include "index/budget.h"
#include "pg/prepared.h"
#include "search/answer.h"

/* The queries that are still to be answered, in order of scope */
typedef struct CknnBlock
{
	CknnPredictor *predictor;
	CknnQuery *queries; /* the first has a vector */
	int count;
	int k;
	double max_distance;		  /* past it, only CKNN_MIN_HITS need be found */
	int64 call_nqueries;		  /* in all of the call's blocks */
	int row_budget_kb;			  /* see CknnRequest; 0 for a lone query */
	Size chunk_nbytes;			  /* for the rows that a batch is searching */
	const CknnQuestion *question; /* if not NULL, a route may pack answers to it */
	MemoryContext call_context;	  /* a single call's fn_mcxt; NULL for a batch */
	CknnStats *stats;

	/* A route adds the work that it did, as a number of scans. */
	double nscans;
	bool took_vectors; /* from the index, as it scanned */

	/* What the scan and the fetch keep from an estimate for the search */
	struct CknnAggregation *scan;
	CknnPrepared *fetch;
} CknnBlock;

typedef enum CknnOutcome
{
	CKNN_ANSWERED,
	CKNN_GAVE_WAY, /* another route must answer the queries that are left */
	CKNN_TOO_MANY, /* several queries' neighbors did not fit in memory */
} CknnOutcome;

/* Special estimates: NEVER if a route cannot serve a block, FREE if it must be tried */
#define CKNN_NEVER_NS ((double) INFINITY)
#define CKNN_FREE_NS 0.0

typedef struct CknnRoute
{
	const char *name; /* for cknn_stats() */

	bool obeys_probes; /* its answers are approximate under cknn.probes */

	/* The time that the block should take, on the scale of index/budget.h */
	double (*estimate_ns)(CknnBlock *block);

	/*
	 * Calls cknn_block_answer() for each query.  It should give way rather than take
	 * longer than it is allowed, which may be for ever.
	 */
	CknnOutcome (*search)(CknnBlock *block, double allowance_ns);

	/* If not NULL, is shown each block that another route has answered. */
	void (*observe)(const CknnBlock *block);
} CknnRoute;

extern const CknnRoute cknn_cache_route;
extern const CknnRoute cknn_fetch_route;
extern const CknnRoute cknn_index_route;
extern const CknnRoute cknn_scan_route;
extern const CknnRoute cknn_shards_route;

/*
 * Gives each query its k nearest.  Returns false if there are several queries, and they
 * do not fit in memory together.
 */
extern bool cknn_route_search(CknnBlock *block);

/* The most that a route other than the scan may spend on the block */
static inline double
cknn_route_allowance_ns(CknnBlock *block)
{
	return CKNN_SCAN_SHARE * cknn_scan_route.estimate_ns(block);
}

/* What the search aggregate takes for one of the block's queries and one row */
extern double cknn_scan_pair_ns(const CknnBlock *block);

static inline void
cknn_block_skip_empty(CknnBlock *block)
{
	for (; block->count > 0 && block->queries->vector == NULL; block->count--)
		block->queries++;
}

/* Gives the first query these neighbors, and removes it from the block. */
static inline void
cknn_block_answer(CknnBlock *block, CknnNeighbors neighbors)
{
	Assert(block->count > 0 && block->queries->vector != NULL);
	Assert(neighbors.count <= block->k);
	block->queries->neighbors = neighbors;
	block->queries++;
	block->count--;
	block->scan = NULL;
	cknn_block_skip_empty(block);
}

#endif
