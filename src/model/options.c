/*
 * options.c
 *		The table of a model's options.
 */
#include "postgres.h"

#include "common/shortest_dec.h"

#include "model/options.h"
#include "model/source.h"

static const char *
text_or_null(NullableDatum value)
{
	return value.isnull ? NULL : DatumGetCString(value.value);
}

static void
set_task(CknnModel *model, NullableDatum value)
{
	model->task = cknn_task_parse(DatumGetCString(value.value));
}

static const char *
get_task(const CknnModel *model)
{
	return cknn_task_name(model->task);
}

static void
set_source(CknnModel *model, NullableDatum value)
{
	cknn_source_set(model, DatumGetObjectId(value.value));
}

static const char *
get_source(const CknnModel *model)
{
	return cknn_relation_sql(model->source);
}

static void
set_features(CknnModel *model, NullableDatum value)
{
	model->features =
		cknn_parse_columns(model->source, DatumGetCString(value.value), "features");
}

static const char *
get_features(const CknnModel *model)
{
	return cknn_columns_sql(model->features);
}

static void
set_target(CknnModel *model, NullableDatum value)
{
	model->target =
		cknn_parse_column(model->source, DatumGetCString(value.value), "target");
}

static const char *
get_target(const CknnModel *model)
{
	return cknn_column_sql(model->target);
}

static void
set_scope(CknnModel *model, NullableDatum value)
{
	model->scope = value.isnull
					   ? NULL
					   : cknn_parse_column(model->source, DatumGetCString(value.value),
										   "scope_by");
}

static const char *
get_scope(const CknnModel *model)
{
	return model->scope == NULL ? NULL : cknn_column_sql(model->scope);
}

static void
set_id(CknnModel *model, NullableDatum value)
{
	model->id = cknn_source_choose_id(model->source, text_or_null(value));
}

static const char *
get_id(const CknnModel *model)
{
	return cknn_columns_sql(model->id);
}

static void
set_k(CknnModel *model, NullableDatum value)
{
	model->k = DatumGetInt32(value.value);
}

static const char *
get_k(const CknnModel *model)
{
	return psprintf("%d", model->k);
}

/* cknn_model_configure() settles what this and the next three mean together. */
static void
set_projection(CknnModel *model, NullableDatum value)
{
	model->transform.projection =
		value.isnull ? NULL : cknn_projection_from_datum(value.value);
}

/* Whether dims, seed and method say all that there is to say of the projection */
static bool
is_made_by_dims(const CknnModel *model)
{
	return model->recipe.output_dims > 0 &&
		   (model->recipe.method != CKNN_METHOD_SPARSE ||
			model->recipe.density == CKNN_DEFAULT_DENSITY);
}

static const char *
get_projection(const CknnModel *model)
{
	if (model->transform.projection == NULL || is_made_by_dims(model))
		return NULL;
	return cknn_projection_print(model->transform.projection);
}

static void
set_dims(CknnModel *model, NullableDatum value)
{
	model->recipe.output_dims = value.isnull ? 0 : DatumGetInt32(value.value);
}

static const char *
get_dims(const CknnModel *model)
{
	return is_made_by_dims(model) ? psprintf("%d", model->recipe.output_dims) : NULL;
}

static void
set_seed(CknnModel *model, NullableDatum value)
{
	model->recipe.seed = DatumGetInt64(value.value);
}

static const char *
get_seed(const CknnModel *model)
{
	return is_made_by_dims(model) ? psprintf("%lld", (long long) model->recipe.seed)
								  : NULL;
}

static void
set_method(CknnModel *model, NullableDatum value)
{
	const char *name = DatumGetCString(value.value);

	if (pg_strcasecmp(name, "pca") == 0)
		model->recipe.method = CKNN_METHOD_MATRIX;
	else if (!cknn_method_parse(name, &model->recipe.method))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown projection method \"%s\"", name),
				errhint("The valid choices are gaussian, sparse and pca."));
}

static const char *
get_method(const CknnModel *model)
{
	if (!is_made_by_dims(model))
		return NULL;
	return cknn_model_is_learned(model) ? "pca"
										: cknn_method_name(model->recipe.method);
}

static void
set_metric(CknnModel *model, NullableDatum value)
{
	cknn_metric_parse(model, DatumGetCString(value.value));
}

static void
set_weights(CknnModel *model, NullableDatum value)
{
	cknn_weights_parse(model, DatumGetCString(value.value));
}

