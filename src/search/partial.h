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

/* Why a process did not search: its rows are not as the request expects. */
typedef struct CknnObjection
{
	int column; /* counts the request's signatures; or CKNN_NULL_VECTOR */
	const char
		*signature; /* what that column is instead; NULL if there is no objection */
} CknnObjection;

#define CKNN_NULL_VECTOR (-1)

/* topk is NULL if the process gave up for lack of memory. */
extern void cknn_partial_write(StringInfo out, CknnRowType *type, const CknnTopK *topk,
							   int64 rows_scanned, int64 exact_distances);
extern void cknn_partial_object(StringInfo out, CknnObjection objection);

/*
 * Offers the hits of any number of partial results to topk, and adds to stats.
 * Returns false if one of them gave up, or objected, which also sets *objection.
 */
extern bool cknn_partial_merge(const bytea *partials, CknnRowType *type, CknnTopK *topk,
							   CknnStats *stats, CknnObjection *objection);

#endif
