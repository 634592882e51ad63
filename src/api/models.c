/*
 * models.c
 *		The functions that create, change and describe models.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/call.h"
#include "fit/calibrate.h"
#include "fit/feature_selection.h"
#include "fit/train.h"
#include "fit/trial.h"
#include "pg/catalog.h"

static void
apply_options(CknnEdit *edit, void *options)
{
	ListCell *cell;

	cknn_edit_configure(edit, options);
	foreach(cell, edit->model->left_out)
	{
		const CknnLeftOut *left_out = lfirst(cell);

		ereport(NOTICE, errmsg("column \"%s\" is not a feature: %s",
							   left_out->column->name, left_out->reason));
	}

	cknn_learn(edit->model, edit->redo);
}

/* cknn_create_model() and cknn_train() start with the same arguments. */
static CknnOptions
read_arguments(FunctionCallInfo fcinfo, CknnOptions options)
{
	static const char *const required[] = {"name", "task", "source", "features",
										   "target"};

	cknn_require_read_write(fcinfo);
	for (int i = 0; i < (int) lengthof(required); i++)
		cknn_required(fcinfo, i, required[i]);
	cknn_options_read_arguments(&options, fcinfo);
	return options;
}

PG_FUNCTION_INFO_V1(cknn_create_model);
Datum
cknn_create_model(PG_FUNCTION_ARGS)
{
	CknnOptions options = read_arguments(fcinfo, cknn_options_defaults());

	PG_RETURN_OID(cknn_edit_create(text_to_cstring(PG_GETARG_TEXT_PP(0)),
								   PG_GETARG_OID(2), "DROP VIEW", apply_options,
								   &options));
}

static void
return_fact(const char *fact, const char *value, void *result)
{
	CknnResultRow row = {0};

	cknn_put_string(&row, fact);
	cknn_put_string(&row, value);
	cknn_return_row(result, &row);
}

