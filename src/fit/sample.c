/*
 * sample.c
 *		A sample of a model's rows, and variants of the model to predict them with.
 */
#include "postgres.h"

#include "fit/sample.h"
#include "model/options.h"
#include "model/rows.h"
#include "pg/grouping.h"

typedef struct Counts
{
	int64 nrows;
	int64 nvalues; /* distinct, and not NULL */
} Counts;

static bool
count_value(TupleTableSlot *slot, void *arg)
{
	Counts *counts = arg;

	counts->nvalues += !slot->tts_isnull[0];
	counts->nrows += DatumGetInt64(slot->tts_values[1]);
	return true;
}

/* The column may be NULL. */
static Counts
count_values(const CknnModel *model, const CknnColumn *column)
{
	CknnStatement statement;
	Counts counts = {0};

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 column != NULL ? cknn_column_sql(column) : "true");
	if (column == NULL)
		return (Counts){cknn_statement_count(&statement)};
	cknn_statement_count_each(&statement);
	cknn_statement_run(&statement, count_value, &counts);
	return counts;
}

CknnSample
cknn_sample_begin(const CknnModel *model, int max_rows, int64 seed)
{
	CknnSample sample = {model, {.with_targets = true, .seed = seed}};
	Counts labels;

	if (max_rows < 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sample must be at least 2, not %d", max_rows));
	labels = count_values(model, model->task == CKNN_TASK_CLASSIFICATION ? model->target
																		 : NULL);
	sample.nrows = labels.nrows;
	sample.nclasses = labels.nvalues;
	sample.nscopes =
		model->scope != NULL ? count_values(model, model->scope).nvalues : 0;
	sample.nscopes = Max(sample.nscopes, 1);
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
