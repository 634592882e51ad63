/*
 * call.h
 *		Fetching a call's arguments, and returning its rows.
 */
#ifndef CKNN_CALL_H
#define CKNN_CALL_H

#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/model.h"
#include "pg/result.h"
#include "transform/named.h"

static inline Datum
cknn_required(FunctionCallInfo fcinfo, int argno, const char *name)
{
	if (PG_ARGISNULL(argno))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be NULL", name));
	return PG_GETARG_DATUM(argno);
}

/* The first argument of most functions */
static inline Oid
cknn_required_model(FunctionCallInfo fcinfo)
{
	return DatumGetObjectId(cknn_required(fcinfo, 0, "model"));
}

static inline char *
cknn_required_text(FunctionCallInfo fcinfo, int argno, const char *name)
{
	return TextDatumGetCString(cknn_required(fcinfo, argno, name));
}

static inline char *
cknn_optional_text(FunctionCallInfo fcinfo, int argno)
{
	return PG_ARGISNULL(argno) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(argno));
}

static inline int32
cknn_optional_int(FunctionCallInfo fcinfo, int argno, int32 otherwise)
{
	return PG_ARGISNULL(argno) ? otherwise : PG_GETARG_INT32(argno);
}

static inline Oid
cknn_optional_relation(FunctionCallInfo fcinfo, int argno)
{
	return PG_ARGISNULL(argno) ? InvalidOid : PG_GETARG_OID(argno);
}

/* For a function that writes at its end, so that it is refused before its work */
static inline void
cknn_require_read_write(FunctionCallInfo fcinfo)
{
	PreventCommandIfReadOnly(psprintf("%s()", get_func_name(fcinfo->flinfo->fn_oid)));
}

/*
 * Reads a JSON object of options that are not a model's.  texts gets the value of each
 * name, or NULL.  Any other key is an error.
 */
extern void cknn_read_call_options(FunctionCallInfo fcinfo, int argno,
								   const char *const *names, int count,
								   const char **texts);

/* Calls a type's input function, and names the option in any error. */
extern Datum cknn_parse_call_option(const char *name, const char *text,
									PGFunction input);

/* Adds the row to a function's result, after InitMaterializedSRF(). */
extern void cknn_return_row(ReturnSetInfo *result, CknnResultRow *row);

/* The same for a function that returns one row of a named type */
extern Datum cknn_form_row(FunctionCallInfo fcinfo, CknnResultRow *row);

typedef void (*CknnDescribe)(Oid relid, CknnResultRow *row);

/*
 * Adds a row about the relation in the first argument, and returns NULL.  If describe
 * fails, this returns its error instead.
 */
extern ErrorData *cknn_return_description(FunctionCallInfo fcinfo,
										  CknnDescribe describe);

/*
 * A query's vector, by the model's transform with or without its projection.  Returns
 * NULL if the query or a feature is NULL, and is not filled.
 */
extern CknnVector *cknn_transform_query(const CknnModel *model,
										const CknnTransform *transform,
										CknnNamedInput *input, NullableDatum query);

#endif
