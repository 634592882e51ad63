/*
 * configure.c
 *		Applying options to a model, new or old, and fitting again what they outdate.
 */
#include "postgres.h"

#include "model/fit.h"
#include "model/options.h"

/*
 * The id is the exception: it may be the old source's ctid, or a key that the new
 * one lacks.
 */
static void
carry_names_over(const CknnModel *model, CknnOptions *options)
{
	Oid source = DatumGetObjectId(cknn_options_value(options, "source"));
	ListCell *cell;

	foreach(cell, model->id)
	{
		const CknnColumn *column = lfirst(cell);

		if (!cknn_options_give(options, "id") &&
			(column->attnum < 0 || cknn_column_named(source, column->name) == NULL))
			cknn_options_add(options, "id", NULL);
	}
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if ((option->flags & CKNN_OPTION_NAMES) &&
			!cknn_options_give(options, option->name))
			cknn_options_add(options, option->name, option->get(model));
}

/* A column that stops being a feature stops being categorical too. */
static void
keep_categorical(const CknnModel *model, CknnOptions *options)
{
	List *kept = NIL;
	ListCell *name;
	ListCell *cell;

	foreach(name,
			cknn_parse_names(DatumGetCString(cknn_options_value(options, "features")),
							 "features"))
		foreach(cell, model->categorical)
			if (strcmp(((CknnColumn *) lfirst(cell))->name, lfirst(name)) == 0)
				kept = lappend(kept, lfirst(cell));
	cknn_options_add(options, "categorical",
					 kept == NIL ? NULL : cknn_columns_sql(kept));
}

/* The options, and what follows from them for a model that has its columns already */
static CknnOptions
complete(const CknnModel *model, CknnOptions options)
{
	if (cknn_options_give(&options, "features") &&
		!cknn_options_give(&options, "categorical"))
		keep_categorical(model, &options);
	if (cknn_options_give(&options, "source") && model->id != NIL)
		carry_names_over(model, &options);
	return options;
}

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
	if (transform->input_dims == 0 && model->multipliers.ndims > 0)
		transform->input_dims = model->multipliers.ndims;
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

/* Whatever can be refused is, before any rows are read. */
static void
check_options(const CknnModel *model)
{
	CknnModel without_dims = *model;

	without_dims.transform.input_dims = 0;
	cknn_model_check_columns(model);
	cknn_model_check(&without_dims);
}

/* Multipliers go by position, so they would pass to other columns. */
static void
check_features_stay(const CknnModel *old, const CknnModel *model)
{
	ListCell *before;
	ListCell *after;

	foreach(before, old->features)
		foreach(after, model->features)
		{
			const char *name = ((CknnColumn *) lfirst(after))->name;

			if (foreach_current_index(before) != foreach_current_index(after) &&
				strcmp(((CknnColumn *) lfirst(before))->name, name) == 0)
				ereport(
					ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("feature \"%s\" would move, and get another's multiplier",
						   name),
					errhint("Give scale together with features."));
		}
}

/* The same plain columns keep their number of features, even if their rows are gone. */
static void
fit_features(CknnModel *model, const CknnModel *old, bool has_new_columns)
{
	bool was_encoded = cknn_features_are_encoded(model->features);

	cknn_model_encode(model, old);
	if (has_new_columns || was_encoded || cknn_features_are_encoded(model->features))
		model->transform.input_dims = 0;
}

int
cknn_model_configure(CknnModel *model, const CknnOptions *options)
{
	const CknnModel old = *model;
	CknnOptions completed = complete(model, *options);
	int redo = apply(model, &completed);

	/* Components that were learned in another space would fit this one badly. */
	if (cknn_model_is_learned(model) &&
		((redo & CKNN_REDO_SCALE) ||
		 strcmp(cknn_metric_print(&old), cknn_metric_print(model)) != 0))
		redo |= CKNN_REDO_PROJECTION;
	if ((redo & CKNN_REDO_PROJECTION) && model->recipe.output_dims > 0)
		model->transform.projection = NULL;
	if ((redo & CKNN_REDO_SCALE) && model->is_standardized)
		model->transform.shift = model->transform.factor = NULL;
	check_options(model);
	if (model->multipliers.ndims > 0 && !cknn_options_give(options, "scale"))
		check_features_stay(&old, model);

	if (redo & CKNN_REDO_FEATURES)
		fit_features(model, &old, cknn_options_give(&completed, "features"));
	cknn_model_space_categories(model);
	find_input_dims(model);
	if ((redo & CKNN_REDO_SCALE) && model->multipliers.ndims > 0)
		cknn_fit_multipliers(model);
	cknn_model_check(model);
	fit(model, redo);
	return redo;
}
