/*
 * call.c
 *		Reading a call's options and query, and returning its rows.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "api/call.h"
#include "model/options.h"
#include "pg/command.h"

typedef struct Description
{
	CknnDescribe describe;
	Oid relid;
	CknnResultRow row;
} Description;

static int
find_name(const char *key, const char *const *names, int count)
{
	StringInfoData choices;

	for (int i = 0; i < count; i++)
		if (pg_strcasecmp(key, names[i]) == 0)
			return i;
	initStringInfo(&choices);
	for (int i = 0; i < count; i++)
		appendStringInfo(&choices, "%s%s", i == 0 ? "" : ", ", names[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown option \"%s\"", key),
			count > 0 ? errhint("The valid choices are %s.", choices.data)
					  : errhint("This function has no options in this version."));
}

void
cknn_read_call_options(FunctionCallInfo fcinfo, int argno, const char *const *names,
					   int count, const char **texts)
{
	JsonbIterator *members;
	JsonbValue key;
	JsonbValue value;

	for (int i = 0; i < count; i++)
		texts[i] = NULL;
	if (PG_ARGISNULL(argno))
		return;
	members = JsonbIteratorInit(&PG_GETARG_JSONB_P(argno)->root);
	if (JsonbIteratorNext(&members, &key, true) != WJB_BEGIN_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"));
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		int position = find_name(cknn_json_text(&key), names, count);

		JsonbIteratorNext(&members, &value, true);
		texts[position] = value.type == jbvNull ? NULL : cknn_json_text(&value);
	}
}

Datum
cknn_parse_call_option(const char *name, const char *text, PGFunction input)
{
	ErrorContextCallback callback = {error_context_stack, cknn_option_error_callback,
									 unconstify(char *, name)};
	Datum value;

	error_context_stack = &callback;
	value = DirectFunctionCall1(input, CStringGetDatum(text));
	error_context_stack = callback.previous;
	return value;
}

CknnVector *
cknn_transform_query(const CknnModel *model, const CknnTransform *transform,
					 CknnNamedInput *input, NullableDatum query)
{
	CknnVector *vector;
	int ndims;

	vector = cknn_named_transform(transform, model->features, input, query, &ndims);
	if (vector == NULL && ndims != 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_plural("query has %d dimension, but model \"%s\" expects %d",
							  "query has %d dimensions, but model \"%s\" expects %d",
							  ndims, ndims, model->name, transform->input_dims),
				ndims == cknn_transform_output_dims(&model->transform)
					? errhint("Pass the original features, not the projected vector.")
					: 0);
	return vector;
}

static void
check_columns(const CknnResultRow *row, TupleDesc desc)
{
	if (row->ncolumns != desc->natts)
		elog(ERROR, "function is declared with other columns than it returns");
}

void
cknn_return_row(ReturnSetInfo *result, CknnResultRow *row)
{
	check_columns(row, result->setDesc);
	tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->nulls);
}

Datum
cknn_form_row(FunctionCallInfo fcinfo, CknnResultRow *row)
{
	TupleDesc desc =
		lookup_rowtype_tupdesc(get_func_rettype(fcinfo->flinfo->fn_oid), -1);
	HeapTuple tuple;

	check_columns(row, desc);
	tuple = heap_form_tuple(desc, row->values, row->nulls);
	ReleaseTupleDesc(desc);
	return HeapTupleGetDatum(tuple);
}

static void
try_describe(void *arg)
{
	Description *description = arg;

	description->describe(description->relid, &description->row);
}

/* One user's broken object must not keep everyone else from a listing. */
ErrorData *
cknn_return_description(FunctionCallInfo fcinfo, CknnDescribe describe)
{
	Description description = {describe, PG_GETARG_OID(0)};
	ErrorData *error;

	InitMaterializedSRF(fcinfo, 0);
	error = cknn_peek(try_describe, &description);
	if (error == NULL)
		cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &description.row);
	return error;
}
