/*
 * route_index.c
 *		The route that asks an index for the nearest rows.
 *
 * A few queries are searched one by one.  When a scope has more, they share the index's
 * pages: see sharing.c.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "index/budget.h"
#include "pg/guc.h"
#include "search/index_batch.h"
#include "search/index_order.h"
#include "search/request.h"

/* A call with more queries is exact even under cknn.probes, and may share pages. */
#define FEW_QUERIES 16

/*
 * When the index is forced, no scan is estimated, so a search counts as this share of
 * one.
 */
#define FORCED_NSCANS (1.0 / 256)

/* Whether the user has turned off a step that a plan without the index would need */
static bool
is_forced(void)
{
	return !enable_seqscan || !enable_sort;
}

static double
estimate_ns(CknnBlock *block)
{
	if (!block->predictor->may_have_index)
		return CKNN_NEVER_NS;
	if (is_forced())
		return isinf(cknn_ordered_least_ns(block)) ? CKNN_NEVER_NS : CKNN_FREE_NS;

	/* Save the planning if the rows are too few for any index to pay. */
	if (cknn_route_allowance_ns(block) <
		block->count * (CKNN_ORDERED_STATEMENT_NS + CKNN_SCAN_START_NS))
		return CKNN_NEVER_NS;
	return block->count * cknn_ordered_least_ns(block);
}

static int
count_vectors(const CknnBlock *block)
{
	int count = 0;

	for (int i = 0; i < block->count; i++)
		count += block->queries[i].vector != NULL;
	return count;
}

/*
 * Each query gets a share of the allowance.  A scan of the last few queries costs about
 * as much as one of them all, so it is best to give way early.  That happens once the
 * queries so far have used their own shares, and those of half the block besides.  The
 * extra shares leave room for one hard query among easy ones.
 */
static CknnOutcome
search(CknnBlock *block, double allowance_ns)
{
	double scan_ns = isinf(allowance_ns) ? 0 : cknn_scan_route.estimate_ns(block);
	double share_ns = allowance_ns / (block->count + 1);
	CknnScopes scopes =
		cknn_request_list_scopes(block->predictor, block->queries, block->count);
	CknnOrdered ordered = cknn_ordered_begin(
		block, block->call_nqueries <= FEW_QUERIES ? cknn_probes : 0);
	CknnOutcome outcome = CKNN_ANSWERED;
	double sharing_ns = 0;
	int nshares = 2 + block->count / 2;

	for (int scope = 0; block->count > 0 && outcome == CKNN_ANSWERED; scope++)
	{
		int count = scopes.count > 0 ? scopes.nqueries[scope] : count_vectors(block);

		if (count > FEW_QUERIES && cknn_sharing_is_possible(block, count))
			outcome = cknn_sharing_search(block, count, share_ns, &sharing_ns);
		else
			for (int i = 0; i < count && outcome == CKNN_ANSWERED; i++, nshares++)
				if (cknn_ordered_search(&ordered, block->queries,
										Min(nshares * share_ns, allowance_ns)))
					cknn_block_answer(block, cknn_ranked_neighbors(&ordered.topk, 0));
				else
					outcome = CKNN_GAVE_WAY;
	}
	block->nscans +=
		scan_ns > 0 ? (ordered.spent_ns + sharing_ns) / scan_ns : FORCED_NSCANS;
	return outcome;
}

const CknnRoute cknn_index_route = {.name = "index",
									.obeys_probes = true,
									.estimate_ns = estimate_ns,
									.search = search};
