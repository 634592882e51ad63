/*
 * gather.c
 *		Joining the values of several columns into one row of features.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "features/blame.h"
#include "features/gather.h"

/* cknn_row_features() takes these, then a value for each name, then the id's fields. */
enum
{
	ARG_NAMES,
	ARG_AS_REAL,
	ARG_VALUES,
};

/* What a function keeps between its calls */
typedef struct Columns
{
	int count;
	CknnReader *readers[FLEXIBLE_ARRAY_MEMBER];
} Columns;

typedef struct Row
{
	FunctionCallInfo fcinfo;
	const Columns *columns;
	CknnBlame blame;
	int current;
	StringInfoData doubles;
	bool has_null;
} Row;

CknnDoubles
cknn_gather(StringInfo doubles, CknnReader *reader, Datum value)
{
	CknnDoubles more = cknn_read_doubles(reader, value);

	cknn_check_ndims(cknn_gathered(doubles).ndims + more.ndims);
	appendBinaryStringInfo(doubles, (char *) more.values,
						   (int) sizeof(double) * more.ndims);
	return more;
}

static const Columns *
get_columns(FunctionCallInfo fcinfo, int first_argno, int count)
{
	MemoryContext lasting = fcinfo->flinfo->fn_mcxt;
	Columns *columns = fcinfo->flinfo->fn_extra;

	if (columns != NULL && columns->count == count)
		return columns;
	columns =
		MemoryContextAlloc(lasting, sizeof(Columns) + sizeof(CknnReader *) * count);
	columns->count = count;
	for (int i = 0; i < count; i++)
		columns->readers[i] =
			cknn_reader_create(cknn_argument_type(fcinfo, first_argno + i), lasting);
	return fcinfo->flinfo->fn_extra = columns;
}

PG_FUNCTION_INFO_V1(cknn_features);
Datum
cknn_features(PG_FUNCTION_ARGS)
{
	const Columns *columns = get_columns(fcinfo, 0, PG_NARGS());
	StringInfoData doubles;

	initStringInfo(&doubles);
	for (int i = 0; i < columns->count; i++)
	{
		if (cknn_is_json_null(columns->readers[i], PG_GETARG_DATUM(i)))
			PG_RETURN_NULL();
		cknn_gather(&doubles, columns->readers[i], PG_GETARG_DATUM(i));
	}
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(cknn_gathered(&doubles)));
}

static void
gather_columns(void *arg)
{
	Row *row = arg;
	FunctionCallInfo fcinfo = row->fcinfo;

	for (row->current = 0; row->current < row->columns->count; row->current++)
	{
		CknnReader *reader = row->columns->readers[row->current];
		NullableDatum value = fcinfo->args[ARG_VALUES + row->current];

		row->has_null = value.isnull || cknn_is_json_null(reader, value.value);
		if (row->has_null)
			return;
		cknn_check_doubles(cknn_gather(&row->doubles, reader, value.value),
						   PG_GETARG_BOOL(ARG_AS_REAL));
	}
}

/* The column's name is looked up only now, after the error. */
static char *
describe_row(void *arg)
{
	Row *row = arg;
	FunctionCallInfo fcinfo = row->fcinfo;
	JsonbValue *name = getIthJsonbValueFromContainer(
		&PG_GETARG_JSONB_P(ARG_NAMES)->root, row->current);

	if (name != NULL && name->type == jbvString)
		row->blame.column = pnstrdup(name->val.string.val, name->val.string.len);
	return cknn_blame_describe_arguments(fcinfo, ARG_VALUES + row->columns->count);
}

/*
 * cknn_features(), but a bad value is an error that names its row and column.  The
 * names are JSON because postgres_fdw would not send a call with a text constant to a
 * shard.
 */
PG_FUNCTION_INFO_V1(cknn_row_features);
Datum
cknn_row_features(PG_FUNCTION_ARGS)
{
	Row row = {fcinfo, .blame = {describe_row, &row}};
	Jsonb *names = PG_ARGISNULL(ARG_NAMES) ? NULL : PG_GETARG_JSONB_P(ARG_NAMES);

	if (names == NULL || !JB_ROOT_IS_ARRAY(names) || JB_ROOT_COUNT(names) == 0 ||
		JB_ROOT_COUNT(names) > (uint32) (PG_NARGS() - ARG_VALUES) ||
		PG_ARGISNULL(ARG_AS_REAL))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cknn_row_features needs an array of names, and a value for each"));
	row.columns = get_columns(fcinfo, ARG_VALUES, (int) JB_ROOT_COUNT(names));
	initStringInfo(&row.doubles);
	cknn_blame_run(&row.blame, gather_columns);
	if (row.has_null)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(cknn_gathered(&row.doubles)));
}
