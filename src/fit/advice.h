/*
 * advice.h
 *		Telling the user where a model's rows will make it mislead.
 *
 * These change nothing.  They look at the first rows only, and say nothing if the user
 * cannot read them.
 */
#ifndef CKNN_ADVICE_H
#define CKNN_ADVICE_H

#include "model/model.h"

/* Most rows are skipped, or most labels are unique */
extern void cknn_advise_on_rows(const CknnModel *model);

/* A feature is the target, or is not read as it was meant */
extern void cknn_advise_on_features(const CknnModel *model);

#endif
