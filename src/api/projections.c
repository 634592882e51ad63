/*
 * projections.c
 *		The functions that create and describe stored projections.
 */
#include "postgres.h"

#include "api/arguments.h"
#include "api/result.h"
#include "server/names.h"
#include "type/projection.h"

PG_FUNCTION_INFO_V1(cknn_create_projection);
Datum
cknn_create_projection(PG_FUNCTION_ARGS)
{
	RangeVar *name =
		cknn_parse_relation_name(cknn_required_text(fcinfo, 0, "name"), "name");
	CknnRecipe recipe = {0};
	CknnProjection *projection;

	recipe.input_dims = DatumGetInt32(cknn_required(fcinfo, 1, "input_dims"));
	recipe.output_dims = DatumGetInt32(cknn_required(fcinfo, 2, "output_dims"));
	recipe.seed = DatumGetInt64(cknn_required(fcinfo, 3, "seed"));
	recipe.method = cknn_method_parse(cknn_required_text(fcinfo, 4, "method"));
	if (!PG_ARGISNULL(5))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a gaussian projection has no density"));
	projection = cknn_projection_make(recipe);
	cknn_projection_store(name, projection);
	PG_RETURN_POINTER(projection);
}

static void
describe(Oid relid, CknnResultRow *row)
{
	const CknnProjection *projection = cknn_projection_load(relid);

	cknn_put_string(row, cknn_method_name(projection->recipe.method));
	cknn_put(row, Int32GetDatum(projection->recipe.input_dims));
	cknn_put(row, Int32GetDatum(projection->recipe.output_dims));
	cknn_put(row, Int64GetDatum(projection->recipe.seed));
	cknn_put_string(row, cknn_projection_print(projection));
}

PG_FUNCTION_INFO_V1(cknn_describe_projection);
Datum
cknn_describe_projection(PG_FUNCTION_ARGS)
{
	return cknn_return_description(fcinfo, describe);
}
