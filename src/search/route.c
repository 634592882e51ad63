/*
 * route.c
 *		Choosing how to find a block of queries' neighbors.
 *
 * The scan can serve any block, and its cost is easy to foresee.  An index's depends on
 * where the rows lie, so another route gets only a share of the scan's estimated time.
 * If its own estimate is more, it is not tried, and if it overruns, it gives way.
 * Work is counted, not timed, so the same call on the same data takes the same route.
 */
#include "postgres.h"

#include "pg/guc.h"
#include "search/route.h"

/* Of equal estimates, the first wins. */
static const CknnRoute *const alternatives[] = {
	&cknn_shards_route,
	&cknn_cache_route,
	&cknn_index_route,
	&cknn_fetch_route,
};

#define NALTERNATIVES ((int) lengthof(alternatives))

typedef struct Choice
{
	int position; /* in alternatives; -1 for the scan */
	double estimate_ns;
} Choice;

static Choice
cheapest(CknnBlock *block, const bool *was_tried, bool only_approximate)
{
	Choice best = {-1, CKNN_NEVER_NS};

	for (int i = 0; i < NALTERNATIVES && best.estimate_ns > CKNN_FREE_NS; i++)
	{
		double estimate_ns;

		if (was_tried[i] || (only_approximate && !alternatives[i]->obeys_probes))
			continue;
		estimate_ns = alternatives[i]->estimate_ns(block);
		Assert(estimate_ns >= 0);
		if (estimate_ns < best.estimate_ns &&
			(estimate_ns == CKNN_FREE_NS ||
			 estimate_ns < cknn_route_allowance_ns(block)))
			best = (Choice){i, estimate_ns};
	}
	return best;
}

bool
cknn_route_search(CknnBlock *block)
{
	bool was_tried[NALTERNATIVES] = {0};
	const CknnRoute *route = NULL;
	CknnBlock whole;

	cknn_block_skip_empty(block);
	whole = *block;
	while (block->count > 0)
	{
		Choice choice = {-1};
		double allowance_ns = INFINITY;
		CknnOutcome outcome;

		/*
		 * Whether an answer is approximate must not depend on what earlier calls have
		 * loaded.  So under cknn.probes, a route that obeys it has only the scan to
		 * beat.
		 */
		if (cknn_probes > 0)
			choice = cheapest(block, was_tried, true);
		if (choice.position < 0)
			choice = cheapest(block, was_tried, false);
		if (choice.position >= 0 && choice.estimate_ns != CKNN_FREE_NS)
			allowance_ns = cknn_route_allowance_ns(block);

		route = choice.position >= 0 ? alternatives[choice.position] : &cknn_scan_route;
		outcome = route->search(block, allowance_ns);
		if (outcome == CKNN_TOO_MANY)
			return false;
		Assert((outcome == CKNN_ANSWERED) == (block->count == 0));
		Assert(outcome == CKNN_ANSWERED || choice.position >= 0);
		if (outcome == CKNN_GAVE_WAY)
			was_tried[choice.position] = true;
		else
			block->stats->route =
				block->took_vectors ? cknn_index_route.name : route->name;
	}

	whole.nscans = block->nscans;
	for (int i = 0; route != NULL && i < NALTERNATIVES; i++)
		if (alternatives[i] != route && alternatives[i]->observe != NULL)
			alternatives[i]->observe(&whole);
	return true;
}
