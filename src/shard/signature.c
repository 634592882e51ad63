/*
 * signature.c
 *		Telling whether two servers treat a column's values alike.
 *
 * Ids, targets and scopes cross between servers in binary form, and each server orders
 * them.  But nothing makes a foreign table's declaration true.
 *
 * Signatures travel in requests, so changing one takes a new format of request.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "pg/field.h"
#include "shard/shard.h"

#define ROUNDED " rounded to "

/* Common collations put these in different orders.  The last few are in UTF-8. */
static const char *const samples[] = {
	"a", "A", "B", "_b", "a c", "a-d",		"ab",		"aa",		"ch", "d",
	"y", "k", "z", "9",	 "10",	"\xc3\xa4", "\xc3\xa9", "\xc3\xb1", "nz",
};

static bool
can_hold(const char *sample)
{
	return GetDatabaseEncoding() == PG_UTF8 || pg_is_ascii(sample);
}

/*
 * Describes a collation by each sample's rank, as a letter.  Its name would not do: one
 * collation has several, and "default" means something else on each server.
 */
static char *
describe_order(Oid collation)
{
	char *ranks = palloc0(lengthof(samples) + 1);

	for (int i = 0; i < (int) lengthof(samples); i++)
	{
		ranks[i] = 'a';
		for (int j = 0; can_hold(samples[i]) && j < (int) lengthof(samples); j++)
			if (can_hold(samples[j]) &&
				varstr_cmp(samples[j], (int) strlen(samples[j]), samples[i],
						   (int) strlen(samples[i]), collation) < 0)
				ranks[i]++;
	}
	return ranks;
}

static bool
is_sent_as_text(const CknnField *field)
{
	PGFunction send = field->send.fn_addr;

	return send == textsend || send == varcharsend || send == bpcharsend ||
		   send == namesend || send == enum_send;
}

/* An extension's types have other OIDs on each server, and may be in other schemas. */
static char *
type_name(Oid type)
{
	HeapTuple tuple;
	char *name;

	if (type < FirstGenbkiObjectId)
		return format_type_be(type);
	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	name = pstrdup(NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname));
	ReleaseSysCache(tuple);
	return name;
}

/* postgres_fdw rounds a fetched value to the declared type; a shard would not. */
static void
describe_rounding(StringInfo out, const CknnColumn *column)
{
	int32 typmod = column->typmod;
	Oid type = getBaseTypeAndTypmod(column->type, &typmod);

	if (typmod >= 0 && TypeCategory(type) != TYPCATEGORY_STRING)
		appendStringInfo(out, ROUNDED "%s", format_type_with_typemod(type, typmod));
}

/* is_ordered is false for the target, which a shard compares only if ids repeat. */
static char *
signature(const CknnColumn *column, bool is_ordered)
{
	CknnField field;
	StringInfoData out;
	bool is_text;

	cknn_field_init(&field, column);
	is_text = is_ordered ? field.type == TEXTOID || field.type == VARCHAROID ||
							   field.type == NAMEOID
						 : is_sent_as_text(&field);
	initStringInfo(&out);
	appendStringInfoString(&out, is_text ? "text" : type_name(field.type));
	if (is_text || OidIsValid(column->collation))
		appendStringInfo(&out, " in %s", GetDatabaseEncodingName());
	if (is_ordered && OidIsValid(column->collation))
		appendStringInfo(&out, " (order %s)", describe_order(column->collation));
	if (field.type < FirstGenbkiObjectId)
		describe_rounding(&out, column);
	return out.data;
}

List *
cknn_signatures(const List *columns)
{
	List *signatures = NIL;

	for (int i = 0; i < list_length(columns); i++)
		signatures = lappend(
			signatures, signature(list_nth(columns, i), i < list_length(columns) - 1));
	return signatures;
}

/*
 * Signatures must be equal, except that a declaration without rounding accepts a
 * shard's column with any.
 */
bool
cknn_signature_accepts(const char *declared, const char *actual)
{
	size_t length = strlen(declared);

	return strncmp(declared, actual, length) == 0 &&
		   (actual[length] == '\0' || strstr(actual, ROUNDED) == actual + length);
}
