/*
 * request.c
 *		A block of queries, as the one parameter of the search aggregate.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "knn/chunks.h"
#include "pg/catalog.h"
#include "pg/guc.h"
#include "search/operand.h"
#include "search/request.h"

/* A change to the layout, or to signatures, takes a new number. */
#define MAGIC 0x636B7103

/* A request's flags */
#define HAS_WEIGHT 0x01
#define SHUFFLES_TIES 0x02

typedef struct Transfer
{
	StringInfo bytes;
	CknnField *field;
	CknnScopes *scopes;
} Transfer;

typedef struct OperandWriter
{
	StringInfo bytes;
	const CknnConditions *conditions;
	int nconditions;
	const CknnQuery *queries;
	int count;
} OperandWriter;

typedef struct OperandReader
{
	StringInfoData bytes;
	CknnExpectations expected;
	int nqueries;
	CknnField *const *fields;
	CknnBlockOperands *operands;
} OperandReader;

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

CknnScopes
cknn_request_list_scopes(CknnPredictor *predictor, const CknnQuery *queries, int count)
{
	int capacity = predictor->model->scope != NULL ? count : 0;
	CknnScopes scopes = alloc_scopes(capacity);

	for (int i = 0; i < capacity; i++)
	{
		if (queries[i].vector == NULL)
			continue;
		if (scopes.count == 0 ||
			cknn_field_compare(&predictor->scope, scopes.values[scopes.count - 1],
							   queries[i].scope) != 0)
			scopes.values[scopes.count++] = queries[i].scope;
		scopes.nqueries[scopes.count - 1]++;
	}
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

/* Fills in an int32 that was left open. */
static void
patch_int32(StringInfo out, int position, uint32 value)
{
	value = pg_hton32(value);
	memcpy(out->data + position, &value, sizeof(value));
}

static void
write_operands(void *arg)
{
	const OperandWriter *writer = arg;

	for (int c = 0; c < writer->nconditions; c++)
	{
		int total_position = writer->bytes->len;
		int total = 0;

		pq_sendint32(writer->bytes, 0);
		for (int query = 0; query < writer->count; query++)
		{
			CknnOperand operand;

			CHECK_FOR_INTERRUPTS();
			if (writer->queries[query].vector == NULL)
				continue;
			operand = writer->queries[query].operands.items[c];
			pq_sendint32(writer->bytes, operand.count);
			for (int i = 0; i < operand.count; i++)
				cknn_field_send(&writer->conditions->items[c].field, operand.values[i],
								writer->bytes);
			total += operand.count;
		}
		patch_int32(writer->bytes, total_position, total);
	}
}

CknnRequest *
cknn_request_make(CknnPredictor *predictor, const CknnQuery *queries, int count,
				  CknnScopes *scopes, CknnExpectations expected, bool with_vectors)
{
	const CknnModel *model = predictor->model;
	CknnRequest header = {
		.magic = MAGIC, .metric = model->metric, .power = model->power};
	StringInfoData bytes;
	ListCell *cell;
	int start;

	for (const CknnQuery *query = queries; query < queries + count; query++)
		if (query->vector != NULL)
		{
			header.ndims = with_vectors ? cknn_vector_ndims(query->vector) : 0;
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

	Assert(list_length(expected.signatures) <= PG_UINT8_MAX);
	pq_sendint8(&bytes, expected.needs_vectors);
	pq_sendint8(&bytes, list_length(expected.signatures));
	foreach(cell, expected.signatures)
		pq_sendbytes(&bytes, lfirst(cell), (int) strlen(lfirst(cell)) + 1);
	pq_sendfloat8(&bytes, expected.max_distance);
	pq_sendint8(&bytes, (expected.has_weight ? HAS_WEIGHT : 0) |
							(expected.shuffles_ties ? SHUFFLES_TIES : 0));
	pq_sendint8(&bytes, expected.nconditions);
	pq_sendbytes(&bytes, (const char *) expected.operators, expected.nconditions);

	pq_sendint32(&bytes, 0);
	start = bytes.len;
	cknn_field_transfer(write_operands,
						&(OperandWriter){&bytes, &predictor->conditions,
										 expected.nconditions, queries, count});
	patch_int32(&bytes, start - (int) sizeof(int32), bytes.len - start);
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
				errmsg("invalid search request"),
				errhint("Call cknn_neighbors_batch(), which builds the request."));
}

/*
 * Returns the rest of the request, with its cursor at the scopes.  Unless it is NULL,
 * operands gets their bytes.
 */
static StringInfoData
read_expectations(const CknnRequest *request, CknnExpectations *expected,
				  StringInfo operands)
{
	StringInfoData in = {.data = (char *) request,
						 .len = (int) VARSIZE(request),
						 .cursor = (int) queries_end(request)};
	int nbytes;

	*expected = (CknnExpectations){0};
	require(in.len - in.cursor >= 2);
	expected->needs_vectors = pq_getmsgbyte(&in) != 0;
	for (int count = pq_getmsgbyte(&in); count > 0; count--)
	{
		char *signature = in.data + in.cursor;

		require(memchr(signature, '\0', in.len - in.cursor) != NULL);
		in.cursor += (int) strlen(signature) + 1;
		expected->signatures = lappend(expected->signatures, signature);
	}

	require(in.len - in.cursor >= (int) sizeof(float8) + 2);
	expected->max_distance = pq_getmsgfloat8(&in);
	require(expected->max_distance >= 0);
	expected->has_weight = (in.data[in.cursor] & HAS_WEIGHT) != 0;
	expected->shuffles_ties = (pq_getmsgbyte(&in) & SHUFFLES_TIES) != 0;
	expected->nconditions = pq_getmsgbyte(&in);
	require(expected->nconditions <= CKNN_MAX_CONDITIONS &&
			in.len - in.cursor >= expected->nconditions + (int) sizeof(int32));
	for (int i = 0; i < expected->nconditions; i++)
	{
		expected->operators[i] = pq_getmsgbyte(&in);
		require(expected->operators[i] <= CKNN_OTHER_GROUP);
	}

	nbytes = (int) pq_getmsgint(&in, 4);
	require(nbytes >= 0 && nbytes <= in.len - in.cursor);
	require((nbytes == 0) == (expected->nconditions == 0));
	if (operands != NULL)
		*operands = (StringInfoData){.data = in.data + in.cursor, .len = nbytes};
	in.cursor += nbytes;
	return in;
}

CknnExpectations
cknn_request_expectations(const CknnRequest *request)
{
	CknnExpectations expected;

	read_expectations(request, &expected, NULL);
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
	if (request->magic != MAGIC)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("invalid search request"),
			errdetail(
				"It comes from another version of cknn, or has another byte order."),
			errhint(CKNN_UPDATE_HINT));
	require(request->ndims >= 1 && request->ndims <= CKNN_MAX_DIMS);
	require(request->nqueries >= 1 && nbytes >= queries_end(request));
	require(request->nscopes >= 0 && request->nscopes <= request->nqueries);
	require((request->nscopes == 0) ==
			(nbytes == (Size) read_expectations(request, &expected, NULL).cursor));
	require(request->row_budget_kb >= 0);
	require(request->metric >= 0 && request->metric <= CKNN_METRIC_MINKOWSKI);
	require(request->metric != CKNN_METRIC_MINKOWSKI ||
			(request->power >= 1 && request->power <= CKNN_MAX_POWER));

	/* Leave-one-out asks for one neighbor more than a user can. */
	require(request->k >= 1 && request->k <= CKNN_MAX_K + 1);
	if (request->nqueries > 1 &&
		cknn_chunks_query_nbytes(request->ndims, request->k, expected.max_distance,
								 request->nqueries) > cknn_work_mem_nbytes())
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("search request needs more memory than cknn.work_mem allows"));
	cknn_check_finite(request->queries, (Size) request->ndims * request->nqueries);
	return request;
}

