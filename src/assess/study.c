/*
 * study.c
 *		A sample of a model's rows, and variants of the model to predict them with.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "assess/study.h"
#include "model/options.h"
#include "model/rows.h"

static bool
receive_counts(TupleTableSlot *slot, void *arg)
{
	CknnStudy *study = arg;

	study->nrows = DatumGetInt64(slot->tts_values[0]);
	study->nscopes = Max(DatumGetInt64(slot->tts_values[1]), 1);
	study->nclasses = DatumGetInt64(slot->tts_values[2]);
	return true;
}

/* With no column, the count is 0. */
static const char *
count_distinct_sql(const CknnColumn *column)
{
	return psprintf("pg_catalog.count(%s)",
					column == NULL ? "NULL"
								   : psprintf("DISTINCT %s", cknn_column_sql(column)));
}

CknnStudy
cknn_study_begin(const CknnModel *model, int sample, int64 seed)
{
	CknnStudy study = {model, {.with_targets = true, .seed = seed}};
	CknnStatement statement;

	if (sample < 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sample must be at least 2, not %d", sample));
	cknn_rows_begin(&statement, model);
	cknn_rows_select(
		&statement, model,
		psprintf("pg_catalog.count(*), %s, %s", count_distinct_sql(model->scope),
				 count_distinct_sql(
					 model->task == CKNN_TASK_CLASSIFICATION ? model->target : NULL)));
	cknn_statement_run(&statement, receive_counts, &study);
	if (study.nrows < 2)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("model \"%s\" has fewer than 2 training rows", model->name),
				errdetail("Each sampled row is predicted from the others."));
	study.sample.sample = (int) Min(sample, study.nrows);

	/* A model that was created on an empty table may not know its length. */
	if (model->transform.input_dims == 0)
		study.model = cknn_study_variant(&study, "{}")->model;
	return study;
}

CknnPredictor *
cknn_study_variant(const CknnStudy *study, const char *settings)
{
	const CknnModel *model = study->model;
	CknnModel *variant = memcpy(palloc(sizeof(CknnModel)), model, sizeof(CknnModel));
	CknnOptions options = cknn_options_from_json(
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(settings))));

	cknn_model_configure(variant, &options);
	if (variant->transform.projection != model->transform.projection)
		variant->stored = NULL;
	return cknn_predictor_make(variant);
}
