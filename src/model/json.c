/*
 * json.c
 *		Reading the members of JSON that is stored for a model.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/numeric.h"

#include "model/json.h"

bool
cknn_json_has(const CknnModelJson *settings, const char *key)
{
	return cknn_json_member(&settings->json->root, key) != NULL;
}

void
cknn_json_reject(const CknnModelJson *settings, const char *key)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a model", settings->model->name),
			errdetail("Its setting \"%s\" is missing or has the wrong type.", key));
}

JsonbValue *
cknn_json_require(const CknnModelJson *settings, const char *key, enum jbvType type)
{
	JsonbValue *value = cknn_json_member(&settings->json->root, key);

	if (value == NULL || value->type != type)
		cknn_json_reject(settings, key);
	return value;
}

char *
cknn_json_string(const CknnModelJson *settings, const char *key)
{
	return cknn_json_text(cknn_json_require(settings, key, jbvString));
}

Datum
cknn_json_number(const CknnModelJson *settings, const char *key, PGFunction cast)
{
	return DirectFunctionCall1(
		cast,
		NumericGetDatum(cknn_json_require(settings, key, jbvNumeric)->val.numeric));
}

CknnDoubles
cknn_json_numbers(const CknnModelJson *settings, const char *key)
{
	return cknn_doubles_in_json(cknn_json_require(settings, key, jbvBinary));
}

void
cknn_json_print_numbers(StringInfo out, const char *key, CknnDoubles numbers)
{
	if (numbers.ndims > 0)
		appendStringInfo(out, ", \"%s\": %s", key, cknn_doubles_print(numbers, "[]"));
}

int
cknn_json_format(const CknnModelJson *settings, int least)
{
	int format = DatumGetInt32(cknn_json_number(settings, "format", numeric_int4));

	if (format < least || format > CKNN_MODEL_FORMAT)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("model \"%s\" has unknown format %d", settings->model->name, format),
			errhint("A later version of cknn may have created it."));
	return format;
}
