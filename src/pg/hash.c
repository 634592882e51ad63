/*
 * hash.c
 *		The hash of a row's id.
 *
 * It is hashtextextended() of ROW(id)::text, since text, unlike bytes, is the same
 * after a dump.  postgres_fdw cannot send that expression to a shard, and its value
 * would depend on TimeZone and the like.  cknn_row_hash() has neither fault.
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

#include "pg/catalog.h"
#include "pg/guc.h"
#include "pg/hash.h"
#include "pg/names.h"

/* The arguments of cknn_row_hash() */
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
 * Whether the type prints the same under all settings.  The usual types of ids do,
 * which saves the slow change of settings for every row.
 */
static bool
prints_alike(Oid type)
{
	static const Oid types[] = {INT2OID,	INT4OID,   INT8OID, NUMERICOID, TEXTOID,
								VARCHAROID, BPCHAROID, UUIDOID, TIDOID};

	for (int i = 0; i < (int) lengthof(types); i++)
		if (type == types[i])
			return true;
	return false;
}

/*
 * Adds a type to a digest of the fields' types.  A shard hashes its own columns,
 * whatever types the coordinator has declared, so the two compare digests.  Types that
 * print alike are left out, as are those whose OIDs may differ between servers.
 */
static int64
add_type(int64 digest, Oid type)
{
	return prints_alike(type) || type >= FirstGenbkiObjectId ? digest
															 : digest * 31 + type;
}

char *
cknn_hash_sql(const List *columns, const char *fields_sql, int64 seed)
{
	int64 types = 0;
	ListCell *cell;

	foreach(cell, columns)
		types = add_type(types, getBaseType(((CknnColumn *) lfirst(cell))->type));
	return psprintf("%s('%lld'::pg_catalog.int8, '%lld'::pg_catalog.int8, %s)",
					cknn_qualify(CKNN_ROW_HASH), (long long) seed, (long long) types,
					fields_sql);
}

char *
cknn_column_hash_sql(const CknnColumn *column, int64 seed)
{
	return cknn_hash_sql(list_make1(unconstify(CknnColumn *, column)),
						 cknn_column_sql(column), seed);
}

/* These are the settings that change how a value prints. */
static int
use_default_settings(void)
{
	int nest_level = NewGUCNestLevel();

	cknn_guc_override("timezone", "UTC");
	cknn_guc_override("datestyle", "ISO, MDY");
	cknn_guc_override("intervalstyle", "postgres");
	cknn_guc_override("extra_float_digits", "1");
	cknn_guc_override("bytea_output", "hex");
	cknn_guc_override("lc_monetary", "C");
	cknn_guc_override("search_path", "pg_catalog");
	cknn_guc_override("quote_all_identifiers", "off");
	return nest_level;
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
		printer->needs_settings |= !prints_alike(type);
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

PG_FUNCTION_INFO_V1(cknn_row_hash);
Datum
cknn_row_hash(PG_FUNCTION_ARGS)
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
		nest_level = use_default_settings();
	printed = OutputFunctionCall(
		&printer->record_out,
		HeapTupleGetDatum(heap_form_tuple(printer->record, values, nulls)));
	if (printer->needs_settings)
		AtEOXact_GUC(true, nest_level);
	return hash_any_extended((const unsigned char *) printed, (int) strlen(printed),
							 PG_GETARG_INT64(ARG_SEED));
}
