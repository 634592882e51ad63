/*
 * encoding.c
 *		The kinds of encoding that turn a column's values into numbers.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pg/guc.h"
#include "pg/names.h"
#include "pg/portable.h"
#include "transform/bytes.h"
#include "transform/values.h"
#include "transform/words.h"

/* In a packed category's last byte */
#define COUNTS_NULL 0x01
#define HASHES_UTF8 0x02

char *
cknn_array_sql(ArrayType *array)
{
	int nest_level = NewGUCNestLevel();
	char *elements;

	cknn_guc_override_printing();
	elements = OidOutputFunctionCall(F_ARRAY_OUT, PointerGetDatum(array));
	AtEOXact_GUC(true, nest_level);
	return psprintf("%s::%s[]", quote_literal_cstr(elements),
					cknn_type_sql(ARR_ELEMTYPE(array)));
}

/* A feature with no means is read as it is. */
static CknnDoubles
encode_numbers(const CknnFeature *feature, CknnReader *reader, NullableDatum value)
{
	CknnDoubles means = feature->fill.means;
	CknnDoubles numbers;

	if (value.isnull || cknn_is_blank(reader, value.value))
		return cknn_fill_null(&feature->fill);
	if (means.ndims == 0)
		return cknn_read_doubles(reader, value.value);

	numbers = cknn_read_with_gaps(reader, value.value);
	if (numbers.ndims != means.ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_plural("value has %d dimension, but the model expects %d",
							  "value has %d dimensions, but the model expects %d",
							  numbers.ndims, numbers.ndims, means.ndims));
	for (int i = 0; i < numbers.ndims; i++)
		if (!isfinite(numbers.values[i]))
			numbers.values[i] = means.values[i];
	return numbers;
}

PG_FUNCTION_INFO_V1(cknn_fill);
Datum
cknn_fill(PG_FUNCTION_ARGS)
{
	CknnDoubles numbers;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		PG_RETURN_NULL();
	numbers = encode_numbers(
		&(CknnFeature){.fill = {cknn_doubles_in_array(PG_GETARG_ARRAYTYPE_P(1)),
								PG_GETARG_BOOL(2)}},
		cknn_argument_reader(fcinfo, 0), fcinfo->args[0]);
	return cknn_return_doubles(fcinfo, numbers);
}

static int
fill_width(const CknnFeature *feature)
{
	return feature->fill.means.ndims;
}

static char *
spell_fill(const CknnFeature *feature, const char *value_sql)
{
	return psprintf("%s(%s, '%s'::pg_catalog.float8[], %s)", cknn_qualify("cknn_fill"),
					value_sql, cknn_doubles_print(feature->fill.means, "{}"),
					cknn_bool_sql(feature->fill.fills_null));
}

static void
pack_fill(const CknnFeature *feature, StringInfo out)
{
	cknn_bytes_put_value(out, FLOAT8ARRAYOID,
						 cknn_doubles_to_array(feature->fill.means));
	pq_sendbyte(out, feature->fill.fills_null);
}

static void
unpack_fill(CknnFeature *feature, StringInfo in)
{
	feature->fill.means =
		cknn_doubles_in_array(cknn_bytes_get_value(in, FLOAT8ARRAYOID));
	feature->fill.fills_null = pq_getmsgbyte(in) != 0;
	cknn_check_doubles(feature->fill.means, false);
}

static CknnDoubles
encode_category(const CknnFeature *feature, CknnReader *reader, NullableDatum value)
{
	if (value.isnull && !feature->categories->counts_null)
		return (CknnDoubles){0};
	return cknn_categories_encode(feature->categories, value);
}

static int
category_width(const CknnFeature *feature)
{
	return cknn_categories_width(feature->categories);
}

static char *
spell_category(const CknnFeature *feature, const char *value_sql)
{
	const CknnCategories *categories = feature->categories;

	return psprintf("%s(%s, %s, %d, %d, '%s'::pg_catalog.float8, %s%s)",
					cknn_qualify("cknn_category"), value_sql,
					cknn_array_sql(categories->listed), categories->nbuckets,
					categories->seed, double_to_shortest_decimal(categories->height),
					cknn_bool_sql(categories->counts_null),
					categories->hashes_utf8 ? ", true" : "");
}

/* Only the server's own types keep their OIDs through a dump. */
static void
pack_category(const CknnFeature *feature, StringInfo out)
{
	const CknnCategories *categories = feature->categories;
	Oid type = ARR_ELEMTYPE(categories->listed);

	pq_sendint32(out, type < FirstGenbkiObjectId ? type : InvalidOid);
	cknn_bytes_put_text(out, cknn_portable_print(get_array_type(type),
												 PointerGetDatum(categories->listed)));
	pq_sendint32(out, categories->nbuckets);
	pq_sendint32(out, categories->seed);
	pq_sendfloat8(out, categories->height);
	pq_sendbyte(out, (categories->counts_null ? COUNTS_NULL : 0) |
						 (categories->hashes_utf8 ? HASHES_UTF8 : 0));
}

