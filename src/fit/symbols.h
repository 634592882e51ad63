/*
 * symbols.h
 *		Fitting the encodings of categories, text and tags.
 */
#ifndef CKNN_SYMBOLS_H
#define CKNN_SYMBOLS_H

#include "model/model.h"

/* The rows whose words are counted */
#define CKNN_WORD_ROWS 30000

/* Gives an encoding to a feature that has none. */
extern void cknn_fit_symbols(const CknnModel *model, CknnKind kind,
							 CknnFeature *feature);

#endif
