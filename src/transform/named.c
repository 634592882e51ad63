/*
 * named.c
 *		A query's features, which may come by name in a row or a JSON object.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/names.h"
#include "transform/domain.h"
#include "transform/named.h"

/* A query on its way through a pipeline */
typedef struct Reading
{
	const List *features;
	CknnCells cells;
	ErrorContextCallback callback;
} Reading;

static void
feature_error_callback(void *arg)
{
	const Reading *reading = arg;

	if (reading->cells.current >= 0)
		errcontext(
			"feature \"%s\"",
			((CknnColumn *) list_nth(reading->features, reading->cells.current))->name);
}

static void
begin_reading(Reading *reading, const List *features)
{
	*reading = (Reading){features,
						 cknn_cells_make(list_length(features)),
						 {error_context_stack, feature_error_callback, reading}};
	reading->cells.count = 0;
	error_context_stack = &reading->callback;
}

void
cknn_named_set_cell(CknnCell *cell, const CknnFeature *feature, CknnValue value)
{
	if (value.type != feature->base_type)
		value = cknn_feature_convert(feature, value);
	if (value.type != cell->type)
		*cell = (CknnCell){.type = value.type, .width = cknn_feature_width(feature)};
	cell->value = (NullableDatum){value.datum, value.isnull};
}

static void
add_value(Reading *reading, CknnValue value)
{
	CknnCells *cells = &reading->cells;
	const CknnFeature *feature = list_nth(reading->features, cells->count);

	cells->current = cells->count;
	cknn_named_set_cell(&cells->each[cells->count++], feature, value);
	cells->current = -1;
}

/* An anonymous ROW(...) is read in order. */
static void
add_record(Reading *reading, CknnRecord *record)
{
	const List *features = reading->features;
	int nanonymous = cknn_record_anonymous_length(record);
	CknnValue value;
	ListCell *cell;

	if (cknn_record_find(record, ((CknnColumn *) linitial(features))->name, &value))
		nanonymous = 0;
	if (nanonymous != 0 && nanonymous != list_length(features))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_plural("query has %d field, but the model expects %d",
							  "query has %d fields, but the model expects %d",
							  nanonymous, nanonymous, list_length(features)),
				errdetail("The model's features are %s.", cknn_columns_sql(features)));
	foreach(cell, features)
	{
		const CknnFeature *feature = lfirst(cell);

		if (nanonymous != 0)
			value = cknn_record_field(record, foreach_current_index(cell));
		else if (!cknn_record_find(record, feature->column.name, &value))
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("query has no feature \"%s\"", feature->column.name),
				errdetail("The model's features are %s.", cknn_columns_sql(features)),
				list_length(features) == 1 && feature->encoding == CKNN_ENCODING_WORDS
					? errhint("If the query is itself the text, pass it as ROW(...).")
					: 0);
		add_value(reading, value);
	}
}

/* If each column is one number or time, a vector of so many gives one for each. */
static bool
add_elements(Reading *reading, CknnNamedInput *input, Datum datum)
{
	CknnDoubles numbers;
	ListCell *cell;

	foreach(cell, reading->features)
		if (!cknn_feature_has_domain(lfirst(cell)) ||
			cknn_feature_is_symbolic(lfirst(cell)))
			return false;
	if (input->reader == NULL)
		input->reader = cknn_reader_create(input->type, input->context);
	if (cknn_is_blank(input->reader, datum))
		return false;
	numbers = cknn_features_are_encoded(reading->features)
				  ? cknn_read_with_gaps(input->reader, datum)
				  : cknn_read_doubles(input->reader, datum);
	if (numbers.ndims != list_length(reading->features))
		return false;
	for (int i = 0; i < numbers.ndims; i++)
		add_value(reading, (CknnValue){FLOAT8OID, Float8GetDatum(numbers.values[i])});
	return true;
}

/* A vector stands for all the columns at once, so their means fill its gaps. */
static CknnCell
read_whole(const List *features, CknnNamedInput *input, Datum datum)
{
	CknnDoubles numbers;
	int position = 0;
	ListCell *cell;

	foreach(cell, features)
		if (cknn_feature_is_symbolic(lfirst(cell)))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a vector cannot give feature \"%s\", which is %s%s",
					   ((CknnColumn *) lfirst(cell))->name,
					   cknn_feature_kind(lfirst(cell)) == CKNN_KIND_CATEGORY ? "a "
																			 : "",
					   cknn_kind_names[cknn_feature_kind(lfirst(cell))]),
				errhint(
					"Pass a row, ROW(...) or a JSON object with the fields %s. JSON has its keys in double quotes.",
					cknn_columns_sql(features)));
	if (input->reader == NULL)
		input->reader = cknn_reader_create(input->type, input->context);
	if (!cknn_features_are_encoded(features) || cknn_is_blank(input->reader, datum))
		return (CknnCell){{datum}, input->type, .reader = input->reader};

	numbers = cknn_read_with_gaps(input->reader, datum);
	foreach(cell, features)
	{
		CknnDoubles means = ((CknnFeature *) lfirst(cell))->fill.means;

		for (int i = 0; i < means.ndims && position < numbers.ndims; i++, position++)
			if (!isfinite(numbers.values[position]))
				numbers.values[position] = means.values[i];
	}
	return (CknnCell){{PointerGetDatum(cknn_doubles_to_array(numbers))},
					  FLOAT8ARRAYOID};
}

