/*
 * fit_columns.c
 *		Learning what each feature column holds: numbers or words, how many, and their
 *		means.
 *
 * These read the rows that have a target and pass the filter, whatever their other
 * features.
 */
#include "postgres.h"

#include "fit/fit.h"
#include "fit/summary.h"
#include "model/rows.h"
#include "model/source.h"
#include "transform/error_context.h"

typedef struct FirstValue
{
	const CknnFeature *feature;
	TupleTableSlot *slot; /* the value, and the id as text */
	int width;
} FirstValue;

/* Returns a CknnSummary for each feature. */
static List *
make_summaries(const List *features, CknnSummaryKind kind)
{
	List *summaries = NIL;
	ListCell *cell;

	foreach(cell, features)
	{
		const CknnColumn *column = lfirst(cell);
		CknnSummary *summary = palloc(sizeof(CknnSummary));

		*summary = (CknnSummary){kind, cknn_column_sql(column), column->name,
								 .allows_gaps = true};
		cknn_summary_reset(summary);
		summaries = lappend(summaries, summary);
	}
	return summaries;
}

static bool
is_wordy(const CknnFeature *feature, const CknnTexts *texts)
{
	bool has_numbers = cknn_texts_have(texts, CKNN_TEXT_NUMBERS);
	bool has_words = cknn_texts_have(texts, CKNN_TEXT_WORDS);

	if (has_numbers && has_words && !feature->had_words)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"column \"%s\" holds both numbers, such as \"%s\", and other text, such as \"%s\"",
				feature->column.name, texts->of[CKNN_TEXT_NUMBERS],
				texts->of[CKNN_TEXT_WORDS]),
			errhint(
				"If these are categories, name the column in the option categorical, which cknn_alter_model() takes together with features. If they are numbers, make the other values NULL or blank."));
	return has_words || (feature->had_words && !has_numbers);
}

List *
cknn_fit_wordy_columns(const CknnModel *model, const List *features)
{
	List *summaries = make_summaries(features, CKNN_SUMMARY_TEXTS);
	List *wordy = NIL;

	if (cknn_source_is_readable(model))
		cknn_summarize(cknn_rows_labelled(model), summaries);
	for (int i = 0; i < list_length(features); i++)
		if (is_wordy(list_nth(features, i),
					 ((CknnSummary *) list_nth(summaries, i))->data))
			wordy = lappend(wordy, list_nth(features, i));
	return wordy;
}

static char *
describe_row(void *arg)
{
	return cknn_rows_id_text(((FirstValue *) arg)->slot, 1);
}

static void
read_width(void *arg)
{
	FirstValue *first = arg;

	first->width = cknn_read_with_gaps(cknn_reader_create(first->feature->column.type,
														  CurrentMemoryContext),
									   first->slot->tts_values[0])
					   .ndims;
}

static bool
receive_first(TupleTableSlot *slot, void *arg)
{
	FirstValue *first = arg;

	first->slot = slot;
	cknn_with_error_context(
		&(CknnErrorContext){describe_row, first, first->feature->column.name},
		read_width);
	return false;
}

/* If neither its type nor its encoding gives the width, the first value does. */
static int
fit_width(const CknnModel *model, const CknnFeature *feature)
{
	FirstValue first = {feature, .width = cknn_feature_width(feature)};
	CknnStatement statement;

	if (first.width != 0 || !cknn_source_is_readable(model))
		return first.width;
	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(&statement, cknn_rows_labelled(model),
					 psprintf("%s, %s", cknn_column_sql(&feature->column),
							  cknn_rows_id_text_sql(model)));
	appendStringInfo(&statement.sql, " AND %s LIMIT 1",
					 cknn_feature_condition_sql(feature, false));
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive_first, &first);
	return first.width;
}

int *
cknn_fit_widths(const CknnModel *model)
{
	int *widths = palloc(sizeof(int) * list_length(model->features));

	for (int i = 0; i < list_length(model->features); i++)
		widths[i] = fit_width(model, list_nth(model->features, i));
	return widths;
}

static CknnDoubles
means_of(const CknnSummary *summary, const CknnFeature *feature)
{
	const CknnSpread *spreads = summary->data;
	CknnDoubles means = {summary->ndims, palloc(sizeof(double) * summary->ndims)};

	/* If the type does not give the width, a row did, so some row has a value. */
	if (means.ndims == 0 || (cknn_feature_width(feature) != 0 && spreads[0].count == 0))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"cannot fit the mean of column \"%s\", since no training row has a value there",
				summary->column),
			errhint("Load the rows first, or leave the column out of the features."));
	for (int i = 0; i < means.ndims; i++)
		means.values[i] = spreads[i].mean;
	return means;
}

void
cknn_fit_means(const CknnModel *model, const List *features)
{
	List *summaries = make_summaries(features, CKNN_SUMMARY_MOMENTS);

	for (int i = 0; i < list_length(features); i++)
		((CknnSummary *) list_nth(summaries, i))->ndims =
			fit_width(model, list_nth(features, i));
	cknn_summarize(cknn_rows_labelled(model), summaries);
	for (int i = 0; i < list_length(features); i++)
	{
		CknnFeature *feature = list_nth(features, i);

		feature->fill.means = means_of(list_nth(summaries, i), feature);
	}
}