PG_FUNCTION_INFO_V1(cknn_train);
Datum
cknn_train(PG_FUNCTION_ARGS)
{
	CknnOptions arguments = read_arguments(fcinfo, (CknnOptions){0});

	InitMaterializedSRF(fcinfo, 0);
	cknn_training_run(text_to_cstring(PG_GETARG_TEXT_PP(0)), &arguments,
					  PG_ARGISNULL(5) ? NULL : PG_GETARG_JSONB_P(5), return_fact,
					  fcinfo->resultinfo);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(cknn_alter_model);
Datum
cknn_alter_model(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(cknn_required(fcinfo, 0, "model"));
	CknnOptions options =
		cknn_options_from_json(DatumGetJsonbP(cknn_required(fcinfo, 1, "settings")));

	cknn_require_read_write(fcinfo);
	cknn_edit_alter(relid, apply_options, &options);
	PG_RETURN_OID(relid);
}

static CknnModel *
calibrate(CknnModel *model, void *rows)
{
	cknn_model_calibrate(model, *(CknnQueries *) rows, ERROR);
	return model;
}

PG_FUNCTION_INFO_V1(cknn_calibrate);
Datum
cknn_calibrate(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(cknn_required(fcinfo, 0, "model"));
	static const char *const names[] = {"query_filter", "query_features", "sample",
										"seed"};
	const char *texts[lengthof(names)];
	CknnQueries rows = {cknn_optional_relation(fcinfo, 1),
						.sample = CKNN_CALIBRATION_ROWS};

	cknn_read_call_options(fcinfo, 2, names, lengthof(names), texts);
	rows.filter = texts[0];
	rows.features = texts[1];
	if (texts[2] != NULL)
		rows.sample = DatumGetInt32(cknn_parse_call_option(names[2], texts[2], int4in));
	if (texts[3] != NULL)
		rows.seed = DatumGetInt64(cknn_parse_call_option(names[3], texts[3], int8in));
	if (rows.sample < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sample must be at least 1, not %d", rows.sample));

	cknn_require_read_write(fcinfo);
	cknn_model_revise(relid, calibrate, &rows);
	PG_RETURN_OID(relid);
}

PG_FUNCTION_INFO_V1(cknn_materialize);
Datum
cknn_materialize(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(cknn_required(fcinfo, 0, "model"));
	const char *column = cknn_optional_text(fcinfo, 1);

	cknn_require_read_write(fcinfo);
	if (column != NULL)
		column = cknn_parse_name(column, "column_name");
	PG_RETURN_TEXT_P(cstring_to_text(cknn_model_materialize(relid, column)));
}

static void
put_option(CknnResultRow *row, const CknnModel *model, const char *name)
{
	cknn_put_string(row, cknn_option_text(model, name));
}

/* The columns of cknn_describe_model(), which are the first of cknn_models */
static const CknnModel *
put_description(Oid relid, CknnResultRow *row)
{
	const CknnModel *model;
	const CknnProjection *projection;

	cknn_model_lock(relid);
	model = cknn_view_read(relid);

	put_option(row, model, "task");
	cknn_put(row, ObjectIdGetDatum(model->source));
	put_option(row, model, "features");
	put_option(row, model, "target");
	put_option(row, model, "id");
	put_option(row, model, "scope_by");
	put_option(row, model, "filter");
	cknn_put(row, Int32GetDatum(model->k));
	cknn_put_nullable(row, Int32GetDatum(model->transform.input_dims),
					  model->transform.input_dims == 0);
	projection = model->transform.projection;
	cknn_put_nullable(row, Int32GetDatum(cknn_transform_output_dims(&model->transform)),
					  projection == NULL);
	cknn_put_nullable(row, Int64GetDatum(model->recipe.seed),
					  model->recipe.output_dims == 0);
	cknn_put_string(row, cknn_model_method_name(model));
	cknn_put_pointer(row, projection);
	put_option(row, model, "metric");
	put_option(row, model, "weights");
	put_option(row, model, "class_weights");
	put_option(row, model, "scale");
	cknn_put_nullable(row, Int32GetDatum(model->candidates), model->candidates == 0);
	cknn_put_nullable(row, Float8GetDatum(model->max_distance),
					  isinf(model->max_distance));
	cknn_put(row, BoolGetDatum(model->stored != NULL));
	cknn_put_string(row, model->stored != NULL ? model->stored->name : NULL);
	cknn_put_string(row, cknn_model_index_sql(model));
	return model;
}

static void
describe(Oid relid, CknnResultRow *row)
{
	put_description(relid, row);
}

static void
list(Oid relid, CknnResultRow *row)
{
	const CknnModel *model = put_description(relid, row);

	cknn_put(row,
			 DirectFunctionCall1(jsonb_in, CStringGetDatum(cknn_options_print(model))));
	cknn_put(row, BoolGetDatum(model->calibration != NULL));
	cknn_put_null(row);
}

PG_FUNCTION_INFO_V1(cknn_describe_model);
Datum
cknn_describe_model(PG_FUNCTION_ARGS)
{
	cknn_require_update();
	cknn_return_description(fcinfo, describe);
	return (Datum) 0;
}

/* A broken model has only its last column, the problem. */
PG_FUNCTION_INFO_V1(cknn_list_model);
Datum
cknn_list_model(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const ErrorData *error;
	CknnResultRow row = {0};

	cknn_require_update();
	error = cknn_return_description(fcinfo, list);

	if (error == NULL || !cknn_view_is_meant_as_model(PG_GETARG_OID(0)))
		return (Datum) 0;
	while (row.ncolumns < result->setDesc->natts - 1)
		cknn_put_null(&row);
	cknn_put_string(&row, error->detail == NULL
							  ? error->message
							  : psprintf("%s: %s", error->message, error->detail));
	cknn_return_row(result, &row);
	return (Datum) 0;
}
