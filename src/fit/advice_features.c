/*
 * advice_features.c
 *		Noticing that a feature gives the target away, or is not read as it was meant.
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

#define MAX_ROWS 1000
#define MAX_NUMBERS 2000000

/* With fewer rows, a feature can equal the target by chance. */
#define MIN_ROWS_OF_COPY 20

/*
 * Rounding to float4 matters if it moves a value by this share of its feature's
 * range.
 */
#define ROUNDING_SHARE 0.001

/* One number as a spreadsheet shows it, such as 48,9 or 1.234,5 or 30 900 */
#define FORMATTED_NUMBER "^\\s*[-+]?(\\d+|\\d{1,3}([,. ]\\d{3})+)([,.]\\d+)?\\s*$"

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

static void
inspect_text(Feature *feature, Datum value, int ndims, MemoryContext context)
{
	char *string = TextDatumGetCString(value);

	if (!RE_compile_and_execute(cstring_to_text(FORMATTED_NUMBER), string,
								(int) strlen(string), REG_ADVANCED, C_COLLATION_OID, 0,
								NULL))
		feature->has_other_text = true;
	else if (ndims > 1 && feature->split_number == NULL)
		feature->split_number = MemoryContextStrdup(context, string);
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

static bool
is_copy(const Inspection *inspection, const Feature *feature, Datum value, Datum target)
{
	Oid type = getBaseType(feature->column->type);

	return type == getBaseType(inspection->model->target->type) &&
		   datum_image_eq(value, target, get_typbyval(type), get_typlen(type));
}

/* The slot holds each feature column, and then the target. */
static bool
inspect_row(TupleTableSlot *slot, void *arg)
{
	Inspection *inspection = arg;
	Oid type = getBaseType(inspection->model->target->type);
	double target =
		type == BOOLOID || cknn_type_is_numeric(type)
			? cknn_number_to_double(type, slot->tts_values[inspection->nfeatures])
			: NAN;

	for (int i = 0; i < inspection->nfeatures; i++)
	{
		Feature *feature = &inspection->features[i];
		CknnDoubles numbers;

		if (feature->reader == NULL)
			feature->ncopies += !slot->tts_isnull[i] &&
								is_copy(inspection, feature, slot->tts_values[i],
										slot->tts_values[inspection->nfeatures]);
		if (feature->reader == NULL || slot->tts_isnull[i] ||
			cknn_is_blank(feature->reader, slot->tts_values[i]))
			continue;
		numbers = cknn_read_with_gaps(feature->reader, slot->tts_values[i]);

		if (feature->reader->kind == CKNN_INPUT_TEXT && !feature->has_other_text)
			inspect_text(feature, slot->tts_values[i], numbers.ndims,
						 inspection->context);
		inspect_numbers(feature, numbers, target, inspection->context);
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

		if (((const CknnFeature *) feature->column)->categories == NULL)
			feature->reader =
				cknn_reader_create(feature->column->type, inspection->context);
	}
	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", cknn_columns_sql(model->features),
							  cknn_column_sql(model->target)));
	appendStringInfo(&statement.sql, " LIMIT %d", MAX_ROWS);
	statement.required = bms_make_singleton(inspection->nfeatures);
	cknn_statement_run(&statement, inspect_row, inspection);
}

static bool
holds_target(const Inspection *inspection, const Feature *feature)
{
	for (int i = 0; inspection->nrows >= MIN_ROWS_OF_COPY && i < feature->nelements;
		 i++)
		if (feature->elements[i].is_target &&
			feature->elements[i].least < feature->elements[i].most)
			return true;
	return inspection->nrows >= MIN_ROWS_OF_COPY &&
		   feature->ncopies == inspection->nrows;
}

static void
warn_of_target(const Inspection *inspection, const Feature *feature)
{
	const CknnColumn *target = inspection->model->target;
	bool is_target = feature->column->attnum == target->attnum;

	if (is_target || holds_target(inspection, feature))
		ereport(WARNING,
				is_target ? errmsg("target \"%s\" is also a feature", target->name)
						  : errmsg("feature \"%s\" holds a copy of target \"%s\"",
								   feature->column->name, target->name),
				errdetail("The model will seem better than it is."),
				errhint("Leave it out of the features."));
}

/*
 * Whether float4 is too coarse for the feature.  It never is under a standard scale,
 * which subtracts the mean in float8 first.
 */
static bool
is_rounded_away(const CknnModel *model, const Feature *feature)
{
	for (int i = 0; !model->is_standardized && i < feature->nelements; i++)
	{
		const Element *element = &feature->elements[i];
		double range = element->most - element->least;

		if (range > 0 && isfinite(element->rounding) &&
			(element->rounding > ROUNDING_SHARE * range ||
			 (element->rounding >= 1 && (feature->reader->number_type == INT4OID ||
										 feature->reader->number_type == INT8OID))))
			return true;
	}
	return false;
}

static void
warn_of_reading(const CknnModel *model, const Feature *feature)
{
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
	else if (is_rounded_away(model, feature))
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
	{
		warn_of_target(&inspection, &inspection.features[i]);
		warn_of_reading(model, &inspection.features[i]);
	}
}
