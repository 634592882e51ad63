/*
 * named.c
 *		Features that come by name, in a row or a JSON object.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "features/gather.h"
#include "features/named.h"
#include "server/catalog.h"
#include "server/names.h"

typedef struct Gatherer
{
	StringInfoData doubles;
	bool has_null;
	const char *name; /* of the feature being read */
} Gatherer;

/* NULL unless the value is text that starts as a JSON object does, and no vector can */
static char *
object_text(Oid type, Datum value)
{
	char *string;

	if (type == UNKNOWNOID)
		string = DatumGetCString(value);
	else if (type == TEXTOID || type == VARCHAROID || type == JSONOID)
		string = TextDatumGetCString(value);
	else
		return NULL;
	string += strspn(string, CKNN_JSON_SPACES);

	/* Without a colon, {"1","2"} is an array. */
	return string[0] == '{' &&
				   string[1 + strspn(string + 1, CKNN_JSON_SPACES)] == '"' &&
				   strchr(string, ':') != NULL
			   ? string
			   : NULL;
}

static bool
has_names(Oid type, Datum value)
{
	Oid cast;

	if (type == JSONBOID)
		return JB_ROOT_IS_OBJECT(DatumGetJsonbP(value));

	/* A composite type can also be a vector, by a cast. */
	if (type_is_rowtype(type))
		return find_coercion_pathway(FLOAT4ARRAYOID, type, COERCION_EXPLICIT, &cast) !=
			   COERCION_PATH_FUNC;
	return object_text(type, value) != NULL;
}

/* The features that a column holds in every row, or 0 if its type does not say */
static int
column_width(const CknnColumn *column)
{
	int32 typmod = column->typmod;
	Oid type = getBaseTypeAndTypmod(column->type, &typmod);

	if (type == BOOLOID || cknn_type_is_numeric(type))
		return 1;
	return type == cknn_vector_type() ? Max(typmod, 0) : 0;
}

static void
gather_named(Gatherer *gatherer, const CknnColumn *column, Oid type, Datum value,
			 bool isnull)
{

	int width = column_width(column);
	CknnReader *reader = isnull ? NULL : cknn_reader_create(type, CurrentMemoryContext);
	CknnDoubles more;

	if (isnull || cknn_is_json_null(reader, value))
	{
		gatherer->has_null = true;
		return;
	}
	gatherer->name = column->name;
	more = cknn_gather(&gatherer->doubles, reader, value);
	cknn_check_doubles(more, false);
	gatherer->name = NULL;

	if (width != 0 && more.ndims != width)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("feature \"%s\" has %d dimensions, but the model expects %d",
					   column->name, more.ndims, width));
}

static void
reject_missing(const char *name, const List *columns)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("query has no feature \"%s\"", name),
			errdetail("The model's features are %s.", cknn_columns_sql(columns)));
}

/* A string is read as text: forms send numbers so, and to_jsonb() does vectors. */
static void
gather_object(Gatherer *gatherer, Jsonb *object, const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		const char *name = ((CknnColumn *) lfirst(cell))->name;
		JsonbValue *member =
			getKeyJsonValueFromContainer(&object->root, name, (int) strlen(name), NULL);

		if (member == NULL)
			reject_missing(name, columns);
		else if (member->type == jbvString)
			gather_named(gatherer, lfirst(cell), UNKNOWNOID,
						 CStringGetDatum(
							 pnstrdup(member->val.string.val, member->val.string.len)),
						 false);
		else
			gather_named(gatherer, lfirst(cell), JSONBOID,
						 JsonbPGetDatum(JsonbValueToJsonb(member)),
						 member->type == jbvNull);
	}
}

/* Starts after the last match, as features tend to be in the row's order. */
static int
find_field(TupleDesc desc, const char *name, int last_match)
{
	for (int i = 1; i <= desc->natts; i++)
	{
		int field = (last_match + i) % desc->natts;

		if (strcmp(NameStr(TupleDescAttr(desc, field)->attname), name) == 0)
			return field;
	}
	return -1;
}