static void
set_class_weights(CknnModel *model, NullableDatum value)
{
	const char *text = DatumGetCString(value.value);

	model->is_balanced = pg_strcasecmp(text, "balanced") == 0;
	if (!model->is_balanced && pg_strcasecmp(text, "none") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown class_weights \"%s\"", text),
				errhint("The valid choices are none and balanced."));
}

static const char *
get_class_weights(const CknnModel *model)
{
	return model->is_balanced ? "balanced" : NULL;
}

static void
set_scale(CknnModel *model, NullableDatum value)
{
	cknn_scale_parse(model, DatumGetCString(value.value));
}

static void
set_candidates(CknnModel *model, NullableDatum value)
{
	model->candidates = value.isnull ? 0 : DatumGetInt32(value.value);
	if (!value.isnull && model->candidates < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("candidates must be at least 1, not %d", model->candidates));
}

static const char *
get_candidates(const CknnModel *model)
{
	return model->candidates == 0 ? NULL : psprintf("%d", model->candidates);
}

static void
set_max_distance(CknnModel *model, NullableDatum value)
{
	model->max_distance = DatumGetFloat8(value.value);
	if (!(model->max_distance >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_distance must be at least 0, not %g", model->max_distance));
}

static const char *
get_max_distance(const CknnModel *model)
{
	return isinf(model->max_distance) ? NULL
									  : double_to_shortest_decimal(model->max_distance);
}

static void
set_filter(CknnModel *model, NullableDatum value)
{
	model->filter = value.isnull
						? NULL
						: cknn_parse_filter(model->source, DatumGetCString(value.value),
											"filter", false);
}

static const char *
get_filter(const CknnModel *model)
{
	return model->filter == NULL ? NULL : cknn_filter_sql(model->source, model->filter);
}

#define FIXED CKNN_OPTION_FIXED
#define STORED CKNN_OPTION_STORED

const CknnOption cknn_option_table[] = {
	{"task", CKNN_OPTION_TEXT, NULL, set_task, get_task, FIXED | STORED},
	{"source", CKNN_OPTION_RELATION, NULL, set_source, get_source, FIXED,
	 CKNN_REDO_ROWS},
	{"features", CKNN_OPTION_TEXT, NULL, set_features, get_features, FIXED},
	{"target", CKNN_OPTION_TEXT, NULL, set_target, get_target, FIXED},
	{"scope_by", CKNN_OPTION_TEXT, NULL, set_scope, get_scope, FIXED},
	{"id", CKNN_OPTION_TEXT, NULL, set_id, get_id, FIXED},
	{"k", CKNN_OPTION_INT, "5", set_k, get_k, STORED},
	{"projection", CKNN_OPTION_PROJECTION, NULL, set_projection, get_projection, 0,
	 CKNN_REDO_PROJECTION},
	{"dims", CKNN_OPTION_INT, NULL, set_dims, get_dims, STORED, CKNN_REDO_PROJECTION},
	{"seed", CKNN_OPTION_BIGINT, "0", set_seed, get_seed, STORED, CKNN_REDO_PROJECTION},
	{"method", CKNN_OPTION_TEXT, "gaussian", set_method, get_method, STORED,
	 CKNN_REDO_PROJECTION},
	{"metric", CKNN_OPTION_TEXT, "euclidean", set_metric, cknn_metric_print, STORED},
	{"weights", CKNN_OPTION_TEXT, "uniform", set_weights, cknn_weights_print, STORED},
	{"class_weights", CKNN_OPTION_TEXT, "none", set_class_weights, get_class_weights,
	 STORED, CKNN_REDO_CLASSES},
	{"scale", CKNN_OPTION_TEXT, "none", set_scale, cknn_scale_print, STORED,
	 CKNN_REDO_SCALE},
	{"candidates", CKNN_OPTION_INT, NULL, set_candidates, get_candidates, STORED},
	{"max_distance", CKNN_OPTION_FLOAT, "Infinity", set_max_distance, get_max_distance,
	 STORED},
	{"filter", CKNN_OPTION_TEXT, NULL, set_filter, get_filter, 0, CKNN_REDO_ROWS},
	{NULL},
};

StaticAssertDecl(lengthof(cknn_option_table) <= CKNN_MAX_OPTIONS,
				 "CknnOptions is too small");

const CknnOption *
cknn_option_find(const char *name)
{
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if (pg_strcasecmp(name, option->name) == 0)
			return option;
	return NULL;
}

const char *
cknn_option_text(const CknnModel *model, const char *name)
{
	return cknn_option_find(name)->get(model);
}
