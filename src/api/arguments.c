/*
 * arguments.c
 *		Reading the options of one call.
 */
#include "postgres.h"

#include "api/arguments.h"
#include "model/options.h"

static int
find_name(const char *key, const char *const *names, int count)
{
	StringInfoData choices;

	for (int i = 0; i < count; i++)
		if (pg_strcasecmp(key, names[i]) == 0)
			return i;
	initStringInfo(&choices);
	for (int i = 0; i < count; i++)
		appendStringInfo(&choices, "%s%s", i == 0 ? "" : ", ", names[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown option \"%s\"", key),
			count > 0 ? errhint("The valid choices are %s.", choices.data)
					  : errhint("This function has no options in this version."));
}

void
cknn_read_call_options(FunctionCallInfo fcinfo, int argno, const char *const *names,
					   int count, const char **texts)
{
	JsonbIterator *members;
	JsonbValue key;
	JsonbValue value;

	for (int i = 0; i < count; i++)
		texts[i] = NULL;
	if (PG_ARGISNULL(argno))
		return;
	members = JsonbIteratorInit(&PG_GETARG_JSONB_P(argno)->root);
	if (JsonbIteratorNext(&members, &key, true) != WJB_BEGIN_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"));
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		int position = find_name(cknn_json_text(&key), names, count);

		JsonbIteratorNext(&members, &value, true);
		texts[position] = value.type == jbvNull ? NULL : cknn_json_text(&value);
	}
}

Datum
cknn_parse_call_option(const char *name, const char *text, PGFunction input)
{
	ErrorContextCallback callback = {error_context_stack, cknn_option_error_callback,
									 unconstify(char *, name)};
	Datum value;

	error_context_stack = &callback;
	value = DirectFunctionCall1(input, CStringGetDatum(text));
	error_context_stack = callback.previous;
	return value;
}
