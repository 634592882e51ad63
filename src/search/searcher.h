/*
 * searcher.h
 *		The search that an aggregate runs.
 */
#ifndef CKNN_SEARCHER_H
#define CKNN_SEARCHER_H

#include "fmgr.h"

#include "search/request.h"

/* How a search hands its hits to a caller in the same process */
typedef struct CknnInbox
{
	const CknnRequest *request;
	CknnRowType *row_type;
	CknnTopK *topk;
	MemoryContext context; /* for the rows */
} CknnInbox;

/*
 * An aggregate whose request is the inbox's own, at the same address, fills that top k,
 * and leaves the hits out of its result.  NULL unless such a statement is running.
 */
extern const CknnInbox *cknn_search_inbox;

typedef struct CknnSearcher CknnSearcher;

/* For an aggregate's first row, which has these values of these expressions */
extern CknnSearcher *cknn_searcher_begin(FunctionCallInfo fcinfo,
										 const List *expressions,
										 const NullableDatum *args);

/* For every row */
extern void cknn_searcher_add(CknnSearcher *search, const NullableDatum *args);

/* Writes the partial result. */
extern void cknn_searcher_end(CknnSearcher *search, StringInfo out);

#endif
