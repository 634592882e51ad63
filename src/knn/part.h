/*
 * part.h
 *		The queries of one scope, and their rows in the chunk that is being searched.
 */
#ifndef CKNN_PART_H
#define CKNN_PART_H

#include "knn/boxes.h"
#include "knn/buffer.h"
#include "knn/match_mask.h"
#include "knn/tree.h"

/* With fewer queries, quantizing a row costs more than its exact distances. */
#define CKNN_MIN_FILTERED_QUERIES 4

/* Rows are quantized, and then visited, a stretch at a time. */
#define CKNN_STRETCH_ROWS CKNN_BOX_ROWS

typedef enum CknnPartMethod
{
	CKNN_PART_UNSEEN, /* it has had no rows yet */
	CKNN_PART_EXACT,  /* every pair is measured */
	CKNN_PART_TREE,
	CKNN_PART_FILTER, /* every pair meets the candidate filter */
	CKNN_PART_PRUNE,  /* boxes and prefixes go before that */
} CknnPartMethod;

/* One process's view of a part.  The arrays are shared, and start at its first slot. */
typedef struct CknnPart
{
	const CknnSpace *space;
	CknnPartMethod method;

	const float *queries; /* of all parts */
	int first;			  /* of its own */
	int nqueries;
	int *order; /* of its own, by their numbers among all */
	int nconditions;
	const CknnMatchMask *match_mask; /* if there are conditions */

	CknnBuffer buffer;
	const CknnFrame *frame; /* if it is filtered or pruned */
	CknnQuantized codes;	/* if the kernel also has an int8 filter */
	CknnRankRange
		*spreads; /* at each group's first slot, its rows' ranks for each condition */
	CknnTree tree;

	/* If it is pruned */
	CknnRotation rotation;
	CknnBoxRows points;
	CknnQuantized prefixes; /* these may have 0 dimensions */
} CknnPart;

/* The dimensions of the filter on prefixes, or 0 if there is none */
extern int cknn_part_prefix_dims(const CknnSpace *space);

/* The principal components that pruning needs */
extern int cknn_part_ncomponents(const CknnSpace *space);

/* Whether so many queries could ever repay pruning */
extern bool cknn_part_may_prune(const CknnSpace *space, int nqueries);

/*
 * Prepares to prune, if that should pay for so many rows.  It then sets the rotation,
 * and sorts the queries into panels of near ones.
 */
extern bool cknn_part_try_pruning(CknnPart *part, double nrows, CknnRotated *batch);

/*
 * Whether pruning still pays, given its work in pairs that the filter would test in
 * that time
 */
extern bool cknn_part_pruning_paid(int nqueries, int nrows, double work);

/* Prepares the stretch of slots from first on.  It may reorder their rows. */
extern void cknn_part_quantize(CknnPart *part, int first, CknnRotated *batch);

/* A step that visits each of count places once, in a scattered order */
extern int cknn_scattering_step(int count);

#endif
