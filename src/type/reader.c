/*
 * reader.c
 *		Conversion between vectors and the other types that can stand for one.
 *
 * Vector arguments are declared "any" and converted here, because implicit casts from
 * arrays would make the core operators on arrays ambiguous.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/arrayaccess.h"
#include "utils/builtins.h"
#include "utils/cash.h"
#include "utils/date.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "type/reader.h"

#define DAYS_FROM_1970_TO_2000 (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

#define JSONB_NULL_NBYTES (VARHDRSZ + sizeof(uint32) + sizeof(JEntry))

bool
cknn_type_is_time(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID ||
		   type == INTERVALOID || type == TIMEOID;
}

bool
cknn_type_is_scalar(Oid type)
{
	return type == BOOLOID || type == CASHOID || cknn_type_is_numeric(type) ||
		   cknn_type_is_time(type);
}

bool
cknn_type_is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

double
cknn_number_to_double(Oid type, Datum value)
{
	switch (type)
	{
		case BOOLOID:
			return DatumGetBool(value);
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT8OID:
			return (double) DatumGetInt64(value);
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case FLOAT8OID:
			return DatumGetFloat8(value);
		case CASHOID:
			return cknn_number_to_double(NUMERICOID,
										 DirectFunctionCall1(cash_numeric, value));
		case NUMERICOID:
			return DatumGetFloat8(
				DirectFunctionCall1(numeric_float8_no_overflow, value));
		case DATEOID:
			if (DATE_NOT_FINITE(DatumGetDateADT(value)))
				return DATE_IS_NOBEGIN(DatumGetDateADT(value)) ? -INFINITY : INFINITY;
			return (double) DatumGetDateADT(value) + DAYS_FROM_1970_TO_2000;
		case TIMEOID:
			return (double) DatumGetTimeADT(value) / USECS_PER_DAY;
		case INTERVALOID:
			return DatumGetFloat8(DirectFunctionCall2(
					   interval_part, CStringGetTextDatum("epoch"), value)) /
				   SECS_PER_DAY;
		default:
			Assert(type == TIMESTAMPOID || type == TIMESTAMPTZOID);
			if (TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
				return TIMESTAMP_IS_NOBEGIN(DatumGetTimestamp(value)) ? -INFINITY
																	  : INFINITY;
			return ((double) DatumGetTimestamp(value) +
					(double) DAYS_FROM_1970_TO_2000 * USECS_PER_DAY) /
				   USECS_PER_DAY;
	}
}

static bool
find_cast(Oid type, CknnReader *reader, MemoryContext context)
{
	Oid function;
	Type tuple;
	Form_pg_type form;

	/* The cast must be immutable, since stored columns and indexes rely on it. */
	if (find_coercion_pathway(FLOAT4ARRAYOID, type, COERCION_EXPLICIT, &function) ==
			COERCION_PATH_FUNC &&
		func_volatile(function) == PROVOLATILE_IMMUTABLE)
	{
		cknn_require_executable(function);
		fmgr_info_cxt(function, &reader->cast, context);
		return true;
	}

	/*
	 * Read pgvector's sparsevec through its text.  pgvector casts it only to its own
	 * other types, which hold fewer dimensions.
	 */
	tuple = typeidType(type);
	form = (Form_pg_type) GETSTRUCT(tuple);
	reader->cast_prints = form->typtype == TYPTYPE_BASE &&
						  strcmp(NameStr(form->typname), "sparsevec") == 0;
	if (reader->cast_prints)
		fmgr_info_cxt(form->typoutput, &reader->cast, context);
	ReleaseSysCache(tuple);
	return reader->cast_prints;
}

CknnReader *
cknn_reader_create(Oid type, MemoryContext context)
{
	CknnReader *reader = MemoryContextAllocZero(context, sizeof(CknnReader));
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);

	reader->number_type = OidIsValid(element) ? getBaseType(element) : base;
	if (base == cknn_vector_type())
		reader->kind = CKNN_INPUT_VECTOR;
	else if (cknn_type_is_scalar(reader->number_type))
		reader->kind = OidIsValid(element) ? CKNN_INPUT_ARRAY : CKNN_INPUT_NUMBER;
	else if (cknn_type_is_text(base))
		reader->kind = CKNN_INPUT_TEXT;
	else if (base == UNKNOWNOID)
		reader->kind = CKNN_INPUT_CSTRING;
	else if (base == JSONOID)
		reader->kind = CKNN_INPUT_JSON;
	else if (base == JSONBOID)
		reader->kind = CKNN_INPUT_JSONB;
	else if (find_cast(base, reader, context))
		reader->kind = CKNN_INPUT_CAST;
	else
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("cannot read type %s as a vector", format_type_be(type)),
			errhint(
				"Use a cvector, a numeric array, a JSON array, a number, a date, or a type with an immutable cast to real[]. If a feature holds categories, name it in the option columns."));
	return reader;
}

/* money counts in hundredths, since lc_monetary must not change a stored vector. */
static double
read_scalar(Oid type, Datum value)
{
	return type == CASHOID ? (double) DatumGetCash(value) / 100
						   : cknn_number_to_double(type, value);
}

