/*
 * settings.c
 *		A model's settings: their rules, and the JSON that stores them.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/model.h"
#include "type/field.h"

/* A later layout of the view must take a new number, and keep reading this one. */
#define MODEL_FORMAT 1

const char *
cknn_task_name(CknnTask task)
{
	return task == CKNN_TASK_CLASSIFICATION ? "classification" : "regression";
}

CknnTask
cknn_task_parse(const char *name)
{
	if (pg_strcasecmp(name, cknn_task_name(CKNN_TASK_CLASSIFICATION)) == 0)
		return CKNN_TASK_CLASSIFICATION;
	if (pg_strcasecmp(name, cknn_task_name(CKNN_TASK_REGRESSION)) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown task \"%s\"", name),
				errhint("The valid choices are classification and regression."));
	return CKNN_TASK_REGRESSION;
}

void
cknn_check_k(int k)
{
	if (k < 1 || k > CKNN_MAX_K)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("k must be between 1 and %d, not %d", CKNN_MAX_K, k));
}

void
cknn_model_check(const CknnModel *model)
{
	const CknnTransform *transform = &model->transform;
	CknnKey sortable;

	cknn_check_k(model->k);
	if (model->task == CKNN_TASK_REGRESSION &&
		!cknn_type_is_numeric(getBaseType(model->target->type)))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("a regression target must be numeric, but column \"%s\" has type %s",
				   model->target->name, format_type_be(model->target->type)),
			errhint("To predict labels, use the task classification."));
	cknn_key_init(&sortable, lappend(list_copy(model->id), model->target));

	if (transform->input_dims != 0)
		cknn_check_ndims(transform->input_dims);
	if (transform->projection != NULL &&
		transform->projection->recipe.input_dims != transform->input_dims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("features have %d dimensions, but the projection expects %d",
					   transform->input_dims,
					   transform->projection->recipe.input_dims));
}

char *
cknn_settings_print(const CknnModel *model)
{
	return psprintf("{\"format\": %d, \"task\": \"%s\", \"k\": %d, \"input_dims\": %d}",
					MODEL_FORMAT, cknn_task_name(model->task), model->k,
					model->transform.input_dims);
}

static JsonbValue *
require_setting(const CknnModel *model, Jsonb *settings, const char *key,
				enum jbvType type)
{
	JsonbValue *value = NULL;

	if (JB_ROOT_IS_OBJECT(settings))
		value =
			getKeyJsonValueFromContainer(&settings->root, key, (int) strlen(key), NULL);
	if (value == NULL || value->type != type)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a model", model->name),
				errdetail("Its setting \"%s\" is missing or has the wrong type.", key));
	return value;
}

static int
int_setting(const CknnModel *model, Jsonb *settings, const char *key)
{
	Numeric number = require_setting(model, settings, key, jbvNumeric)->val.numeric;

	return DatumGetInt32(DirectFunctionCall1(numeric_int4, NumericGetDatum(number)));
}

static char *
text_setting(const CknnModel *model, Jsonb *settings, const char *key)
{
	JsonbValue *value = require_setting(model, settings, key, jbvString);

	return pnstrdup(value->val.string.val, value->val.string.len);
}

void
cknn_settings_read(CknnModel *model, Jsonb *settings)
{
	int format = int_setting(model, settings, "format");

	if (format != MODEL_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("model \"%s\" has unknown format %d", model->name, format),
				errhint("A later version of cknn may have created it."));
	model->task = cknn_task_parse(text_setting(model, settings, "task"));
	model->k = int_setting(model, settings, "k");
	model->transform.input_dims = int_setting(model, settings, "input_dims");
}
