/*
 * targets.h
 *		Statistics of some rows' targets, from which baseline scores follow.
 */
#ifndef CKNN_TARGETS_H
#define CKNN_TARGETS_H

#include "fit/objective.h"
#include "model/lots.h"

extern CknnTargets cknn_targets_summarize(const CknnModel *whole, const CknnLots *lots,
										  const Bitmapset *set);

#endif
