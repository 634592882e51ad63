/*
 * partial.h
 *		One process's top k, as bytes.
 *
 * Partial results combine by concatenation, and only their final reader merges them:
 * it knows the types and collations of ids, which an aggregate's combine step does not.
 */
#ifndef CKNN_PARTIAL_H
#define CKNN_PARTIAL_H

#include "search/query.h"
#include "search/row.h"

/* Why a process did not search: its rows are not as the request expects. */
typedef struct CknnObjection
{
	int column;			   /* counts the request's signatures; or CKNN_NULL_VECTOR */
	const char *signature; /* what that column is instead; NULL for no objection */
} CknnObjection;

#define CKNN_NULL_VECTOR (-1)

/* A hit's part of a result, apart from its row */
#define CKNN_SENT_HIT_NBYTES (sizeof(float8) + sizeof(int32))

/* Writes every query's hits.  A NULL topk says that the process ran out of memory. */
extern void cknn_partial_write(StringInfo out, int64 rows_scanned,
							   int64 exact_distances, CknnRowType *type,
							   CknnTopK *topk);
extern void cknn_partial_object(StringInfo out, CknnObjection objection);

/*
 * Offers the hits of any number of partial results to topk, and adds to stats.
 * Returns false if one of them gave up, or topk ran out of room, or if one objected,
 * which also sets *objection.
 */
extern bool cknn_partial_merge(const bytea *partials, CknnRowType *type, CknnTopK *topk,
							   CknnStats *stats, CknnObjection *objection);

/* Just the hits, of count queries.  If queries is NULL, they are the first. */
extern void cknn_hits_write(StringInfo out, CknnRowType *type, CknnTopK *topk,
							const int *queries, int count);
extern void cknn_hits_merge(StringInfo in, CknnRowType *type, CknnTopK *topk,
							const int *queries, int count);

#endif
