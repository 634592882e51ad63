/*
 * scope_scans.h
 *		The scans that serve one request: one for each scope.
 */
#ifndef CKNN_SCOPE_SCANS_H
#define CKNN_SCOPE_SCANS_H

#include "core/scan.h"
#include "search/request.h"

typedef struct CknnScopeScans CknnScopeScans;

/* scope describes the request's scopes, and is NULL if it has none. */
extern CknnScopeScans *cknn_scope_scans_begin(const CknnRequest *request,
											  const CknnColumn *scope, CknnTopK *topk);

/* The scan for a row of this scope, or NULL if no query wants it */
extern CknnScan *cknn_scope_scans_find(CknnScopeScans *scans, Datum scope);

/* Brings topk up to date, and returns how many exact distances there have been. */
extern int64 cknn_scope_scans_flush(CknnScopeScans *scans);

#endif
