/*
 * operand.c
 *		Reading the query's side of each condition.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/guc.h"
#include "search/operand.h"
#include "search/request.h"

/* A value is held by its query, in the request, and by the aggregate. */
#define VALUE_COPIES 3

/* Operands may always take this much, however low cknn.work_mem is. */
#define MIN_LIMIT_NBYTES ((Size) 8 * 1024 * 1024)

/* The rest of a request is for the query's vector and scope. */
#define MAX_SENT_NBYTES (CKNN_MAX_REQUEST_NBYTES / 2)

/* Collects an array's converted elements */
typedef struct Elements
{
	ArrayBuildState *array;
	MemoryContext scratch;
	Size nbytes;
} Elements;

Oid
cknn_operand_type(const CknnCondition *condition)
{
	return condition->op == CKNN_EQUAL_ANY ? get_array_type(condition->field.type)
										   : condition->field.type;
}

CknnColumn *
cknn_operand_column(const CknnCondition *condition, Oid relid)
{
	CknnColumn *column;

	if (condition->comparison == NULL)
		return condition->column;
	column = cknn_column_named(relid, condition->comparison->field);
	return column != NULL
			   ? column
			   : cknn_column_named(relid, condition->comparison->written_field);
}

void
cknn_operand_reject_missing(const CknnCondition *condition, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("query has no field \"%s\"", condition->comparison->field),
			errdetail("The model's option match requires %s.",
					  cknn_match_print(list_make1(
						  unconstify(CknnComparison *, condition->comparison)))),
			errhint("%s", hint));
}

Size
cknn_operands_limit_nbytes(void)
{
	return Max(cknn_work_mem_nbytes() / 2, MIN_LIMIT_NBYTES);
}

static void
check_memory(Size nbytes)
{
	if (nbytes > cknn_operands_limit_nbytes())
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a query's values for match do not fit in cknn.work_mem"),
			errdetail("They may take %zu kB, counting %d extra bytes for each value.",
					  cknn_operands_limit_nbytes() / 1024, CKNN_OPERAND_VALUE_NBYTES),
			errhint("Pass fewer or shorter values, or raise cknn.work_mem."));
}

static bool
is_json_array(CknnValue value)
{
	const Jsonb *json = value.type == JSONBOID ? DatumGetJsonbP(value.datum) : NULL;

	return json != NULL && JB_ROOT_IS_ARRAY(json) && !JB_ROOT_IS_SCALAR(json);
}

/* Frees whatever was allocated since the last element. */
static void
add_element(Elements *elements, CknnValue value)
{
	ArrayBuildState *array = elements->array;

	CHECK_FOR_INTERRUPTS();
	value = cknn_value_normalize(value, array->element_type);
	elements->nbytes += CKNN_OPERAND_VALUE_NBYTES;
	if (!value.isnull)
	{
		value.datum = cknn_value_convert(value, array->element_type);
		if (!array->typbyval)
			elements->nbytes += datumGetSize(value.datum, false, array->typlen);
	}
	check_memory(elements->nbytes);
	accumArrayResult(array, value.datum, value.isnull, array->element_type,
					 array->mcontext);
	MemoryContextReset(elements->scratch);
}

/* The value is an array of SQL or of JSON. */
static Datum
convert_elements(CknnValue value, Oid element_type)
{
	Elements elements = {initArrayResult(element_type, CurrentMemoryContext, true),
						 AllocSetContextCreate(CurrentMemoryContext, "cknn element",
											   ALLOCSET_SMALL_SIZES)};
	MemoryContext caller = CurrentMemoryContext;

	if (value.type == JSONBOID)
	{
		JsonbIterator *iterator = JsonbIteratorInit(&DatumGetJsonbP(value.datum)->root);
		JsonbIteratorToken token;
		JsonbValue element;

		while ((token = JsonbIteratorNext(&iterator, &element, true)) != WJB_DONE)
		{
			if (token != WJB_ELEM)
				continue;
			MemoryContextSwitchTo(elements.scratch);
			add_element(
				&elements,
				(CknnValue){JSONBOID, JsonbPGetDatum(JsonbValueToJsonb(&element))});
			MemoryContextSwitchTo(caller);
		}
	}
	else
	{
		ArrayType *array = DatumGetArrayTypeP(value.datum);
		ArrayIterator iterator = array_create_iterator(array, 0, NULL);
		CknnValue element = {getBaseType(ARR_ELEMTYPE(array))};

		MemoryContextSwitchTo(elements.scratch);
		while (array_iterate(iterator, &element.datum, &element.isnull))
			add_element(&elements, element);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(elements.scratch);
	return makeArrayResult(elements.array, CurrentMemoryContext);
}

static bool
is_string(CknnValue value)
{
	JsonbValue scalar;

	if (value.type == JSONBOID)
		return JsonbExtractScalar(&DatumGetJsonbP(value.datum)->root, &scalar) &&
			   scalar.type == jbvString;
	return value.type == UNKNOWNOID || value.type == TEXTOID ||
		   value.type == VARCHAROID || value.type == BPCHAROID;
}

static Datum
convert(const CknnCondition *condition, CknnValue value)
{
	Oid type = cknn_operand_type(condition);
	bool is_any = condition->op == CKNN_EQUAL_ANY;

	if (value.type == type)
		return value.datum;

	if (type_is_array(type) &&
		(is_json_array(value) || (is_any && type_is_array(value.type))))
		return convert_elements(value, get_element_type(type));
	if (is_any && !is_string(value))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("query's field \"%s\" must be an array",
					   condition->comparison->field),
				errhint("ANY takes an array, a JSON array, or text such as '{a,b}'."));
	return cknn_value_convert(value, type);
}

