/*
 * configure.c
 *		Applying options to a model, new or old, and fitting again what they outdate.
 */
#include "postgres.h"

#include "model/fit.h"
#include "model/options.h"

/* dims, seed and method are kept through a change, unless it leaves no dims. */
static int
apply(CknnModel *model, const CknnOptions *options)
{
	bool gives_dims = cknn_options_give_value(options, "dims");
	const CknnRecipe *recipe = &model->recipe;
	int redo;

	if (cknn_options_give(options, "projection") ||
		recipe->method != CKNN_METHOD_SPARSE)
		model->recipe.density = CKNN_DEFAULT_DENSITY;
	if (!gives_dims && (cknn_options_give(options, "projection") ||
						cknn_options_give(options, "dims")))
	{
		model->recipe = (CknnRecipe){.method = CKNN_METHOD_GAUSSIAN};
		model->transform.projection = NULL;
	}
	redo = cknn_options_apply(options, 0, model);

	if (gives_dims && cknn_options_give_value(options, "projection"))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("projection and dims cannot be given together"),
			errhint("Pass projection to use one that exists, or dims to make one."));
	if (gives_dims)
		cknn_projection_check_dims(recipe->output_dims, "output");
	if (recipe->output_dims == 0 && recipe->seed != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("seed has no effect without dims"));
	if (recipe->output_dims == 0 && recipe->method != CKNN_METHOD_GAUSSIAN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("method has no effect without dims"));
	return redo;
}

/* Failing the columns and the rows, a given scale or projection tells their number. */
static void
find_input_dims(CknnModel *model)
{
	CknnTransform *transform = &model->transform;

	if (transform->input_dims == 0)
		transform->input_dims = cknn_fit_input_dims(model);
	if (transform->input_dims == 0 && transform->factor != NULL)
		transform->input_dims = cknn_doubles_in_array(transform->factor).ndims;
	if (transform->input_dims == 0 && transform->projection != NULL)
		transform->input_dims = transform->projection->recipe.input_dims;
	model->recipe.input_dims = transform->input_dims;
}

static CknnProjection *
make_projection(const CknnModel *model)
{
	if (cknn_model_is_learned(model))
		return cknn_fit_projection(model, model->recipe.output_dims,
								   model->recipe.seed);
	if (model->transform.input_dims == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot tell how many dimensions the features have"),
			errdetail("The source has no training rows yet."),
			errhint(
				"Load some rows, declare the column as cvector(n), or pass a projection."));
	return cknn_projection_make(model->recipe);
}

static void
fit(CknnModel *model, int redo)
{
	if (redo & CKNN_REDO_CLASSES)
		cknn_fit_classes(model);
	if ((redo & CKNN_REDO_SCALE) && model->is_standardized)
		cknn_fit_scale(model);
	if ((redo & CKNN_REDO_PROJECTION) && model->recipe.output_dims > 0)
		model->transform.projection = make_projection(model);
	cknn_model_note_recipe(model);
}

int
cknn_model_configure(CknnModel *model, const CknnOptions *options)
{
	const char *old_metric = cknn_metric_print(model);
	int redo = apply(model, options);

	/* Components that were learned in another space would fit this one badly. */
	if (cknn_model_is_learned(model) &&
		((redo & CKNN_REDO_SCALE) || strcmp(old_metric, cknn_metric_print(model)) != 0))
		redo |= CKNN_REDO_PROJECTION;
	if ((redo & CKNN_REDO_PROJECTION) && model->recipe.output_dims > 0)
		model->transform.projection = NULL;

	/* Whatever can be refused is, before a long fit. */
	cknn_model_check_columns(model);
	cknn_model_check(model);
	find_input_dims(model);
	cknn_model_check(model);
	fit(model, redo);
	return redo;
}
