/*
 * scoped.h
 *		Prepared statements that read the rows of one scope.
 */
#ifndef CKNN_SCOPED_H
#define CKNN_SCOPED_H

#include "search/predictor.h"
#include "statement/prepared.h"

/* In these, scope is ignored if the model has none. */

extern bool cknn_scoped_has_own_plan(CknnPredictor *predictor, Datum scope);

/* The key of a statement that calls cknn_scoped_restrict().  It points into *scope. */
extern CknnPlanKey cknn_scoped_key(CknnPredictor *predictor, const Datum *scope,
								   CknnWriteStatement write, int variant);

/*
 * Appends the condition on the scope.  This must be the statement's last binding, and
 * each run must pass the scope as its last value.
 */
extern void cknn_scoped_restrict(CknnStatement *statement, CknnPredictor *predictor,
								 Datum scope);

/* Selects rows for cknn_row_read().  Its one value is the scope. */
extern CknnPrepared *cknn_scoped_prepare_rows(CknnPredictor *predictor,
											  const Datum *scope);

/* Sets the predictor's common scopes, from the source's statistics. */
extern void cknn_scoped_read_statistics(CknnPredictor *predictor);

#endif
