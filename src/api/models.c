/*
 * models.c
 *		The functions that create, change and drop models.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "api/call.h"
#include "fit/calibrate.h"
#include "fit/configure.h"
#include "fit/feature_selection.h"
#include "fit/train.h"
#include "fit/trial.h"

static void
apply_options(CknnEdit *edit, void *options)
{
	ListCell *cell;

	if (edit->old != NULL && cknn_fit_is_untrained(&edit->old->fit))
		cknn_fit_reject_lost(edit->old);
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
								   PG_GETARG_OID(2), "cknn_drop_model()", apply_options,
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
	Oid relid = cknn_required_model(fcinfo);
	Jsonb *settings = DatumGetJsonbP(cknn_required(fcinfo, 1, "settings"));
	bool refits = cknn_options_take_flag(&settings, "refit", true);
	CknnOptions options = cknn_options_from_json(settings);

	cknn_require_read_write(fcinfo);
	if (!refits &&
		(JB_ROOT_COUNT(settings) > 1 || !cknn_options_give_value(&options, "source")))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"refit can be false only together with source, and no other option"));
	cknn_edit_alter(relid, refits ? apply_options : cknn_edit_move, &options);
	PG_RETURN_OID(relid);
}

static CknnModel *
calibrate(const CknnModel *old, void *rows)
{
	CknnModel *model = cknn_model_copy(old);

	if (old->fit.is_unread)
		cknn_fit_reject_lost(old);
	cknn_model_calibrate(model, *(CknnQueries *) rows, ERROR);
	return model;
}

PG_FUNCTION_INFO_V1(cknn_calibrate);
Datum
cknn_calibrate(PG_FUNCTION_ARGS)
{
	Oid relid = cknn_required_model(fcinfo);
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

/* Its forms have column_name, or public, or both. */
PG_FUNCTION_INFO_V1(cknn_materialize);
Datum
cknn_materialize(PG_FUNCTION_ARGS)
{
	Oid relid = cknn_required_model(fcinfo);
	int last = PG_NARGS() - 1;
	bool has_public = cknn_argument_type(fcinfo, last) == BOOLOID;
	const char *column =
		last > (has_public ? 1 : 0) ? cknn_optional_text(fcinfo, 1) : NULL;

	cknn_require_read_write(fcinfo);
	if (column != NULL)
		column = cknn_parse_name(column, "column_name");
	PG_RETURN_TEXT_P(cstring_to_text(cknn_model_materialize(
		relid, column,
		has_public && DatumGetBool(cknn_required(fcinfo, last, "public")))));
}

PG_FUNCTION_INFO_V1(cknn_drop_model);
Datum
cknn_drop_model(PG_FUNCTION_ARGS)
{
	Oid relid = cknn_required_model(fcinfo);

	cknn_require_read_write(fcinfo);
	cknn_model_drop(relid);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(cknn_swap_models);
Datum
cknn_swap_models(PG_FUNCTION_ARGS)
{
	Oid a = DatumGetObjectId(cknn_required(fcinfo, 0, "a"));
	Oid b = DatumGetObjectId(cknn_required(fcinfo, 1, "b"));

	cknn_require_read_write(fcinfo);
	cknn_models_swap(a, b);
	PG_RETURN_VOID();
}
