/*
 * advice.c
 *		Telling the user where a model's rows will make it mislead.
 *
 * The two kinds of advice read apart.  Counting skipped rows needs many rows but not
 * their features, which may be large; the other needs the features of a few.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "regex/regex.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "fit/advice.h"
#include "model/rows.h"
#include "pg/command.h"
#include "pg/map.h"

#define MAX_COUNTED_ROWS 10000

/* No advice is given on fewer labels than this, which may well all differ. */
#define MIN_LABELS 20
#define MOSTLY_UNIQUE 0.9

#define MAX_INSPECTED_ROWS 1000
#define MAX_NUMBERS 2000000

/* With fewer rows, a feature can equal the target by chance. */
#define MIN_ROWS_OF_COPY 20

/* Rounding to float4 matters if it moves a value by this share of the range. */
#define ROUNDING_SHARE 0.001

/* One number as a spreadsheet shows it, such as 48,9 or 1.234,5 or 30 900 */
#define FORMATTED_NUMBER "^\\s*[-+]?(\\d+|\\d{1,3}([,. ]\\d{3})+)([,.]\\d+)?\\s*$"

typedef struct Census
{
	const CknnModel *model;
	List *columns; /* the target, then the features */
	int *nmissing; /* of each */
	int nrows;
	int nusable;
	CknnFieldMap *labels;
} Census;

/* What one element of a column has held */
typedef struct Element
{
	double least;
	double most;
	double rounding; /* the largest */
	bool is_target;	 /* in every row */
} Element;

typedef struct Feature
{
	const CknnColumn *column;
	CknnReader *reader; /* NULL for a category */
	int ncopies;		/* rows in which a category is the target */
	int nelements;
	Element *elements;
	char *split_number; /* text that is one formatted number, and is read as several */
	bool has_other_text;
} Feature;

typedef struct Inspection
{
	const CknnModel *model;
	MemoryContext context;
	int nfeatures;
	Feature *features;
	int nrows;
	int64 nnumbers;
} Inspection;

/* The slot tells whether each column is usable, and then holds the target. */
static bool
count_row(TupleTableSlot *slot, void *arg)
{
	Census *census = arg;
	int ncolumns = list_length(census->columns);
	bool is_usable = true;

	for (int i = 0; i < ncolumns; i++)
		if (slot->tts_isnull[i] || !DatumGetBool(slot->tts_values[i]))
		{
			census->nmissing[i]++;
			is_usable = false;
		}
	census->nrows++;
	census->nusable += is_usable;
	if (is_usable && !slot->tts_isnull[ncolumns] &&
		census->model->task == CKNN_TASK_CLASSIFICATION)
		cknn_map_enter(census->labels, slot->tts_values[ncolumns]);
	return true;
}

static void
count_rows(void *arg)
{
	Census *census = arg;
	const CknnModel *model = census->model;
	CknnStatement statement;
	StringInfoData columns;
	ListCell *cell;

	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	initStringInfo(&columns);
	appendStringInfoString(&columns,
						   cknn_target_condition_sql(model->task, model->target));
	foreach(cell, model->features)
		appendStringInfo(&columns, ", %s",
						 cknn_feature_condition_sql(lfirst(cell), false));
	appendStringInfo(&columns, ", %s", cknn_column_sql(model->target));
	cknn_statement_select(&statement, columns.data,
						  model->filter != NULL ? CKNN_FILTER_SQL : "true");
	appendStringInfo(&statement.sql, " LIMIT %d", MAX_COUNTED_ROWS);
	cknn_statement_run(&statement, count_row, census);
}