/* The type's own error would quote a value, to a role that may not know them. */
static ArrayType *
parse_listed(Oid type, const char *list)
{
	MemoryContext context = CurrentMemoryContext;
	Datum listed;

	PG_TRY();
	{
		listed = cknn_portable_parse(get_array_type(type), list);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_OPERATOR_INTERVENTION)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a model's categories cannot be read as its column's type"));
	}
	PG_END_TRY();
	return DatumGetArrayTypeP(listed);
}

static void
unpack_category(CknnFeature *feature, StringInfo in)
{
	CknnCategories *categories = feature->categories = palloc0(sizeof(CknnCategories));
	Oid type = feature->base_type;
	Oid packed_type = pq_getmsgint(in, 4);
	int flags;

	cknn_categories_check_packed_type(type, packed_type);
	categories->listed = parse_listed(type, cknn_bytes_get_text(in));
	categories->nbuckets = (int32) pq_getmsgint(in, 4);
	categories->seed = (int32) pq_getmsgint(in, 4);
	categories->height = pq_getmsgfloat8(in);
	flags = pq_getmsgbyte(in);
	cknn_bytes_require(flags <= (COUNTS_NULL | HASHES_UTF8));
	categories->counts_null = (flags & COUNTS_NULL) != 0;
	categories->hashes_utf8 = (flags & HASHES_UTF8) != 0;
	cknn_categories_prepare(categories, feature->column.collation);
}

/* The dimensions that it sets stand for its labels. */
static CknnKeys
list_category_keys(const CknnFeature *feature, Datum value)
{
	CknnDoubles numbers = encode_category(feature, NULL, (NullableDatum){value});
	CknnKeys keys = {0, palloc(sizeof(uint64) * numbers.ndims)};

	for (int i = 0; i < numbers.ndims; i++)
		if (numbers.values[i] != 0)
			keys.each[keys.count++] = (uint64) (i + 1) << 32;
	return keys;
}

const CknnEncoding *const cknn_encodings[CKNN_NENCODINGS] = {
	[CKNN_ENCODING_NONE] = &(const CknnEncoding){true, encode_numbers},
	[CKNN_ENCODING_FILL] = &(const CknnEncoding){true, encode_numbers, fill_width,
												 spell_fill, pack_fill, unpack_fill},
	[CKNN_ENCODING_CATEGORY] =
		&(const CknnEncoding){false, encode_category, category_width, spell_category,
							  pack_category, unpack_category, list_category_keys},
	[CKNN_ENCODING_VALUES] = &cknn_values_encoding,
	[CKNN_ENCODING_WORDS] = &cknn_words_encoding,
	[CKNN_ENCODING_AMOUNT] = &cknn_amount_encoding,
	[CKNN_ENCODING_TIME] = &cknn_time_encoding,
};

void
cknn_encoding_pack(const CknnFeature *feature, StringInfo out)
{
	pq_sendbyte(out, feature->encoding);
	if (cknn_feature_is_encoded(feature))
		cknn_encodings[feature->encoding]->pack(feature, out);
}

void
cknn_encoding_unpack(CknnFeature *feature, StringInfo in)
{
	feature->encoding = pq_getmsgbyte(in);
	cknn_bytes_require_known("encoding", feature->encoding,
							 feature->encoding < CKNN_NENCODINGS);
	if (cknn_feature_is_encoded(feature))
		cknn_encodings[feature->encoding]->unpack(feature, in);
}

char *
cknn_encoding_sql(const CknnFeature *feature, const char *value_sql)
{
	StringInfoData bytes;

	if (cknn_encodings[feature->encoding]->spell != NULL)
		return cknn_encodings[feature->encoding]->spell(feature, value_sql);
	pq_begintypsend(&bytes);
	cknn_encoding_pack(feature, &bytes);
	return psprintf("%s(%s, %s::pg_catalog.bytea)", cknn_qualify("cknn_encode"),
					value_sql,
					quote_literal_cstr(cknn_portable_print(
						BYTEAOID, PointerGetDatum(pq_endtypsend(&bytes)))));
}

void
cknn_encoding_read(CknnFeature *feature, bytea *bytes)
{
	StringInfoData in = cknn_bytes_open(bytes);

	cknn_encoding_unpack(feature, &in);
	cknn_bytes_require(in.cursor == in.len);
}