static void
gather_row(Gatherer *gatherer, HeapTupleHeader row, const List *columns)
{
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row),
											HeapTupleHeaderGetTypMod(row));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	int field = -1;
	ListCell *cell;

	/* ROW(...) names its fields f1, f2 and so on, and is read in order. */
	bool is_anonymous =
		desc->tdtypeid == RECORDOID && find_field(desc, "f1", -1) == 0 &&
		find_field(desc, ((CknnColumn *) linitial(columns))->name, -1) < 0;

	if (is_anonymous && desc->natts != list_length(columns))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("query has %d fields, but the model has %d feature columns",
					   desc->natts, list_length(columns)),
				errdetail("The model's features are %s.", cknn_columns_sql(columns)));
	heap_deform_tuple(&tuple, desc, values, nulls);
	foreach(cell, columns)
	{
		const char *name = ((CknnColumn *) lfirst(cell))->name;

		field = is_anonymous ? field + 1 : find_field(desc, name, field);
		if (field < 0)
			reject_missing(name, columns);
		gather_named(gatherer, lfirst(cell), TupleDescAttr(desc, field)->atttypid,
					 values[field], nulls[field]);
	}
	ReleaseTupleDesc(desc);
}

static void
feature_error_callback(void *arg)
{
	const Gatherer *gatherer = arg;

	if (gatherer->name != NULL)
		errcontext("feature \"%s\"", gatherer->name);
}

/* Returns false if one of them is NULL. */
static bool
read_by_name(Oid type, Datum value, const List *columns, CknnDoubles *features)
{
	Gatherer gatherer = {0};
	ErrorContextCallback callback = {error_context_stack, feature_error_callback,
									 &gatherer};
	const char *text = object_text(type, value);

	initStringInfo(&gatherer.doubles);
	error_context_stack = &callback;
	if (text != NULL)
		value = DirectFunctionCall1(jsonb_in, CStringGetDatum(text));
	if (text != NULL || type == JSONBOID)
		gather_object(&gatherer, DatumGetJsonbP(value), columns);
	else
		gather_row(&gatherer, DatumGetHeapTupleHeader(value), columns);
	error_context_stack = callback.previous;
	*features = cknn_gathered(&gatherer.doubles);
	return !gatherer.has_null;
}

CknnVector *
cknn_named_transform(const CknnTransform *transform, const List *columns,
					 CknnNamedInput *input, Datum value, int *ndims)
{
	CknnDoubles features;

	*ndims = 0;
	if (has_names(input->type, value))
	{
		if (!read_by_name(input->type, value, columns, &features))
			return NULL;
		*ndims = features.ndims;
		return cknn_transform_doubles(transform, features);
	}
	if (input->reader == NULL)
		input->reader = cknn_reader_create(input->type, input->context);
	if (cknn_is_json_null(input->reader, value))
		return NULL;
	return cknn_transform_apply(transform, input->reader, value, ndims);
}

CknnNamedInput *
cknn_named_input(Oid type, MemoryContext context)
{
	CknnNamedInput *input = MemoryContextAlloc(context, sizeof(CknnNamedInput));

	*input = (CknnNamedInput){getBaseType(type), context};
	return input;
}

/* A value that is neither a row nor an object is taken as the features themselves. */
PG_FUNCTION_INFO_V1(cknn_named_features);
Datum
cknn_named_features(PG_FUNCTION_ARGS)
{
	Oid type = getBaseType(cknn_argument_type(fcinfo, 0));
	Datum value = PG_GETARG_DATUM(0);
	List *columns = NIL;
	CknnDoubles features;
	Datum *names;
	Datum *widths;
	int count;
	int nwidths;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT,
					  &names, NULL, &count);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), INT4OID, sizeof(int32), true,
					  TYPALIGN_INT, &widths, NULL, &nwidths);
	cknn_check_ndims(count);
	cknn_check_same_ndims(count, nwidths);
	for (int i = 0; i < count; i++)
	{
		CknnColumn *column = palloc(sizeof(CknnColumn));

		*column =
			(CknnColumn){TextDatumGetCString(names[i]), .type = cknn_vector_type(),
						 .typmod = DatumGetInt32(widths[i])};
		columns = lappend(columns, column);
	}
	if (has_names(type, value))
	{
		if (!read_by_name(type, value, columns, &features))
			PG_RETURN_NULL();
	}
	else if (cknn_argument_is_json_null(fcinfo, 0))
		PG_RETURN_NULL();
	else
		features = cknn_read_doubles(cknn_argument_reader(fcinfo, 0), value);
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(features));
}
