/*
 * feature.c
 *		Feature columns, and lists of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/names.h"
#include "transform/feature.h"

CknnFeature *
cknn_feature_make(const CknnColumn *column)
{
	CknnFeature *feature = palloc(sizeof(CknnFeature));

	*feature = (CknnFeature){*column, getBaseType(column->type)};
	return feature;
}

List *
cknn_features_plain(const List *columns)
{
	List *features = NIL;
	ListCell *cell;

	foreach(cell, columns)
		features = lappend(features, cknn_feature_make(lfirst(cell)));
	return features;
}

List *
cknn_features_copy(const List *features)
{
	List *copies = NIL;
	ListCell *cell;

	foreach(cell, features)
	{
		CknnFeature *copy =
			memcpy(palloc(sizeof(CknnFeature)), lfirst(cell), sizeof(CknnFeature));

		if (copy->categories != NULL)
			copy->categories = memcpy(palloc(sizeof(CknnCategories)), copy->categories,
									  sizeof(CknnCategories));
		copies = lappend(copies, copy);
	}
	return copies;
}

bool
cknn_features_are_encoded(const List *features)
{
	ListCell *cell;

	foreach(cell, features)
		if (cknn_feature_is_encoded(lfirst(cell)))
			return true;
	return false;
}

CknnKind
cknn_feature_kind(const CknnFeature *feature)
{
	if (cknn_feature_is_symbolic(feature))
		return OidIsValid(get_element_type(feature->base_type)) ? CKNN_KIND_TAGS
			   : feature->words != NULL							? CKNN_KIND_TEXT
																: CKNN_KIND_CATEGORY;
	return feature->encoding == CKNN_ENCODING_TIME ? CKNN_KIND_TIME : CKNN_KIND_NUMBER;
}

int
cknn_features_count_words(const List *features)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, features)
		count += ((CknnFeature *) lfirst(cell))->words != NULL;
	return count;
}

bool
cknn_feature_is_enum(const CknnFeature *feature)
{
	return feature->categories != NULL &&
		   feature->categories->type->typtype == TYPTYPE_ENUM;
}

bool
cknn_features_have_inner(const List *features)
{
	ListCell *cell;

	foreach(cell, features)
		if (cknn_feature_is_encoded(lfirst(cell)) &&
			!cknn_feature_is_enum(lfirst(cell)))
			return true;
	return false;
}

List *
cknn_features_outer(const List *features)
{
	List *outer = cknn_features_copy(features);
	ListCell *cell;

	foreach(cell, outer)
	{
		CknnFeature *feature = lfirst(cell);

		if (!cknn_feature_is_enum(feature))
			*feature = (CknnFeature){feature->column, feature->base_type,
									 .value_sql = feature->value_sql};
	}
	return outer;
}

List *
cknn_features_join(const List *outer, const List *inner)
{
	List *joined = NIL;
	ListCell *a;
	ListCell *b;

	forboth(a, outer, b, cknn_features_copy(inner))
	{
		CknnFeature *feature = lfirst(cknn_feature_is_encoded(lfirst(a)) ? a : b);

		feature->column = ((CknnFeature *) lfirst(a))->column;
		joined = lappend(joined, feature);
	}
	return joined;
}

/*
 * A time or an amount of money in another type means what it would if it were stored in
 * the column.
 */
bool
cknn_feature_converts(const CknnFeature *feature, Oid type)
{
	Oid own = feature->base_type;

	return cknn_feature_is_symbolic(feature) ||
		   ((cknn_type_is_time(own) || own == CASHOID) && type != own &&
			(type == UNKNOWNOID || type == JSONOID || type == JSONBOID ||
			 cknn_type_is_text(type) || cknn_type_is_time(type) ||
			 (own == CASHOID && TypeCategory(type) == TYPCATEGORY_NUMERIC)));
}

int
cknn_feature_width(const CknnFeature *feature)
{
	int32 typmod = feature->column.typmod;
	Oid type = getBaseTypeAndTypmod(feature->column.type, &typmod);

	if (cknn_feature_is_encoded(feature))
		return cknn_encodings[feature->encoding]->width(feature);
	if (cknn_type_is_scalar(type))
		return 1;
	return type == cknn_vector_type() ? Max(typmod, 0) : 0;
}

CknnValue
cknn_feature_convert(const CknnFeature *feature, CknnValue value)
{
	Oid type = feature->base_type;
	bool truth;

	/* A web form sends a boolean as a string. */
	if (type == BOOLOID && value.type == UNKNOWNOID && !value.isnull &&
		parse_bool(DatumGetCString(value.datum), &truth))
		return (CknnValue){type, BoolGetDatum(truth)};
	if (!cknn_feature_converts(feature, value.type))
		return value;
	value = cknn_value_normalize(value, type);
	if (value.isnull ||
		(!cknn_feature_is_symbolic(feature) &&
		 cknn_is_blank(cknn_reader_create(value.type, CurrentMemoryContext),
					   value.datum)))
		return (CknnValue){type, .isnull = true};
	return (CknnValue){type, cknn_value_convert(value, type)};
}

