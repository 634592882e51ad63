/*
 * tile.c
 *		The order in which a scan's filter visits the rows of a tile.
 *
 * In a sorted table each row could be nearer than the last, and none would be
 * discarded.  So rows are visited far apart.  With a gate they are sorted by rank
 * instead, which lets a panel of queries skip whole groups, and it is the groups that
 * are visited far apart.
 */
#include "core/tile.h"

#include "core/host.h"

/* A prime near the golden section of a full tile */
#define VISIT_STRIDE 239

static int
count_groups(int nrows)
{
	return CKNN_ROUND_UP(nrows, CKNN_GROUP) / CKNN_GROUP;
}

/* Writes each number below count once. */
static void
scatter(int *order, int count)
{
	int stride = count % VISIT_STRIDE == 0 ? 1 : VISIT_STRIDE;

	for (int i = 0; i < count; i++)
		order[i] = i * stride % count;
}

void
cknn_tile_init(CknnTile *tile, int capacity)
{
	CKNN_ASSERT(capacity <= CKNN_MAX_TILE_ROWS);
	*tile = (CknnTile){.capacity = capacity,
					   .rows = CKNN_ALLOC(int, capacity),
					   .groups = CKNN_ALLOC(int, count_groups(capacity))};
}

void
cknn_tile_set_gate(CknnTile *tile, const CknnGate *gate)
{
	size_t nconditions = cknn_gate_nconditions(gate);

	tile->gate = gate;
	tile->nconditions = (int) nconditions;
	tile->ranks = CKNN_ALLOC(int32_t, tile->capacity * nconditions);
	tile->spreads = CKNN_ALLOC(CknnRange, count_groups(tile->capacity) * nconditions);
}

/* Rows of equal ranks stay scattered. */
static int
compare_rows(const void *left, const void *right, void *arg)
{
	const CknnTile *tile = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;
	const int32_t *a_ranks = cknn_tile_ranks(tile, a);
	const int32_t *b_ranks = cknn_tile_ranks(tile, b);

	for (int i = 0; i < tile->nconditions; i++)
		if (a_ranks[i] != b_ranks[i])
			return a_ranks[i] < b_ranks[i] ? -1 : 1;
	return a * VISIT_STRIDE % CKNN_MAX_TILE_ROWS -
		   b * VISIT_STRIDE % CKNN_MAX_TILE_ROWS;
}

static void
find_spreads(CknnTile *tile)
{
	for (int slot = 0; slot < tile->nslots; slot++)
	{
		const int32_t *ranks = cknn_tile_ranks(tile, tile->rows[slot]);
		CknnRange *spread =
			tile->spreads + (size_t) (slot / CKNN_GROUP) * tile->nconditions;

		for (int i = 0; i < tile->nconditions; i++)
		{
			if (slot % CKNN_GROUP == 0)
				spread[i] = (CknnRange){CKNN_END_RANK, 0};
			spread[i].low = CKNN_MIN(spread[i].low, ranks[i]);
			spread[i].end = CKNN_MAX(spread[i].end, ranks[i] + 1);
		}
	}
}

void
cknn_tile_arrange(CknnTile *tile, int nrows)
{
	CKNN_ASSERT(nrows > 0 && nrows <= tile->capacity);
	tile->nslots = nrows;
	tile->ngroups = count_groups(nrows);
	scatter(tile->rows, nrows);
	if (tile->gate == NULL)
	{
		for (int group = 0; group < tile->ngroups; group++)
			tile->groups[group] = group;
		return;
	}
	cknn_host_sort(tile->rows, nrows, sizeof(int), compare_rows, tile);
	find_spreads(tile);
	scatter(tile->groups, tile->ngroups);
}

CknnRange
cknn_tile_wanted_slots(const CknnTile *tile, int first, int count)
{
	CknnRange slots = {tile->nslots, 0};

	if (tile->gate == NULL)
		return (CknnRange){0, tile->nslots};
	for (int panel = first; panel < first + count; panel += CKNN_PANEL)
		for (int group = 0; group < tile->ngroups; group++)
			if (cknn_tile_may_admit(tile, panel, group))
			{
				slots.low = CKNN_MIN(slots.low, CKNN_GROUP * group);
				slots.end = CKNN_MAX(slots.end, CKNN_GROUP * (group + 1));
			}
	slots.end = CKNN_MIN(slots.end, tile->nslots);
	return slots;
}
