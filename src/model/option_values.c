/*
 * option_values.c
 *		The values of options, on their way from a call or JSON to a model and back.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "model/options.h"

static int
position_of(const CknnOption *option)
{
	Assert(option != NULL);
	return (int) (option - cknn_option_table);
}

static void
give(CknnOptions *options, const CknnOption *option, NullableDatum value)
{
	options->is_given[position_of(option)] = true;
	options->values[position_of(option)] = value;
}

static Datum
trim(Datum value)
{
	Datum trimmed = DirectFunctionCall2(btrim, value, CStringGetTextDatum(" \t\r\n"));

	return CStringGetDatum(TextDatumGetCString(trimmed));
}

static Datum
parse(const CknnOption *option, const char *text)
{
	switch (option->type)
	{
		case CKNN_OPTION_INT:
			return DirectFunctionCall1(int4in, CStringGetDatum(text));
		case CKNN_OPTION_BIGINT:
			return DirectFunctionCall1(int8in, CStringGetDatum(text));
		case CKNN_OPTION_FLOAT:
			return DirectFunctionCall1(float8in, CStringGetDatum(text));
		case CKNN_OPTION_RELATION:
			return DirectFunctionCall1(regclassin, CStringGetDatum(text));
		case CKNN_OPTION_PROJECTION:
			return PointerGetDatum(cknn_projection_resolve(text));
		case CKNN_OPTION_OBJECT:
			return DirectFunctionCall1(jsonb_in, CStringGetDatum(text));
		case CKNN_OPTION_TEXT:
			break;
	}
	return trim(CStringGetTextDatum(text));
}

CknnOptions
cknn_options_defaults(void)
{
	CknnOptions options = {0};

	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		give(&options, option, (NullableDatum){.isnull = true});
	return options;
}

void
cknn_options_read_arguments(CknnOptions *options, FunctionCallInfo fcinfo)
{
	char **names = cknn_argument_names(fcinfo->flinfo->fn_oid);

	for (int i = 0; i < PG_NARGS(); i++)
	{
		const CknnOption *option = cknn_option_find(names[i]);
		NullableDatum value = fcinfo->args[i];

		if (option == NULL)
			continue;
		if (option->type == CKNN_OPTION_TEXT && !value.isnull)
			value.value = trim(value.value);
		give(options, option, value);
	}
}

/* Each string of a JSON array is one name, as it stands. */
static char *
as_names(JsonbValue *value)
{
	JsonbContainer *array = value->val.binary.data;
	StringInfoData names;

	initStringInfo(&names);
	for (uint32 i = 0; i < JsonContainerSize(array); i++)
	{
		const char *name = cknn_json_text(getIthJsonbValueFromContainer(array, i));

		appendStringInfo(&names, "%s%s", i == 0 ? "" : ", ",
						 name[0] == '"' ? name : quote_identifier(name));
	}
	return names.data;
}

void
cknn_options_read_member(CknnOptions *options, const CknnOption *option,
						 JsonbValue *value)
{
	ErrorContextCallback callback = {error_context_stack, cknn_option_error_callback,
									 unconstify(char *, option->name)};
	bool lists_names =
		option->type == CKNN_OPTION_TEXT && (option->flags & CKNN_OPTION_NAMES) &&
		!(option->flags & CKNN_OPTION_CONDITION) && value->type == jbvBinary &&
		JsonContainerIsArray(value->val.binary.data);
	NullableDatum parsed = {
		.isnull = value->type == jbvNull ||
				  (lists_names && JsonContainerSize(value->val.binary.data) == 0)};

	error_context_stack = &callback;
	if (!parsed.isnull)
		parsed.value =
			parse(option, lists_names ? as_names(value) : cknn_json_text(value));
	error_context_stack = callback.previous;
	give(options, option, parsed);
}

static char *
list_choices(const char *own, int without)
{
	StringInfoData names;

	initStringInfo(&names);
	appendStringInfoString(&names, own);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if (!(option->flags & (CKNN_OPTION_FIXED | without)))
			appendStringInfo(&names, ", %s", option->name);
	return names.data;
}