void
cknn_advise_on_rows(const CknnModel *model)
{
	Census census = {model, lcons(model->target, list_copy(model->features))};
	CknnField target;
	int worst = 0; /* the column that is missing most often */
	int nlabels;

	cknn_field_init(&target, model->target);
	census.nmissing = palloc0(sizeof(int) * list_length(census.columns));
	census.labels =
		cknn_map_create(&target, sizeof(CknnMapEntry), CurrentMemoryContext);
	if (cknn_peek(count_rows, &census) != NULL)
		return;

	for (int i = 1; i < list_length(census.columns); i++)
		if (census.nmissing[i] > census.nmissing[worst])
			worst = i;
	if (census.nusable < census.nrows - census.nusable)
		ereport(
			NOTICE,
			census.nrows < MAX_COUNTED_ROWS
				? errmsg(
					  "model \"%s\" uses only %d of %d rows, since the others lack a value",
					  model->name, census.nusable, census.nrows)
				: errmsg(
					  "model \"%s\" uses only %d of the first %d rows, since the others lack a value",
					  model->name, census.nusable, census.nrows),
			errdetail("Column \"%s\" has no usable value in %d of them.",
					  ((CknnColumn *) list_nth(census.columns, worst))->name,
					  census.nmissing[worst]),
			worst == 0
				? errhint(
					  "If those rows are yet to be labelled, nothing is wrong, and the option filter can leave them out.")
				: errhint(
					  "Leave that column out of the features, or set the option missing to mean."));

	nlabels = list_length(cknn_map_entries(census.labels));
	if (nlabels >= MIN_LABELS && nlabels > MOSTLY_UNIQUE * census.nusable)
		ereport(
			NOTICE,
			errmsg("target \"%s\" has %d different labels in %d rows",
				   model->target->name, nlabels, census.nusable),
			errdetail(
				"A class of one row cannot win a vote, or be predicted when that row is left out."),
			cknn_type_is_numeric(target.type)
				? errhint("To predict a quantity, use the task regression.")
				: errhint(
					  "Check that this column holds the classes, or group its values."));
}

static void
inspect_numbers(Feature *feature, CknnDoubles numbers, double target,
				MemoryContext context)
{
	if (feature->elements == NULL)
	{
		feature->nelements = numbers.ndims;
		feature->elements =
			MemoryContextAlloc(context, sizeof(Element) * numbers.ndims);
		for (int i = 0; i < numbers.ndims; i++)
			feature->elements[i] = (Element){INFINITY, -INFINITY, 0, true};
	}
	for (int i = 0; i < Min(numbers.ndims, feature->nelements); i++)
	{
		Element *element = &feature->elements[i];
		double value = numbers.values[i];

		element->least = fmin(element->least, value);
		element->most = fmax(element->most, value);
		element->rounding = fmax(element->rounding, fabs(value - (float) value));
		element->is_target &= (float) value == (float) target;
	}
}

/* The slot holds each feature column, and then the target. */
static bool
inspect_row(TupleTableSlot *slot, void *arg)
{
	Inspection *inspection = arg;
	Oid type = getBaseType(inspection->model->target->type);
	Datum target = slot->tts_values[inspection->nfeatures];
	double target_number = type == BOOLOID || cknn_type_is_numeric(type)
							   ? cknn_number_to_double(type, target)
							   : NAN;

	for (int i = 0; i < inspection->nfeatures; i++)
	{
		Feature *feature = &inspection->features[i];
		Datum value = slot->tts_values[i];
		CknnDoubles numbers;

		if (feature->reader == NULL)
			feature->ncopies +=
				!slot->tts_isnull[i] && getBaseType(feature->column->type) == type &&
				datum_image_eq(value, target, get_typbyval(type), get_typlen(type));
		if (feature->reader == NULL || slot->tts_isnull[i] ||
			cknn_is_blank(feature->reader, value))
			continue;
		numbers = cknn_read_with_gaps(feature->reader, value);

		if (feature->reader->kind == CKNN_INPUT_TEXT && !feature->has_other_text)
		{
			char *string = TextDatumGetCString(value);

			if (!RE_compile_and_execute(cstring_to_text(FORMATTED_NUMBER), string,
										(int) strlen(string), REG_ADVANCED,
										C_COLLATION_OID, 0, NULL))
				feature->has_other_text = true;
			else if (numbers.ndims > 1 && feature->split_number == NULL)
				feature->split_number =
					MemoryContextStrdup(inspection->context, string);
		}
		inspect_numbers(feature, numbers, target_number, inspection->context);
		inspection->nnumbers += numbers.ndims;
	}
	inspection->nrows++;
	return inspection->nnumbers < MAX_NUMBERS;
}

