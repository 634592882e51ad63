/*
 * search.h
 *		Finding the neighbors of one query, or of a table of them.
 */
#ifndef CKNN_SEARCH_H
#define CKNN_SEARCH_H

#include "search/predictor.h"
#include "search/request.h"
#include "search/stats.h"

/* In rank order */
typedef struct CknnNeighbors
{
	int count;
	CknnHit *hits;
} CknnNeighbors;

/* What a batch predicts.  The text is as the user gave it, or NULL. */
typedef struct CknnQueries
{
	Oid relid; /* InvalidOid for leave-one-out */
	const char *features;
	const char *id;
	const char *filter;
} CknnQueries;

/* Whatever this allocates lasts only for the call.  query_id may be NULL. */
typedef void (*CknnReceiveNeighbors)(text *query_id, CknnNeighbors neighbors,
									 void *arg);

/* search.c */

/* Fills topk from the model's rows.  Returns false if the block proved too large. */
extern bool cknn_search_block(CknnPredictor *predictor, const CknnRequest *request,
							  CknnTopK *topk, CknnStats *stats);

/*
 * vector is already in the search space, or is NULL.  call_context is the calling
 * function's fn_mcxt.  The hits last until the next search.
 */
extern CknnNeighbors cknn_search_one(MemoryContext call_context,
									 CknnPredictor *predictor, const CknnVector *vector,
									 int k);

/* batch.c */

/* Calls receive for each query, in order of id. */
extern void cknn_search_batch(CknnPredictor *predictor, const CknnQueries *queries,
							  int k, CknnReceiveNeighbors receive, void *arg);

#endif
