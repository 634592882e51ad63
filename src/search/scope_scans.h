/*
 * scope_scans.h
 *		The scans that serve one request: one for each scope.
 */
#ifndef CKNN_SCOPE_SCANS_H
#define CKNN_SCOPE_SCANS_H

#include "knn/flat.h"
#include "search/ranks.h"

typedef struct CknnScopeScans CknnScopeScans;

/*
 * scope and ranks are for the request's scopes and conditions, and NULL if it has none.
 * share is as for cknn_flat_share(), over all scopes.
 */
extern CknnScopeScans *cknn_scope_scans_begin(const CknnRequest *request,
											  const CknnColumn *scope,
											  const CknnRanks *ranks, CknnTopK *topk,
											  double share);

/* The scan for a row of this scope, or NULL if no query wants it */
extern CknnFlatScan *cknn_scope_scans_find(CknnScopeScans *scans, Datum scope);

/* Brings topk up to date, and returns how many exact distances there have been. */
extern int64 cknn_scope_scans_flush(CknnScopeScans *scans);

#endif
