/*
 * request.c
 *		A block of queries, as the one parameter of the search aggregate.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "core/scan.h"
#include "search/request.h"
#include "server/guc.h"

#define FORMAT_1_MAGIC 0x636B7101
#define FORMAT_2_MAGIC 0x636B7102

typedef struct Transfer
{
	StringInfo bytes;
	CknnField *field;
	CknnScopes *scopes;
} Transfer;

static Size
queries_end(const CknnRequest *request)
{
	return offsetof(CknnRequest, queries) +
		   sizeof(float) * request->ndims * request->nqueries;
}

static CknnScopes
alloc_scopes(int capacity)
{
	return (CknnScopes){0, palloc0(sizeof(Datum) * Max(capacity, 1)),
						palloc0(sizeof(int) * capacity)};
}

static void
note_scope(CknnScopes *scopes, CknnField *field, Datum value)
{
	if (scopes->count == 0 ||
		cknn_field_compare(field, scopes->values[scopes->count - 1], value) != 0)
		scopes->values[scopes->count++] = value;
	scopes->nqueries[scopes->count - 1]++;
}

CknnScopes
cknn_request_list_scopes(CknnPredictor *predictor, const CknnQuery *queries, int count)
{
	int capacity = predictor->model->scope != NULL ? count : 0;
	CknnScopes scopes = alloc_scopes(capacity);

	for (int i = 0; i < capacity; i++)
		if (queries[i].vector != NULL)
			note_scope(&scopes, &predictor->scope, queries[i].scope);
	return scopes;
}

static void
write_scopes(void *arg)
{
	const Transfer *transfer = arg;

	for (int i = 0; i < transfer->scopes->count; i++)
	{
		pq_sendint32(transfer->bytes, transfer->scopes->nqueries[i]);
		cknn_field_send(transfer->field, transfer->scopes->values[i], transfer->bytes);
	}
}

static void
write_expectations(StringInfo out, CknnExpectations expected)
{
	ListCell *cell;

	Assert(list_length(expected.signatures) <= PG_UINT8_MAX);
	pq_sendint8(out, expected.needs_vectors);
	pq_sendint8(out, list_length(expected.signatures));
	foreach(cell, expected.signatures)
		pq_sendbytes(out, lfirst(cell), (int) strlen(lfirst(cell)) + 1);
}

CknnRequest *
cknn_request_make(CknnPredictor *predictor, const CknnQuery *queries, int count,
				  CknnScopes *scopes, CknnExpectations expected)
{
	const CknnModel *model = predictor->model;
	CknnRequest header = {.magic = expected.signatures != NIL ? FORMAT_2_MAGIC
															  : FORMAT_1_MAGIC,
						  .metric = model->metric,
						  .power = model->power};
	StringInfoData bytes;

	for (const CknnQuery *query = queries; query < queries + count; query++)
		if (query->vector != NULL)
		{
			header.ndims = cknn_vector_ndims(query->vector);
			header.nqueries++;
		}
	Assert(header.nqueries > 0);
	header.nscopes = scopes->count;

	initStringInfo(&bytes);
	enlargeStringInfo(&bytes, (int) queries_end(&header));
	pq_sendbytes(&bytes, (char *) &header, offsetof(CknnRequest, queries));
	for (const CknnQuery *query = queries; query < queries + count; query++)
		if (query->vector != NULL)
			pq_sendbytes(&bytes, (const char *) query->vector->values,
						 (int) sizeof(float) * header.ndims);
	if (expected.signatures != NIL)
		write_expectations(&bytes, expected);
	if (scopes->count > 0)
		cknn_field_transfer(write_scopes,
							&(Transfer){&bytes, &predictor->scope, scopes});
	SET_VARSIZE(bytes.data, bytes.len);
	return (CknnRequest *) bytes.data;
}

static void
require(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg(CKNN_INVALID_REQUEST),
				errhint("Call cknn_neighbors_batch(), which builds the request."));
}

/* Returns the rest of the request, with its cursor at the scopes. */
static StringInfoData
read_expectations(const CknnRequest *request, CknnExpectations *expected)
{
	StringInfoData in = {.data = (char *) request,
						 .len = (int) VARSIZE(request),
						 .cursor = (int) queries_end(request)};

	*expected = (CknnExpectations){0};
	if (request->magic == FORMAT_1_MAGIC)
		return in;
	require(in.len - in.cursor >= 2);
	expected->needs_vectors = pq_getmsgbyte(&in) != 0;
	for (int count = pq_getmsgbyte(&in); count > 0; count--)
	{
		char *signature = in.data + in.cursor;

		require(memchr(signature, '\0', in.len - in.cursor) != NULL);
		in.cursor += (int) strlen(signature) + 1;
		expected->signatures = lappend(expected->signatures, signature);
	}
	require(expected->signatures != NIL);
	return in;
}

