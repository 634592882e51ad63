/*
 * feature.c
 *		A feature column, and how its values become numbers.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "transform/feature.h"

List *
cknn_features_plain(const List *columns)
{
	List *features = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		CknnFeature *feature = palloc0(sizeof(CknnFeature));

		feature->column = *(CknnColumn *) lfirst(cell);
		features = lappend(features, feature);
	}
	return features;
}

List *
cknn_features_copy(const List *features)
{
	List *copies = NIL;
	ListCell *cell;

	foreach(cell, features)
	{
		CknnFeature *copy =
			memcpy(palloc(sizeof(CknnFeature)), lfirst(cell), sizeof(CknnFeature));

		if (copy->categories != NULL)
			copy->categories = memcpy(palloc(sizeof(CknnCategories)), copy->categories,
									  sizeof(CknnCategories));
		copies = lappend(copies, copy);
	}
	return copies;
}

bool
cknn_features_are_encoded(const List *features)
{
	ListCell *cell;

	foreach(cell, features)
		if (cknn_feature_is_encoded(lfirst(cell)))
			return true;
	return false;
}

/* A time in another type means what it would if it were stored in the column. */
bool
cknn_feature_converts(const CknnFeature *feature, Oid type)
{
	Oid own = getBaseType(feature->column.type);

	return feature->categories != NULL ||
		   (cknn_type_is_time(own) && type != own &&
			(type == UNKNOWNOID || type == JSONOID || type == JSONBOID ||
			 cknn_type_is_text(type) || cknn_type_is_time(type)));
}

int
cknn_feature_width(const CknnFeature *feature)
{
	int32 typmod = feature->column.typmod;
	Oid type = getBaseTypeAndTypmod(feature->column.type, &typmod);

	if (feature->categories != NULL)
		return cknn_categories_width(feature->categories);
	if (feature->fill.means.ndims > 0)
		return feature->fill.means.ndims;
	if (cknn_type_is_scalar(type))
		return 1;
	return type == cknn_vector_type() ? Max(typmod, 0) : 0;
}

CknnDoubles
cknn_fill_read(const CknnFill *fill, CknnReader *reader, NullableDatum value)
{
	CknnDoubles means = fill->means;
	CknnDoubles numbers = {0};

	if (value.isnull || cknn_is_blank(reader, value.value))
	{
		if (fill->fills_null)
			numbers = (CknnDoubles){means.ndims,
									memcpy(palloc(sizeof(double) * means.ndims),
										   means.values, sizeof(double) * means.ndims)};
		return numbers;
	}
	if (means.ndims == 0)
		return cknn_read_doubles(reader, value.value);

	numbers = cknn_read_with_gaps(reader, value.value);
	if (numbers.ndims != means.ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("value has %d dimensions, but the model expects %d",
					   numbers.ndims, means.ndims));
	for (int i = 0; i < numbers.ndims; i++)
		if (cknn_is_gap(numbers.values[i]))
			numbers.values[i] = means.values[i];
	return numbers;
}

PG_FUNCTION_INFO_V1(cknn_fill);
Datum
cknn_fill(PG_FUNCTION_ARGS)
{
	CknnDoubles numbers;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		PG_RETURN_NULL();
	numbers = cknn_fill_read(
		&(CknnFill){cknn_doubles_in_array(PG_GETARG_ARRAYTYPE_P(1)), PG_GETARG_BOOL(2)},
		cknn_argument_reader(fcinfo, 0), fcinfo->args[0]);
	if (numbers.ndims == 0)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(numbers));
}

CknnDoubles
cknn_feature_read(const CknnFeature *feature, CknnValue value)
{
	Oid type = getBaseType(feature->column.type);
	CknnReader *reader = NULL;

	if (feature->categories != NULL)
	{
		value = cknn_value_normalize(value, type);
		if (value.isnull && !feature->categories->counts_null)
			return (CknnDoubles){0};
		return cknn_categories_encode(
			feature->categories,
			(NullableDatum){value.isnull ? (Datum) 0 : cknn_value_convert(value, type),
							value.isnull});
	}

	if (cknn_feature_converts(feature, value.type))
		value = cknn_value_normalize(value, type);
	if (!value.isnull)
		reader = cknn_reader_create(value.type, CurrentMemoryContext);
	if (!value.isnull && cknn_feature_converts(feature, value.type) &&
		!cknn_is_blank(reader, value.datum))
		return cknn_feature_read(feature,
								 (CknnValue){type, cknn_value_convert(value, type)});
	return cknn_fill_read(&feature->fill, reader,
						  (NullableDatum){value.datum, value.isnull});
}

bool
cknn_feature_equal(const CknnFeature *a, const CknnFeature *b)
{
	const CknnCategories *left = a->categories;
	const CknnCategories *right = b->categories;
	CknnDoubles means = a->fill.means;

	if (a->column.attnum != b->column.attnum ||
		a->fill.fills_null != b->fill.fills_null ||
		means.ndims != b->fill.means.ndims ||
		(means.ndims > 0 &&
		 memcmp(means.values, b->fill.means.values, sizeof(double) * means.ndims) != 0))
		return false;
	if (left == NULL || right == NULL)
		return left == right;
	return datum_image_eq(PointerGetDatum(left->listed), PointerGetDatum(right->listed),
						  false, -1) &&
		   left->nbuckets == right->nbuckets && left->seed == right->seed &&
		   left->height == right->height && left->counts_null == right->counts_null;
}

CknnDoubles
cknn_doubles_in_json(JsonbValue *array)
{
	return cknn_read_doubles(cknn_reader_create(JSONBOID, CurrentMemoryContext),
							 JsonbPGetDatum(JsonbValueToJsonb(array)));
}

void
cknn_gather(StringInfo doubles, CknnDoubles more)
{
	cknn_check_ndims(cknn_gathered(doubles).ndims + more.ndims);
	appendBinaryStringInfo(doubles, (char *) more.values,
						   (int) sizeof(double) * more.ndims);
}
