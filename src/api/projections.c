/*
 * projections.c
 *		The functions that create and describe stored projections.
 */
#include "postgres.h"

#include "api/call.h"
#include "fit/fit.h"
#include "fit/profile.h"
#include "model/source.h"

/* Also checks that the table can be created, before any work is done for it. */
static RangeVar *
read_name(FunctionCallInfo fcinfo)
{
	RangeVar *name =
		cknn_parse_relation_name(cknn_required_text(fcinfo, 0, "name"), "name");

	cknn_require_read_write(fcinfo);
	cknn_projection_place(name);
	return name;
}

static Datum
store(RangeVar *name, const CknnProjection *projection)
{
	cknn_projection_store(name, projection);
	return PointerGetDatum(projection);
}

PG_FUNCTION_INFO_V1(cknn_create_projection);
Datum
cknn_create_projection(PG_FUNCTION_ARGS)
{
	RangeVar *name = read_name(fcinfo);
	const char *method = cknn_required_text(fcinfo, 4, "method");
	CknnRecipe recipe = {0};

	recipe.input_dims = DatumGetInt32(cknn_required(fcinfo, 1, "input_dims"));
	recipe.output_dims = DatumGetInt32(cknn_required(fcinfo, 2, "output_dims"));
	recipe.seed = DatumGetInt64(cknn_required(fcinfo, 3, "seed"));
	recipe.density = PG_ARGISNULL(5) ? CKNN_DEFAULT_DENSITY : PG_GETARG_FLOAT8(5);
	if (!cknn_method_parse(method, &recipe.method))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown projection method \"%s\"", method),
			errhint(
				"The valid choices are gaussian and sparse.  For PCA, use cknn_learn_projection()."));
	if (recipe.method == CKNN_METHOD_GAUSSIAN && !PG_ARGISNULL(5))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a gaussian projection has no density"));
	return store(name, cknn_projection_make(recipe));
}

PG_FUNCTION_INFO_V1(cknn_learn_projection);
Datum
cknn_learn_projection(PG_FUNCTION_ARGS)
{
	RangeVar *name = read_name(fcinfo);
	Oid source = DatumGetObjectId(cknn_required(fcinfo, 1, "source"));
	const char *features = cknn_required_text(fcinfo, 2, "features");
	int output_dims = DatumGetInt32(cknn_required(fcinfo, 3, "output_dims"));
	int64 seed = DatumGetInt64(cknn_required(fcinfo, 4, "seed"));
	CknnModel *model = palloc0(sizeof(CknnModel));

	cknn_source_set(model, source);
	model->id = cknn_source_natural_id(source);
	model->features =
		cknn_features_plain(cknn_parse_columns(source, features, "features"));
	model->transform.input_dims = cknn_profile_input_dims(model);
	return store(name, cknn_fit_projection(model, output_dims, seed));
}

PG_FUNCTION_INFO_V1(cknn_import_projection);
Datum
cknn_import_projection(PG_FUNCTION_ARGS)
{
	RangeVar *name = read_name(fcinfo);
	ArrayType *matrix = DatumGetArrayTypeP(cknn_required(fcinfo, 1, "matrix"));
	const double *entry = (const double *) ARR_DATA_PTR(matrix);
	CknnProjection *projection;

	if (ARR_NDIM(matrix) != 2 || array_contains_nulls(matrix))
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("matrix must be a two-dimensional array with no NULL"),
			errhint(
				"Give it a row for each output dimension, and a column for each feature."));
	projection = cknn_projection_make((CknnRecipe){.method = CKNN_METHOD_MATRIX,
												   .input_dims = ARR_DIMS(matrix)[1],
												   .output_dims = ARR_DIMS(matrix)[0]});
	for (int row = 0; row < ARR_DIMS(matrix)[0]; row++)
		for (int column = 0; column < ARR_DIMS(matrix)[1]; column++, entry++)
		{
			if (!isfinite((float) *entry))
				ereport(
					ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("matrix element [%d][%d] is not a finite value of type real",
						   row + 1, column + 1));
			projection->entries[(Size) column * ARR_DIMS(matrix)[0] + row] =
				(float) *entry;
		}
	return store(name, projection);
}

static void
describe(Oid relid, CknnResultRow *row)
{
	const CknnProjection *projection = cknn_projection_load(relid);
	const CknnRecipe *recipe = &projection->recipe;
	bool has_recipe = cknn_projection_has_recipe(projection);

	cknn_put_string(row, cknn_method_name(recipe->method));
	cknn_put(row, Int32GetDatum(recipe->input_dims));
	cknn_put(row, Int32GetDatum(recipe->output_dims));
	cknn_put_nullable(row, Int64GetDatum(recipe->seed), !has_recipe);
	cknn_put_nullable(row, Float8GetDatum(recipe->density),
					  recipe->method != CKNN_METHOD_SPARSE);
	cknn_put_string(row, has_recipe ? cknn_projection_print(projection) : NULL);
}

PG_FUNCTION_INFO_V1(cknn_describe_projection);
Datum
cknn_describe_projection(PG_FUNCTION_ARGS)
{
	cknn_return_description(fcinfo, describe);
	return (Datum) 0;
}