static bytea *
pack_features(const List *features)
{
	StringInfoData out;
	ListCell *cell;

	pq_begintypsend(&out);
	foreach(cell, features)
	{
		const CknnFeature *feature = lfirst(cell);

		pq_sendint16(&out, feature->column.attnum);
		cknn_encoding_pack(feature, &out);
	}
	return pq_endtypsend(&out);
}

bool
cknn_features_equal(const List *a, const List *b)
{
	return datum_image_eq(PointerGetDatum(pack_features(a)),
						  PointerGetDatum(pack_features(b)), false, -1);
}

CknnDoubles
cknn_doubles_in_json(JsonbValue *array)
{
	return cknn_read_doubles(cknn_reader_create(JSONBOID, CurrentMemoryContext),
							 JsonbPGetDatum(JsonbValueToJsonb(array)));
}

void
cknn_gather(StringInfo doubles, CknnDoubles more)
{
	cknn_check_ndims(cknn_gathered(doubles).ndims + more.ndims);
	appendBinaryStringInfo(doubles, (char *) more.values,
						   (int) sizeof(double) * more.ndims);
}

const char *
cknn_feature_sql(const CknnFeature *feature)
{
	const char *sql = feature->value_sql != NULL ? feature->value_sql
												 : cknn_column_sql(&feature->column);

	return cknn_feature_is_encoded(feature) ? cknn_encoding_sql(feature, sql) : sql;
}

char *
cknn_features_list_sql(const List *features)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, features)
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "",
						 cknn_feature_sql(lfirst(cell)));
	return sql.data;
}

static void
argument_error_callback(void *argno)
{
	errcontext("argument %d of cknn_features()", *(int *) argno + 1);
}

PG_FUNCTION_INFO_V1(cknn_features);
Datum
cknn_features(PG_FUNCTION_ARGS)
{
	FmgrInfo *call = fcinfo->flinfo;
	CknnReader **readers = call->fn_extra;
	StringInfoData doubles;
	int i;
	ErrorContextCallback callback = {error_context_stack, argument_error_callback, &i};

	if (readers == NULL)
	{
		readers = MemoryContextAlloc(call->fn_mcxt, sizeof(CknnReader *) * PG_NARGS());
		for (i = 0; i < PG_NARGS(); i++)
			readers[i] =
				cknn_reader_create(cknn_argument_type(fcinfo, i), call->fn_mcxt);
		call->fn_extra = readers;
	}

	initStringInfo(&doubles);
	error_context_stack = &callback;
	for (i = 0; i < PG_NARGS() && !cknn_is_blank(readers[i], PG_GETARG_DATUM(i)); i++)
		cknn_gather(&doubles, cknn_read_doubles(readers[i], PG_GETARG_DATUM(i)));
	error_context_stack = callback.previous;

	if (i < PG_NARGS())
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(cknn_gathered(&doubles)));
}

typedef struct Encoder
{
	CknnFeature *feature;
	CknnReader *reader;
} Encoder;

/* The encoding is nearly always constant, and is then unpacked only once. */
PG_FUNCTION_INFO_V1(cknn_encode);
Datum
cknn_encode(PG_FUNCTION_ARGS)
{
	Encoder *encoder = fcinfo->flinfo->fn_extra;
	CknnDoubles numbers;

	if (PG_ARGISNULL(1))
		PG_RETURN_NULL();
	if (encoder == NULL)
	{
		const Node *call = fcinfo->flinfo->fn_expr;
		Oid type = cknn_argument_type(fcinfo, 0);
		bool is_constant =
			IsA(call, FuncExpr) && IsA(lsecond(((const FuncExpr *) call)->args), Const);
		MemoryContext caller = MemoryContextSwitchTo(
			is_constant ? fcinfo->flinfo->fn_mcxt : CurrentMemoryContext);

		encoder = palloc0(sizeof(Encoder));
		encoder->feature = cknn_feature_make(
			&(CknnColumn){.type = type, .typmod = -1, .collation = PG_GET_COLLATION()});
		cknn_encoding_read(encoder->feature, PG_GETARG_BYTEA_P_COPY(1));
		if (!cknn_feature_is_symbolic(encoder->feature))
			encoder->reader = cknn_reader_create(type, CurrentMemoryContext);
		MemoryContextSwitchTo(caller);
		fcinfo->flinfo->fn_extra = is_constant ? encoder : NULL;
	}
	numbers = cknn_encodings[encoder->feature->encoding]->encode(
		encoder->feature, encoder->reader, fcinfo->args[0]);
	return cknn_return_doubles(fcinfo, numbers);
}
