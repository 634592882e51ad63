/*
 * named.c
 *		A query's features, which may come by name in a row or a JSON object.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "pg/names.h"
#include "transform/feature.h"
#include "transform/named.h"

static void
feature_error_callback(void *name)
{
	errcontext("feature \"%s\"", (char *) name);
}

static CknnDoubles
read_feature(const CknnFeature *feature, CknnValue value)
{
	ErrorContextCallback callback = {error_context_stack, feature_error_callback,
									 feature->column.name};
	int width = cknn_feature_width(feature);
	CknnDoubles numbers;

	error_context_stack = &callback;
	numbers = cknn_feature_read(feature, value);
	cknn_check_doubles(numbers, false);
	error_context_stack = callback.previous;
	if (numbers.ndims != 0 && width != 0 && numbers.ndims != width)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("feature \"%s\" has %d dimensions, but the model expects %d",
					   feature->column.name, numbers.ndims, width));
	return numbers;
}

/*
 * An anonymous ROW(...) is read in order.  Returns no dimensions if a feature is
 * NULL.
 */
static CknnDoubles
read_record(CknnRecord *record, const List *features)
{
	int nanonymous = cknn_record_anonymous_length(record);
	bool has_null = false;
	StringInfoData doubles;
	CknnValue value;
	ListCell *cell;

	if (cknn_record_find(record, ((CknnColumn *) linitial(features))->name, &value))
		nanonymous = 0;
	if (nanonymous != 0 && nanonymous != list_length(features))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("query has %d fields, but the model has %d feature columns",
					   nanonymous, list_length(features)),
				errdetail("The model's features are %s.", cknn_columns_sql(features)));
	initStringInfo(&doubles);
	foreach(cell, features)
	{
		const CknnFeature *feature = lfirst(cell);
		CknnDoubles numbers;

		if (nanonymous != 0)
			value = cknn_record_field(record, foreach_current_index(cell));
		else if (!cknn_record_find(record, feature->column.name, &value))
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("query has no feature \"%s\"", feature->column.name),
				errdetail("The model's features are %s.", cknn_columns_sql(features)));
		numbers = read_feature(feature, value);
		has_null |= numbers.ndims == 0;
		if (numbers.ndims != 0)
			cknn_gather(&doubles, numbers);
	}
	return has_null ? (CknnDoubles){0} : cknn_gathered(&doubles);
}

CknnVector *
cknn_named_transform(const CknnTransform *transform, const List *features,
					 CknnNamedInput *input, Datum datum, int *ndims)
{
	CknnValue value = {input->type, datum};
	const CknnFeature *sole = list_length(features) == 1 ? linitial(features) : NULL;
	CknnDoubles numbers;

	*ndims = 0;
	input->record = cknn_record_open(value);
	if (input->record != NULL)
		numbers = read_record(input->record, features);
	else if (sole != NULL &&
			 (cknn_feature_is_encoded(sole) || cknn_feature_converts(sole, value.type)))
		numbers = read_feature(sole, value);
	else
	{
		int position = 0;
		ListCell *cell;

		foreach(cell, features)
			if (((CknnFeature *) lfirst(cell))->categories != NULL)
				ereport(
					ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a vector cannot give feature \"%s\", which is a category",
						   ((CknnColumn *) lfirst(cell))->name),
					errhint("Pass a row, ROW(...) or a JSON object with the fields %s.",
							cknn_columns_sql(features)));
		if (input->reader == NULL)
			input->reader = cknn_reader_create(input->type, input->context);
		if (cknn_is_blank(input->reader, datum))
			return NULL;
		if (!cknn_features_are_encoded(features))
			return cknn_transform_apply(transform, input->reader, datum, ndims);

		/* A vector stands for all the columns at once, so their means fill its gaps. */
		numbers = cknn_read_with_gaps(input->reader, datum);
		foreach(cell, features)
		{
			CknnDoubles means = ((CknnFeature *) lfirst(cell))->fill.means;

			for (int i = 0; i < means.ndims && position < numbers.ndims;
				 i++, position++)
				if (cknn_is_gap(numbers.values[position]))
					numbers.values[position] = means.values[i];
		}
	}
	*ndims = numbers.ndims;
	return numbers.ndims == 0 ? NULL : cknn_transform_doubles(transform, numbers);
}

CknnVector *
cknn_named_transform_null(const CknnTransform *transform, const List *features,
						  Oid type)
{
	CknnDoubles numbers;

	if (list_length(features) != 1 || !cknn_feature_is_optional(linitial(features)) ||
		type == JSONOID || type == JSONBOID || type_is_rowtype(type))
		return NULL;
	numbers = read_feature(linitial(features), (CknnValue){type, .isnull = true});
	return numbers.ndims == 0 ? NULL : cknn_transform_doubles(transform, numbers);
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
	CknnDoubles numbers;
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
		CknnFeature *feature = palloc0(sizeof(CknnFeature));

		feature->column =
			(CknnColumn){TextDatumGetCString(names[i]), .type = cknn_vector_type(),
						 .typmod = DatumGetInt32(widths[i])};
		features = lappend(features, feature);
	}
	numbers = record != NULL && features != NIL
				  ? read_record(record, features)
				  : cknn_fill_read(&(CknnFill){0}, cknn_argument_reader(fcinfo, 0),
								   fcinfo->args[0]);
	if (numbers.ndims == 0)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(numbers));
}
