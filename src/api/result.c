/*
 * result.c
 *		Building result rows.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "api/result.h"
#include "pg/command.h"

typedef struct Description
{
	CknnDescribe describe;
	Oid relid;
	CknnResultRow row;
} Description;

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
