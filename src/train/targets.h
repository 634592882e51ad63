/*
 * targets.h
 *		What the targets of some rows come to, without their features.
 */
#ifndef CKNN_TARGETS_H
#define CKNN_TARGETS_H

#include "assess/objective.h"
#include "model/lots.h"

extern CknnTargets cknn_targets_summarize(const CknnModel *whole, const CknnLots *lots,
										  const Bitmapset *set);

#endif
