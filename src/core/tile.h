/*
 * tile.h
 *		The order in which a scan's filter visits the rows of a tile.
 *
 * The rows go into the slots of a sketch, and the slots form groups of CKNN_GROUP.
 */
#ifndef CKNN_TILE_H
#define CKNN_TILE_H

#include "core/gate.h"

#define CKNN_MAX_TILE_ROWS 384

typedef struct CknnTile
{
	int capacity;
	int nslots;
	int *rows; /* in each slot, counting from the tile's first */
	int ngroups;
	int *groups; /* in the order that they are visited */

	const CknnGate *gate; /* may be NULL */
	int nconditions;
	int32_t *ranks; /* for each row, one for each condition */
	CknnRange
		*spreads; /* for each group, a range that holds its ranks for each condition */
} CknnTile;

extern void cknn_tile_init(CknnTile *tile, int capacity);
extern void cknn_tile_set_gate(CknnTile *tile, const CknnGate *gate);

/* Fills the slots with the first nrows rows.  With a gate, their ranks must be set. */
extern void cknn_tile_arrange(CknnTile *tile, int nrows);

/*
 * Holds the slots that any of count queries from first on may admit.  It may be
 * empty.
 */
extern CknnRange cknn_tile_wanted_slots(const CknnTile *tile, int first, int count);

static inline int32_t *
cknn_tile_ranks(const CknnTile *tile, int row)
{
	CKNN_ASSERT(tile->gate != NULL && row >= 0 && row < tile->capacity);
	return tile->ranks + (size_t) row * tile->nconditions;
}

/* False if no query of the panel that starts at first admits a row of the group */
static inline bool
cknn_tile_may_admit(const CknnTile *tile, int first, int group)
{
	return tile->gate == NULL ||
		   cknn_gate_panel_may_admit(
			   tile->gate, first, tile->spreads + (size_t) group * tile->nconditions);
}

#endif
