/*
 * feature.h
 *		A feature column, and how its values become numbers.
 *
 * A column is read as it is, or as a category, or with its gaps filled.  The last two
 * are SQL functions around the column, so a model's view records them, and a
 * generated column or an index computes the same bits.
 */
#ifndef CKNN_FEATURE_H
#define CKNN_FEATURE_H

#include "nodes/primnodes.h"
#include "utils/jsonb.h"

#include "pg/catalog.h"
#include "pg/value.h"
#include "transform/category.h"
#include "type/reader.h"

typedef struct CknnFill
{
	CknnDoubles means; /* none if the column is not filled */
	bool fills_null;   /* if not, only NULL elements of a vector are filled */
} CknnFill;

typedef struct CknnFeature
{
	CknnColumn column; /* first, so that a list of these is also one of columns */

	CknnCategories *categories; /* NULL unless it is a category */
	CknnFill fill;

	const char *value_sql; /* if not NULL, stands for the column in a statement */

} CknnFeature;

/* Lists of CknnFeature, from a list of CknnColumn or of CknnFeature */
extern List *cknn_features_plain(const List *columns);
extern List *cknn_features_copy(const List *features);

static inline bool
cknn_feature_is_encoded(const CknnFeature *feature)
{
	return feature->categories != NULL || feature->fill.means.ndims > 0;
}

extern bool cknn_features_are_encoded(const List *features);

/* Whether a row with NULL here still has features */
static inline bool
cknn_feature_is_optional(const CknnFeature *feature)
{
	return feature->categories != NULL ? feature->categories->counts_null
									   : feature->fill.fills_null;
}

/* Whether a query's value of this type must be converted to the column's type */
extern bool cknn_feature_converts(const CknnFeature *feature, Oid type);

/*
 * How many numbers the feature gives in every row, or 0 if neither its type nor its
 * encoding fixes that
 */
extern int cknn_feature_width(const CknnFeature *feature);

/* Reads a query's value.  Returns no dimensions if that leaves the query NULL. */
extern CknnDoubles cknn_feature_read(const CknnFeature *feature, CknnValue value);

extern bool cknn_feature_equal(const CknnFeature *a, const CknnFeature *b);

/* Returns no dimensions if the value is NULL or blank, and is not filled. */
extern CknnDoubles cknn_fill_read(const CknnFill *fill, CknnReader *reader,
								  NullableDatum value);

/* Reads a JSON array of numbers, such as stored means. */
extern CknnDoubles cknn_doubles_in_json(JsonbValue *array);

/* Appends numbers to a buffer of doubles. */
extern void cknn_gather(StringInfo doubles, CknnDoubles more);

static inline CknnDoubles
cknn_gathered(const StringInfoData *doubles)
{
	return (CknnDoubles){doubles->len / (int) sizeof(double), (double *) doubles->data};
}

#endif
