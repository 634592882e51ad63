/*
 * arguments.h
 *		Fetching the arguments of functions that are not strict.
 */
#ifndef CKNN_ARGUMENTS_H
#define CKNN_ARGUMENTS_H

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

static inline Datum
cknn_required(FunctionCallInfo fcinfo, int argno, const char *name)
{
	if (PG_ARGISNULL(argno))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be NULL", name));
	return PG_GETARG_DATUM(argno);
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

#endif
