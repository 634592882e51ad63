/*
 * values.c
 *		A category of any type but an enum.
 *
 * Stored vectors depend on keys and codes, so those may never change.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "kernel/elementary.h"
#include "pg/field.h"
#include "transform/bytes.h"
#include "transform/values.h"

/* In a packed category's last byte */
#define COUNTS_NULL 0x01
#define HAS_SPELLINGS 0x02
#define FOLDS 0x04

/* The length of a value's entry, beside 1 / sqrt(2) for a whole text */
#define ENTRY_VALUE 0.35f

/* The bits of a key that change the size of an element of its code */
#define CHANGE_BITS ((64 - CKNN_CODE_DIMS) / CKNN_SHORT_CODE_DIMS)

enum
{
	SEED_FOLDED,
	SEED_SPELLING,
};

static uint64
hash_string(uint64 seed, const char *string)
{
	CknnCharacters text = cknn_characters(string);

	return cknn_characters_hash(seed, text.each, text.count);
}

static char *
read_whole(const CknnFeature *feature, Datum value)
{
	if (feature->base_type == BPCHAROID)
		value = DirectFunctionCall1(rtrim1, value);
	return cknn_type_is_text(feature->base_type)
			   ? TextDatumGetCString(value)
			   : text_to_cstring(cknn_type_to_text(feature->base_type, value));
}

uint64
cknn_spelling_key(const CknnFeature *feature, Datum value)
{
	return hash_string(SEED_SPELLING, read_whole(feature, value));
}

/* The server's hashes of bigint and numeric are alike for some unequal values. */
uint64
cknn_value_key(const CknnFeature *feature, Datum value)
{
	Oid type = feature->base_type;

	if (feature->values->folding.name != NULL)
	{
		const char *string = read_whole(feature, value);
		CknnCharacters text;

		if (strlen(string) > CKNN_MAX_TEXT_LENGTH &&
			pg_mbstrlen(string) > CKNN_MAX_TEXT_LENGTH)
			return hash_string(SEED_FOLDED, string);
		text = cknn_characters_folded(feature->values->folding, string);
		return cknn_characters_hash(SEED_FOLDED, text.each, text.count);
	}
	if (type == INT2OID || type == INT4OID || type == DATEOID)
		return cknn_mix(type == INT2OID ? DatumGetInt16(value) : DatumGetInt32(value));
	if (type == INT8OID || type == TIMEOID || type == TIMESTAMPOID ||
		type == TIMESTAMPTZOID)
		return cknn_mix(DatumGetInt64(value));
	if (type == NUMERICOID)
		return hash_string(SEED_FOLDED, numeric_normalize(DatumGetNumeric(value)));
	return cknn_category_hash(type, feature->column.collation, value);
}

static const uint64 *
find_listed(const CknnValues *values, uint64 key)
{
	return bsearch(&key, values->keys, values->nlisted, sizeof(uint64),
				   cknn_keys_compare);
}

static uint64
key_of(const CknnFeature *feature, Datum value)
{
	uint64 key = feature->values->has_spellings ? cknn_spelling_key(feature, value) : 0;

	return key != 0 && find_listed(feature->values, key) != NULL
			   ? key
			   : cknn_value_key(feature, value);
}

static int
width(const CknnFeature *feature)
{
	return feature->values->nlisted + 2 + CKNN_CODE_DIMS;
}

/*
 * Each element of a code takes its sign from one bit of the key, and a slight change of
 * size from others.  Half the signs of two codes differ, and at this size that is a
 * distance of 1 under the metric that the height is for.
 */
static CknnDoubles
encode(const CknnFeature *feature, CknnReader *reader, NullableDatum value)
{
	const CknnValues *values = feature->values;
	double size = feature->height * feature->height * feature->height / 2;
	CknnDoubles numbers = {width(feature)};
	const uint64 *listed;
	double *rest;
	uint64 key;

	if (value.isnull && !feature->fill.fills_null)
		return (CknnDoubles){0};
	numbers.values = palloc0(sizeof(double) * numbers.ndims);
	rest = numbers.values + values->nlisted;
	if (value.isnull)
	{
		rest[0] = feature->height;
		return numbers;
	}
	key = key_of(feature, value.value);
	listed = find_listed(values, key);
	numbers.values[listed != NULL ? listed - values->keys : values->nlisted + 1] =
		feature->height;
	for (int i = 0; listed == NULL && i < CKNN_CODE_DIMS; i++)
	{
		int change =
			(int) (key >> (CKNN_CODE_DIMS + CHANGE_BITS * (i % CKNN_SHORT_CODE_DIMS))) &
			((1 << CHANGE_BITS) - 1);

		rest[2 + i] = ((key >> i) & 1 ? -size : size) *
					  (1 + change / (16.0 * (1 << CHANGE_BITS)));
	}
	return numbers;
}

static CknnKeys
list_keys(const CknnFeature *feature, Datum value)
{
	CknnKeys keys = {1, palloc(sizeof(uint64))};

	keys.each[0] = key_of(feature, value);
	return keys;
}

static CknnSparse
list_entries(const CknnFeature *feature, Datum value)
{
	CknnSparse entries = {1, palloc(sizeof(CknnNonzero))};

	entries.each[0] =
		(CknnNonzero){(int) (key_of(feature, value) % CKNN_WORD_BUCKETS), ENTRY_VALUE};
	return entries;
}

static void
pack(const CknnFeature *feature, StringInfo out)
{
	const CknnValues *values = feature->values;

	pq_sendint32(out, values->type);
	pq_sendbyte(out, (feature->fill.fills_null ? COUNTS_NULL : 0) |
						 (values->has_spellings ? HAS_SPELLINGS : 0) |
						 (values->folding.name != NULL ? FOLDS : 0));
	if (values->folding.name != NULL)
		cknn_folding_pack(values->folding, out);
	pq_sendfloat8(out, feature->height);
	pq_sendint32(out, values->nlisted);
	for (int i = 0; i < values->nlisted; i++)
		pq_sendint64(out, values->keys[i]);
}

static void
unpack(CknnFeature *feature, StringInfo in)
{
	CknnValues *values = palloc0(sizeof(CknnValues));
	int flags;

	feature->values = values;
	values->type = pq_getmsgint(in, 4);
	cknn_categories_check_packed_type(feature->base_type, values->type);
	flags = pq_getmsgbyte(in);
	feature->fill.fills_null = (flags & COUNTS_NULL) != 0;
	values->has_spellings = (flags & HAS_SPELLINGS) != 0;
	if (flags & FOLDS)
		values->folding = cknn_folding_unpack(in);
	feature->height = pq_getmsgfloat8(in);
	values->nlisted = (int) pq_getmsgint(in, 4);
	cknn_bytes_require(flags <= (COUNTS_NULL | HAS_SPELLINGS | FOLDS) &&
					   fabs(feature->height) <= 1 && values->nlisted >= 0 &&
					   values->nlisted <= CKNN_MAX_LISTED);
	values->keys = palloc(sizeof(uint64) * values->nlisted);
	for (int i = 0; i < values->nlisted; i++)
		values->keys[i] = pq_getmsgint64(in);
}

const CknnEncoding cknn_values_encoding = {false, encode, width,	 NULL,
										   pack,  unpack, list_keys, list_entries};