CknnExpectations
cknn_request_expectations(const CknnRequest *request)
{
	CknnExpectations expected;

	read_expectations(request, &expected);
	return expected;
}

const CknnRequest *
cknn_request_check(const bytea *bytes)
{
	const CknnRequest *request = (const CknnRequest *) bytes;
	Size nbytes = VARSIZE(bytes);
	CknnExpectations expected;

	require(nbytes >= offsetof(CknnRequest, queries) &&
			nbytes <= CKNN_MAX_REQUEST_NBYTES);

	/* A bytea in a row is aligned only for an int. */
	if (!PointerIsAligned(bytes, double))
		request = memcpy(palloc(nbytes), bytes, nbytes);
	require(request->magic == FORMAT_1_MAGIC || request->magic == FORMAT_2_MAGIC);
	require(request->ndims >= 1 && request->ndims <= CKNN_MAX_DIMS);
	require(request->nqueries >= 1 && nbytes >= queries_end(request));
	require(request->nscopes >= 0 && request->nscopes <= request->nqueries);
	require((request->nscopes == 0) ==
			(nbytes == (Size) read_expectations(request, &expected).cursor));
	require(request->row_budget_kb >= 0);
	require(request->metric >= 0 && request->metric <= CKNN_METRIC_MINKOWSKI);
	require(request->metric != CKNN_METRIC_MINKOWSKI ||
			(request->power >= 1 && request->power <= CKNN_MAX_POWER));

	/* Leave-one-out asks for one neighbor more than a user can. */
	require(request->k >= 1 && request->k <= CKNN_MAX_K + 1);
	if (request->nqueries > 1 &&
		cknn_scan_query_nbytes(request->ndims, request->k) * request->nqueries >
			cknn_work_mem_nbytes())
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("search request needs more memory than cknn.work_mem allows"));
	cknn_check_finite(request->queries, (Size) request->ndims * request->nqueries);
	return request;
}

static void
read_scopes(void *arg)
{
	const Transfer *transfer = arg;

	for (int i = 0; i < transfer->scopes->count; i++)
	{
		transfer->scopes->nqueries[i] = (int) pq_getmsgint(transfer->bytes, 4);
		transfer->scopes->values[i] =
			cknn_field_receive(transfer->field, transfer->bytes);
	}
	pq_getmsgend(transfer->bytes);
}

CknnScopes
cknn_request_scopes(const CknnRequest *request, CknnField *field)
{
	CknnExpectations expected;
	StringInfoData bytes = read_expectations(request, &expected);
	CknnScopes scopes = alloc_scopes(request->nscopes);
	int64 nqueries = 0;

	scopes.count = request->nscopes;
	cknn_field_transfer(read_scopes, &(Transfer){&bytes, field, &scopes});
	for (int i = 0; i < scopes.count; i++)
	{
		require(scopes.nqueries[i] >= 1);
		require(i == 0 ||
				cknn_field_compare(field, scopes.values[i - 1], scopes.values[i]) < 0);
		nqueries += scopes.nqueries[i];
	}
	require(nqueries == request->nqueries);
	return scopes;
}
