/*
 * distance.h
 *		Learning a model's scale and its projection from the targets of some rows.
 */
#ifndef CKNN_DISTANCE_H
#define CKNN_DISTANCE_H

#include "fit/buckets.h"

/*
 * Learns what redo names, from the rows of a set of buckets.  A scale that is to be
 * learned must still be the standard one.
 */
extern void cknn_distance_learn(CknnModel *model, int redo, const CknnBuckets *buckets,
								const Bitmapset *set);

#endif
