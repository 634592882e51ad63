/*
 * gather.c
 *		Joining the values of several columns into one row of features.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "transform/error_context.h"
#include "transform/feature.h"

/*
 * cknn_row_features() takes these, then a value for each column, then the id's fields.
 * The layout has an array for each column: its name, and if it is filled, its means and
 * whether they stand for NULL.  It is JSON because postgres_fdw would not send a call
 * with a text constant to a shard.
 */
enum
{
	ARG_LAYOUT,
	ARG_AS_REAL,
	ARG_VALUES,
};

typedef struct Column
{
	CknnReader *reader;
	char *name;
	CknnFill fill;
} Column;

/* What a function keeps between its calls */
typedef struct Columns
{
	MemoryContext context;
	Jsonb *layout;
	int count;
	Column each[FLEXIBLE_ARRAY_MEMBER];
} Columns;

typedef struct Row
{
	FunctionCallInfo fcinfo;
	const Columns *columns;
	CknnErrorContext place;

	StringInfoData doubles;
	bool has_null;
} Row;

static Columns *
make_columns(FunctionCallInfo fcinfo, int first_argno, int count)
{
	Columns *columns = palloc0(sizeof(Columns) + sizeof(Column) * count);

	columns->count = count;
	for (int i = 0; i < count; i++)
		columns->each[i].reader = cknn_reader_create(
			cknn_argument_type(fcinfo, first_argno + i), CurrentMemoryContext);
	return columns;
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
	const Columns *columns = fcinfo->flinfo->fn_extra;
	StringInfoData doubles;
	int i;
	ErrorContextCallback callback = {error_context_stack, argument_error_callback, &i};

	if (columns == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		columns = fcinfo->flinfo->fn_extra = make_columns(fcinfo, 0, PG_NARGS());
		MemoryContextSwitchTo(caller);
	}
	initStringInfo(&doubles);
	error_context_stack = &callback;
	for (i = 0; i < columns->count &&
				!cknn_is_blank(columns->each[i].reader, PG_GETARG_DATUM(i));
		 i++)
		cknn_gather(&doubles,
					cknn_read_doubles(columns->each[i].reader, PG_GETARG_DATUM(i)));
	error_context_stack = callback.previous;
	if (i < columns->count)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(cknn_gathered(&doubles)));
}

static void
require(bool condition)
{
	if (!condition)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"cknn_row_features needs a layout, and a value for each of its columns"));
}

static JsonbValue *
require_element(JsonbContainer *array, int position, enum jbvType type)
{
	JsonbValue *element = JsonContainerIsArray(array)
							  ? getIthJsonbValueFromContainer(array, position)
							  : NULL;

	require(element != NULL && element->type == type);
	return element;
}

static const Columns *
get_layout(FunctionCallInfo fcinfo)
{
	Columns *columns = fcinfo->flinfo->fn_extra;
	Jsonb *layout = PG_GETARG_JSONB_P(ARG_LAYOUT);
	int count = (int) JB_ROOT_COUNT(layout);
	MemoryContext caller;

	if (columns != NULL && datum_image_eq(JsonbPGetDatum(layout),
										  JsonbPGetDatum(columns->layout), false, -1))
		return columns;
	if (columns != NULL)
		MemoryContextDelete(columns->context);
	fcinfo->flinfo->fn_extra = NULL;
	require(count > 0 && count <= PG_NARGS() - ARG_VALUES);

	caller = MemoryContextSwitchTo(AllocSetContextCreate(
		fcinfo->flinfo->fn_mcxt, "cknn layout", ALLOCSET_SMALL_SIZES));
	columns = make_columns(fcinfo, ARG_VALUES, count);
	columns->layout = PG_GETARG_JSONB_P_COPY(ARG_LAYOUT);
	for (int i = 0; i < count; i++)
	{
		JsonbContainer *entry =
			require_element(&layout->root, i, jbvBinary)->val.binary.data;
		const JsonbValue *name = require_element(entry, 0, jbvString);
		Column *column = &columns->each[i];

		column->name = pnstrdup(name->val.string.val, name->val.string.len);
		if (JsonContainerSize(entry) == 1)
			continue;
		column->fill.means = cknn_doubles_in_json(require_element(entry, 1, jbvBinary));
		column->fill.fills_null = require_element(entry, 2, jbvBool)->val.boolean;
	}
	columns->context = MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra = columns;
}

static void
gather_columns(void *arg)
{
	Row *row = arg;
	FunctionCallInfo fcinfo = row->fcinfo;

	for (int i = 0; i < row->columns->count && !row->has_null; i++)
	{
		const Column *column = &row->columns->each[i];
		CknnDoubles numbers;

		row->place.column = column->name;
		numbers =
			cknn_fill_read(&column->fill, column->reader, fcinfo->args[ARG_VALUES + i]);
		cknn_check_doubles(numbers, PG_GETARG_BOOL(ARG_AS_REAL));
		row->has_null = numbers.ndims == 0;
		if (!row->has_null)
			cknn_gather(&row->doubles, numbers);
	}
}

static char *
describe_row(void *arg)
{
	const Row *row = arg;

	return cknn_describe_id_arguments(row->fcinfo, ARG_VALUES + row->columns->count);
}

/*
 * Does the work of cknn_features() and cknn_fill(), but the error for a bad value names
 * its row and column.
 */
PG_FUNCTION_INFO_V1(cknn_row_features);
Datum
cknn_row_features(PG_FUNCTION_ARGS)
{
	Row row = {fcinfo, .place = {describe_row, &row}};

	require(!PG_ARGISNULL(ARG_LAYOUT) && !PG_ARGISNULL(ARG_AS_REAL));
	row.columns = get_layout(fcinfo);
	initStringInfo(&row.doubles);
	cknn_with_error_context(&row.place, gather_columns);
	if (row.has_null)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(cknn_gathered(&row.doubles)));
}