static void
inspect_rows(void *arg)
{
	Inspection *inspection = arg;
	const CknnModel *model = inspection->model;
	CknnStatement statement;

	for (int i = 0; i < inspection->nfeatures; i++)
	{
		Feature *feature = &inspection->features[i];

		if (((const CknnFeature *) feature->column)->encoding <= CKNN_ENCODING_FILL)
			feature->reader =
				cknn_reader_create(feature->column->type, inspection->context);
	}
	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", cknn_columns_sql(model->features),
							  cknn_column_sql(model->target)));
	appendStringInfo(&statement.sql, " LIMIT %d", MAX_INSPECTED_ROWS);
	statement.required = bms_make_singleton(inspection->nfeatures);
	cknn_statement_run(&statement, inspect_row, inspection);
}

static void
warn_of_feature(const CknnModel *model, const Feature *feature, int nrows)
{
	bool is_target = feature->column->attnum == model->target->attnum;
	bool holds_target = feature->ncopies == nrows;
	bool is_rounded_away = false; /* float4 is too coarse for it */

	for (int i = 0; i < feature->nelements; i++)
	{
		const Element *element = &feature->elements[i];
		double range = element->most - element->least;
		Oid type = feature->reader->number_type;

		holds_target |= element->is_target && element->least < element->most;
		is_rounded_away |=
			range > 0 && isfinite(element->rounding) &&
			(element->rounding > ROUNDING_SHARE * range ||
			 (element->rounding >= 1 && (type == INT4OID || type == INT8OID)));
	}

	if (is_target || (holds_target && nrows >= MIN_ROWS_OF_COPY))
		ereport(WARNING,
				is_target
					? errmsg("target \"%s\" is also a feature", model->target->name)
					: errmsg("feature \"%s\" holds a copy of target \"%s\"",
							 feature->column->name, model->target->name),
				errdetail("The model will seem better than it is."),
				errhint("Leave it out of the features."));

	if (feature->split_number != NULL && !feature->has_other_text)
		ereport(
			WARNING,
			errmsg(
				"column \"%s\" is read as a vector, but its values look like single numbers",
				feature->column->name),
			errdetail(
				"A comma or a space separates elements, so \"%s\" is several numbers.",
				feature->split_number),
			errhint(
				"Convert numbers with decimal commas or thousands separators to a numeric type, as to_number() does. Put vectors in brackets."));
	/* A standard scale or a network shifts in float8, before any rounding. */
	else if (is_rounded_away && !model->is_standardized && !model->is_network)
		ereport(
			WARNING,
			errmsg("values of column \"%s\" that differ can be equal as type real",
				   feature->column->name),
			errdetail("Search vectors keep about 7 significant digits."),
			errhint(
				"Set the option scale to standard, or subtract a typical value from the column."));
}

void
cknn_advise_on_features(const CknnModel *model)
{
	Inspection inspection = {model, CurrentMemoryContext, list_length(model->features),
							 palloc0(sizeof(Feature) * list_length(model->features))};

	for (int i = 0; i < inspection.nfeatures; i++)
		inspection.features[i].column = list_nth(model->features, i);

	/* A bad value ends the inspection.  A search will say where it is. */
	cknn_peek(inspect_rows, &inspection);
	for (int i = 0; i < inspection.nfeatures; i++)
		warn_of_feature(model, &inspection.features[i], inspection.nrows);
}
