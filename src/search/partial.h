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

typedef enum CknnEnding
{
	CKNN_GAVE_UP, /* for lack of memory */
	CKNN_HITS_FOLLOW,
	CKNN_HITS_DELIVERED, /* to the inbox */
} CknnEnding;

/* Only CKNN_HITS_FOLLOW needs anything more written, by cknn_partial_write_hits(). */
extern void cknn_partial_write(StringInfo out, int64 rows_scanned,
							   int64 exact_distances, CknnEnding ending);
extern void cknn_partial_write_hits(StringInfo out, CknnRowType *type, CknnTopK *topk);
extern void cknn_partial_object(StringInfo out, CknnObjection objection);

/*
 * Offers the hits of any number of partial results to topk, and adds to stats.
 * Returns false if one of them gave up, or topk ran out of room, or if one objected,
 * which also sets *objection.
 */
extern bool cknn_partial_merge(const bytea *partials, CknnRowType *type, CknnTopK *topk,
							   CknnStats *stats, CknnObjection *objection);

#endif
