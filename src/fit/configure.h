/*
 * configure.h
 *		Applying options to a model, new or old, and fitting again what they outdate.
 */
#ifndef CKNN_CONFIGURE_H
#define CKNN_CONFIGURE_H

#include "model/options.h"

/*
 * Applies the options, and fits whatever needs no targets.  Returns the CKNN_REDO bits
 * of all that the options outdated, which tell cknn_learn() what is left to do.
 */
extern int cknn_model_configure(CknnModel *model, const CknnOptions *given);

/* Gives a model the source that the options name, and keeps all that was fitted. */
extern void cknn_model_move(CknnModel *model, const CknnOptions *given);

/* Applies the options to a model that has no rows yet, and is saved with no fit. */
extern void cknn_model_declare(CknnModel *model, const CknnOptions *options);

#endif
