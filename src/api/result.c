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

/* A cancel, a deadlock or a lock timeout says nothing about the relation. */
static bool
is_about_relation(int code)
{
	return ERRCODE_TO_CATEGORY(code) != ERRCODE_OPERATOR_INTERVENTION &&
		   ERRCODE_TO_CATEGORY(code) != ERRCODE_TRANSACTION_ROLLBACK &&
		   code != ERRCODE_LOCK_NOT_AVAILABLE;
}

/* One user's broken object must not keep everyone else from a listing. */
Datum
cknn_return_description(FunctionCallInfo fcinfo, CknnDescribe describe)
{
	Description description = {describe, PG_GETARG_OID(0)};
	ErrorData *error;

	InitMaterializedSRF(fcinfo, 0);
	error = cknn_attempt(try_describe, &description);
	if (error == NULL)
		cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &description.row);
	else if (!is_about_relation(error->sqlerrcode))
		ReThrowError(error);
	return (Datum) 0;
}
