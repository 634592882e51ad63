/*
 * configure.c
 *		Applying options to a model, new or old.
 */
#include "postgres.h"

#include "model/fit.h"
#include "model/options.h"

#define DEFAULT_K 5

/* How to make a projection.  CKNN_METHOD_MATRIX stands for PCA. */
typedef struct Intent
{
	bool is_wanted;
	CknnRecipe recipe;
} Intent;

static Datum
value_or(const CknnOptions *options, CknnOption option, Datum otherwise)
{
	return cknn_option_is_set(options, option) ? options->values[option].value
											   : otherwise;
}

static void
set_plain_options(CknnModel *model, const CknnOptions *options)
{
	if (options->is_given[CKNN_OPTION_K])
		model->k =
			DatumGetInt32(value_or(options, CKNN_OPTION_K, Int32GetDatum(DEFAULT_K)));
	if (options->is_given[CKNN_OPTION_METRIC])
		cknn_metric_parse(model,
						  cknn_option_text(options, CKNN_OPTION_METRIC, "euclidean"));
	if (options->is_given[CKNN_OPTION_WEIGHTS])
		cknn_weights_parse(model,
						   cknn_option_text(options, CKNN_OPTION_WEIGHTS, "uniform"));
	if (options->is_given[CKNN_OPTION_MAX_DISTANCE])
		model->max_distance = DatumGetFloat8(
			value_or(options, CKNN_OPTION_MAX_DISTANCE, Float8GetDatum(INFINITY)));
	if (options->is_given[CKNN_OPTION_CANDIDATES])
		model->candidates =
			DatumGetInt32(value_or(options, CKNN_OPTION_CANDIDATES, Int32GetDatum(0)));
	if (cknn_option_is_set(options, CKNN_OPTION_CANDIDATES) && model->candidates < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("candidates must be at least 1, not %d", model->candidates));
	cknn_model_check_k(model, model->k);
}

static void
set_class_weights(CknnModel *model, const char *text)
{
	model->classes = NULL;
	model->class_sizes = (CknnDoubles){0};
	if (pg_strcasecmp(text, "none") == 0)
		return;
	if (pg_strcasecmp(text, "balanced") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown class_weights \"%s\"", text),
				errhint("The valid choices are none and balanced."));
	if (model->task != CKNN_TASK_CLASSIFICATION)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("class_weights has no effect on regression"));
	cknn_fit_classes(model);
}

static void
set_scale(CknnModel *model, const char *text)
{
	CknnTransform *transform = &model->transform;
	CknnDoubles factor;

	transform->shift = transform->factor = NULL;
	model->is_standardized = pg_strcasecmp(text, "standard") == 0;
	if (model->is_standardized)
		cknn_fit_scale(model);
	if (model->is_standardized || pg_strcasecmp(text, "none") == 0)
		return;

	factor = cknn_numbers_parse(
		text, "scale",
		"The valid choices are none, standard, and a multiplier for each feature, as in '{1,0.5}'.");
	if (transform->input_dims == 0)
		transform->input_dims = factor.ndims;
	if (transform->input_dims != factor.ndims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("features have %d dimensions, but scale has %d multipliers",
					   transform->input_dims, factor.ndims));
	cknn_transform_set_scale(transform, (CknnDoubles){0}, factor);
}

static int32
parse_method(const char *name)
{
	int32 method;

	if (pg_strcasecmp(name, "pca") == 0)
		return CKNN_METHOD_MATRIX;
	if (!cknn_method_parse(name, &method))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown projection method \"%s\"", name),
				errhint("The valid choices are gaussian, sparse and pca."));
	return method;
}

/* The model's present projection, as far as it could be made again */
static Intent
current_intent(const CknnModel *model)
{
	const CknnProjection *projection = model->transform.projection;
	Intent intent = {.recipe.method = CKNN_METHOD_GAUSSIAN};

	if (projection != NULL &&
		(model->is_learned || cknn_projection_has_recipe(projection)))
		intent = (Intent){true, projection->recipe};
	if (model->is_learned)
		intent.recipe.seed = model->sample_seed;
	if (intent.recipe.method != CKNN_METHOD_SPARSE)
		intent.recipe.density = CKNN_DEFAULT_DENSITY;
	return intent;
}

