/*
 * field.c
 *		Values of the user's own types: ids, targets and scopes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "pg/compat.h"
#include "pg/field.h"
#include "pg/guc.h"

/* An array, a range or a row has a binary form only if all its parts do. */
static bool
has_binary_form(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(getBaseType(type), TYPECACHE_TUPDESC);
	Oid base = entry->type_id;
	Datum oid = ObjectIdGetDatum(base);
	TupleDesc row = entry->tupDesc == NULL ? NULL : CreateTupleDescCopy(entry->tupDesc);

	check_stack_depth();
	if (type_is_array(base))
		return has_binary_form(get_element_type(base));
	if (type_is_range(base))
		return has_binary_form(get_range_subtype(base));
	if (type_is_multirange(base))
		return has_binary_form(get_multirange_range(base));
	for (int i = 0; row != NULL && i < row->natts; i++)
		if (!TupleDescAttr(row, i)->attisdropped &&
			!has_binary_form(TupleDescAttr(row, i)->atttypid))
			return false;
	return OidIsValid(GetSysCacheOid1(TYPEOID, Anum_pg_type_typsend, oid)) &&
		   OidIsValid(GetSysCacheOid1(TYPEOID, Anum_pg_type_typreceive, oid));
}

static void
init_io(CknnField *field)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(field->type));
	Form_pg_type type;
	Oid cast;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", field->type);
	type = (Form_pg_type) GETSTRUCT(tuple);
	field->length = type->typlen;
	field->by_value = type->typbyval;
	field->alignment = type->typalign;

	field->has_text_cast =
		find_coercion_pathway(TEXTOID, field->type, COERCION_EXPLICIT, &cast) ==
			COERCION_PATH_FUNC &&
		get_func_nargs(cast) == 1;
	fmgr_info(field->has_text_cast ? cast : type->typoutput, &field->to_text);

	field->is_binary = has_binary_form(field->type);
	fmgr_info(field->is_binary ? type->typsend : type->typoutput, &field->send);
	fmgr_info(field->is_binary ? type->typreceive : type->typinput, &field->receive);
	field->io_param = getTypeIOParam(tuple);
	ReleaseSysCache(tuple);
}

void
cknn_field_init(CknnField *field, const CknnColumn *column)
{
	*field = (CknnField){.type = getBaseType(column->type)};
	field->less_than = lookup_type_cache(field->type, TYPECACHE_LT_OPR)->lt_opr;
	if (!OidIsValid(field->less_than))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("type %s has no default order", format_type_be(field->type)),
				column->name == NULL
					? 0
					: errhint("Choose another column than \"%s\".", column->name),
				errdetail("Ids, labels and scopes must be sortable."));
	field->order.ssup_cxt = CurrentMemoryContext;
	field->order.ssup_collation = column->collation;
	PrepareSortSupportFromOrderingOp(field->less_than, &field->order);
	init_io(field);
}

