/*
 * toast_reader.c
 *		Reading the TOASTed vectors of one scan, row after row.
 *
 * For each value, the server opens the TOAST table and descends its index.  That takes
 * longer than copying a vector does.  Rows that were loaded together have successive
 * value ids, so one scan of the index can serve a run of them.  While the ids are
 * successive, each scan covers twice as many as the last.  Otherwise a scan covers one
 * value.
 *
 * If anything is not as expected, the value is returned as it came, and the server
 * detoasts it or raises the error.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "catalog/pg_am.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "pg/compat.h"
#include "type/toast_reader.h"

/* Ids this close count as successive, since other TOASTed columns take ids too. */
#define MAX_STEP 4
#define MAX_REACH 1024

enum
{
	CHUNK_ID,
	CHUNK_SEQ,
	CHUNK_DATA,
	NCHUNK_COLUMNS,
};

struct CknnToastReader
{
	MemoryContext context;
	StringInfoData value;

	Relation table; /* NULL while it is closed */
	Relation *indexes;
	int nindexes;
	int valid_index;
	SnapshotData snapshot;

	SysScanDesc scan; /* may be NULL */
	Oid last_id;	  /* that was asked for */
	Oid end_id;		  /* the last that the scan covers */
	Oid reach;
};

CknnToastReader *
cknn_toast_reader_create(void)
{
	CknnToastReader *reader = palloc0(sizeof(CknnToastReader));

	reader->context = CurrentMemoryContext;
	initStringInfo(&reader->value);
	return reader;
}

static void
end_scan(CknnToastReader *reader)
{
	if (reader->scan != NULL)
		systable_endscan_ordered(reader->scan);
	reader->scan = NULL;
}

void
cknn_toast_reader_close(CknnToastReader *reader)
{
	if (reader->table == NULL)
		return;
	end_scan(reader);
	toast_close_indexes(reader->indexes, reader->nindexes, AccessShareLock);
	table_close(reader->table, AccessShareLock);
	reader->table = NULL;
}

/* Leaves the scan no more than a few values before this one. */
static void
seek(CknnToastReader *reader, Oid id)
{
	bool follows = id > reader->last_id && id - reader->last_id <= MAX_STEP;
	ScanKeyData keys[2];

	reader->last_id = id;
	if (follows && reader->scan != NULL && id <= reader->end_id)
		return;
	end_scan(reader);
	reader->reach = follows ? Min(2 * reader->reach + 1, MAX_REACH) : 0;
	reader->end_id = id + Min(reader->reach, OID_MAX - id);
	ScanKeyInit(&keys[0], CHUNK_ID + 1, BTGreaterEqualStrategyNumber, F_OIDGE,
				ObjectIdGetDatum(id));
	ScanKeyInit(&keys[1], CHUNK_ID + 1, BTLessEqualStrategyNumber, F_OIDLE,
				ObjectIdGetDatum(reader->end_id));
	reader->scan =
		systable_beginscan_ordered(reader->table, reader->indexes[reader->valid_index],
								   &reader->snapshot, 2, keys);
}

static bool
read_chunks(CknnToastReader *reader, Oid id, int nbytes)
{
	StringInfo value = &reader->value;

	resetStringInfo(value);
	enlargeStringInfo(value, nbytes);
	value->len = VARHDRSZ;
	for (int seq = 0; value->len < nbytes;)
	{
		HeapTuple tuple = systable_getnext_ordered(reader->scan, ForwardScanDirection);
		Datum columns[NCHUNK_COLUMNS];
		bool nulls[NCHUNK_COLUMNS];
		const char *chunk;

		if (tuple == NULL || HeapTupleHasNulls(tuple))
			return false;
		heap_deform_tuple(tuple, RelationGetDescr(reader->table), columns, nulls);
		if (DatumGetObjectId(columns[CHUNK_ID]) < id)
			continue;
		chunk = DatumGetPointer(columns[CHUNK_DATA]);
		if (DatumGetObjectId(columns[CHUNK_ID]) != id ||
			DatumGetInt32(columns[CHUNK_SEQ]) != seq++ || VARATT_IS_EXTERNAL(chunk) ||
			VARATT_IS_COMPRESSED(chunk))
			return false;
		appendBinaryStringInfo(value, VARDATA_ANY(chunk),
							   (int) VARSIZE_ANY_EXHDR(chunk));
	}
	SET_VARSIZE(value->data, nbytes);
	return value->len == nbytes;
}

Datum
cknn_toast_read(CknnToastReader *reader, Datum value)
{
	struct varatt_external pointer;
	MemoryContext caller;

	if (!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
		return value;
	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
	if (VARATT_EXTERNAL_IS_COMPRESSED(pointer))
		return value;
	caller = MemoryContextSwitchTo(reader->context);
	if (reader->table == NULL ||
		RelationGetRelid(reader->table) != pointer.va_toastrelid)
	{
		cknn_toast_reader_close(reader);
		cknn_init_toast_snapshot(&reader->snapshot);
		reader->table = table_open(pointer.va_toastrelid, AccessShareLock);
		reader->valid_index = toast_open_indexes(reader->table, AccessShareLock,
												 &reader->indexes, &reader->nindexes);
	}
	if (reader->table->rd_rel->relam == HEAP_TABLE_AM_OID)
	{
		seek(reader, pointer.va_valueid);
		if (read_chunks(reader, pointer.va_valueid, pointer.va_rawsize))
			value = PointerGetDatum(reader->value.data);
		else
			end_scan(reader);
	}
	MemoryContextSwitchTo(caller);
	return value;
}
