/*
 * targets.h
 *		Statistics of some rows' targets, from which baseline scores follow.
 */
#ifndef CKNN_TARGETS_H
#define CKNN_TARGETS_H

#include "fit/buckets.h"
#include "fit/objective.h"

extern CknnTargets cknn_targets_summarize(const CknnModel *whole,
										  const CknnBuckets *buckets,
										  const Bitmapset *set);

#endif