static void
field_error_callback(void *name)
{
	errcontext("query's field \"%s\"", (char *) name);
}

NullableDatum
cknn_operand_read(CknnCondition *condition, CknnRecord *record,
				  const CknnValue *fallback)
{
	const CknnComparison *comparison = condition->comparison;
	ErrorContextCallback callback = {error_context_stack, field_error_callback};
	CknnValue value = {.isnull = true};

	Assert(comparison != NULL);
	if (record == NULL ||
		!(cknn_record_find(record, comparison->field, &value) ||
		  cknn_record_find(record, comparison->written_field, &value)))
	{
		if (fallback != NULL)
			value = *fallback;
		else
			cknn_operand_reject_missing(
				condition,
				"Pass a JSON object or a row with named fields, which has the features and this field.");
	}
	callback.arg = unconstify(char *, comparison->field);
	error_context_stack = &callback;
	value = cknn_value_normalize(value, cknn_operand_type(condition));
	if (!value.isnull)
		value.datum = convert(condition, value);
	error_context_stack = callback.previous;
	return (NullableDatum){value.datum, value.isnull};
}

static int
compare_values(const void *a, const void *b, void *field)
{
	return cknn_field_compare(field, *(const Datum *) a, *(const Datum *) b);
}

static CknnOperand
unpack_array(CknnField *field, Datum datum)
{
	ArrayType *array = DatumGetArrayTypePCopy(datum);
	CknnOperand operand = {0};
	bool *nulls;
	int length;

	check_memory((Size) ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) *
				 CKNN_OPERAND_VALUE_NBYTES);
	deconstruct_array(array, field->type, field->length, field->by_value,
					  field->alignment, &operand.values, &nulls, &length);
	for (int i = 0; i < length; i++)
		if (!nulls[i])
			operand.values[operand.count++] = operand.values[i];
	qsort_interruptible(operand.values, operand.count, sizeof(Datum), compare_values,
						field);
	operand.count = (int) qunique_arg(operand.values, operand.count, sizeof(Datum),
									  compare_values, field);
	return operand;
}

/* Each value counts as overhead_nbytes, and as ncopies of itself. */
static Size
measure(const CknnConditions *conditions, CknnOperands operands, Size overhead_nbytes,
		Size ncopies)
{
	Size nbytes = 0;

	for (int i = 0; i < operands.count; i++)
	{
		const CknnField *field = &conditions->items[i].field;

		for (int j = 0; j < operands.items[i].count; j++)
			nbytes += overhead_nbytes +
					  ncopies * datumGetSize(operands.items[i].values[j],
											 field->by_value, field->length);
	}
	return nbytes;
}

Size
cknn_operands_nbytes(const CknnConditions *conditions, CknnOperands operands)
{
	return measure(conditions, operands, CKNN_OPERAND_VALUE_NBYTES, VALUE_COPIES);
}

/* The size limits are checked here, so that every route refuses the same queries. */
bool
cknn_operands_unpack(const CknnConditions *conditions, int count, const Datum *datums,
					 const bool *nulls, CknnOperands *operands)
{
	if (count == 0)
		return true;
	*operands = (CknnOperands){count, palloc0(sizeof(CknnOperand) * count)};
	for (int i = 0; i < count; i++)
	{
		CknnCondition *condition = &conditions->items[i];
		CknnOperand *operand = &operands->items[i];

		if (!nulls[i] && condition->op == CKNN_EQUAL_ANY)
			*operand = unpack_array(&condition->field, datums[i]);
		else if (!nulls[i])
		{
			*operand = (CknnOperand){1, palloc(sizeof(Datum))};
			operand->values[0] = cknn_field_copy(&condition->field, datums[i]);
		}
		if (operand->count == 0 && condition->op != CKNN_OTHER_GROUP)
			return false;
	}
	check_memory(cknn_operands_nbytes(conditions, *operands));
	if (measure(conditions, *operands, sizeof(int32), 1) > MAX_SENT_NBYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a query's values for match take more than %zu MB",
					   MAX_SENT_NBYTES / 1024 / 1024),
				errhint("Pass fewer or shorter values."));
	return true;
}

bool
cknn_operands_read(const CknnConditions *conditions, CknnRecord *record,
				   CknnOperands *operands)
{
	Datum datums[CKNN_MAX_COMPARISONS];
	bool nulls[CKNN_MAX_COMPARISONS];

	for (int i = 0; i < conditions->nmatched; i++)
	{
		NullableDatum read = cknn_operand_read(&conditions->items[i], record, NULL);

		datums[i] = read.value;
		nulls[i] = read.isnull;
	}
	return cknn_operands_unpack(conditions, conditions->nmatched, datums, nulls,
								operands);
}
