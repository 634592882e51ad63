/*
 * fit_columns.c
 *		Learning what each feature column holds: numbers or words, how many, and their
 *		means.
 *
 * These read the rows that have a target and pass the filter, whatever their other
 * features.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "features/blame.h"
#include "model/fit.h"
#include "model/rows.h"
#include "model/source.h"

#define MAX_QUOTED_NBYTES 40

typedef struct Column
{
	const CknnFeature *feature;
	CknnReader *reader;

	char *example[CKNN_TEXT_WORDS + 1]; /* of each kind of text */

	CknnDoubles means;
	int64 *counts;
} Column;

typedef struct ColumnScan ColumnScan;
struct ColumnScan
{
	/* Is given each value that is not NULL or blank. */
	void (*receive)(ColumnScan *scan, Column *column, Datum value);
	int nwanted; /* columns that need more values */

	MemoryContext context;
	int ncolumns;
	Column *columns;
	TupleTableSlot *slot; /* the columns, and then the id as text */
	CknnBlame blame;
};

static char *
describe_row(void *arg)
{
	const ColumnScan *scan = arg;

	return scan->slot->tts_isnull[scan->ncolumns]
			   ? "NULL"
			   : TextDatumGetCString(scan->slot->tts_values[scan->ncolumns]);
}

static void
receive_values(void *arg)
{
	ColumnScan *scan = arg;

	for (int i = 0; i < scan->ncolumns; i++)
	{
		Column *column = &scan->columns[i];

		scan->blame.column = column->feature->column.name;
		if (!scan->slot->tts_isnull[i] &&
			!cknn_is_blank(column->reader, scan->slot->tts_values[i]))
			scan->receive(scan, column, scan->slot->tts_values[i]);
	}
}

static bool
receive_row(TupleTableSlot *slot, void *arg)
{
	ColumnScan *scan = arg;

	scan->slot = slot;
	cknn_blame_run(&scan->blame, receive_values);
	return scan->nwanted > 0;
}

static Column *
scan_columns(const CknnModel *model, const List *features,
			 void (*receive)(ColumnScan *scan, Column *column, Datum value))
{
	int count = list_length(features);
	ColumnScan scan = {receive,
					   count,
					   CurrentMemoryContext,
					   count,
					   palloc0(sizeof(Column) * count),
					   .blame = {describe_row, &scan}};
	CknnStatement statement;

	for (int i = 0; i < count; i++)
	{
		scan.columns[i].feature = list_nth(features, i);
		scan.columns[i].reader =
			cknn_reader_create(scan.columns[i].feature->column.type, scan.context);
	}
	if (count == 0 || !cknn_source_is_readable(model))
		return scan.columns;
	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select_labelled(&statement, model,
							  psprintf("%s, (%s)::pg_catalog.text",
									   cknn_columns_sql(features),
									   cknn_rows_id_sql(model)));
	cknn_statement_run(&statement, receive_row, &scan);
	return scan.columns;
}

static void
note_text(ColumnScan *scan, Column *column, Datum value)
{
	char *string = TextDatumGetCString(value);
	char **example = &column->example[cknn_text_kind(string)];

	if (*example != NULL)
		return;
	string[pg_mbcliplen(string, (int) strlen(string), MAX_QUOTED_NBYTES)] = '\0';
	*example = MemoryContextStrdup(scan->context, string);
	if (column->example[CKNN_TEXT_NUMBERS] != NULL &&
		column->example[CKNN_TEXT_WORDS] != NULL && !column->feature->held_words)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"column \"%s\" holds both numbers, such as \"%s\", and other text, such as \"%s\"",
				column->feature->column.name, column->example[CKNN_TEXT_NUMBERS],
				column->example[CKNN_TEXT_WORDS]),
			errhint(
				"If these are categories, name the column in the option categorical, which cknn_alter_model() takes together with features. If they are numbers, make the other values NULL or blank."));
}

List *
cknn_fit_wordy_columns(const CknnModel *model, const List *features)
{
	const Column *columns = scan_columns(model, features, note_text);
	List *wordy = NIL;

	for (int i = 0; i < list_length(features); i++)
		if (columns[i].example[CKNN_TEXT_WORDS] != NULL ||
			(columns[i].feature->held_words &&
			 columns[i].example[CKNN_TEXT_NUMBERS] == NULL))
			wordy = lappend(wordy, list_nth(features, i));
	return wordy;
}

/* The first value gives the width. */
static CknnDoubles
read_numbers(ColumnScan *scan, Column *column, Datum value)
{
	CknnDoubles numbers = cknn_read_with_gaps(column->reader, value);

	if (column->counts == NULL)
	{
		column->means = (CknnDoubles){
			numbers.ndims,
			MemoryContextAllocZero(scan->context, sizeof(double) * numbers.ndims)};
		column->counts =
			MemoryContextAllocZero(scan->context, sizeof(int64) * numbers.ndims);
	}
	return numbers;
}

static void
note_width(ColumnScan *scan, Column *column, Datum value)
{
	if (column->counts != NULL)
		return;
	read_numbers(scan, column, value);
	scan->nwanted--;
}

int *
cknn_fit_widths(const CknnModel *model)
{
	int *widths = palloc(sizeof(int) * list_length(model->features));
	List *unknown = NIL;
	const Column *column;
	ListCell *cell;

	foreach(cell, model->features)
		if (cknn_feature_width(lfirst(cell)) == 0)
			unknown = lappend(unknown, lfirst(cell));
	column = scan_columns(model, unknown, note_width);
	foreach(cell, model->features)
	{
		int width = cknn_feature_width(lfirst(cell));

		widths[foreach_current_index(cell)] =
			width != 0 ? width : column++->means.ndims;
	}
	return widths;
}

/* A running mean, unlike a sum, leaves a constant column's mean exactly its value. */
static void
add_to_means(ColumnScan *scan, Column *column, Datum value)
{
	CknnDoubles numbers = read_numbers(scan, column, value);
	double *means = column->means.values;

	if (numbers.ndims != column->means.ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("value has %d dimensions, but earlier rows have %d",
					   numbers.ndims, column->means.ndims));
	for (int i = 0; i < numbers.ndims; i++)
	{
		double count;

		if (cknn_is_gap(numbers.values[i]))
			continue;
		if (!isfinite(numbers.values[i]))
			cknn_reject_element(i + 1, numbers.values[i]);
		count = (double) ++column->counts[i];
		means[i] += numbers.values[i] / count - means[i] / count;
	}
}

void
cknn_fit_means(const CknnModel *model, const List *features)
{
	const Column *columns = scan_columns(model, features, add_to_means);

	for (int i = 0; i < list_length(features); i++)
	{
		CknnFeature *feature = list_nth(features, i);

		if (columns[i].means.ndims == 0)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(
					"cannot fit the mean of column \"%s\", since no training row has a value there",
					feature->column.name),
				errhint(
					"Load the rows first, or leave the column out of the features."));
		feature->fill.means = columns[i].means;
	}
}