static CknnDoubles
alloc_doubles(int ndims)
{
	cknn_check_ndims(ndims);
	return (CknnDoubles){ndims, palloc(sizeof(double) * ndims)};
}

static CknnDoubles
read_array(Oid number_type, Datum value, bool allows_gaps)
{
	AnyArrayType *array = DatumGetAnyArrayP(value);
	bool is_plain = !VARATT_IS_EXPANDED_HEADER(array) && !AARR_HASNULL(array);
	CknnDoubles result;
	array_iter iter;
	int16 length;
	bool by_value;
	char alignment;

	if (AARR_NDIM(array) > 1)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a vector must be one-dimensional"),
				errdetail("The array has a %d-dimensional shape.", AARR_NDIM(array)),
				errhint("Pass one row at a time."));
	result = alloc_doubles(ArrayGetNItems(AARR_NDIM(array), AARR_DIMS(array)));
	if (number_type == FLOAT4OID && is_plain)
	{
		const float *floats = (const float *) ARR_DATA_PTR((ArrayType *) array);

		for (int i = 0; i < result.ndims; i++)
			result.values[i] = floats[i];
		return result;
	}

	if (number_type == FLOAT8OID && is_plain)
	{
		memcpy(result.values, ARR_DATA_PTR((ArrayType *) array),
			   sizeof(double) * result.ndims);
		return result;
	}

	get_typlenbyvalalign(number_type, &length, &by_value, &alignment);
	array_iter_setup(&iter, array);
	for (int i = 0; i < result.ndims; i++)
	{
		bool isnull;
		Datum element = array_iter_next(&iter, &isnull, i, length, by_value, alignment);

		if (isnull && !allows_gaps)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("vector element %d is NULL", i + 1));
		result.values[i] = isnull ? NAN : read_scalar(number_type, element);
	}
	return result;
}

/* jsonb stores a lone scalar as an array of one, so a single number needs no case. */
static CknnDoubles
read_jsonb(Datum value, bool allows_gaps)
{
	JsonbContainer *array = &DatumGetJsonbP(value)->root;
	CknnDoubles result;

	if (!JsonContainerIsArray(array))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("cannot read a JSON object as a vector"),
				errhint("Pass an array of numbers."));
	result = alloc_doubles((int) JsonContainerSize(array));
	for (int i = 0; i < result.ndims; i++)
	{
		JsonbValue *element = getIthJsonbValueFromContainer(array, i);

		if (element->type == jbvNumeric)
			result.values[i] = cknn_number_to_double(
				NUMERICOID, NumericGetDatum(element->val.numeric));
		else if (element->type == jbvBool)
			result.values[i] = element->val.boolean;
		else if (element->type == jbvNull && allows_gaps)
			result.values[i] = NAN;
		else if (element->type == jbvBinary &&
				 JsonContainerIsArray(element->val.binary.data))
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a vector must be one-dimensional"),
				errdetail(
					"The JSON has the shape of a matrix, with an array in an array."),
				errhint("Pass one row at a time."));
		else
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("vector element %d is a JSON %s, not a number", i + 1,
						   JsonbTypeName(element)));
		pfree(element);
	}
	return result;
}

bool
cknn_is_blank(const CknnReader *reader, Datum value)
{
	JsonbValue scalar;
	const char *string;

	if (reader->kind == CKNN_INPUT_NUMBER)
		return !isfinite(read_scalar(reader->number_type, value));

	/* Testing the size first avoids detoasting a long value just to look for null. */
	if (reader->kind == CKNN_INPUT_JSONB)
		return toast_raw_datum_size(value) <= JSONB_NULL_NBYTES &&
			   JsonbExtractScalar(&DatumGetJsonbP(value)->root, &scalar) &&
			   scalar.type == jbvNull;
	if (reader->kind == CKNN_INPUT_CSTRING)
		string = DatumGetCString(value);
	else if (reader->kind == CKNN_INPUT_TEXT || reader->kind == CKNN_INPUT_JSON)
		string = TextDatumGetCString(value);
	else
		return false;
	return string[strspn(string, CKNN_SPACES)] ==
		   (reader->kind == CKNN_INPUT_JSON ? 'n' : '\0');
}

