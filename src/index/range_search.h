/*
 * range_search.h
 *		The rows of an index that may be within the radius of any of many queries.
 */
#ifndef CKNN_RANGE_SEARCH_H
#define CKNN_RANGE_SEARCH_H

#include "index/fetch.h"
#include "index/page.h"

/*
 * A bytea, which a statement takes as a parameter.  Each process charges its own copy
 * for its work, in the units of budget.h.
 */
typedef struct CknnRangeQueries
{
	int32 vl_len_;
	int32 ndims;
	int32 count;   /* with none, every row is found */
	bool gave_way; /* rows are missing, so the statement's result is wrong */
	double allowance_ns;
	double spent_ns;
	double row_ns; /* the statement's work for each row that it gets */
	double radii[FLEXIBLE_ARRAY_MEMBER]; /* the queries' vectors follow */
} CknnRangeQueries;

typedef struct CknnFound
{
	CknnTidList rows;
	int ndims; /* 0 if their vectors are not wanted */
	float *vectors;
} CknnFound;

/* With room for sorting them */
static inline Size
cknn_found_nbytes(const CknnFound *found)
{
	return found->rows.count *
		   (sizeof(ItemPointerData) + 2 * sizeof(int) + sizeof(float) * found->ndims);
}

typedef struct CknnRangeSearch CknnRangeSearch;

static inline float *
cknn_range_queries_vector(CknnRangeQueries *ranges, int number)
{
	return (float *) (ranges->radii + ranges->count) + (Size) number * ranges->ndims;
}

/* The caller sets the radii, the vectors and the costs. */
extern CknnRangeQueries *cknn_range_queries_create(int count, int ndims);

/* The most memory that each query takes, with its search */
extern Size cknn_range_query_nbytes(int ndims);

/* The work of searching an index for count queries that are like those of the sample */
extern double cknn_range_queries_estimate_ns(CknnRangeQueries *sample, int count,
											 Oid relid);

/* Searches the generation that meta describes, which must serve the snapshot. */
extern CknnRangeSearch *cknn_range_search_begin(CknnRangeQueries *ranges,
												Relation index, const CknnMeta *meta,
												Snapshot snapshot);

/*
 * Adds one cluster's rows that may be in range, each once.  Returns false if the
 * generation is outdated, or if the allowance or the memory has run out.
 */
extern bool cknn_range_search_cluster(CknnRangeSearch *search, int cluster,
									  CknnFound *found);

#endif
