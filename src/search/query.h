/*
 * query.h
 *		One query, on its way from a vector to its neighbors.
 */
#ifndef CKNN_QUERY_H
#define CKNN_QUERY_H

#include "core/topk.h"
#include "type/vector.h"

/* In rank order */
typedef struct CknnNeighbors
{
	int count;
	CknnHit *hits;
} CknnNeighbors;

typedef struct CknnQuery
{
	const CknnVector *vector;	   /* in the search space; NULL if there is none */
	const CknnVector *unprojected; /* if the model has candidates */
	Datum scope;				   /* if it has scopes */
	CknnNeighbors neighbors;

	/* In a batch */
	text *id_text; /* may be NULL */
	Datum *id;	   /* for leave-one-out */
	Datum target;  /* if it was asked for; float8 for regression */
} CknnQuery;

static inline CknnNeighbors
cknn_ranked_neighbors(CknnTopK *topk, int query)
{
	return (CknnNeighbors){topk->nhits[query], cknn_topk_rank(topk, query)};
}

#endif
