/*
 * row.c
 *		What a search keeps about a training row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "kernel/elementary.h"
#include "pg/guc.h"
#include "pg/portable.h"
#include "search/row.h"
#include "type/reader.h"

/* A row is held by the aggregate, in its result, and by whoever reads that. */
#define ROW_COPIES 3

/* Rows may always take this much, however low cknn.work_mem is. */
#define MIN_LIMIT_NBYTES ((Size) 8 * 1024 * 1024)
#define ORDINARY_ROW_NBYTES 256

/* It is of the id's text, so that it is the same on any server and after a restore. */
static uint64
id_hash(const CknnRowType *type, const CknnRow *head)
{
	CknnTrainingRow *row = (CknnTrainingRow *) unconstify(CknnRow *, head);

	if (row->id_hash != 0)
		return row->id_hash;
	for (int i = 0; i < type->id.nfields; i++)
	{
		Oid field_type = type->id.fields[i].type;
		Datum value = row->values[i];

		if (field_type == INT4OID || field_type == INT8OID)
			row->id_hash ^=
				field_type == INT4OID ? DatumGetInt32(value) : DatumGetInt64(value);
		else
		{
			char *text = cknn_portable_print(field_type, value);
			const char *utf8 = cknn_to_utf8(text);

			for (const char *next = utf8; *next != '\0'; next++)
				row->id_hash = cknn_mix(row->id_hash ^ (unsigned char) *next);
			if (utf8 != text)
				pfree(unconstify(char *, utf8));
			pfree(text);
		}
		row->id_hash = cknn_mix(row->id_hash);
	}
	return row->id_hash;
}

/*
 * Orders rows by id.  If ids repeat, the other fields break the tie, so that the order
 * in which rows arrive still does not matter.
 */
static int
compare_rows(const CknnRowMethods *methods, const CknnRow *a, const CknnRow *b)
{
	const CknnRowType *type = (const CknnRowType *) methods;
	int order;

	if (type->shuffles_ties && id_hash(type, a) != id_hash(type, b))
		return id_hash(type, a) < id_hash(type, b) ? -1 : 1;
	order = cknn_key_compare(&type->id, cknn_row_values(a), cknn_row_values(b));
	for (int i = type->id.nfields; order == 0 && i < type->nfields; i++)
		order = cknn_field_compare(&type->fields[i], cknn_row_values(a)[i],
								   cknn_row_values(b)[i]);
	return order;
}

static void
discard_row(CknnRowMethods *methods, CknnRow *row)
{
	((CknnRowType *) methods)->live_nbytes -= ((CknnTrainingRow *) row)->nbytes;
	pfree(row);
}

void
cknn_row_type_init(CknnRowType *type, const List *columns, bool has_weight)
{
	CknnKey all;

	cknn_key_init(&all, columns);
	cknn_key_init(&type->id,
				  list_truncate(list_copy(columns), all.nfields - 1 - has_weight));
	type->methods = (CknnRowMethods){compare_rows, discard_row};
	type->nfields = all.nfields;
	type->fields = all.fields;
	type->target = &all.fields[all.nfields - 1];
	type->shuffles_ties = false;
	type->live_nbytes = 0;
}

void
cknn_row_type_extend(CknnRowType *type, const List *columns)
{
	CknnField *fields =
		palloc(sizeof(CknnField) * (type->nfields + list_length(columns)));
	ListCell *cell;

	memcpy(fields, type->fields, sizeof(CknnField) * type->nfields);
	type->target = fields + (type->target - type->fields);
	type->fields = fields;
	foreach(cell, columns)
		cknn_field_init(&fields[type->nfields++], lfirst(cell));
}

double
cknn_row_weight(const CknnRowType *type, const CknnRow *row)
{
	int position = type->id.nfields;

	Assert(&type->fields[position] != type->target);
	return cknn_number_to_double(type->fields[position].type,
								 cknn_row_values(row)[position]);
}

void
cknn_row_check_id(const CknnKey *id, const bool *nulls)
{
	for (int i = 0; i < id->nfields; i++)
		if (nulls[i])
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("a training row has a NULL id"),
					errdetail("A model's id must be unique and not NULL."));
}

void
cknn_row_check(const CknnRowType *type, Datum *values, const bool *nulls,
			   const CknnVector *vector, int ndims)
{
	cknn_row_check_id(&type->id, nulls);
	if (cknn_vector_ndims(vector) != ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_plural("row with id %s has %d dimension, but the query has %d",
							  "row with id %s has %d dimensions, but the query has %d",
							  cknn_vector_ndims(vector),
							  cknn_key_describe(&type->id, values, NULL),
							  cknn_vector_ndims(vector), ndims));
}

const CknnVector *
cknn_row_read(const CknnRowType *type, TupleTableSlot *slot, int ndims)
{
	const CknnVector *vector;

	Assert(slot->tts_nvalid > type->nfields);
	if (slot->tts_isnull[type->nfields] ||
		!cknn_row_is_complete(type, slot->tts_isnull))
		return NULL;
	vector = cknn_vector_from_datum(slot->tts_values[type->nfields]);
	cknn_row_check(type, slot->tts_values, slot->tts_isnull, vector, ndims);
	return vector;
}

Size
cknn_row_limit_nbytes(int k, int nprocesses)
{
	return Max(cknn_work_mem_nbytes() / ROW_COPIES, MIN_LIMIT_NBYTES) / nprocesses +
		   (Size) k * ORDINARY_ROW_NBYTES;
}

CknnRow *
cknn_row_make(CknnRowType *type, const Datum *values, MemoryContext context)
{
	Size header_nbytes =
		MAXALIGN(offsetof(CknnTrainingRow, values) + sizeof(Datum) * type->nfields);
	Size nbytes = header_nbytes;
	Datum flat[FUNC_MAX_ARGS];
	CknnTrainingRow *row;
	char *tail;

	for (int i = 0; i < type->nfields; i++)
	{
		const CknnField *field = &type->fields[i];

		flat[i] = field->length == -1
					  ? PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]))
					  : values[i];
		if (!field->by_value)
			nbytes += MAXALIGN(datumGetSize(flat[i], false, field->length));
	}

	row = MemoryContextAlloc(context, nbytes);
	row->head.nrefs = 1;
	row->nbytes = nbytes;
	row->id_hash = 0;
	type->live_nbytes += nbytes;
	tail = (char *) row + header_nbytes;
	for (int i = 0; i < type->nfields; i++)
	{
		const CknnField *field = &type->fields[i];
		Size length;

		row->values[i] = flat[i];
		if (field->by_value)
			continue;
		length = datumGetSize(flat[i], false, field->length);
		row->values[i] =
			PointerGetDatum(memcpy(tail, DatumGetPointer(flat[i]), length));
		tail += MAXALIGN(length);
		if (flat[i] != values[i])
			pfree(DatumGetPointer(flat[i]));
	}
	return &row->head;
}

Size
cknn_row_guess_nbytes(const CknnRowType *type)
{
	Size nbytes = sizeof(CknnTrainingRow) + sizeof(Datum) * type->nfields;

	for (int i = 0; i < type->nfields; i++)
		if (!type->fields[i].by_value)
			nbytes += MAXALIGN(get_typavgwidth(type->fields[i].type, -1));
	return nbytes;
}