Datum
cknn_field_copy(const CknnField *field, Datum value)
{
	if (field->length == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	return datumCopy(value, field->by_value, field->length);
}

int
cknn_field_search(CknnField *field, const Datum *values, int count, Datum value)
{
	for (int low = 0, high = count; low < high;)
	{
		int middle = low + (high - low) / 2;
		int order = cknn_field_compare(field, value, values[middle]);

		if (order == 0)
			return middle;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return -1;
}

/* Roles share a cached model's fields, so each use checks the right to a cast. */
text *
cknn_field_to_text(CknnField *field, Datum value)
{
	if (!field->has_text_cast)
		return cstring_to_text(OutputFunctionCall(&field->to_text, value));
	cknn_require_executable(field->to_text.fn_oid);
	return DatumGetTextPP(
		FunctionCall1Coll(&field->to_text, field->order.ssup_collation, value));
}

text *
cknn_type_to_text(Oid type, Datum value)
{
	CknnField field = {.type = type, .order.ssup_collation = get_typcollation(type)};

	init_io(&field);
	return cknn_field_to_text(&field, value);
}

/* A value must read back the same, whatever DateStyle and the like are. */
static bytea *
print_exactly(CknnField *field, Datum value)
{
	int nest_level = NewGUCNestLevel();
	char *printed;

	cknn_guc_override_printing();
	printed = OutputFunctionCall(&field->send, value);
	AtEOXact_GUC(true, nest_level);
	return cstring_to_text(printed);
}

void
cknn_field_send(CknnField *field, Datum value, StringInfo out)
{
	bytea *bytes = field->is_binary ? SendFunctionCall(&field->send, value)
									: print_exactly(field, value);
	int nbytes = (int) (VARSIZE(bytes) - VARHDRSZ);

	pq_sendint32(out, nbytes);
	pq_sendbytes(out, VARDATA(bytes), nbytes);
	pfree(bytes);
}

Datum
cknn_field_receive(CknnField *field, StringInfo in)
{
	int nbytes = (int) pq_getmsgint(in, 4);
	const char *bytes = pq_getmsgbytes(in, nbytes);
	StringInfoData item = {
		.data = palloc(nbytes + 1), .len = nbytes, .maxlen = nbytes + 1};
	Datum value;

	/* Receive functions expect a terminated buffer of their own. */
	memcpy(item.data, bytes, nbytes);
	item.data[nbytes] = '\0';
	if (field->is_binary)
	{
		value = ReceiveFunctionCall(&field->receive, &item, field->io_param, -1);
		pq_getmsgend(&item);
	}
	else
		value = InputFunctionCall(&field->receive, item.data, field->io_param, -1);
	pfree(item.data);
	return value;
}

/*
 * Send and receive functions convert text to and from the client's encoding.  That can
 * fail, and a parallel worker's is not its leader's, so set it aside meanwhile.
 */
void
cknn_field_transfer(void (*action)(void *arg), void *arg)
{
	int client_encoding = pg_get_client_encoding();

	SetClientEncoding(GetDatabaseEncoding());
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		SetClientEncoding(client_encoding);
	}
	PG_END_TRY();
}

void
cknn_datum_append(StringInfo out, NullableDatum value, bool by_value, int length)
{
	char *end;

	enlargeStringInfo(
		out, (int) datumEstimateSpace(value.value, value.isnull, by_value, length));
	end = out->data + out->len;
	datumSerialize(value.value, value.isnull, by_value, length, &end);
	out->len = (int) (end - out->data);
}

void
cknn_fields_append(StringInfo out, const CknnField *fields, int count,
				   const Datum *values)
{
	for (int i = 0; i < count; i++)
		cknn_datum_append(out, (NullableDatum){values[i]}, fields[i].by_value,
						  fields[i].length);
}

void
cknn_fields_restore(char *bytes, int count, Datum *values)
{
	for (int i = 0; i < count; i++)
		values[i] = datumRestore(&bytes, &(bool){false});
}

void
cknn_key_init(CknnKey *key, const List *columns)
{
	key->nfields = list_length(columns);
	key->fields = palloc(sizeof(CknnField) * key->nfields);
	key->record = CreateTemplateTupleDesc(key->nfields);
	for (int i = 0; i < key->nfields; i++)
	{
		cknn_field_init(&key->fields[i], list_nth(columns, i));
		TupleDescInitEntry(key->record, (AttrNumber) (i + 1), NULL, key->fields[i].type,
						   -1, 0);
	}
}

text *
cknn_key_to_text(const CknnKey *key, Datum *values, bool *nulls)
{
	HeapTuple tuple;

	if (key->nfields == 1)
		return nulls != NULL && nulls[0] ? NULL
										 : cknn_field_to_text(key->fields, values[0]);
	if (nulls == NULL)
		nulls = palloc0(sizeof(bool) * key->nfields);
	tuple = heap_form_tuple(BlessTupleDesc(key->record), values, nulls);
	return cstring_to_text(
		OidOutputFunctionCall(F_RECORD_OUT, HeapTupleGetDatum(tuple)));
}

char *
cknn_key_describe(const CknnKey *key, Datum *values, bool *nulls)
{
	text *printed = cknn_key_to_text(key, values, nulls);

	return printed == NULL ? "NULL" : text_to_cstring(printed);
}

int
cknn_key_compare(const CknnKey *key, const Datum *a, const Datum *b)
{
	int order = 0;

	for (int i = 0; order == 0 && i < key->nfields; i++)
		order = cknn_field_compare(&key->fields[i], a[i], b[i]);
	return order;
}

List *
cknn_expression_columns(const List *expressions)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, expressions)
	{
		CknnColumn *column = palloc0(sizeof(CknnColumn));

		column->type = exprType(lfirst(cell));
		column->typmod = exprTypmod(lfirst(cell));
		column->collation = exprCollation(lfirst(cell));
		columns = lappend(columns, column);
	}
	return columns;
}
