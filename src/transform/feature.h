/*
 * feature.h
 *		A feature column, and the encoding that turns its values into numbers.
 *
 * Each kind of encoding is one entry of a table.  It is also an SQL function around the
 * column, with the same bits, so that a generated column can hold the result.
 */
#ifndef CKNN_FEATURE_H
#define CKNN_FEATURE_H

#include "nodes/primnodes.h"
#include "utils/jsonb.h"

#include "pg/catalog.h"
#include "pg/value.h"
#include "transform/category.h"
#include "type/reader.h"

/* Packed transforms hold these numbers. */
typedef enum CknnEncodingId
{
	CKNN_ENCODING_NONE,
	CKNN_ENCODING_FILL,
	CKNN_ENCODING_CATEGORY,
	CKNN_NENCODINGS,
} CknnEncodingId;

typedef struct CknnFill
{
	CknnDoubles means; /* none if the column is not filled */
	bool fills_null;   /* if not, only NULL elements of a vector are filled */
} CknnFill;

typedef struct CknnFeature
{
	CknnColumn column; /* first, so that a list of these is also one of columns */

	CknnEncodingId encoding;
	CknnCategories *categories; /* NULL unless it is a category */
	CknnFill fill;

	const char *value_sql; /* if not NULL, stands for the column in a statement */

} CknnFeature;

typedef struct CknnEncoding
{
	bool reads_numbers; /* if not, encode is given no reader */

	/* Returns no dimensions if the value leaves its row without features. */
	CknnDoubles (*encode)(const CknnFeature *feature, CknnReader *reader,
						  NullableDatum value);

	/* The rest are NULL for a column that is read as it is. */
	int (*width)(const CknnFeature *feature);
	char *(*spell)(const CknnFeature *feature, const char *value_sql);
	void (*pack)(const CknnFeature *feature, StringInfo out);
	void (*unpack)(CknnFeature *feature, StringInfo in); /* given its column's type */
} CknnEncoding;

extern const CknnEncoding cknn_encodings[CKNN_NENCODINGS];

static inline const char *
cknn_bool_sql(bool value)
{
	return value ? "true" : "false";
}

/* A typed constant, which follows the renaming of an enum's labels as text would not */
extern char *cknn_array_sql(ArrayType *array);

/* Lists of CknnFeature, from a list of CknnColumn or of CknnFeature */
extern List *cknn_features_plain(const List *columns);
extern List *cknn_features_copy(const List *features);

static inline bool
cknn_feature_is_encoded(const CknnFeature *feature)
{
	return feature->encoding != CKNN_ENCODING_NONE;
}

extern bool cknn_features_are_encoded(const List *features);

/*
 * An enum's labels can be renamed, which only a typed constant follows.  They are in
 * the catalogs anyway.  So an enum is encoded in SQL, outside any packed transform.
 */
extern bool cknn_feature_is_enum(const CknnFeature *feature);

/* Whether any has another encoding, which is an inner one */
extern bool cknn_features_have_inner(const List *features);

/* The same features with only those outer encodings, and the two kinds joined again */
extern List *cknn_features_outer(const List *features);
extern List *cknn_features_join(const List *outer, const List *inner);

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

/* A query's value, in a type that the feature's encoding takes */
extern CknnValue cknn_feature_convert(const CknnFeature *feature, CknnValue value);

/* Whether they are the same columns, encoded alike */
extern bool cknn_features_equal(const List *a, const List *b);

/* Reads a JSON array of numbers, such as stored means. */
extern CknnDoubles cknn_doubles_in_json(JsonbValue *array);

/* Appends numbers to a buffer of doubles. */
extern void cknn_gather(StringInfo doubles, CknnDoubles more);

static inline CknnDoubles
cknn_gathered(const StringInfoData *doubles)
{
	return (CknnDoubles){doubles->len / (int) sizeof(double), (double *) doubles->data};
}

/* SQL for the numbers of one feature, and for several, separated by commas */
extern const char *cknn_feature_sql(const CknnFeature *feature);
extern char *cknn_features_list_sql(const List *features);

#endif
