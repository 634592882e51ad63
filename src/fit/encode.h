/*
 * encode.h
 *		Deciding how each feature column of a model becomes numbers.
 */
#ifndef CKNN_ENCODE_H
#define CKNN_ENCODE_H

#include "model/model.h"

/* The rows that are sampled to count a column's words */
#define CKNN_WORD_ROWS 30000

/*
 * Gives each feature the encoding that its values and the options call for.  "old" is
 * the model as it was before its options were given.
 */
extern void cknn_model_encode(CknnModel *model, const CknnModel *old);

/* Puts different categories at distance 1 under the model's metric. */
extern void cknn_model_set_category_heights(CknnModel *model);

#endif
