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
#include "transform/feature.h"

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
	CknnDoubles numbers = {0};

	if (value.isnull || cknn_is_blank(reader, value.value))
	{
		if (feature->fill.fills_null)
			numbers = (CknnDoubles){means.ndims,
									memcpy(palloc(sizeof(double) * means.ndims),
										   means.values, sizeof(double) * means.ndims)};
		return numbers;
	}
	if (means.ndims == 0)
		return cknn_read_doubles(reader, value.value);

	numbers = cknn_read_with_gaps(reader, value.value);
	if (numbers.ndims != means.ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("value has %d dimensions, but the model expects %d",
					   numbers.ndims, means.ndims));
	for (int i = 0; i < numbers.ndims; i++)
		if (cknn_is_gap(numbers.values[i]))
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
	if (numbers.ndims == 0)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(numbers));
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
	CknnCategories *categories = feature->categories = palloc(sizeof(CknnCategories));
	Oid type = getBaseType(feature->column.type);
	Oid packed_type = pq_getmsgint(in, 4);
	int flags;

	if (OidIsValid(packed_type))
	{
		cknn_bytes_require(get_typtype(packed_type) != '\0');
		cknn_categories_check_type(type, packed_type);
	}
	cknn_bytes_require(cknn_type_can_be_category(type) &&
					   (OidIsValid(packed_type) || type >= FirstGenbkiObjectId));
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

const CknnEncoding cknn_encodings[CKNN_NENCODINGS] = {
	[CKNN_ENCODING_NONE] = {true, encode_numbers},
	[CKNN_ENCODING_FILL] = {true, encode_numbers, fill_width, spell_fill, pack_fill,
							unpack_fill},
	[CKNN_ENCODING_CATEGORY] = {false, encode_category, category_width, spell_category,
								pack_category, unpack_category},
};
