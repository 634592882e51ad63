/*
 * request.c
 *		A block of queries, as the one parameter of the search aggregate.
 */
#include "postgres.h"

#include "core/scan.h"
#include "model/model.h"
#include "search/request.h"
#include "server/guc.h"

#define REQUEST_MAGIC 0x636B7101

static Size
request_nbytes(int ndims, int nqueries)
{
	return offsetof(CknnRequest, queries) + sizeof(float) * ndims * nqueries;
}

CknnRequest *
cknn_request_create(int ndims, int capacity, int k)
{
	CknnRequest *request = palloc(request_nbytes(ndims, capacity));

	SET_VARSIZE(request, request_nbytes(ndims, 0));
	request->magic = REQUEST_MAGIC;
	request->ndims = ndims;
	request->nqueries = 0;
	request->k = k;
	request->row_budget_kb = 0;
	return request;
}

void
cknn_request_add(CknnRequest *request, const float *query)
{
	memcpy(request->queries + (Size) request->nqueries * request->ndims, query,
		   sizeof(float) * request->ndims);
	SET_VARSIZE(request, request_nbytes(request->ndims, ++request->nqueries));
}

const CknnRequest *
cknn_request_check(const bytea *bytes)
{
	const CknnRequest *request = (const CknnRequest *) bytes;
	Size nbytes = VARSIZE(bytes);

	/* Leave-one-out asks for one neighbor more than a user can. */
	if (nbytes < offsetof(CknnRequest, queries) || nbytes > CKNN_MAX_REQUEST_NBYTES ||
		request->magic != REQUEST_MAGIC || request->ndims < 1 ||
		request->ndims > CKNN_MAX_DIMS || request->nqueries < 1 || request->k < 1 ||
		request->k > CKNN_MAX_K + 1 || request->row_budget_kb < 0 ||
		nbytes != request_nbytes(request->ndims, request->nqueries))
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("invalid search request"),
				errhint("Call cknn_neighbors_batch(), which builds the request."));
	if (request->nqueries > 1 &&
		cknn_scan_query_nbytes(request->ndims, request->k) * request->nqueries >
			cknn_work_mem_nbytes())
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("search request needs more memory than cknn.work_mem allows"));
	cknn_check_finite(request->queries, (Size) request->ndims * request->nqueries);
	return request;
}
