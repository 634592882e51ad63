/*
 * aggregate.h
 *		How the search aggregate hands its hits to a caller in the same process.
 */
#ifndef CKNN_AGGREGATE_H
#define CKNN_AGGREGATE_H

#include "fmgr.h"

#include "search/request.h"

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

#endif
