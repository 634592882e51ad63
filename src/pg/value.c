/*
 * value.c
 *		Values that a query brings, of any type.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/compat.h"
#include "pg/field.h"
#include "pg/value.h"

#define JSON_SPACES " \t\r\n"

struct CknnRecord
{
	Jsonb *object; /* NULL for a row */

	int nfields;
	NameData *names;
	CknnValue *fields;
	bool is_anonymous;
	int last_found;
};

char *
cknn_json_text(JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, -1);
}

JsonbValue *
cknn_json_member(JsonbContainer *json, const char *key)
{
	if (!JsonContainerIsObject(json))
		return NULL;
	return getKeyJsonValueFromContainer(json, key, (int) strlen(key), NULL);
}

/* The value's text if it starts like a JSON object and is no vector, else NULL */
static char *
object_text(CknnValue value)
{
	char *string;

	if (value.type == UNKNOWNOID)
		string = DatumGetCString(value.datum);
	else if (value.type == TEXTOID || value.type == VARCHAROID || value.type == JSONOID)
		string = TextDatumGetCString(value.datum);
	else
		return NULL;
	string += strspn(string, JSON_SPACES);

	/* Without a colon, {"1","2"} is an array. */
	return string[0] == '{' && string[1 + strspn(string + 1, JSON_SPACES)] == '"' &&
				   strchr(string, ':') != NULL
			   ? string
			   : NULL;
}

bool
cknn_string_is_object(CknnValue value, const char *key)
{
	char *string = object_text(value);

	return string != NULL &&
		   (strstr(string, psprintf("\"%s\"", key)) != NULL ||
			pg_parse_json(cknn_json_lexer(string, GetDatabaseEncoding()),
						  &nullSemAction) == JSON_SUCCESS);
}

static CknnRecord *
open_row(HeapTupleHeader row)
{
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row),
											HeapTupleHeaderGetTypMod(row));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	CknnRecord *record = palloc(sizeof(CknnRecord));

	*record = (CknnRecord){NULL, desc->natts, palloc(sizeof(NameData) * desc->natts),
						   palloc(sizeof(CknnValue) * desc->natts), .last_found = -1};
	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		record->names[i] = TupleDescAttr(desc, i)->attname;
		record->fields[i] =
			(CknnValue){TupleDescAttr(desc, i)->atttypid, values[i], nulls[i]};
	}

	/* ROW(...) names its fields f1, f2 and so on. */
	record->is_anonymous = desc->tdtypeid == RECORDOID && desc->natts > 0 &&
						   strcmp(NameStr(record->names[0]), "f1") == 0;
	ReleaseTupleDesc(desc);
	return record;
}

CknnRecord *
cknn_record_open(CknnValue value)
{
	const char *json = object_text(value);
	CknnRecord *record;
	Jsonb *object;
	Oid cast;

	/* A composite type can also be a vector, by a cast. */
	if (type_is_rowtype(value.type))
		return find_coercion_pathway(FLOAT4ARRAYOID, value.type, COERCION_EXPLICIT,
									 &cast) == COERCION_PATH_FUNC
				   ? NULL
				   : open_row(DatumGetHeapTupleHeader(value.datum));
	if (json == NULL && value.type != JSONBOID)
		return NULL;
	object = DatumGetJsonbP(json == NULL
								? value.datum
								: DirectFunctionCall1(jsonb_in, CStringGetDatum(json)));
	if (!JB_ROOT_IS_OBJECT(object))
		return NULL;
	record = palloc0(sizeof(CknnRecord));
	record->object = object;
	return record;
}

/*
 * A JSON string becomes a value of type unknown, to be parsed later.  Web forms send
 * numbers as strings, and to_jsonb() writes vectors and dates as strings.
 */
static CknnValue
from_json(JsonbValue *member)
{
	if (member->type == jbvString)
		return (CknnValue){UNKNOWNOID, CStringGetDatum(cknn_json_text(member))};
	return (CknnValue){JSONBOID, JsonbPGetDatum(JsonbValueToJsonb(member)),
					   member->type == jbvNull};
}

