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
Datum
cknn_return_description(FunctionCallInfo fcinfo, CknnDescribe describe)
{
	Description description = {describe, PG_GETARG_OID(0)};

	InitMaterializedSRF(fcinfo, 0);
	if (cknn_peek(try_describe, &description) == NULL)
		cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &description.row);
	return (Datum) 0;
}
