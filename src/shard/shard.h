/*
 * shard.h
 *		Citus and postgres_fdw, as the rest of cknn sees them.
 */
#ifndef CKNN_SHARD_H
#define CKNN_SHARD_H

#include "nodes/pathnodes.h"

/* On a coordinator: makes the planner aggregate on the shards, and not fetch their rows
 */
extern void cknn_shard_penalize_fetching(RelOptInfo *rel);

/* On a shard: these act only on a statement that a coordinator has sent. */
extern void cknn_shard_plan_scan(PlannerInfo *root, RelOptInfo *rel,
								 const RangeTblEntry *rte);
extern void cknn_shard_plan_aggregate(PlannerInfo *root, RelOptInfo *grouped);

#endif
