/*
 * hash.c
 *		The hash of a row's id.
 *
 * It is hashtextextended() of ROW(id)::text in UTF-8, since that text, unlike a value's
 * bytes, is the same after a dump.  postgres_fdw cannot send that expression to a
 * shard, and its value would depend on TimeZone and the like.  cknn_row_hash() has
 * neither fault.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/hash.h"
#include "pg/names.h"
#include "pg/portable.h"

/* The arguments of cknn_row_hash() and cknn_row_hash_utf8() */
enum
{
	ARG_SEED,
	ARG_TYPES,
	ARG_FIELDS,
};

/* What the function keeps between its calls */
typedef struct Printer
{
	TupleDesc record;
	FmgrInfo record_out;
	bool needs_settings;
} Printer;

/*
 * Adds a type to a digest of the fields' types.  A shard hashes its own columns,
 * whatever types the coordinator has declared, so the two compare digests.  Types that
 * print alike are left out, as are those whose OIDs may differ between servers.
 */
static int64
add_type(int64 digest, Oid type)
{
	return cknn_type_prints_alike(type) || type >= FirstGenbkiObjectId
			   ? digest
			   : digest * 31 + type;
}

char *
cknn_hash_in_sql(const List *columns, const char *fields_sql, int64 seed, bool in_utf8)
{
	int64 types = 0;
	ListCell *cell;

	foreach(cell, columns)
		types = add_type(types, getBaseType(((CknnColumn *) lfirst(cell))->type));
	return psprintf("%s('%lld'::pg_catalog.int8, '%lld'::pg_catalog.int8, %s)",
					cknn_qualify(in_utf8 ? CKNN_ROW_HASH "_utf8" : CKNN_ROW_HASH),
					(long long) seed, (long long) types, fields_sql);
}

char *
cknn_hash_sql(const List *columns, const char *fields_sql, int64 seed)
{
	return cknn_hash_in_sql(columns, fields_sql, seed, true);
}

static Printer *
make_printer(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Printer *printer = palloc0(sizeof(Printer));
	int64 types = 0;

	printer->record = CreateTemplateTupleDesc(PG_NARGS() - ARG_FIELDS);
	for (int i = 0; i < printer->record->natts; i++)
	{
		Oid type = getBaseType(cknn_argument_type(fcinfo, ARG_FIELDS + i));

		TupleDescInitEntry(printer->record, (AttrNumber) (i + 1), NULL, type, -1, 0);
		printer->needs_settings |= !cknn_type_prints_alike(type);
		types = add_type(types, type);
	}
	if (!PG_ARGISNULL(ARG_TYPES) && PG_GETARG_INT64(ARG_TYPES) != types)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"an id, group or scope has another type on a shard than its foreign table declares"),
			errdetail("Samples go by a hash of how those values print."),
			errhint("Give the column the same type on every server."));
	BlessTupleDesc(printer->record);
	fmgr_info(F_RECORD_OUT, &printer->record_out);
	MemoryContextSwitchTo(caller);
	return printer;
}

static Datum
hash_row(FunctionCallInfo fcinfo, bool in_utf8)
{
	Printer *printer = fcinfo->flinfo->fn_extra;
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	const char *printed;
	int nest_level = 0;

	if (PG_ARGISNULL(ARG_SEED))
		PG_RETURN_NULL();
	if (printer == NULL)
		printer = fcinfo->flinfo->fn_extra = make_printer(fcinfo);
	for (int i = 0; i < printer->record->natts; i++)
	{
		values[i] = PG_GETARG_DATUM(ARG_FIELDS + i);
		nulls[i] = PG_ARGISNULL(ARG_FIELDS + i);
	}
	if (printer->needs_settings)
		nest_level = cknn_print_portably();
	printed = OutputFunctionCall(
		&printer->record_out,
		HeapTupleGetDatum(heap_form_tuple(printer->record, values, nulls)));
	if (printer->needs_settings)
		AtEOXact_GUC(true, nest_level);
	if (in_utf8)
		printed = cknn_to_utf8(printed);
	return hash_any_extended((const unsigned char *) printed, (int) strlen(printed),
							 PG_GETARG_INT64(ARG_SEED));
}

PG_FUNCTION_INFO_V1(cknn_row_hash_utf8);
Datum
cknn_row_hash_utf8(PG_FUNCTION_ARGS)
{
	return hash_row(fcinfo, true);
}

/* Models of format 2 chose their held-out rows by the text in the server's encoding. */
PG_FUNCTION_INFO_V1(cknn_row_hash);
Datum
cknn_row_hash(PG_FUNCTION_ARGS)
{
	return hash_row(fcinfo, false);
}
