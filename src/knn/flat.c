/*
 * flat.c
 *		The exact k nearest of a stream of rows, in one process.
 *
 * Rows go through chunks.c, unless they are better measured as they come.
 */
#include "knn/flat.h"

struct CknnFlatScan
{
	CknnQuerySet queries;

	/* Rows are measured as they come, unless there are chunks. */
	const CknnMatchMask *match_mask;
	int64_t nexact;

	CknnChunks *chunks;
	int64_t chunk;
	bool has_rows;
};

CknnFlatScan *
cknn_flat_begin(const CknnQuerySet *queries, size_t buffer_nbytes)
{
	CknnFlatScan *scan = CKNN_ALLOC(CknnFlatScan, 1);

	*scan = (CknnFlatScan){*queries};
	if (queries->nparts > 1 || !cknn_chunks_are_needless(queries))
	{
		CknnChunkPlan plan = cknn_chunks_plan(queries, 1, 0, 0, buffer_nbytes);

		scan->chunks = cknn_chunks_open(queries, plan, cknn_host_alloc(1, plan.nbytes),
										true, (CknnChunkCaller){0});
	}
	else if (queries->nconditions > 0)
		scan->match_mask = cknn_mask_create(queries->conditions, queries->nconditions,
											0, queries->topk->nqueries);
	return scan;
}

CknnFlatScan *
cknn_flat_begin_plain(const CknnSpace *space, const float *queries, CknnTopK *topk,
					  size_t buffer_nbytes)
{
	return cknn_flat_begin(
		&(CknnQuerySet){*space, queries, 1, &topk->nqueries, .topk = topk},
		buffer_nbytes);
}

void
cknn_flat_flush(CknnFlatScan *scan)
{
	if (!scan->has_rows)
		return;
	for (int step = CKNN_STEP_ARRANGE; step < CKNN_NSTEPS; step++)
		cknn_chunks_work(scan->chunks, scan->chunk, step, 1);
	scan->chunk++;
	scan->has_rows = false;
}

void
cknn_flat_add(CknnFlatScan *scan, int part, const float *vector, const int32_t *ranks,
			  CknnMakeRow make_row, void *arg)
{
	CknnTopK *topk = scan->queries.topk;
	int number;

	if (scan->chunks == NULL)
	{
		CknnRow *row = NULL;

		scan->nexact +=
			cknn_measure_row(&scan->queries, 0, topk->nqueries, scan->match_mask, 0,
							 &(CknnBuffer){vector, ranks, &row, make_row, arg}, 0);
		if (row != NULL)
			cknn_row_release(topk->methods, row);
		return;
	}
	if (!cknn_chunks_want(scan->chunks, part, ranks))
		return;
	while ((number = cknn_chunks_add(scan->chunks, scan->chunk, part, vector, ranks)) <
		   0)
	{
		cknn_chunks_continue(scan->chunks);
		cknn_flat_flush(scan);
	}
	cknn_chunks_set_row(scan->chunks, number, make_row(arg, number));
	scan->has_rows = true;
}

int64_t
cknn_flat_nexact(const CknnFlatScan *scan)
{
	return scan->chunks != NULL ? cknn_chunks_nexact(scan->chunks) : scan->nexact;
}
