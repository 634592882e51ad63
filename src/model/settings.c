/*
 * settings.c
 *		The JSON that stores a model's settings.  Those at their defaults are left out.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"

#include "model/model.h"

/* A later layout of the view must take a new number, and keep reading this one. */
#define MODEL_FORMAT 1

typedef struct Settings
{
	const char *model_name;
	Jsonb *json;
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
	appendStringInfo(
		&out, "{\"format\": %d, \"task\": \"%s\", \"k\": %d, \"input_dims\": %d",
		MODEL_FORMAT, cknn_task_name(model->task), model->k, transform->input_dims);
	if (model->metric != CKNN_METRIC_EUCLIDEAN)
		appendStringInfo(&out, ", \"metric\": \"%s\"", cknn_metric_print(model));
	if (model->weighting != CKNN_WEIGHTS_UNIFORM)
		appendStringInfo(&out, ", \"weights\": \"%s\"", cknn_weights_print(model));
	if (model->candidates != 0)
		appendStringInfo(&out, ", \"candidates\": %d", model->candidates);
	if (isfinite(model->max_distance))
		appendStringInfo(&out, ", \"max_distance\": %s",
						 double_to_shortest_decimal(model->max_distance));
	if (model->is_learned)
		appendStringInfo(&out, ", \"sample_seed\": %lld",
						 (long long) model->sample_seed);
	if (model->is_standardized)
		print_numbers(&out, "shift", cknn_doubles_in_array(transform->shift));
	if (transform->factor != NULL)
		print_numbers(&out, "factor", cknn_doubles_in_array(transform->factor));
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
				errmsg("\"%s\" is not a model", settings->model_name),
				errdetail("Its setting \"%s\" is missing or has the wrong type.", key));
	return value;
}

static Datum
number(const Settings *settings, const char *key, PGFunction cast)
{
	return DirectFunctionCall1(
		cast, NumericGetDatum(require(settings, key, jbvNumeric)->val.numeric));
}

static char *
string(const Settings *settings, const char *key)
{
	JsonbValue *value = require(settings, key, jbvString);

	return pnstrdup(value->val.string.val, value->val.string.len);
}

static CknnDoubles
numbers(const Settings *settings, const char *key)
{
	return cknn_read_doubles(
		cknn_reader_create(JSONBOID, CurrentMemoryContext),
		JsonbPGetDatum(JsonbValueToJsonb(require(settings, key, jbvBinary))));
}

static void
read_scale(const Settings *settings, CknnModel *model)
{
	model->is_standardized = find(settings, "shift") != NULL;
	if (!model->is_standardized && find(settings, "factor") == NULL)
		return;
	cknn_transform_set_scale(&model->transform,
							 model->is_standardized ? numbers(settings, "shift")
													: (CknnDoubles){0},
							 numbers(settings, "factor"));
}

void
cknn_settings_read(CknnModel *model, Jsonb *json)
{
	const Settings *settings = &(Settings){model->name, json};
	int format = DatumGetInt32(number(settings, "format", numeric_int4));

	if (format != MODEL_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("model \"%s\" has unknown format %d", model->name, format),
				errhint("A later version of cknn may have created it."));
	model->task = cknn_task_parse(string(settings, "task"));
	model->k = DatumGetInt32(number(settings, "k", numeric_int4));
	model->transform.input_dims =
		DatumGetInt32(number(settings, "input_dims", numeric_int4));
	if (find(settings, "metric"))
		cknn_metric_parse(model, string(settings, "metric"));
	if (find(settings, "weights"))
		cknn_weights_parse(model, string(settings, "weights"));
	if (find(settings, "candidates"))
		model->candidates = DatumGetInt32(number(settings, "candidates", numeric_int4));
	model->max_distance =
		find(settings, "max_distance")
			? DatumGetFloat8(number(settings, "max_distance", numeric_float8))
			: INFINITY;
	model->is_learned = find(settings, "sample_seed") != NULL;
	if (model->is_learned)
		model->sample_seed =
			DatumGetInt64(number(settings, "sample_seed", numeric_int8));
	if (find(settings, "class_sizes"))
		model->class_sizes = numbers(settings, "class_sizes");
	read_scale(settings, model);
}
