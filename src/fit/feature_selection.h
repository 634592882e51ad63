/*
 * feature_selection.h
 *		Choosing the columns that features => '*' stands for.
 */
#ifndef CKNN_FEATURE_SELECTION_H
#define CKNN_FEATURE_SELECTION_H

#include "model/model.h"

typedef struct CknnLeftOut
{
	const CknnColumn *column;
	const char *reason;
} CknnLeftOut;

/*
 * Returns a list of CknnColumn, and sets *left_out to a list of CknnLeftOut, both in
 * the source's order.  Raises an error if no column is usable.  The model's features
 * and its view are ignored.
 */
extern List *cknn_select_features(const CknnModel *model, int64 seed, List **left_out);

#endif