static CknnDoubles
read_doubles(CknnReader *reader, Datum value, bool allows_gaps)
{
	const char *string;
	CknnDoubles single;

	switch (reader->kind)
	{
		case CKNN_INPUT_VECTOR:
			return cknn_vector_widen(cknn_vector_from_datum(value));
		case CKNN_INPUT_ARRAY:
			return read_array(reader->number_type, value, allows_gaps);
		case CKNN_INPUT_TEXT:
		case CKNN_INPUT_CSTRING:
			string = reader->kind == CKNN_INPUT_TEXT ? TextDatumGetCString(value)
													 : DatumGetCString(value);
			return allows_gaps ? cknn_vector_parse_with_gaps(string, NAN)
							   : cknn_vector_parse(string, false);
		case CKNN_INPUT_JSON:
			return read_jsonb(
				DirectFunctionCall1(jsonb_in,
									CStringGetDatum(TextDatumGetCString(value))),
				allows_gaps);
		case CKNN_INPUT_JSONB:
			return read_jsonb(value, allows_gaps);
		case CKNN_INPUT_CAST:
			if (reader->cast_prints)
				return cknn_vector_parse(OutputFunctionCall(&reader->cast, value),
										 true);
			if (reader->cast.fn_nargs == 1)
				value = FunctionCall1(&reader->cast, value);
			else if (reader->cast.fn_nargs == 2)
				value = FunctionCall2(&reader->cast, value, Int32GetDatum(-1));
			else
				value = FunctionCall3(&reader->cast, value, Int32GetDatum(-1),
									  BoolGetDatum(true));
			return read_array(FLOAT4OID, value, allows_gaps);
		case CKNN_INPUT_NUMBER:
			break;
	}
	single = alloc_doubles(1);
	single.values[0] = read_scalar(reader->number_type, value);
	return single;
}

CknnDoubles
cknn_read_doubles(CknnReader *reader, Datum value)
{
	return read_doubles(reader, value, false);
}

CknnDoubles
cknn_read_with_gaps(CknnReader *reader, Datum value)
{
	return read_doubles(reader, value, true);
}

CknnVector *
cknn_read_vector(CknnReader *reader, Datum value)
{
	if (reader->kind == CKNN_INPUT_VECTOR)
		return cknn_vector_from_datum(value);

	/* The same text must give the same vector here as in a cvector column. */
	if (reader->kind == CKNN_INPUT_TEXT)
		return cknn_vector_narrow(cknn_vector_parse(TextDatumGetCString(value), true));
	return cknn_vector_narrow(cknn_read_doubles(reader, value));
}

CknnReader *
cknn_argument_reader(FunctionCallInfo fcinfo, int argno)
{
	FmgrInfo *flinfo = fcinfo->flinfo;

	if (flinfo->fn_extra == NULL)
		flinfo->fn_extra =
			cknn_reader_create(cknn_argument_type(fcinfo, argno), flinfo->fn_mcxt);
	return flinfo->fn_extra;
}

bool
cknn_argument_is_blank(FunctionCallInfo fcinfo, int argno)
{
	return cknn_is_blank(cknn_argument_reader(fcinfo, argno), PG_GETARG_DATUM(argno));
}

CknnVector *
cknn_read_argument(FunctionCallInfo fcinfo, int argno)
{
	return cknn_read_vector(cknn_argument_reader(fcinfo, argno),
							PG_GETARG_DATUM(argno));
}

/* construct_array() would take several times as long, and this runs for every row. */
ArrayType *
cknn_doubles_to_array(CknnDoubles doubles)
{
	Size nbytes = ARR_OVERHEAD_NONULLS(1) + sizeof(double) * doubles.ndims;
	ArrayType *array = palloc(nbytes);

	Assert(doubles.ndims > 0);
	*array = (ArrayType){.ndim = 1, .elemtype = FLOAT8OID};
	SET_VARSIZE(array, nbytes);
	ARR_DIMS(array)[0] = doubles.ndims;
	ARR_LBOUND(array)[0] = 1;
	memcpy(ARR_DATA_PTR(array), doubles.values, sizeof(double) * doubles.ndims);
	return array;
}

Datum
cknn_return_doubles(FunctionCallInfo fcinfo, CknnDoubles doubles)
{
	if (doubles.ndims == 0)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(doubles));
}

CknnDoubles
cknn_doubles_in_array(ArrayType *array)
{
	if (ARR_NDIM(array) != 1 || array_contains_nulls(array))
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg(
				"array must be one-dimensional, and neither be empty nor hold NULL"));
	return (CknnDoubles){ARR_DIMS(array)[0], (double *) ARR_DATA_PTR(array)};
}

PG_FUNCTION_INFO_V1(cknn_vector);
Datum
cknn_vector(PG_FUNCTION_ARGS)
{
	if (cknn_argument_is_blank(fcinfo, 0))
		PG_RETURN_NULL();
	PG_RETURN_POINTER(cknn_read_argument(fcinfo, 0));
}

PG_FUNCTION_INFO_V1(cknn_vector_to_float8);
Datum
cknn_vector_to_float8(PG_FUNCTION_ARGS)
{
	PG_RETURN_ARRAYTYPE_P(
		cknn_doubles_to_array(cknn_vector_widen(CKNN_GETARG_VECTOR(0))));
}

PG_FUNCTION_INFO_V1(cknn_vector_to_float4);
Datum
cknn_vector_to_float4(PG_FUNCTION_ARGS)
{
	CknnVector *vector = CKNN_GETARG_VECTOR(0);
	int ndims = cknn_vector_ndims(vector);
	Datum *elements = palloc(sizeof(Datum) * ndims);

	for (int i = 0; i < ndims; i++)
		elements[i] = Float4GetDatum(vector->values[i]);
	PG_RETURN_ARRAYTYPE_P(cknn_make_array(FLOAT4OID, elements, ndims));
}
