/*
 * sample.c
 *		A sample of a model's rows, and variants of the model to predict them with.
 */
#include "postgres.h"

#include "assess/sample.h"
#include "model/options.h"
#include "model/rows.h"

static bool
receive_counts(TupleTableSlot *slot, void *arg)
{
	CknnSample *sample = arg;

	sample->nrows = DatumGetInt64(slot->tts_values[0]);
	sample->nscopes = Max(DatumGetInt64(slot->tts_values[1]), 1);
	sample->nclasses = DatumGetInt64(slot->tts_values[2]);
	return true;
}

/* SQL that counts the distinct values of a column, or gives 0 if column is NULL */
static const char *
count_distinct_sql(const CknnColumn *column)
{
	return psprintf("pg_catalog.count(%s)",
					column == NULL ? "NULL"
								   : psprintf("DISTINCT %s", cknn_column_sql(column)));
}

CknnSample
cknn_sample_begin(const CknnModel *model, int max_rows, int64 seed)
{
	CknnSample sample = {model, {.with_targets = true, .seed = seed}};
	CknnStatement statement;

	if (max_rows < 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sample must be at least 2, not %d", max_rows));
	cknn_rows_begin(&statement, model);
	cknn_rows_select(
		&statement, model,
		psprintf("pg_catalog.count(*), %s, %s", count_distinct_sql(model->scope),
				 count_distinct_sql(
					 model->task == CKNN_TASK_CLASSIFICATION ? model->target : NULL)));
	cknn_statement_run(&statement, receive_counts, &sample);
	if (sample.nrows < 2)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("model \"%s\" has fewer than 2 training rows", model->name),
				errdetail("Each sampled row is predicted from the others."));
	sample.queries.sample = (int) Min(max_rows, sample.nrows);

	/* A model that was created on an empty table may not know its length. */
	if (model->transform.input_dims == 0)
		sample.model = cknn_sample_variant(&sample, "{}")->model;
	return sample;
}

CknnPredictor *
cknn_sample_variant(const CknnSample *sample, const char *settings)
{
	return cknn_predictor_make(cknn_model_vary(sample->model, settings));
}
