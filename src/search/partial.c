/*
 * partial.c
 *		One process's top k, as bytes.
 *
 * In network byte order:
 *
 *		int8 format, int8 from a worker, int64 rows scanned, int64 exact distances,
 *		int8 CknnEnding, and if hits follow, for each query:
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
} Transfer;

static void
write_hits(void *arg)
{
	const Transfer *transfer = arg;
	const CknnHeap *heaps = transfer->topk->heaps;
	const CknnHeap *end = heaps + transfer->topk->nqueries;
	StringInfo out = transfer->bytes;
	int nrows = 0;

	for (const CknnHeap *heap = heaps; heap < end; heap++)
		for (int i = 0; i < heap->count; i++)
			((CknnTrainingRow *) heap->hits[i].row)->position = -1;

	for (const CknnHeap *heap = heaps; heap < end; heap++)
	{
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
cknn_partial_write(StringInfo out, int64 rows_scanned, int64 exact_distances,
				   CknnEnding ending)
{
	pq_sendint8(out, PARTIAL_FORMAT);
	pq_sendint8(out, IsParallelWorker());
	pq_sendint64(out, rows_scanned);
	pq_sendint64(out, exact_distances);
	pq_sendint8(out, ending);
}

void
cknn_partial_write_hits(StringInfo out, CknnRowType *type, CknnTopK *topk)
{
	cknn_field_transfer(write_hits, &(Transfer){out, type, topk});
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

static CknnRow *
read_row(StringInfo in, CknnRowType *type)
{
	Datum values[FUNC_MAX_ARGS];
	CknnRow *row;

	for (int f = 0; f < type->nfields; f++)
		values[f] = cknn_field_receive(&type->fields[f], in);
	row = cknn_row_make(type, values, CurrentMemoryContext);
	for (int f = 0; f < type->nfields; f++)
		if (!type->fields[f].by_value)
			pfree(DatumGetPointer(values[f]));
	return row;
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
		*rows = lappend(*rows, read_row(in, type));
	return (CknnHit){distance, list_nth(*rows, position)};
}

static void
read_hits(void *arg)
{
	const Transfer *transfer = arg;
	CknnHit hits[MERGED_HITS];
	List *rows = NIL;
	ListCell *cell;

	for (int query = 0; query < transfer->topk->nqueries; query++)
		for (uint32 nleft = pq_getmsgint(transfer->bytes, 4); nleft > 0;)
		{
			int count = (int) Min(nleft, MERGED_HITS);

			CHECK_FOR_INTERRUPTS();
			for (int i = 0; i < count; i++)
				hits[i] = read_hit(transfer->bytes, transfer->type, &rows);
			cknn_topk_offer_all(transfer->topk, query, hits, count);
			nleft -= count;
		}
	foreach(cell, rows)
		cknn_row_release(&transfer->type->methods, lfirst(cell));
	list_free(rows);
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
	Transfer transfer = {&in, type, topk};

	while (in.cursor < in.len)
	{
		int format = pq_getmsgbyte(&in);
		bool from_worker;
		int64 rows_scanned;
		int ending;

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
		ending = pq_getmsgbyte(&in);
		if (ending > CKNN_HITS_DELIVERED)
			reject();
		if (ending == CKNN_HITS_FOLLOW)
			cknn_field_transfer(read_hits, &transfer);
		if (ending == CKNN_GAVE_UP || topk->room->ran_out)
			return false;
	}
	return true;
}
