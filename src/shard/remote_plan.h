/*
 * remote_plan.h
 *		On a shard, keeping the planner from sorting or compiling for our aggregates.
 */
#ifndef CKNN_REMOTE_PLAN_H
#define CKNN_REMOTE_PLAN_H

extern void cknn_shard_plan_init(void);

#endif
