/*
 * space.h
 *		Learning a model's scale and its projection from the targets of some rows.
 */
#ifndef CKNN_SPACE_H
#define CKNN_SPACE_H

#include "model/lots.h"

/*
 * Learns what redo names, from the rows of a set of lots.  A scale that is to be
 * learned must still be the standard one.
 */
extern void cknn_space_learn(CknnModel *model, int redo, const CknnLots *lots,
							 const Bitmapset *set);

#endif
