/*
 * partial.c
 *		One process's top k, as bytes.
 *
 * In network byte order:
 *
 *		int8 format, int8 from a worker, int64 rows scanned, int64 exact distances,
 *		int8 whether hits follow, and if they do, for each query:
 *			int32 hits, and for each:
 *				float8 distance, int32 row number, and a new number's fields
 *
 * Rows are numbered as they first appear, so one that many queries share is sent once.
 *
 * That is format 1.  A request that has signatures can also get an objection:
 *
 *		int8 2, int32 column, and its signature with a zero byte after it
 */
#include "postgres.h"

#include "access/parallel.h"
#include "common/int.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "pg/compat.h"
#include "search/partial.h"

#define PARTIAL_FORMAT 1
#define OBJECTION_FORMAT 2

/* Hits are read, and then merged, this many at a time. */
#define MERGED_HITS 256

typedef struct Transfer
{
	StringInfo bytes;
	CknnRowType *type;
	CknnTopK *topk;
	const int *queries;
	int count;
} Transfer;

static int
query_number(const Transfer *transfer, int i)
{
	return transfer->queries != NULL ? transfer->queries[i] : i;
}

static void
write_hits(void *arg)
{
	const Transfer *transfer = arg;
	const CknnHeap *heaps = transfer->topk->heaps;
	StringInfo out = transfer->bytes;
	int nrows = 0;

	for (int q = 0; q < transfer->count; q++)
	{
		const CknnHeap *heap = &heaps[query_number(transfer, q)];

		for (int i = 0; i < heap->count; i++)
			((CknnTrainingRow *) heap->hits[i].row)->position = -1;
	}

	for (int q = 0; q < transfer->count; q++)
	{
		const CknnHeap *heap = &heaps[query_number(transfer, q)];

		CHECK_FOR_INTERRUPTS();
		pq_sendint32(out, heap->count);
		for (int i = 0; i < heap->count; i++)
		{
			CknnTrainingRow *row = (CknnTrainingRow *) heap->hits[i].row;
			bool is_new = row->position < 0;

			if (is_new)
				row->position = nrows++;
			pq_sendfloat8(out, heap->hits[i].distance);
			pq_sendint32(out, row->position);
			for (int f = 0; is_new && f < transfer->type->nfields; f++)
				cknn_field_send(&transfer->type->fields[f], row->values[f], out);
		}
	}
}

void
cknn_hits_write(StringInfo out, CknnRowType *type, CknnTopK *topk, const int *queries,
				int count)
{
	cknn_field_transfer(write_hits, &(Transfer){out, type, topk, queries, count});
}

void
cknn_partial_write(StringInfo out, int64 rows_scanned, int64 exact_distances,
				   CknnRowType *type, CknnTopK *topk)
{
	pq_sendint8(out, PARTIAL_FORMAT);
	pq_sendint8(out, IsParallelWorker());
	pq_sendint64(out, rows_scanned);
	pq_sendint64(out, exact_distances);
	pq_sendint8(out, topk != NULL);
	if (topk != NULL)
		cknn_hits_write(out, type, topk, NULL, topk->nqueries);
}

void
cknn_partial_object(StringInfo out, CknnObjection objection)
{
	pq_sendint8(out, OBJECTION_FORMAT);
	pq_sendint32(out, objection.column);
	pq_sendbytes(out, objection.signature, (int) strlen(objection.signature) + 1);
}

static void
reject(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("invalid partial search result"));
}

static int64
add_count(StringInfo in, int64 *total)
{
	int64 count = pq_getmsgint64(in);

	if (count < 0 || pg_add_s64_overflow(*total, count, total))
		reject();
	return count;
}

/* Adds its row to the list, if that is new. */
static CknnHit
read_hit(StringInfo in, CknnRowType *type, List **rows)
{
	double distance = pq_getmsgfloat8(in);
	int position = (int) pq_getmsgint(in, 4);

	if (!isfinite(distance) || distance < 0 || position < 0 ||
		position > list_length(*rows))
		reject();
	if (position == list_length(*rows))
	{
		Datum values[FUNC_MAX_ARGS];

		for (int f = 0; f < type->nfields; f++)
			values[f] = cknn_field_receive(&type->fields[f], in);
		*rows = lappend(*rows, cknn_row_make(type, values, CurrentMemoryContext));
		for (int f = 0; f < type->nfields; f++)
			if (!type->fields[f].by_value)
				pfree(DatumGetPointer(values[f]));
	}
	return (CknnHit){distance, list_nth(*rows, position)};
}

static void
read_hits(void *arg)
{
	const Transfer *transfer = arg;
	CknnHit hits[MERGED_HITS];
	List *rows = NIL;
	ListCell *cell;

	for (int q = 0; q < transfer->count; q++)
		for (uint32 nleft = pq_getmsgint(transfer->bytes, 4); nleft > 0;)
		{
			int count = (int) Min(nleft, MERGED_HITS);

			CHECK_FOR_INTERRUPTS();
			for (int i = 0; i < count; i++)
				hits[i] = read_hit(transfer->bytes, transfer->type, &rows);
			cknn_topk_offer_all(transfer->topk, query_number(transfer, q), hits, count);
			nleft -= count;
		}
	foreach(cell, rows)
		cknn_row_release(&transfer->type->methods, lfirst(cell));
	list_free(rows);
}

void
cknn_hits_merge(StringInfo in, CknnRowType *type, CknnTopK *topk, const int *queries,
				int count)
{
	cknn_field_transfer(read_hits, &(Transfer){in, type, topk, queries, count});
}

/* The signature is only for a message, and the sender's encoding may not be ours. */
static CknnObjection
read_objection(StringInfo in)
{
	int column = (int) pq_getmsgint(in, 4);
	const char *signature = in->data + in->cursor;

	if (column < CKNN_NULL_VECTOR ||
		memchr(signature, '\0', in->len - in->cursor) == NULL)
		reject();
	return (CknnObjection){column,
						   pg_verifymbstr(signature, (int) strlen(signature), true)
							   ? pstrdup(signature)
							   : "another type"};
}

bool
cknn_partial_merge(const bytea *partials, CknnRowType *type, CknnTopK *topk,
				   CknnStats *stats, CknnObjection *objection)
{
	StringInfoData in = {.data = VARDATA_ANY(partials),
						 .len = (int) VARSIZE_ANY_EXHDR(partials)};

	while (in.cursor < in.len)
	{
		int format = pq_getmsgbyte(&in);
		bool from_worker;
		int64 rows_scanned;
		int has_hits;

		if (format == OBJECTION_FORMAT)
		{
			*objection = read_objection(&in);
			return false;
		}
		if (format != PARTIAL_FORMAT)
			reject();
		from_worker = pq_getmsgbyte(&in);
		rows_scanned = add_count(&in, &stats->rows_scanned);
		stats->worker_rows += from_worker ? rows_scanned : 0;
		add_count(&in, &stats->exact_distances);
		has_hits = pq_getmsgbyte(&in);
		if (has_hits > 1)
			reject();
		if (has_hits)
			cknn_hits_merge(&in, type, topk, NULL, topk->nqueries);
		if (!has_hits || topk->room->ran_out)
			return false;
	}
	return true;
}
