/*
 * folding.c
 *		Text without its letter case and Unicode form.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/string.h"
#include "common/unicode_norm.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "kernel/elementary.h"
#include "pg/field.h"
#include "pg/portable.h"
#include "transform/bytes.h"
#include "transform/folding.h"
#include "type/reader.h"

#define FIRST_ACCENT 0x300
#define LAST_ACCENT 0x36F
#define DOT_ABOVE 0x307
#define SUBSTITUTE 0x1A

/* As in Unicode's stream-safe text.  Sorting a longer run would take quadratic time. */
#define MOST_ACCENTS 30

static CknnFolding
look_up(const char *name, bool missing_ok)
{
	List *qualified = list_make2(makeString("pg_catalog"), makeString(pstrdup(name)));

	return (CknnFolding){name, get_collation_oid(qualified, missing_ok)};
}

/* ICU's root collation is the same in any database, but not every server has it. */
CknnFolding
cknn_folding_choose(void)
{
	CknnFolding root = look_up("und-x-icu", true);

	return OidIsValid(root.collation) ? root : look_up("default", false);
}

void
cknn_folding_pack(CknnFolding folding, StringInfo out)
{
	cknn_bytes_put_text(out, folding.name);
}

CknnFolding
cknn_folding_unpack(StringInfo in)
{
	return look_up(cknn_bytes_get_text(in), false);
}

char *
cknn_string_read(Oid base_type, Datum value)
{
	const text *start;

	if (!cknn_type_is_text(base_type))
		value = PointerGetDatum(cknn_type_to_text(base_type, value));
	start = DatumGetTextPSlice(value, 0, CKNN_MAX_TEXT_LENGTH * MAX_MULTIBYTE_CHAR_LEN);
	return pnstrdup(VARDATA_ANY(start),
					VARSIZE_ANY_EXHDR(start) <= CKNN_MAX_TEXT_LENGTH
						? VARSIZE_ANY_EXHDR(start)
						: pg_mbcharcliplen(VARDATA_ANY(start), VARSIZE_ANY_EXHDR(start),
										   CKNN_MAX_TEXT_LENGTH));
}

/* SQL_ASCII may hold bytes that are not UTF-8, and then each is a character. */
CknnCharacters
cknn_characters(const char *string)
{
	const char *utf8 = cknn_to_utf8(string);
	int nbytes = (int) strlen(utf8);
	pg_wchar *each = palloc(sizeof(pg_wchar) * (nbytes + 1));
	int encoding = pg_verify_mbstr(PG_UTF8, utf8, nbytes, true) ? PG_UTF8 : PG_LATIN1;

	return (CknnCharacters){pg_encoding_mb2wchar_with_len(encoding, utf8, each, nbytes),
							each};
}

static bool
is_space(pg_wchar character)
{
	return character == ' ' || (character >= '\t' && character <= '\r');
}

/*
 * A dotted capital I is lowered to i and a dot, which some encodings must substitute.
 */
static pg_wchar *
drop_extra_accents(CknnCharacters text)
{
	pg_wchar previous = 0;
	int nkept = 0;

	for (int i = 0, run = 0; i < text.count; i++)
	{
		pg_wchar own = text.each[i];
		bool is_dot = previous == 'i' && (own == DOT_ABOVE || own == SUBSTITUTE);

		run = own >= FIRST_ACCENT && own <= LAST_ACCENT ? run + !is_dot : 0;
		if (!is_dot && run <= MOST_ACCENTS)
			text.each[nkept++] = own;
		previous = own;
	}
	text.each[nkept] = 0;
	return text.each;
}

CknnCharacters
cknn_characters_folded(CknnFolding folding, const char *string)
{
	CknnCharacters text;

	CHECK_FOR_INTERRUPTS();
	if (pg_is_ascii(string))
		text = cknn_characters(string);
	else
	{
		text = cknn_characters(str_tolower(string, strlen(string), folding.collation));
		text.each = unicode_normalize(UNICODE_NFKC, drop_extra_accents(text));
		text.count = (int) pg_wchar_strlen(text.each);
	}
	for (int i = 0; i < text.count; i++)
		if (text.each[i] >= 'A' && text.each[i] <= 'Z')
			text.each[i] += 'a' - 'A';

	while (text.count > 0 && is_space(text.each[text.count - 1]))
		text.count--;
	for (; text.count > 0 && is_space(text.each[0]); text.count--)
		text.each++;
	return text;
}

uint64
cknn_characters_hash(uint64 hash, const pg_wchar *each, int count)
{
	hash = cknn_mix(hash);
	for (int i = 0; i < count; i++)
		hash = cknn_mix(hash ^ each[i]);
	return hash;
}
