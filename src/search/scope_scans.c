/*
 * scope_scans.c
 *		The scans that serve one request: one for each scope.
 *
 * Each scan buffers its own scope's rows, so those may arrive in any order, and a row
 * is only ever compared with the queries of its scope.
 */
#include "postgres.h"

#include "pg/guc.h"
#include "search/scope_scans.h"

typedef struct Part
{
	const float *queries;
	CknnTopK topk;
	int first;			/* among the request's queries */
	CknnFlatScan *scan; /* NULL until its first row */
} Part;

struct CknnScopeScans
{
	MemoryContext context;
	CknnSpace space;
	int nqueries;
	double share;
	CknnField field;
	CknnScopes scopes; /* with no scopes, one that has no value */
	const CknnRanks *ranks;
	Part *parts;
};

CknnScopeScans *
cknn_scope_scans_begin(const CknnRequest *request, const CknnColumn *scope,
					   const CknnRanks *ranks, CknnTopK *topk, double share)
{
	CknnScopeScans *scans = palloc0(sizeof(CknnScopeScans));
	int first = 0;

	scans->context = CurrentMemoryContext;
	scans->space =
		(CknnSpace){cknn_kernel, request->metric, request->power, request->ndims};
	scans->nqueries = request->nqueries;
	scans->share = share;
	scans->ranks = ranks;
	scans->scopes = (CknnScopes){1, NULL, &scans->nqueries};
	if (scope != NULL)
	{
		cknn_field_init(&scans->field, scope);
		scans->scopes = cknn_request_scopes(request, &scans->field);
	}

	scans->parts = palloc(sizeof(Part) * scans->scopes.count);
	for (int i = 0; i < scans->scopes.count; first += scans->scopes.nqueries[i++])
		scans->parts[i] =
			(Part){request->queries + (Size) first * request->ndims,
				   cknn_topk_slice(topk, first, scans->scopes.nqueries[i]), first};
	return scans;
}

CknnFlatScan *
cknn_scope_scans_find(CknnScopeScans *scans, Datum scope)
{
	const CknnScopes *scopes = &scans->scopes;
	int position =
		scopes->values == NULL
			? 0
			: cknn_field_search(&scans->field, scopes->values, scopes->count, scope);
	Part *part;

	if (position < 0)
		return NULL;
	part = &scans->parts[position];
	if (part->scan == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scans->context);
		int count = part->topk.nqueries;

		part->scan = cknn_flat_begin(
			&scans->space, part->queries, &part->topk,
			scans->ranks != NULL ? cknn_ranks_mask(scans->ranks, part->first, count)
								 : NULL,
			cknn_work_mem_nbytes() / 4 / scans->nqueries * count);
		cknn_flat_share(part->scan, scans->share / scans->nqueries * count);
		MemoryContextSwitchTo(caller);
	}
	return part->scan;
}

int64
cknn_scope_scans_flush(CknnScopeScans *scans)
{
	MemoryContext caller = MemoryContextSwitchTo(scans->context);
	int64 nexact = 0;

	for (int i = 0; i < scans->scopes.count; i++)
		if (scans->parts[i].scan != NULL)
		{
			cknn_flat_flush(scans->parts[i].scan);
			nexact += cknn_flat_nexact(scans->parts[i].scan);
		}
	MemoryContextSwitchTo(caller);
	return nexact;
}
