/*
 * result.c
 *		Building result rows.
 */
#include "postgres.h"

#include "api/result.h"
#include "statement/command.h"

typedef struct Description
{
	CknnDescribe describe;
	Oid relid;
	CknnResultRow row;
} Description;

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