static Intent
read_intent(const CknnModel *model, const CknnOptions *options)
{
	Intent intent = current_intent(model);
	CknnRecipe *recipe = &intent.recipe;

	if (options->is_given[CKNN_OPTION_PROJECTION] ||
		options->is_given[CKNN_OPTION_DIMS])
		intent.is_wanted = cknn_option_is_set(options, CKNN_OPTION_DIMS);
	if (!intent.is_wanted)
		*recipe = (CknnRecipe){.method = CKNN_METHOD_GAUSSIAN};
	recipe->output_dims = DatumGetInt32(
		value_or(options, CKNN_OPTION_DIMS, Int32GetDatum(recipe->output_dims)));
	if (options->is_given[CKNN_OPTION_SEED])
		recipe->seed =
			DatumGetInt64(value_or(options, CKNN_OPTION_SEED, Int64GetDatum(0)));
	if (options->is_given[CKNN_OPTION_METHOD])
		recipe->method =
			parse_method(cknn_option_text(options, CKNN_OPTION_METHOD, "gaussian"));

	if (intent.is_wanted && cknn_option_is_set(options, CKNN_OPTION_PROJECTION))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("projection and dims cannot be given together"),
			errhint("Pass projection to use one that exists, or dims to make one."));
	if (!intent.is_wanted && recipe->seed != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("seed has no effect without dims"));
	if (!intent.is_wanted && recipe->method != CKNN_METHOD_GAUSSIAN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("method has no effect without dims"));
	return intent;
}

static CknnProjection *
make_projection(const CknnModel *model, CknnRecipe recipe)
{
	if (recipe.method == CKNN_METHOD_MATRIX)
		return cknn_fit_projection(model, recipe.output_dims, recipe.seed);
	recipe.input_dims = model->transform.input_dims;
	if (recipe.input_dims == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot tell how many dimensions the features have"),
			errdetail("The source has no training rows yet."),
			errhint(
				"Load some rows, declare the column as cvector(n), or pass a projection."));
	return cknn_projection_make(recipe);
}

static void
set_projection(CknnModel *model, const CknnOptions *options)
{
	CknnTransform *transform = &model->transform;
	Intent intent = read_intent(model, options);

	model->is_learned = intent.is_wanted && intent.recipe.method == CKNN_METHOD_MATRIX;
	model->sample_seed = intent.recipe.seed;
	if (intent.is_wanted)
		transform->projection = make_projection(model, intent.recipe);
	else if (cknn_option_is_set(options, CKNN_OPTION_PROJECTION))
		transform->projection =
			cknn_projection_from_datum(options->values[CKNN_OPTION_PROJECTION].value);
	else if (options->is_given[CKNN_OPTION_PROJECTION] ||
			 options->is_given[CKNN_OPTION_DIMS])
		transform->projection = NULL;
	if (transform->input_dims == 0 && transform->projection != NULL)
		transform->input_dims = transform->projection->recipe.input_dims;
}

/* Refuses a matrix that is too large before any rows are read to fit other options. */
static void
check_dims(const CknnModel *model, const CknnOptions *options)
{
	CknnRecipe recipe = read_intent(model, options).recipe;

	recipe.input_dims = model->transform.input_dims;
	if (recipe.input_dims != 0)
		cknn_recipe_check(&recipe);
}

void
cknn_model_configure(CknnModel *model, const CknnOptions *options)
{
	const bool *is_given = options->is_given;
	const char *old_metric = cknn_metric_print(model);
	bool changes_space;

	set_plain_options(model, options);
	if (model->transform.input_dims == 0)
		model->transform.input_dims = cknn_fit_input_dims(model);
	if (cknn_option_is_set(options, CKNN_OPTION_DIMS))
		check_dims(model, options);
	if (is_given[CKNN_OPTION_CLASS_WEIGHTS])
		set_class_weights(model,
						  cknn_option_text(options, CKNN_OPTION_CLASS_WEIGHTS, "none"));
	if (is_given[CKNN_OPTION_SCALE])
		set_scale(model, cknn_option_text(options, CKNN_OPTION_SCALE, "none"));

	/* Components that were learned in another space would fit this one badly. */
	changes_space = is_given[CKNN_OPTION_SCALE] ||
					strcmp(old_metric, cknn_metric_print(model)) != 0;
	if (is_given[CKNN_OPTION_PROJECTION] || is_given[CKNN_OPTION_DIMS] ||
		is_given[CKNN_OPTION_SEED] || is_given[CKNN_OPTION_METHOD] ||
		(model->is_learned && changes_space))
		set_projection(model, options);
	cknn_model_check(model);
}
