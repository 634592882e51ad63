/*
 * json.h
 *		The JSON in a model's settings, and in its fit's statistics.
 */
#ifndef CKNN_JSON_H
#define CKNN_JSON_H

#include "utils/jsonb.h"

#include "model/model.h"

typedef struct CknnModelJson
{
	CknnModel *model;
	Jsonb *json;
} CknnModelJson;

/* json.c: reading members */

extern bool cknn_json_has(const CknnModelJson *settings, const char *key);

/* These raise the first one's error if the key is missing, or has another type. */
extern void cknn_json_reject(const CknnModelJson *settings, const char *key)
	__attribute__((noreturn));
extern JsonbValue *cknn_json_require(const CknnModelJson *settings, const char *key,
									 enum jbvType type);
extern char *cknn_json_string(const CknnModelJson *settings, const char *key);
extern Datum cknn_json_number(const CknnModelJson *settings, const char *key,
							  PGFunction cast);
extern CknnDoubles cknn_json_numbers(const CknnModelJson *settings, const char *key);

/* The key "format", which must be from the least to the current one */
extern int cknn_json_format(const CknnModelJson *settings, int least);

/* Appends a member, after a comma, unless there are no numbers. */
extern void cknn_json_print_numbers(StringInfo out, const char *key,
									CknnDoubles numbers);

/* statistics.c: the section of a fit with its labels, class sizes and calibration */

/* The section as JSON.  salt may be NULL. */
extern char *cknn_statistics_print(const CknnModel *model, const pg_uuid_t *salt);

/* Reads that, into a model that has its options. */
extern void cknn_statistics_parse(CknnModel *model, const char *json);

/* Reads just the keys that the settings of formats 1 and 2 have too. */
extern void cknn_statistics_read(const CknnModelJson *settings);

/* If the labels are an enum's, all that it has: the fit gives positions among them. */
extern ArrayType *cknn_statistics_enum_labels(const CknnModel *model);

#endif