void
cknn_options_read_object(CknnOptions *options, Jsonb *object, const char *own,
						 int without)
{
	JsonbIterator *members = JsonbIteratorInit(&object->root);
	JsonbValue key;
	JsonbValue value;

	if (JsonbIteratorNext(&members, &key, true) != WJB_BEGIN_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("settings must be a JSON object"),
				errhint("Write options by name, as in '{\"k\": 9}'."));
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		const char *name = cknn_json_text(&key);
		const CknnOption *option = cknn_option_find(name);

		if (option == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unknown option \"%s\"", name),
					errhint("The valid choices are %s.", list_choices(own, without)));
		JsonbIteratorNext(&members, &value, true);
		cknn_options_read_member(options, option, &value);
	}
}

CknnOptions
cknn_options_from_json(Jsonb *settings)
{
	CknnOptions options = {0};

	cknn_options_read_object(&options, settings, "refit", CKNN_OPTION_WITH_SOURCE);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
	{
		if (!options.is_given[position_of(option)])
			continue;
		if (option->flags & CKNN_OPTION_FIXED)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is fixed when a model is created", option->name),
					errhint("Create another model."));
		if ((option->flags & CKNN_OPTION_WITH_SOURCE) &&
			!cknn_options_give(&options, "source"))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is fixed when a model is created", option->name),
					errhint("Create another model, or give it together with source."));
		if ((option->flags & CKNN_OPTION_REQUIRED) &&
			!cknn_options_give_value(&options, option->name))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("%s must not be NULL", option->name));
	}
	return options;
}

void
cknn_options_add(CknnOptions *options, const char *name, const char *text)
{
	const CknnOption *option = cknn_option_find(name);

	give(options, option,
		 (NullableDatum){text == NULL ? (Datum) 0 : parse(option, text), text == NULL});
}

void
cknn_options_copy(CknnOptions *options, const CknnOptions *from, const char *name)
{
	const CknnOption *option = cknn_option_find(name);

	if (from->is_given[position_of(option)])
		give(options, option, from->values[position_of(option)]);
}

Datum
cknn_options_value(const CknnOptions *options, const char *name)
{
	Assert(cknn_options_give_value(options, name));
	return options->values[position_of(cknn_option_find(name))].value;
}

bool
cknn_options_give(const CknnOptions *options, const char *name)
{
	return options->is_given[position_of(cknn_option_find(name))];
}

bool
cknn_options_give_value(const CknnOptions *options, const char *name)
{
	return cknn_options_give(options, name) &&
		   !options->values[position_of(cknn_option_find(name))].isnull;
}

int
cknn_options_apply(const CknnOptions *options, int flags, CknnModel *model)
{
	int redo = 0;

	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
	{
		NullableDatum value = options->values[position_of(option)];

		if (!options->is_given[position_of(option)] || (option->flags & flags) != flags)
			continue;
		if (value.isnull && option->default_text != NULL)
			value = (NullableDatum){parse(option, option->default_text)};
		cknn_option_set(option, model, value);
		redo |= option->redo;
	}
	return redo;
}

void
cknn_option_append_json(StringInfo object, const CknnOption *option,
						const CknnModel *model)
{
	const char *text = cknn_option_get(option, model);

	appendStringInfo(object, "%s\"%s\": ", object->len > 1 ? ", " : "", option->name);
	if (text == NULL)
		appendStringInfoString(object, "null");
	else if (option->type == CKNN_OPTION_INT || option->type == CKNN_OPTION_BIGINT ||
			 option->type == CKNN_OPTION_FLOAT || option->type == CKNN_OPTION_OBJECT)
		appendStringInfoString(object, text);
	else
		escape_json(object, text);
}

char *
cknn_options_print(const CknnModel *model)
{
	StringInfoData object;

	initStringInfo(&object);
	appendStringInfoChar(&object, '{');
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if (!(option->flags &
			  (CKNN_OPTION_FIXED | CKNN_OPTION_WITH_SOURCE | CKNN_OPTION_REQUIRED)) &&
			!cknn_option_is_withheld(option, model))
			cknn_option_append_json(&object, option, model);
	appendStringInfoChar(&object, '}');
	return object.data;
}

bool
cknn_options_take_flag(Jsonb **json, const char *name, bool if_absent)
{
	const JsonbValue *value =
		*json != NULL ? cknn_json_member(&(*json)->root, name) : NULL;

	if (value == NULL)
		return if_absent;
	if (value->type != jbvBool)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option %s must be true or false, without quotes", name));
	*json = DatumGetJsonbP(DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(*json),
											   CStringGetTextDatum(name)));
	return value->val.boolean;
}