/*
 * A log line that only starts like a JSON object is text.  A whole object is not, since
 * a misspelled key must not get an answer.
 */
static bool
is_bare_text(const CknnFeature *sole, CknnValue value)
{
	return sole != NULL && sole->encoding == CKNN_ENCODING_WORDS &&
		   (value.type == UNKNOWNOID || cknn_type_is_text(value.type)) &&
		   !cknn_string_is_object(value, sole->column.name);
}

CknnVector *
cknn_named_transform(const CknnTransform *transform, const List *features,
					 CknnNamedInput *input, NullableDatum query, int *ndims)
{
	CknnValue value = {input->type, query.value, query.isnull};
	CknnPipeline pipeline = {unconstify(List *, features), *transform};
	const CknnFeature *sole = list_length(features) == 1 ? linitial(features) : NULL;
	CknnFeature whole = {0};
	CknnVector *vector;
	Reading reading;

	*ndims = input->cells.count = 0;
	if (query.isnull &&
		(sole == NULL || !cknn_feature_is_optional(sole) || value.type == JSONOID ||
		 value.type == JSONBOID || type_is_rowtype(value.type)))
		return NULL;

	begin_reading(&reading, features);
	input->record =
		query.isnull || is_bare_text(sole, value) ? NULL : cknn_record_open(value);
	if (input->record != NULL)
		add_record(&reading, input->record);
	else if (sole != NULL &&
			 (cknn_feature_is_encoded(sole) || cknn_feature_converts(sole, value.type)))
		add_value(&reading, value);
	else if (!add_elements(&reading, input, query.value))
	{
		error_context_stack = reading.callback.previous;
		reading.cells.each[reading.cells.count++] =
			read_whole(features, input, query.value);
		pipeline.features = list_make1(&whole);
	}
	vector = cknn_pipeline_apply(&pipeline, &reading.cells);
	error_context_stack = reading.callback.previous;
	*ndims = reading.cells.ndims;
	if (pipeline.features == features)
		input->cells = reading.cells;
	return vector;
}

CknnNamedInput *
cknn_named_input(Oid type, MemoryContext context)
{
	CknnNamedInput *input = MemoryContextAlloc(context, sizeof(CknnNamedInput));

	*input = (CknnNamedInput){getBaseType(type), context};
	return input;
}

/* A value that is neither a row nor an object is taken as the features themselves. */
PG_FUNCTION_INFO_V1(cknn_named_features);
Datum
cknn_named_features(PG_FUNCTION_ARGS)
{
	CknnRecord *record = cknn_record_open(
		(CknnValue){getBaseType(cknn_argument_type(fcinfo, 0)), PG_GETARG_DATUM(0)});
	List *features = NIL;
	CknnDoubles numbers = {0};
	Datum *names;
	Datum *widths;
	int count;
	int nwidths;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT,
					  &names, NULL, &count);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), INT4OID, sizeof(int32), true,
					  TYPALIGN_INT, &widths, NULL, &nwidths);
	cknn_check_ndims(count);
	cknn_check_same_ndims(count, nwidths);
	for (int i = 0; i < count; i++)
	{
		CknnColumn column = {TextDatumGetCString(names[i]), .type = cknn_vector_type(),
							 .typmod = DatumGetInt32(widths[i])};

		features = lappend(features, cknn_feature_make(&column));
	}
	if (record != NULL && features != NIL)
	{
		Reading reading;

		begin_reading(&reading, features);
		add_record(&reading, record);
		numbers = cknn_pipeline_encode(&(CknnPipeline){features}, &reading.cells);
		error_context_stack = reading.callback.previous;
	}
	else if (!cknn_argument_is_blank(fcinfo, 0))
		numbers =
			cknn_read_doubles(cknn_argument_reader(fcinfo, 0), PG_GETARG_DATUM(0));
	return cknn_return_doubles(fcinfo, numbers);
}
