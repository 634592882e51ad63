/*
 * value.h
 *		Values that a query brings, of any type: finding them by name in a row or a JSON
 *		object, and converting them to a column's type.
 */
#ifndef CKNN_VALUE_H
#define CKNN_VALUE_H

#include "utils/jsonb.h"

/* A JSON string has type unknown, and is a C string.  JSON's null is NULL. */
typedef struct CknnValue
{
	Oid type; /* a base type */
	Datum datum;
	bool isnull;
} CknnValue;

typedef struct CknnRecord CknnRecord;

/* NULL unless the value is a row, a JSON object, or the text of such an object */
extern CknnRecord *cknn_record_open(CknnValue value);

/* Whether a string is a JSON object, or starts like one and has the key */
extern bool cknn_string_is_object(CknnValue value, const char *key);

/* Returns false if there is no field of that name. */
extern bool cknn_record_find(CknnRecord *record, const char *name, CknnValue *field);

/* The number of fields of an anonymous ROW(...), or 0 for anything else */
extern int cknn_record_anonymous_length(const CknnRecord *record);
extern CknnValue cknn_record_field(const CknnRecord *record, int position);

/*
 * Makes JSON ready to be converted to a type.  json becomes jsonb.  If the type is
 * jsonb, a string gets its quotes back; otherwise JSON's null becomes NULL.
 */
extern CknnValue cknn_value_normalize(CknnValue value, Oid type);

/*
 * Converts through text, because a cast would round 1.6 to the integer 2.  The value
 * must not be NULL.
 */
extern Datum cknn_value_convert(CknnValue value, Oid type);

/* A string's contents, or anything else as JSON: an array then reads as a list. */
extern char *cknn_json_text(JsonbValue *value);

/* NULL unless the JSON is an object with that key */
extern JsonbValue *cknn_json_member(JsonbContainer *json, const char *key);

#endif
