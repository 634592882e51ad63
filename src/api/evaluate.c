/*
 * evaluate.c
 *		The functions that tell how good a model is, and how good it could be.
 */
#include "postgres.h"

#include "api/call.h"
#include "evaluate/evaluate.h"
#include "fit/importance.h"
#include "fit/tune.h"

/* The most values that cknn_tune() takes in ks, and in dims */
#define MAX_GRID_VALUES 100

static CknnPredictor *
begin_call(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
	return cknn_predictor_open(cknn_required_model(fcinfo));
}

/* An evaluation's arguments are model, test, k, query_filter and query_features. */
static CknnQueries
read_test(FunctionCallInfo fcinfo)
{
	return (CknnQueries){.relid = cknn_optional_relation(fcinfo, 1),
						 .filter = cknn_optional_text(fcinfo, 3),
						 .features = cknn_optional_text(fcinfo, 4)};
}

static int
read_k(FunctionCallInfo fcinfo, const CknnModel *model)
{
	int k = cknn_optional_int(fcinfo, 2, model->k);

	cknn_model_check_k(model, k);
	return k;
}

static void
return_metric(const char *metric, const text *label, double value, void *result)
{
	CknnResultRow row = {0};

	cknn_put_string(&row, metric);
	cknn_put_pointer(&row, label);
	cknn_put_number(&row, value);
	cknn_return_row(result, &row);
}

PG_FUNCTION_INFO_V1(cknn_evaluate);
Datum
cknn_evaluate(PG_FUNCTION_ARGS)
{
	CknnPredictor *predictor = begin_call(fcinfo);

	cknn_evaluation_report(predictor, read_test(fcinfo),
						   read_k(fcinfo, predictor->model), return_metric,
						   fcinfo->resultinfo);
	return (Datum) 0;
}

static void
return_count(FunctionCallInfo fcinfo, const text *actual, const text *predicted,
			 int64 count)
{
	CknnResultRow row = {0};

	cknn_put_pointer(&row, actual);
	cknn_put_pointer(&row, predicted);
	cknn_put(&row, Int64GetDatum(count));
	cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &row);
}

static void
return_confusions(FunctionCallInfo fcinfo, CknnField *field, const CknnLabel *label)
{
	text *actual = cknn_field_to_text(field, label->entry.key);
	ListCell *cell;

	foreach(cell, cknn_map_entries(label->confusions))
	{
		const CknnConfusion *confusion = lfirst(cell);

		return_count(fcinfo, actual,
					 cknn_field_to_text(field, confusion->predicted.key),
					 confusion->count);
	}
	if (label->nunpredicted > 0)
		return_count(fcinfo, actual, NULL, label->nunpredicted);
}

PG_FUNCTION_INFO_V1(cknn_confusion);
Datum
cknn_confusion(PG_FUNCTION_ARGS)
{
	CknnPredictor *predictor = begin_call(fcinfo);
	CknnScorer *scorer;
	ListCell *cell;

	if (predictor->model->task != CKNN_TASK_CLASSIFICATION)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("model \"%s\" is a regression model", predictor->model->name),
				errhint("Use cknn_evaluate()."));
	scorer = cknn_evaluation_run(predictor, read_test(fcinfo),
								 read_k(fcinfo, predictor->model),
								 CKNN_DETAIL_LABELS | CKNN_DETAIL_CONFUSIONS);
	foreach(cell, cknn_map_entries(scorer->labels))
		if (((CknnLabel *) lfirst(cell))->support > 0)
			return_confusions(fcinfo, scorer->target, lfirst(cell));
	return (Datum) 0;
}

/* seed is the argument after sample. */
static CknnSample
begin_sample(FunctionCallInfo fcinfo, int sample_argno)
{
	return cknn_sample_begin(
		begin_call(fcinfo)->model,
		DatumGetInt32(cknn_required(fcinfo, sample_argno, "sample")),
		DatumGetInt64(cknn_required(fcinfo, sample_argno + 1, "seed")));
}

static void
return_measure(const char *measure, double value, const char *meaning, void *result)
{
	CknnResultRow row = {0};

	cknn_put_string(&row, measure);
	cknn_put_number(&row, value);
	cknn_put_string(&row, meaning);
	cknn_return_row(result, &row);
}

PG_FUNCTION_INFO_V1(cknn_diagnose);
Datum
cknn_diagnose(PG_FUNCTION_ARGS)
{
	CknnSample sample = begin_sample(fcinfo, 1);

	cknn_diagnosis_run(&sample, return_measure, fcinfo->resultinfo);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(cknn_importance);
Datum
cknn_importance(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	foreach(cell, cknn_importance_measure(begin_call(fcinfo)->model))
	{
		const CknnShare *share = lfirst(cell);
		CknnResultRow row = {0};

		cknn_put_string(&row, share->column->name);
		cknn_put_number(&row, share->share);
		cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &row);
	}
	return (Datum) 0;
}

static List *
read_grid(FunctionCallInfo fcinfo, int argno, const char *name, int largest)
{
	ArrayType *array = PG_GETARG_ARRAYTYPE_P(argno);
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	const int32 *values = (const int32 *) ARR_DATA_PTR(array);
	List *list = NIL;

	if (count > MAX_GRID_VALUES || array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must hold at most %d values, and no NULL", name,
					   MAX_GRID_VALUES));
	for (int i = 0; i < count; i++)
	{
		if (values[i] < 1 || values[i] > largest)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s must be between 1 and %d, not %d", name, largest,
						   values[i]));
		list = lappend_int(list, values[i]);
	}
	return list;
}

PG_FUNCTION_INFO_V1(cknn_tune);
Datum
cknn_tune(PG_FUNCTION_ARGS)
{
	double tolerance = DatumGetFloat8(cknn_required(fcinfo, 3, "tolerance"));
	List *ks = PG_ARGISNULL(1) ? NIL : read_grid(fcinfo, 1, "ks", CKNN_MAX_K);
	List *dims = PG_ARGISNULL(2) ? NIL : read_grid(fcinfo, 2, "dims", CKNN_MAX_DIMS);
	CknnSample sample;
	ListCell *cell;

	if (ks == NIL && !PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("ks must not be empty"));
	if (!(tolerance >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("tolerance must be at least 0, not %g", tolerance));

	sample = begin_sample(fcinfo, 4);
	if (PG_ARGISNULL(1))
		ks = cknn_tuning_default_ks(&sample);
	if (PG_ARGISNULL(2))
		dims = cknn_tuning_default_dims(&sample);
	foreach(cell, cknn_tuning_run(&sample, ks, dims, tolerance))
	{
		const CknnTuningRow *tuned = lfirst(cell);
		CknnResultRow row = {0};

		cknn_put_string(&row, tuned->method);
		cknn_put(&row, Int32GetDatum(tuned->dims));
		cknn_put(&row, Int32GetDatum(tuned->point.k));
		cknn_put_string(&row, tuned->weights);
		cknn_put_number(&row, tuned->point.score.value);
		cknn_put_number(&row, tuned->point.score.std_error);
		cknn_put(&row, Int32GetDatum(sizeof(float) * tuned->dims));
		cknn_put(&row, BoolGetDatum(tuned->is_recommended));
		cknn_put(&row, DirectFunctionCall1(jsonb_in, CStringGetDatum(tuned->settings)));
		cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &row);
	}
	return (Datum) 0;
}
