/*
 * search.h
 *		Finding the neighbors of one query, or of a table of them.
 */
#ifndef CKNN_SEARCH_H
#define CKNN_SEARCH_H

#include "search/predictor.h"
#include "search/query.h"
#include "search/stats.h"

/* What a batch predicts.  The text is as the user gave it, or NULL. */
typedef struct CknnQueries
{
	Oid relid; /* InvalidOid for leave-one-out */
	const char *features;
	const char *id;
	const char *filter;

	bool with_targets; /* and only the rows that have one */
	int sample;		   /* for leave-one-out, the most rows to take; 0 is all */
	int64 seed;
} CknnQueries;

/* Whatever this allocates lasts only for the call. */
typedef void (*CknnReceiveQuery)(const CknnQuery *query, void *arg);

/* search.c */

/* The transform that a query goes through before cknn_query_set_vector() */
extern CknnTransform cknn_query_transform(const CknnModel *model);
extern void cknn_query_set_vector(CknnQuery *query, const CknnModel *model,
								  const CknnVector *vector);

/*
 * Gives each query its k nearest in the search space.  They must be in order of scope.
 * Returns false if there are several, and they proved too many.
 */
extern bool cknn_search_block(CknnPredictor *predictor, CknnQuery *queries, int count,
							  int k, int row_budget_kb, CknnStats *stats);

/*
 * call_context is the calling function's fn_mcxt.  The hits last until the next search.
 */
extern void cknn_search_one(MemoryContext call_context, CknnPredictor *predictor,
							CknnQuery *query, int k);

/* indexed.c */

/*
 * Gives the query its k nearest, unless no index serves it, or a scan would cost less.
 */
extern bool cknn_search_indexed(CknnPredictor *predictor, CknnQuery *query, int k,
								CknnStats *stats);

/* refine.c */

/*
 * Replaces each query's neighbors with the k of them that are nearest before
 * projection.
 */
extern void cknn_refine(CknnPredictor *predictor, CknnQuery *queries, int count, int k,
						CknnStats *stats);

/* batch.c */

/* Calls receive for each query, in order of scope and id. */
extern void cknn_search_batch(CknnPredictor *predictor, const CknnQueries *queries,
							  int k, CknnReceiveQuery receive, void *arg);

#endif