Size
cknn_request_spare_hits(const CknnRequest *request)
{
	if (request->nqueries == 1)
		return request->k;
	return Min((Size) request->row_budget_kb * 1024, cknn_work_mem_nbytes()) /
		   sizeof(CknnHit);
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
	StringInfoData bytes = read_expectations(request, &expected, NULL);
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

/* Reads a count.  Each value takes at least 4 bytes, so the bytes left bound it. */
static int
read_count(StringInfo in)
{
	int count;

	require(in->len - in->cursor >= (int) sizeof(int32));
	count = (int) pq_getmsgint(in, 4);
	require(count >= 0 && count <= (in->len - in->cursor) / (int) sizeof(int32));
	return count;
}

static void
read_operands(void *arg)
{
	OperandReader *reader = arg;
	Size nbytes = 0;

	for (int i = 0; i < reader->expected.nconditions; i++)
	{
		int op = reader->expected.operators[i];
		int total = read_count(&reader->bytes);
		CknnBlockOperands *operands = &reader->operands[i];
		int nread = 0;

		nbytes += (Size) total * CKNN_OPERAND_VALUE_NBYTES;
		if (nbytes > cknn_operands_limit_nbytes())
			ereport(
				ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("search request needs more memory than cknn.work_mem allows"));
		operands->starts = palloc0(sizeof(int) * (reader->nqueries + 1));
		operands->values = palloc(sizeof(Datum) * total);
		for (int query = 0; query < reader->nqueries; query++)
		{
			int count = read_count(&reader->bytes);

			require(count <= total - nread);
			require(count == 1 || op == CKNN_EQUAL_ANY ||
					(count == 0 && op == CKNN_OTHER_GROUP));
			for (; count > 0; count--)
			{
				CHECK_FOR_INTERRUPTS();
				operands->values[nread++] =
					cknn_field_receive(reader->fields[i], &reader->bytes);
			}
			operands->starts[query + 1] = nread;
		}
		require(nread == total);
	}
	require(reader->bytes.cursor == reader->bytes.len);
}

void
cknn_request_operands(const CknnRequest *request, CknnField *const *fields,
					  CknnBlockOperands *operands)
{
	OperandReader reader = {
		.nqueries = request->nqueries, .fields = fields, .operands = operands};

	read_expectations(request, &reader.expected, &reader.bytes);
	cknn_field_transfer(read_operands, &reader);
}
