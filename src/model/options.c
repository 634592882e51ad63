/*
 * options.c
 *		Reading options from JSON.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "model/options.h"

static Datum
projection_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(cknn_projection_resolve(PG_GETARG_CSTRING(0)));
}

static const struct
{
	const char *name;
	PGFunction input;
} known[CKNN_NOPTIONS] = {
	[CKNN_OPTION_K] = {"k", int4in},
	[CKNN_OPTION_PROJECTION] = {"projection", projection_in},
	[CKNN_OPTION_DIMS] = {"dims", int4in},
	[CKNN_OPTION_SEED] = {"seed", int8in},
	[CKNN_OPTION_METHOD] = {"method", textin},
	[CKNN_OPTION_METRIC] = {"metric", textin},
	[CKNN_OPTION_WEIGHTS] = {"weights", textin},
	[CKNN_OPTION_CLASS_WEIGHTS] = {"class_weights", textin},
	[CKNN_OPTION_SCALE] = {"scale", textin},
	[CKNN_OPTION_CANDIDATES] = {"candidates", int4in},
	[CKNN_OPTION_MAX_DISTANCE] = {"max_distance", float8in},
	[CKNN_OPTION_FILTER] = {"filter", textin},
	[CKNN_OPTION_ID] = {"id", NULL},
	[CKNN_OPTION_SCOPE_BY] = {"scope_by", NULL},
};

const char *
cknn_option_text(const CknnOptions *options, CknnOption option, const char *otherwise)
{
	if (!cknn_option_is_set(options, option))
		return otherwise;
	return TextDatumGetCString(DirectFunctionCall2(btrim, options->values[option].value,
												   CStringGetTextDatum(" \t\r\n")));
}

static CknnOption
find_option(const char *name)
{
	StringInfoData choices;

	initStringInfo(&choices);
	for (CknnOption option = 0; option < CKNN_NOPTIONS; option++)
	{
		bool is_match = pg_strcasecmp(name, known[option].name) == 0;

		if (is_match && known[option].input != NULL)
			return option;
		if (is_match)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is fixed when a model is created", name),
					errhint("Create another model."));
		if (known[option].input != NULL)
			appendStringInfo(&choices, "%s%s", option == 0 ? "" : ", ",
							 known[option].name);
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown option \"%s\"", name),
			errhint("The valid choices are %s.", choices.data));
}

/* A string's contents, or anything else as JSON: an array then reads as a list. */
static char *
as_text(JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, -1);
}

static void
option_error_callback(void *name)
{
	errcontext("option %s", (char *) name);
}

static void
read_option(CknnOptions *options, char *name, JsonbValue *value)
{
	ErrorContextCallback callback = {error_context_stack, option_error_callback, name};
	CknnOption option = find_option(name);

	options->is_given[option] = true;
	options->values[option].isnull = value->type == jbvNull;
	error_context_stack = &callback;
	if (value->type != jbvNull)
		options->values[option].value =
			DirectFunctionCall1(known[option].input, CStringGetDatum(as_text(value)));
	error_context_stack = callback.previous;
}

CknnOptions
cknn_options_from_json(Jsonb *settings)
{
	JsonbIterator *members = JsonbIteratorInit(&settings->root);
	CknnOptions options = {0};
	JsonbValue key;
	JsonbValue value;

	if (JsonbIteratorNext(&members, &key, true) != WJB_BEGIN_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("settings must be a JSON object"),
				errhint("Write options by name, as in '{\"k\": 9}'."));
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		JsonbIteratorNext(&members, &value, true);
		read_option(&options, as_text(&key), &value);
	}
	return options;
}
