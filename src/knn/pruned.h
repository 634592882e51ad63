/*
 * pruned.h
 *		Searching a buffer of rows while skipping most pairs.
 */
#ifndef CKNN_PRUNED_H
#define CKNN_PRUNED_H

#include "knn/candidate_filter.h"

/* The rows that a pruned scan gives the BLAS filter at a time */
#define CKNN_PRUNED_SLOTS 128

typedef struct CknnPrunedScan CknnPrunedScan;

/* The memory that each row of the buffer, and each query, adds to a pruned scan */
extern size_t cknn_pruned_vector_nbytes(int ndims);

/*
 * Whether a pruned scan may save time: there are enough queries, and a few principal
 * components hold much of their variance
 */
extern bool cknn_pruned_may_pay(const CknnCandidateFilter *filter);

/*
 * Reorders the candidate filter's queries, so the candidate filter must not have been
 * used yet.  Returns NULL if its buffer has too few rows to be worth a pruned scan, or
 * if no components are found. The buffer must never hold more than max_rows.
 */
extern CknnPrunedScan *cknn_pruned_create(CknnCandidateFilter *filter, int max_rows);

/* Brings the top k up to date.  Returns false if too little was skipped. */
extern bool cknn_pruned_search(CknnPrunedScan *pruned);

#endif
