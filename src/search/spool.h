/*
 * spool.h
 *		A batch's queries, read once and kept in order of id.
 */
#ifndef CKNN_SPOOL_H
#define CKNN_SPOOL_H

#include "utils/tuplesort.h"

#include "search/search.h"

typedef struct CknnSpool
{
	CknnKey id;
	int64 count;
	int ndims; /* of every vector; 0 if all are NULL */

	/* private */
	Tuplesortstate *sort;
	TupleTableSlot *slot;
} CknnSpool;

extern CknnSpool *cknn_spool_fill(const CknnModel *model, const CknnQueries *queries,
								  Size budget_nbytes, CknnStats *stats);

/*
 * The slot holds the id's fields and then the search vector, any of which may be NULL.
 * It is valid until the next call.  Returns NULL at the end.
 */
extern TupleTableSlot *cknn_spool_next(CknnSpool *spool);

extern void cknn_spool_end(CknnSpool *spool);

#endif
