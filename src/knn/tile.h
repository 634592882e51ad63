/*
 * tile.h
 *		Searching a buffer of rows by testing every pair, a tile of rows at a time.
 */
#ifndef CKNN_TILE_H
#define CKNN_TILE_H

#include "knn/candidate_filter.h"

#define CKNN_MAX_TILE_ROWS 384

typedef struct CknnTile CknnTile;

/* The candidate filter must have its match mask, if it is to have one. */
extern CknnTile *cknn_tile_create(CknnCandidateFilter *filter, int capacity);

/* Tests count of the buffer's rows, from first on.  Those kept stay candidates. */
extern void cknn_tile_filter(CknnTile *tile, int first, int count);

#endif
