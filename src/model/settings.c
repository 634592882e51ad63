/*
 * settings.c
 *		The JSON that stores a model's options, and the numbers that were fitted.
 *
 * A reader refuses keys that it does not know, since they could change an answer.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "model/options.h"

/* A later layout of the view must take a new number, and keep reading this one. */
#define MODEL_FORMAT 2

/* The keys that are not options, in every format */
static const char *const fitted_keys[] = {"format", "input_dims",  "shift",
										  "factor", "class_sizes", NULL};

/* Format 1 has only these options.  Its fitted numbers imply the others. */
static const char *const format_1_options[] = {
	"task", "k", "metric", "weights", "candidates", "max_distance", NULL};

typedef struct Settings
{
	CknnModel *model;
	Jsonb *json;
	int format;
} Settings;

static void
print_numbers(StringInfo out, const char *key, CknnDoubles numbers)
{
	appendStringInfo(out, ", \"%s\": %s", key, cknn_doubles_print(numbers, "[]"));
}

char *
cknn_settings_print(const CknnModel *model)
{
	const CknnTransform *transform = &model->transform;
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "{\"format\": %d, \"input_dims\": %d", MODEL_FORMAT,
					 transform->input_dims);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if ((option->flags & CKNN_OPTION_STORED) && option->get(model) != NULL)
			cknn_option_append_json(&out, option, model);
	if (model->is_standardized)
	{
		print_numbers(&out, "shift", cknn_doubles_in_array(transform->shift));
		print_numbers(&out, "factor", cknn_doubles_in_array(transform->factor));
	}
	if (model->class_sizes.ndims > 0)
		print_numbers(&out, "class_sizes", model->class_sizes);
	appendStringInfoChar(&out, '}');
	return out.data;
}

static JsonbValue *
find(const Settings *settings, const char *key)
{
	if (!JB_ROOT_IS_OBJECT(settings->json))
		return NULL;
	return getKeyJsonValueFromContainer(&settings->json->root, key, (int) strlen(key),
										NULL);
}

static JsonbValue *
require(const Settings *settings, const char *key, enum jbvType type)
{
	JsonbValue *value = find(settings, key);

	if (value == NULL || value->type != type)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a model", settings->model->name),
				errdetail("Its setting \"%s\" is missing or has the wrong type.", key));
	return value;
}

static Datum
number(const Settings *settings, const char *key, PGFunction cast)
{
	return DirectFunctionCall1(
		cast, NumericGetDatum(require(settings, key, jbvNumeric)->val.numeric));
}

static CknnDoubles
numbers(const Settings *settings, const char *key)
{
	return cknn_read_doubles(
		cknn_reader_create(JSONBOID, CurrentMemoryContext),
		JsonbPGetDatum(JsonbValueToJsonb(require(settings, key, jbvBinary))));
}

static bool
is_among(const char *key, const char *const *keys)
{
	while (*keys != NULL && strcmp(*keys, key) != 0)
		keys++;
	return *keys != NULL;
}

static void
read_key(const Settings *settings, const char *key, JsonbValue *value,
		 CknnOptions *options)
{
	const CknnOption *option = cknn_option_find(key);

	if (is_among(key, fitted_keys) ||
		(settings->format == 1 && strcmp(key, "sample_seed") == 0))
		return;
	if (option == NULL || strcmp(key, option->name) != 0 ||
		!(option->flags & CKNN_OPTION_STORED) ||
		(settings->format == 1 && !is_among(key, format_1_options)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("model \"%s\" has unknown setting \"%s\"", settings->model->name,
					   key),
				errhint("A later version of cknn may have created it."));
	cknn_options_read_member(options, option, value);
}

static void
read_options(const Settings *settings)
{
	JsonbIterator *members = JsonbIteratorInit(&settings->json->root);
	CknnOptions options = cknn_options_defaults();
	JsonbValue key;
	JsonbValue value;

	require(settings, "task", jbvString);
	JsonbIteratorNext(&members, &key, true);
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		JsonbIteratorNext(&members, &value, true);
		read_key(settings, pnstrdup(key.val.string.val, key.val.string.len), &value,
				 &options);
	}
	cknn_options_apply(&options, CKNN_OPTION_STORED, settings->model);
}

static void
infer_format_1_options(const Settings *settings)
{
	CknnModel *model = settings->model;

	model->is_balanced = model->classes != NULL;
	model->is_standardized = find(settings, "shift") != NULL;
	if (!model->is_standardized && find(settings, "factor") != NULL)
		cknn_transform_set_scale(&model->transform, (CknnDoubles){0},
								 numbers(settings, "factor"));
	if (find(settings, "sample_seed") != NULL && model->transform.projection != NULL)
	{
		model->recipe = model->transform.projection->recipe;
		model->recipe.seed =
			DatumGetInt64(number(settings, "sample_seed", numeric_int8));
	}
}

static void
read_fitted(const Settings *settings)
{
	CknnModel *model = settings->model;

	model->transform.input_dims = model->recipe.input_dims =
		DatumGetInt32(number(settings, "input_dims", numeric_int4));
	if (model->is_standardized)
		cknn_transform_set_scale(&model->transform, numbers(settings, "shift"),
								 numbers(settings, "factor"));
	if (find(settings, "class_sizes") != NULL)
		model->class_sizes = numbers(settings, "class_sizes");
}

void
cknn_settings_read(CknnModel *model, Jsonb *json)
{
	Settings settings = {model, json};

	settings.format = DatumGetInt32(number(&settings, "format", numeric_int4));
	if (settings.format < 1 || settings.format > MODEL_FORMAT)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("model \"%s\" has unknown format %d", model->name, settings.format),
			errhint("A later version of cknn may have created it."));
	read_options(&settings);
	if (settings.format == 1)
		infer_format_1_options(&settings);
	cknn_model_note_recipe(model);
	read_fitted(&settings);
}
