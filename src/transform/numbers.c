/*
 * numbers.c
 *		A transform and its features' encodings, packed as bytes.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "transform/numbers.h"
#include "transform/transform.h"

/* A later layout must take a new number, and keep reading and recognizing this one. */
#define NUMBERS_FORMAT 1

enum
{
	AS_IT_IS,
	FILLED,
	CATEGORY,
};

/*
 * No setting or renaming changes the text of these types, and reading it runs no user's
 * code.  Other lists, such as an enum's, must stay typed constants.
 */
static bool
can_pack_type(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID ||
		   type == INT2OID || type == INT4OID || type == INT8OID ||
		   type == NUMERICOID || type == UUIDOID || type == BOOLOID;
}

/* All deterministic collations hash and equate alike, so none needs to be named. */
static bool
can_pack_categories(const CknnFeature *feature)
{
	Oid collation = feature->column.collation;

	return feature->categories != NULL &&
		   can_pack_type(ARR_ELEMTYPE(feature->categories->listed)) &&
		   (!OidIsValid(collation) || get_collation_isdeterministic(collation));
}

List *
cknn_numbers_left_out(const List *features)
{
	List *copies = cknn_features_copy(features);
	ListCell *cell;

	foreach(cell, copies)
	{
		CknnFeature *copy = lfirst(cell);

		copy->fill = (CknnFill){0};
		if (can_pack_categories(copy))
			copy->categories = NULL;
	}
	return copies;
}

/* A dump may be restored in another encoding, but SQL_ASCII cannot be converted. */
static int
packed_encoding(void)
{
	return GetDatabaseEncoding() == PG_SQL_ASCII ? PG_SQL_ASCII : PG_UTF8;
}

static void
pack_piece(StringInfo out, const char *data, Size nbytes)
{
	pq_sendint32(out, nbytes);
	pq_sendbytes(out, data, (int) nbytes);
}

static void
require(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("a model's numbers are malformed"));
}

/*
 * Returns a piece that points into the input.  A receive function may touch the byte
 * after the piece, so there must be one.
 */
static StringInfoData
unpack_piece(StringInfo in)
{
	int nbytes = (int) pq_getmsgint(in, 4);
	char *data = unconstify(char *, pq_getmsgbytes(in, nbytes));

	require(in->cursor < in->len);
	return (StringInfoData){.data = data, .len = nbytes};
}

static void
pack_value(StringInfo out, Oid type, const void *value)
{
	Oid send;
	bool is_varlena;
	bytea *bytes;

	getTypeBinaryOutputInfo(type, &send, &is_varlena);
	bytes = OidSendFunctionCall(send, PointerGetDatum(value));
	pack_piece(out, VARDATA(bytes), VARSIZE(bytes) - VARHDRSZ);
	pfree(bytes);
}

static void *
unpack_value(StringInfo in, Oid type)
{
	StringInfoData piece = unpack_piece(in);
	Oid receive;
	Oid parameter;

	getTypeBinaryInputInfo(type, &receive, &parameter);
	return DatumGetPointer(OidReceiveFunctionCall(receive, &piece, parameter, -1));
}

static void
pack_feature(StringInfo out, const CknnFeature *feature)
{
	const CknnCategories *categories = feature->categories;

	if (can_pack_categories(feature))
	{
		/* As text, since the list's binary form is in the client's encoding */
		char *list =
			OidOutputFunctionCall(F_ARRAY_OUT, PointerGetDatum(categories->listed));

		list = pg_server_to_any(list, (int) strlen(list), packed_encoding());
		pq_sendbyte(out, CATEGORY);
		pq_sendint32(out, ARR_ELEMTYPE(categories->listed));
		pack_piece(out, list, strlen(list));
		pq_sendint32(out, categories->nbuckets);
		pq_sendint32(out, categories->seed);
		pq_sendfloat8(out, categories->height);
		pq_sendbyte(out, categories->counts_null);
	}
	else if (feature->fill.means.ndims > 0)
	{
		pq_sendbyte(out, FILLED);
		pack_value(out, FLOAT8ARRAYOID, cknn_doubles_to_array(feature->fill.means));
		pq_sendbyte(out, feature->fill.fills_null);
	}
	else
		pq_sendbyte(out, AS_IT_IS);
}

static CknnFeature *
unpack_feature(StringInfo in)
{
	CknnFeature *feature = palloc0(sizeof(CknnFeature));
	int kind = pq_getmsgbyte(in);

	require(kind <= CATEGORY);
	if (kind == CATEGORY)
	{
		CknnCategories *categories = palloc(sizeof(CknnCategories));
		Oid type = pq_getmsgint(in, 4);
		StringInfoData list = unpack_piece(in);

		require(can_pack_type(type));
		categories->listed = DatumGetArrayTypeP(
			OidInputFunctionCall(F_ARRAY_IN,
								 pg_any_to_server(pnstrdup(list.data, list.len),
												  list.len, packed_encoding()),
								 type, -1));
		categories->nbuckets = (int32) pq_getmsgint(in, 4);
		categories->seed = (int32) pq_getmsgint(in, 4);
		categories->height = pq_getmsgfloat8(in);
		categories->counts_null = pq_getmsgbyte(in) != 0;
		cknn_categories_prepare(categories, C_COLLATION_OID);
		feature->categories = categories;
	}
	else if (kind == FILLED)
	{
		feature->fill.means = cknn_doubles_in_array(unpack_value(in, FLOAT8ARRAYOID));
		feature->fill.fills_null = pq_getmsgbyte(in) != 0;
	}
	return feature;
}

bytea *
cknn_numbers_pack(const CknnTransform *transform, const List *features)
{
	StringInfoData out;
	ListCell *cell;

	pq_begintypsend(&out);
	pq_sendint32(&out, NUMBERS_FORMAT);
	pq_sendint32(&out, transform->input_dims);
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
	{
		bool is_taken = cknn_step_is_taken(step, transform);

		pq_sendbyte(&out, is_taken);
		for (int i = 0; is_taken && i < step->nconstants; i++)
			pack_value(&out, step->constants[i].type(),
					   cknn_step_constant(step, i, transform));
	}
	foreach(cell, features)
		pack_feature(&out, lfirst(cell));
	return pq_endtypsend(&out);
}

CknnNumbers
cknn_numbers_unpack(bytea *bytes)
{
	StringInfoData in = {.data = VARDATA(bytes),
						 .len = (int) VARSIZE(bytes) - VARHDRSZ};
	uint32 format = pq_getmsgint(&in, 4);
	CknnNumbers numbers = {0};

	if (format != NUMBERS_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a model's numbers have unknown format %u", format),
				errhint("A later version of cknn may have written them."));
	numbers.transform.input_dims = (int32) pq_getmsgint(&in, 4);
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
	{
		void *constants[CKNN_MAX_STEP_CONSTANTS];

		if (pq_getmsgbyte(&in) == 0)
			continue;
		for (int i = 0; i < step->nconstants; i++)
			constants[i] = unpack_value(&in, step->constants[i].type());
		cknn_step_take(step, &numbers.transform, constants);
	}
	do
		numbers.features = lappend(numbers.features, unpack_feature(&in));
	while (in.cursor < in.len);
	return numbers;
}

pg_uuid_t
cknn_numbers_digest(const bytea *bytes)
{
	Datum hash = DirectFunctionCall1(sha256_bytea, PointerGetDatum(bytes));
	pg_uuid_t digest;

	memcpy(digest.data, VARDATA(DatumGetPointer(hash)), UUID_LEN);
	return digest;
}
