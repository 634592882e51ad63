/*
 * search.h
 *		Finding the neighbors of one query, or of a table of them.
 */
#ifndef CKNN_SEARCH_H
#define CKNN_SEARCH_H

#include "search/answer.h"

/* Whatever this allocates lasts only for the call. */
typedef void (*CknnReceiveQuery)(const CknnQuery *query, void *arg);

/* call_context is the caller's fn_mcxt.  The hits last until the next search. */
extern void cknn_search_one(MemoryContext call_context, CknnPredictor *predictor,
							CknnQuery *query, int k);

/* Calls receive for each query, in order of scope and id. */
extern void cknn_search_batch(CknnPredictor *predictor, const CknnQueries *queries,
							  int k, CknnReceiveQuery receive, void *arg);

/* The same with the model's k, for queries of one scope in memory, in their order */
extern void cknn_search_block(CknnPredictor *predictor, CknnQuery *queries, int count,
							  CknnReceiveQuery receive, void *arg);

/* A batch with cknn_answer(), whose work the searching processes then share */
extern void cknn_answer_batch(CknnQuestion *question, const CknnQueries *queries,
							  int k);

#endif