bool
cknn_record_find(CknnRecord *record, const char *name, CknnValue *field)
{
	if (record->object != NULL)
	{
		JsonbValue *member = cknn_json_member(&record->object->root, name);

		if (member != NULL)
			*field = from_json(member);
		return member != NULL;
	}

	/* Fields tend to be asked for in the row's order. */
	for (int i = 1; i <= record->nfields; i++)
	{
		int position = (record->last_found + i) % record->nfields;

		if (strcmp(NameStr(record->names[position]), name) == 0)
		{
			record->last_found = position;
			*field = cknn_record_field(record, position);
			return true;
		}
	}
	return false;
}

int
cknn_record_anonymous_length(const CknnRecord *record)
{
	return record->is_anonymous ? record->nfields : 0;
}

CknnValue
cknn_record_field(const CknnRecord *record, int position)
{
	CknnValue field = record->fields[position];

	Assert(position >= 0 && position < record->nfields);
	field.type = getBaseType(field.type);
	return field;
}

CknnValue
cknn_value_normalize(CknnValue value, Oid type)
{
	JsonbValue scalar;

	if (value.isnull)
		return value;
	if (value.type == UNKNOWNOID && type == JSONBOID)
	{
		char *string = DatumGetCString(value.datum);

		scalar = (JsonbValue){.type = jbvString,
							  .val.string = {(int) strlen(string), string}};
		return (CknnValue){JSONBOID, JsonbPGetDatum(JsonbValueToJsonb(&scalar))};
	}
	if (value.type == JSONOID)
		value = (CknnValue){JSONBOID, cknn_value_convert(value, JSONBOID)};
	if (value.type == JSONBOID && type != JSONBOID)
		value.isnull =
			JsonbExtractScalar(&DatumGetJsonbP(value.datum)->root, &scalar) &&
			scalar.type == jbvNull;
	return value;
}

/* A JSON string loses its quotes, and a JSON number is a number. */
static CknnValue
unwrap_json(CknnValue value)
{
	JsonbValue scalar;

	if (value.type != JSONBOID ||
		!JsonbExtractScalar(&DatumGetJsonbP(value.datum)->root, &scalar))
		return value;
	return scalar.type == jbvNumeric
			   ? (CknnValue){NUMERICOID, NumericGetDatum(scalar.val.numeric)}
			   : from_json(&scalar);
}

static Datum
convert_elements(JsonbContainer *array, Oid type)
{
	ArrayBuildState *elements = initArrayResult(type, CurrentMemoryContext, false);

	for (uint32 i = 0; i < JsonContainerSize(array); i++)
	{
		CknnValue element = from_json(getIthJsonbValueFromContainer(array, i));

		accumArrayResult(elements,
						 element.isnull ? 0 : cknn_value_convert(element, type),
						 element.isnull, type, NULL);
	}
	return makeArrayResult(elements, CurrentMemoryContext);
}

Datum
cknn_value_convert(CknnValue value, Oid type)
{
	Oid function;
	Oid io_param;

	Assert(!value.isnull);
	if (value.type == JSONOID && type != JSONOID && type != JSONBOID)
		value = (CknnValue){JSONBOID, cknn_value_convert(value, JSONBOID)};
	if (value.type != type)
		value = unwrap_json(value);
	if (value.type == type)
		return value.datum;
	if (value.type == NUMERICOID && type == CASHOID)
		return DirectFunctionCall1(numeric_cash, value.datum);
	if (value.type == JSONBOID && OidIsValid(get_element_type(type)) &&
		JB_ROOT_IS_ARRAY(DatumGetJsonbP(value.datum)))
		return convert_elements(&DatumGetJsonbP(value.datum)->root,
								get_element_type(type));
	if (value.type == NUMERICOID && cknn_type_is_numeric(type))
		value.datum = DirectFunctionCall1(numeric_trim_scale, value.datum);
	getTypeInputInfo(type, &function, &io_param);
	return OidInputFunctionCall(
		function,
		value.type == UNKNOWNOID
			? DatumGetCString(value.datum)
			: text_to_cstring(cknn_type_to_text(value.type, value.datum)),
		io_param, -1);
}
