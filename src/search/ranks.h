/*
 * ranks.h
 *		A request's conditions, reduced to integers for knn/match_mask.h.
 *
 * The distinct values of a condition's operands are put in order.  A row's value that
 * equals the i-th of them has rank 2i + 1, and one just below that has rank 2i.  So a
 * row costs one binary search, however many queries there are.
 */
#ifndef CKNN_RANKS_H
#define CKNN_RANKS_H

#include "knn/match_mask.h"
#include "search/request.h"

typedef struct CknnRanks CknnRanks;

/* columns has a CknnColumn for each of the request's conditions. */
extern CknnRanks *cknn_ranks_create(const CknnRequest *request, const List *columns);

/* The same without a request.  It frees the operands' arrays. */
extern CknnRanks *cknn_ranks_of_operands(const CknnCondition *conditions, int count,
										 const CknnBlockOperands *operands,
										 int nqueries);

/* The queries' ranges, for each condition */
extern const CknnRankRanges *cknn_ranks_ranges(const CknnRanks *ranks);

/* Ranks each value.  It may return false instead, if no query admits the row. */
extern bool cknn_ranks_find(CknnRanks *ranks, const NullableDatum *row,
							int32 *row_ranks);

#endif
