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
#include "pgtime.h"
#include "utils/jsonb.h"

#include "learn/examples.h"
#include "transform/category.h"
#include "transform/folding.h"
#include "transform/kind.h"
#include "type/reader.h"

/* Packed transforms hold these numbers. */
typedef enum CknnEncodingId
{
	CKNN_ENCODING_NONE,
	CKNN_ENCODING_FILL,
	CKNN_ENCODING_CATEGORY,
	CKNN_ENCODING_VALUES,
	CKNN_ENCODING_WORDS,
	CKNN_ENCODING_AMOUNT,
	CKNN_ENCODING_TIME,
	CKNN_NENCODINGS,
} CknnEncodingId;

typedef struct CknnFill
{
	CknnDoubles means; /* none if the column is not filled */
	bool fills_null;   /* if not, only NULL elements of a vector are filled */
} CknnFill;

typedef struct CknnClock
{
	pg_tz *zone;	 /* NULL if a time gives only its days, and no parts */
	double last_day; /* later times count as this one */
} CknnClock;

/* Hashes of a value, or of its words */
typedef struct CknnKeys
{
	int count;
	uint64 *each;
} CknnKeys;

typedef struct CknnFeature
{
	CknnColumn column; /* first, so that a list of these is also one of columns */
	Oid base_type;

	/* Each encoding has some of these, and leaves the others 0. */
	CknnEncodingId encoding;
	CknnFill fill;
	CknnCategories *categories;
	const struct CknnValues *values;
	double height; /* what a value's own dimension holds */
	const struct CknnWords *words;
	CknnClock clock;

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
	char *(*spell)(const CknnFeature *feature, const char *value_sql); /* may be NULL */
	void (*pack)(const CknnFeature *feature, StringInfo out);
	void (*unpack)(CknnFeature *feature, StringInfo in); /* given its column's type */

	/* For those that do not read numbers.  An enum has no entries. */
	CknnKeys (*list_keys)(const CknnFeature *feature, Datum value);
	CknnSparse (*list_entries)(const CknnFeature *feature, Datum value);
} CknnEncoding;

extern const CknnEncoding *const cknn_encodings[CKNN_NENCODINGS];
extern const CknnEncoding cknn_amount_encoding;
extern const CknnEncoding cknn_time_encoding;

/*
 * An encoding with no spelling of its own is a call of cknn_encode(), whose constant
 * the second reads.
 */
extern char *cknn_encoding_sql(const CknnFeature *feature, const char *value_sql);
extern void cknn_encoding_read(CknnFeature *feature, bytea *bytes);

/* Its number, and then what it packs */
extern void cknn_encoding_pack(const CknnFeature *feature, StringInfo out);
extern void cknn_encoding_unpack(CknnFeature *feature, StringInfo in);

/* The features of a gap, if it has any */
static inline CknnDoubles
cknn_fill_null(const CknnFill *fill)
{
	Size nbytes = sizeof(double) * fill->means.ndims;

	if (!fill->fills_null)
		return (CknnDoubles){0};
	return (CknnDoubles){fill->means.ndims,
						 memcpy(palloc(nbytes), fill->means.values, nbytes)};
}

static inline const char *
cknn_bool_sql(bool value)
{
	return value ? "true" : "false";
}

/* A typed constant, which follows the renaming of an enum's labels as text would not */
extern char *cknn_array_sql(ArrayType *array);

/* One that reads the column as it is */
extern CknnFeature *cknn_feature_make(const CknnColumn *column);

/* Lists of CknnFeature, from a list of CknnColumn or of CknnFeature */
extern List *cknn_features_plain(const List *columns);
extern List *cknn_features_copy(const List *features);

static inline bool
cknn_feature_is_encoded(const CknnFeature *feature)
{
	return feature->encoding != CKNN_ENCODING_NONE;
}

extern bool cknn_features_are_encoded(const List *features);

/* Whether it is a category, text or tags */
static inline bool
cknn_feature_is_symbolic(const CknnFeature *feature)
{
	return !cknn_encodings[feature->encoding]->reads_numbers;
}

extern CknnKind cknn_feature_kind(const CknnFeature *feature);

/* How many are text or tags */
extern int cknn_features_count_words(const List *features);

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
