/*
 * ranges.h
 *		A condition on neighbors, reduced to integers.
 *
 * A row has a rank, and each query has ranges of the ranks that it admits.
 */
#ifndef CKNN_RANGES_H
#define CKNN_RANGES_H

#include <stddef.h>
#include <stdint.h>

/* Every rank is at least 0, and less than this. */
#define CKNN_END_RANK INT32_MAX

/* The ranks r with low <= r < end */
typedef struct CknnRankRange
{
	int32_t low;
	int32_t end;
} CknnRankRange;

/* A query's ranges are in order, and do not overlap. */
typedef struct CknnRankRanges
{
	int *starts; /* each query's first range, and then the number of ranges */
	CknnRankRange *ranges;
} CknnRankRanges;

#endif
