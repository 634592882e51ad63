/*
 * scoped.h
 *		Prepared statements that read the rows of one scope.
 */
#ifndef CKNN_SCOPED_H
#define CKNN_SCOPED_H

#include "pg/prepared.h"
#include "search/query.h"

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

/*
 * The values for a statement that ends with the query's conditions and its scope.  They
 * start at nleading, and the caller fills in those before.
 */
extern Datum *cknn_scoped_values(const CknnPredictor *predictor, const CknnQuery *query,
								 int nleading);

/* Selects the rows that meet a query's conditions, as rows of row_type. */
extern CknnPrepared *cknn_scoped_prepare_matches(CknnPredictor *predictor,
												 const CknnQuery *query);

/* Selects all of a scope's rows, for cached_type.  Its one value is the scope. */
extern CknnPrepared *cknn_scoped_prepare_rows(CknnPredictor *predictor,
											  const Datum *scope);

/*
 * The same for all scopes, and then each row's scope or true.  If it has a read_by,
 * that is a CknnRangeQueries, which may give way.
 */
extern CknnPrepared *cknn_scoped_prepare_all(CknnPredictor *predictor, int ndims,
											 bool may_use_index);

/* Sets the predictor's common scopes, from the source's statistics. */
extern void cknn_scoped_read_statistics(CknnPredictor *predictor);

#endif
