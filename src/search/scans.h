/*
 * scans.h
 *		The scans that serve one request: one for each scope.
 */
#ifndef CKNN_SCANS_H
#define CKNN_SCANS_H

#include "core/scan.h"
#include "search/request.h"

typedef struct CknnScans CknnScans;

/* scope describes the request's scopes, and is NULL if it has none. */
extern CknnScans *cknn_scans_begin(const CknnRequest *request, const CknnColumn *scope,
								   CknnTopK *topk);

/* The scan for a row of this scope, or NULL if no query wants it */
extern CknnScan *cknn_scans_find(CknnScans *scans, Datum scope);

/* Brings topk up to date, and returns how many exact distances there have been. */
extern int64 cknn_scans_flush(CknnScans *scans);

#endif
