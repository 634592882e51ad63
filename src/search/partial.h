/*
 * partial.h
 *		One process's top k, as bytes.
 *
 * Partial results combine by concatenation, and only their final reader merges them:
 * it knows the types and collations of ids, which an aggregate's combine step does not.
 */
#ifndef CKNN_PARTIAL_H
#define CKNN_PARTIAL_H

#include "search/row.h"
#include "search/stats.h"

/* topk is NULL if the process gave up for lack of memory. */
extern void cknn_partial_write(StringInfo out, CknnRowType *type, const CknnTopK *topk,
							   int64 rows_scanned, int64 exact_distances);

/*
 * Offers the hits of any number of partial results to topk, and adds to stats.
 * Returns false if one of them gave up.
 */
extern bool cknn_partial_merge(const bytea *partials, CknnRowType *type, CknnTopK *topk,
							   CknnStats *stats);

#endif
