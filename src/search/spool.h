/*
 * spool.h
 *		A batch's queries, read once and kept in order of scope and id.
 */
#ifndef CKNN_SPOOL_H
#define CKNN_SPOOL_H

#include "utils/tuplesort.h"

#include "search/query.h"
#include "transform/named.h"

typedef struct CknnSpool
{
	int64 count;
	int ndims;	   /* of every vector as it is kept; 0 if all are NULL */
	int noperands; /* of each query */

	/* private */
	CknnPredictor *predictor;
	bool leave_one_out;
	CknnKey id;

	/*
	 * A sorted row has these columns: [scope,] id..., vector, [target,] operand..., the
	 * vector's address if it is kept outside the sort, unknown, and rests_on_unknown.
	 */
	int first_id;
	const CknnField *target;
	CknnNamedInput *named; /* if queries arrive as rows or JSON objects */

	/* The types of the operands' columns; InvalidOid for an operand that has none */
	Oid operand_types[CKNN_MAX_CONDITIONS];

	/* For checking queries against domains.  There are no cells if they are named. */
	bool checks_domains;
	CknnCells cells;
	Oid *cell_types;

	TupleTableSlot *transformed;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	MemoryContext scratch;

	/* While there is room, vectors stay here, and a row has only the address. */
	MemoryContext vectors;
	Size room_nbytes;
} CknnSpool;

extern CknnSpool *cknn_spool_fill(CknnPredictor *predictor, const CknnQueries *queries,
								  Size budget_nbytes, CknnStats *stats);

/*
 * Copies the next query into the current context, except that its vector may stay in
 * the spool.  Returns false at the end.
 */
extern bool cknn_spool_next(CknnSpool *spool, CknnQuery *query);

extern void cknn_spool_end(CknnSpool *spool);

#endif
