/*
 * portable.c
 *		Text that means the same under any settings, and in any database.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/guc.h"
#include "pg/portable.h"

/* Knowing this of the usual ids and categories saves a slow change of settings. */
bool
cknn_type_prints_alike(Oid type)
{
	static const Oid types[] = {INT2OID,	INT4OID,   INT8OID, NUMERICOID, TEXTOID,
								VARCHAROID, BPCHAROID, UUIDOID, TIDOID};

	for (int i = 0; i < (int) lengthof(types); i++)
		if (type == types[i])
			return true;
	return false;
}

int
cknn_print_portably(void)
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

static int
portable_encoding(void)
{
	return GetDatabaseEncoding() == PG_SQL_ASCII ? PG_SQL_ASCII : PG_UTF8;
}

const char *
cknn_to_utf8(const char *text)
{
	return pg_server_to_any(text, (int) strlen(text), portable_encoding());
}

char *
cknn_from_utf8(const char *bytes, int nbytes)
{
	char *text = memcpy(palloc0(nbytes + 1), bytes, nbytes);

	return pg_any_to_server(text, nbytes, portable_encoding());
}

static int
fix_settings(Oid type)
{
	return cknn_type_prints_alike(get_element_type(type)) ? NewGUCNestLevel()
														  : cknn_print_portably();
}

char *
cknn_portable_print(Oid type, Datum value)
{
	int nest_level = fix_settings(type);
	Oid function;
	bool is_varlena;
	char *text;

	getTypeOutputInfo(type, &function, &is_varlena);
	text = OidOutputFunctionCall(function, value);
	AtEOXact_GUC(true, nest_level);
	return text;
}

Datum
cknn_portable_parse(Oid type, const char *text)
{
	int nest_level = fix_settings(type);
	Oid function;
	Oid io_param;
	Datum value;

	getTypeInputInfo(type, &function, &io_param);
	value = OidInputFunctionCall(function, unconstify(char *, text), io_param, -1);
	AtEOXact_GUC(true, nest_level);
	return value;
}
