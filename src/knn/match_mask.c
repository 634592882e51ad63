/*
 * match_mask.c
 *		Which queries admit a row, by conditions that are reduced to integers.
 *
 * As a rank rises, the set of a panel's queries that admit it changes only at the ends
 * of their ranges.  So each panel keeps those ranks in order, each with the mask that
 * holds from there on, and one binary search tests a row against the whole panel.
 */
#include "knn/match_mask.h"

typedef struct Step
{
	int32_t rank;
	uint64_t mask;
} Step;

/* One condition, for one panel */
typedef struct Stairs
{
	CknnRankRange hull; /* holds all of the panel's ranges */
	int nsteps;
	Step *steps;
} Stairs;

struct CknnMatchMask
{
	int nconditions;
	CknnRankRange *hulls; /* for each condition, over all queries */
	Stairs *stairs;		  /* for each panel, one for each condition */
};

static const CknnRankRange empty_hull = {CKNN_END_RANK, 0};

static int
compare_steps(const void *left, const void *right, void *arg)
{
	const Step *a = left;
	const Step *b = right;

	return (a->rank > b->rank) - (a->rank < b->rank);
}

/* For count queries from first on.  steps needs two slots for each of their ranges. */
static Stairs
build_stairs(const CknnRankRanges *condition, int first, int count, Step *steps)
{
	Stairs stairs = {empty_hull, 0, steps};
	uint64_t mask = 0;
	int nends = 0;

	for (int member = 0; member < count; member++)
		for (int i = condition->starts[first + member];
			 i < condition->starts[first + member + 1]; i++)
		{
			CKNN_ASSERT(condition->ranges[i].low <= condition->ranges[i].end);
			steps[nends++] = (Step){condition->ranges[i].low, UINT64_C(1) << member};
			steps[nends++] = (Step){condition->ranges[i].end, UINT64_C(1) << member};
		}
	cknn_host_sort(steps, nends, sizeof(Step), compare_steps, NULL);

	/* Each end flips its query's bit.  Ends at the same rank make one step. */
	for (int i = 0; i < nends; i++)
	{
		mask ^= steps[i].mask;
		if (i + 1 == nends || steps[i + 1].rank != steps[i].rank)
			steps[stairs.nsteps++] = (Step){steps[i].rank, mask};
	}
	CKNN_ASSERT(mask == 0);
	if (stairs.nsteps > 0)
		stairs.hull = (CknnRankRange){steps[0].rank, steps[stairs.nsteps - 1].rank};
	return stairs;
}

static Stairs *
panel_stairs(const CknnMatchMask *match_mask, int first)
{
	CKNN_ASSERT(first % CKNN_PANEL == 0);
	return match_mask->stairs + (size_t) (first / CKNN_PANEL) * match_mask->nconditions;
}

CknnMatchMask *
cknn_mask_create(const CknnRankRanges *conditions, int nconditions, int first,
				 int count)
{
	CknnMatchMask *match_mask = CKNN_ALLOC(CknnMatchMask, 1);
	size_t npanels = CKNN_DIVIDE_UP(count, CKNN_PANEL);

	*match_mask = (CknnMatchMask){nconditions, CKNN_ALLOC(CknnRankRange, nconditions),
								  CKNN_ALLOC(Stairs, npanels * nconditions)};
	for (int c = 0; c < nconditions; c++)
	{
		const int *starts = conditions[c].starts + first;
		Step *steps = CKNN_ALLOC(Step, 2 * (size_t) (starts[count] - starts[0]));
		CknnRankRange hull = empty_hull;

		for (int panel = 0; panel < count; panel += CKNN_PANEL)
		{
			Stairs stairs = build_stairs(
				&conditions[c], first + panel, CKNN_MIN(count - panel, CKNN_PANEL),
				steps + 2 * (size_t) (starts[panel] - starts[0]));

			panel_stairs(match_mask, panel)[c] = stairs;
			hull.low = CKNN_MIN(hull.low, stairs.hull.low);
			hull.end = CKNN_MAX(hull.end, stairs.hull.end);
		}
		match_mask->hulls[c] = hull;
	}
	return match_mask;
}

static bool
is_within(CknnRankRange range, int32_t rank)
{
	return rank >= range.low && rank < range.end;
}

uint64_t
cknn_mask_panel(const CknnMatchMask *match_mask, int first, const int32_t *ranks,
				size_t row)
{
	const Stairs *stairs = panel_stairs(match_mask, first);
	uint64_t mask = UINT64_MAX;

	ranks += row * match_mask->nconditions;
	for (int c = 0; mask != 0 && c < match_mask->nconditions; c++)
	{
		const Step *step = stairs[c].steps;

		if (!is_within(stairs[c].hull, ranks[c]))
			return 0;
		for (int count = stairs[c].nsteps; count > 1; count -= count / 2)
			step += step[count / 2].rank <= ranks[c] ? count / 2 : 0;
		mask &= step->mask;
	}
	return mask;
}

bool
cknn_mask_may_admit(const CknnMatchMask *match_mask, const int32_t *ranks)
{
	for (int c = 0; c < match_mask->nconditions; c++)
		if (!is_within(match_mask->hulls[c], ranks[c]))
			return false;
	return true;
}

bool
cknn_mask_panel_may_admit(const CknnMatchMask *match_mask, int first,
						  const CknnRankRange *spread)
{
	const Stairs *stairs = panel_stairs(match_mask, first);

	for (int c = 0; c < match_mask->nconditions; c++)
		if (spread[c].end <= stairs[c].hull.low || spread[c].low >= stairs[c].hull.end)
			return false;
	return true;
}
