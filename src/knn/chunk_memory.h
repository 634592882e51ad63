/*
 * chunk_memory.h
 *		What the processes of a search share.  Only chunks.c needs this.
 */
#ifndef CKNN_CHUNK_MEMORY_H
#define CKNN_CHUNK_MEMORY_H

#include <stdatomic.h>

#include "knn/chunks.h"
#include "knn/part.h"

/* A process takes this many of a chunk's rows at a time, to fill. */
#define CKNN_MAX_SLAB_ROWS 64

typedef struct CknnSharedPart
{
	int first;
	int nqueries;
	CknnPartMethod method;
	int large; /* its number among those that may be pruned or have a tree; or -1 */
	double rotation_error;
	int64_t nseen; /* rows, in earlier chunks */

	/* In this chunk */
	int first_slot;
	int nrows;
	atomic_llong npairs; /* see CknnTeamWork */
} CknnSharedPart;

/* Some of a part's slots, or of its queries' positions */
typedef struct CknnSpan
{
	int part;
	int first;
	int count;
} CknnSpan;

typedef struct CknnChunkState
{
	atomic_int nloaded; /* rows that have been taken, which may pass the capacity */
	atomic_bool continues;
	atomic_llong narranged;
	atomic_int ntaken[CKNN_NSTEPS];
	int nrows;
	int nstretches;
	bool is_last;
} CknnChunkState;

/* Where one process finds it */
typedef struct CknnChunkMemory
{
	size_t nbytes;
	int nlarge;

	CknnChunkState *shared;
	CknnSharedPart *parts;
	int *large;
	int *order;
	float *columns; /* of each large part's rotation */
	bool *is_owned; /* of each team */
	CknnSpan *stretches;
	float *vectors; /* these three go by the rows' numbers */
	int32_t *ranks;
	int *part_of; /* -1 for a row that was taken and not filled */
	int *numbers;
	CknnRankRange *spreads;
	CknnQuantized codes;
	CknnQuantized prefixes;
	float *points;
	CknnTree trees;
} CknnChunkMemory;

/* With no memory, this only measures. */
extern CknnChunkMemory cknn_chunks_lay_out(const CknnQuerySet *queries,
										   const CknnChunkPlan *plan, void *memory);

/* Whether a part of so many queries gets a tree */
extern bool cknn_chunks_have_tree(const CknnQuerySet *queries, int nqueries);

/* Whether such a part is large, which means that it gets a tree or may be pruned */
extern bool cknn_chunks_is_large(const CknnQuerySet *queries, const CknnChunkPlan *plan,
								 int nqueries);

extern int cknn_chunks_largest_part(const CknnQuerySet *queries);

static inline size_t
cknn_rotation_nfloats(const CknnSpace *space)
{
	return space->ndims * cknn_rotation_width(cknn_part_ncomponents(space));
}

static inline int
cknn_box_dims(const CknnSpace *space)
{
	return CKNN_MIN(space->ndims, CKNN_BOX_DIMS);
}

#endif
