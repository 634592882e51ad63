/*
 * json.h
 *		Reading the members of JSON that is stored for a model.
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

/* NULL if there is no such key */
extern JsonbValue *cknn_json_find(const CknnModelJson *settings, const char *key);

/* These raise the first one's error if the key is missing, or has another type. */
extern void cknn_json_reject(const CknnModelJson *settings, const char *key)
	__attribute__((noreturn));
extern JsonbValue *cknn_json_require(const CknnModelJson *settings, const char *key,
									 enum jbvType type);
extern Datum cknn_json_number(const CknnModelJson *settings, const char *key,
							  PGFunction cast);
extern CknnDoubles cknn_json_numbers(const CknnModelJson *settings, const char *key);

/* The key "format", which must be from the least to the current one */
extern int cknn_json_format(const CknnModelJson *settings, int least);

/* Appends a member, after a comma. */
extern void cknn_json_print_numbers(StringInfo out, const char *key,
									CknnDoubles numbers);

#endif
