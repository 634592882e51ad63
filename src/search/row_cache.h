/*
 * row_cache.h
 *		Training rows loaded once, for a statement that predicts row by row.
 */
#ifndef CKNN_ROW_CACHE_H
#define CKNN_ROW_CACHE_H

#include "search/predictor.h"
#include "search/query.h"
#include "search/stats.h"

/*
 * Gives the query its k nearest, if this call can be served from memory.  call_context
 * is the calling function's fn_mcxt.  The hits last until the next call.
 */
extern bool cknn_row_cache_search(MemoryContext call_context, CknnPredictor *predictor,
								  CknnQuery *query, int k, CknnStats *stats);

#endif
