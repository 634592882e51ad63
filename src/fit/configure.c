/*
 * configure.c
 *		Applying options to a model, new or old, and fitting again what they outdate.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fit/configure.h"
#include "fit/encode.h"
#include "fit/feature_selection.h"
#include "fit/fit.h"
#include "fit/profile.h"

/* The default dims of a supervised projection, unless there are fewer features */
#define SUPERVISED_DIMS 64

/*
 * When the source changes, looks up the model's columns by name in the new one.  The id
 * goes back to its default if it is ctid, or has a column that the new source lacks.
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
			cknn_options_add(options, option->name, cknn_option_get(option, model));
}

static bool
is_named(const CknnColumn *column, const List *names)
{
	ListCell *cell;

	foreach(cell, names)
		if (strcmp(column->name, lfirst(cell)) == 0)
			return true;
	return false;
}

/*
 * A column that stops being a feature is no longer given a kind, and one that becomes a
 * feature is no longer ignored.
 */
static void
keep_kinds(const CknnModel *model, CknnOptions *options)
{
	const char *features = DatumGetCString(cknn_options_value(options, "features"));
	CknnModel kept = {0};
	List *names;
	ListCell *cell;

	if (strcmp(features, CKNN_ALL_FEATURES) == 0)
		return;
	names = cknn_parse_names(features, "features");
	foreach(cell, model->categorical)
		if (is_named(lfirst(cell), names))
			kept.categorical = lappend(kept.categorical, lfirst(cell));
	foreach(cell, model->columns)
		if (is_named(lfirst(cell), names) !=
			(((CknnGivenKind *) lfirst(cell))->kind == CKNN_KIND_IGNORE))
			kept.columns = lappend(kept.columns, lfirst(cell));
	if (!cknn_options_give(options, "categorical"))
		cknn_options_add(options, "categorical",
						 cknn_option_text(&kept, "categorical"));
	if (!cknn_options_give(options, "columns"))
		cknn_options_add(options, "columns", cknn_option_text(&kept, "columns"));
}

/*
 * Sets the options, and returns what to redo.  dims, seed and method keep their old
 * values, unless the change removes dims or gives a projection in their place.
 */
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
		cknn_transform_set_projection(&model->transform, NULL);
		model->is_supervised = model->is_network = false;
	}
	redo = cknn_options_apply(options, 0, model);

	if (gives_dims && cknn_options_give_value(options, "projection"))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("projection and dims cannot be given together"),
			errhint("Pass projection to use one that exists, or dims to make one."));
	if (gives_dims)
		cknn_projection_check_dims(recipe->output_dims, "output");
	if (model->is_supervised && recipe->output_dims == 0 &&
		cknn_model_projection(model) == NULL)
		return redo;
	if (recipe->output_dims == 0 && recipe->seed != 0 && !model->learns_scale &&
		!model->fits_temperature)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("seed has no effect without dims"));
	if (recipe->output_dims == 0 && recipe->method != CKNN_METHOD_GAUSSIAN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("method has no effect without dims"));
	return redo;
}

static bool
is_changed(const CknnModel *old, const CknnModel *model, const char *option)
{
	const char *before = cknn_option_text(old, option);
	const char *after = cknn_option_text(model, option);

	return before == NULL || after == NULL ? before != after
										   : strcmp(before, after) != 0;
}

/*
 * A model keeps its held-out rows, so that whatever it learns later leaves out the same
 * ones.  A new source, id, groups, time or seed changes which rows those are, so
 * everything that was learned must then be learned again.  Returns what to redo.
 */
static int
update_holdout(const CknnModel *old, CknnModel *model, const CknnOptions *options)
{
	bool has_own_seed = model->recipe.output_dims == 0 && !model->is_supervised &&
						model->recipe.seed != 0;
	bool is_lost = old->holdout.nbuckets > 0 &&
				   (has_own_seed || model->source != old->source ||
					is_changed(old, model, "groups") || is_changed(old, model, "id") ||
					is_changed(old, model, "time") ||
					(old->holdout.ncopies > 0 && (is_changed(old, model, "features") ||
												  is_changed(old, model, "target"))));

	if (is_lost)
		model->holdout =
			(CknnHoldout){model->holdout.seed, .ncopies = model->holdout.ncopies};
	if (model->holdout.nbuckets == 0 && cknn_options_give_value(options, "seed"))
		model->holdout.seed = model->recipe.seed;
	if (has_own_seed)
		model->recipe.seed = 0;
	return !is_lost ? 0
					: (model->learns_scale ? CKNN_REDO_SCALE : 0) |
						  (model->is_supervised ? CKNN_REDO_PROJECTION : 0) |
						  CKNN_REDO_TEMPERATURE;
}

/* Adds to redo the projection and temperature, if the distance has changed. */
static int
follow_distance(const CknnModel *old, const CknnModel *model,
				const CknnOptions *options, int redo)
{
	bool has_new_metric = is_changed(old, model, "metric");

	if (cknn_model_is_learned(model) && ((redo & CKNN_REDO_SCALE) || has_new_metric))
		redo |= CKNN_REDO_PROJECTION;
	if ((redo & CKNN_REDO_DISTANCE) || has_new_metric ||
		(old->candidates > 0) != (model->candidates > 0))
		redo |= CKNN_REDO_TEMPERATURE;
	if (!model->fits_temperature || cknn_options_give(options, "weights"))
		redo &= ~CKNN_REDO_TEMPERATURE;
	if (model->fits_temperature && model->temperature == 0)
		redo |= CKNN_REDO_TEMPERATURE;
	return redo;
}

/*
 * Finds the number of features: from the columns or their rows, or failing that, from a
 * given scale or projection.
 */
static void
find_input_dims(CknnModel *model)
{
	CknnTransform *transform = &model->transform;

	if (transform->input_dims == 0)
		transform->input_dims = cknn_profile_input_dims(model);
	if (transform->input_dims == 0 && model->multipliers.ndims > 0)
		transform->input_dims = model->multipliers.ndims;
	if (transform->input_dims == 0 && cknn_model_projection(model) != NULL)
		transform->input_dims = cknn_model_projection(model)->recipe.input_dims;
	model->recipe.input_dims = transform->input_dims;
	if (model->fit.keeps_all_dims)
		model->recipe.output_dims = transform->input_dims;
	model->fit.keeps_all_dims = false;
	if (model->is_supervised && transform->input_dims == 0)
		cknn_fit_reject_empty("a projection");
	if (model->is_supervised && model->recipe.output_dims == 0)
		model->recipe.output_dims =
			cknn_model_reads_entries(model) ? CKNN_EMBEDDING_DIMS
			: model->is_network				? CKNN_NETWORK_DIMS
								: Min(transform->input_dims, SUPERVISED_DIMS);
}

static CknnProjection *
make_projection(const CknnModel *model, int redo)
{
	/* A projection that needs the targets or a learned scale waits for cknn_learn(). */
	if (model->is_supervised || (cknn_model_is_learned(model) && model->learns_scale &&
								 (redo & CKNN_REDO_SCALE)))
		return NULL;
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

/* Refuses to move a feature, since the scale's multipliers go by position. */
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

/*
 * A model whose fit is lost has only its options, so all is fitted again.  Returns what
 * to redo.
 */
static int
replace_lost_fit(CknnModel *model, const CknnOptions *options)
{
	bool gives_projection =
		cknn_options_give(options, "projection") || cknn_options_give(options, "dims");

	if (!model->fit.is_unread)
		return 0;
	if (model->fit.has_given_matrix && !gives_projection)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("model \"%s\" has lost the projection that it was given",
				   model->name),
			errhint(
				"Give the option projection again, or restore the rows of its fit's table."));
	model->fit.is_unread = false;
	model->fit.keeps_all_dims &= !gives_projection;
	return CKNN_REDO_ALL;
}

int
cknn_model_configure(CknnModel *model, const CknnOptions *given)
{
	const CknnModel old = *model;
	CknnOptions options = *given;
	CknnModel without_dims;
	int redo;

	/* Add the options that follow from a change to the features or the source. */
	if (cknn_options_give(&options, "features"))
		keep_kinds(model, &options);
	if (model->found_time && !cknn_options_give(&options, "time") &&
		(cknn_options_give_value(&options, "groups") ||
		 (cknn_options_give(&options, "source") &&
		  cknn_column_named(DatumGetObjectId(cknn_options_value(&options, "source")),
							model->time->name) == NULL)))
		cknn_options_add(&options, "time", NULL);
	if (cknn_options_give(&options, "source") && model->id != NIL)
		carry_names_over(model, &options);

	redo = replace_lost_fit(model, &options);
	redo |= apply(model, &options);
	if (cknn_model_reads_entries(model) != cknn_model_reads_entries(&old))
		redo |= CKNN_REDO_DISTANCE;
	redo |= update_holdout(&old, model, &options);
	redo = follow_distance(&old, model, &options, redo);
	if ((redo & CKNN_REDO_PROJECTION) && model->recipe.output_dims > 0)
		cknn_transform_set_projection(&model->transform, NULL);
	if ((redo & CKNN_REDO_SCALE) && model->is_standardized)
		cknn_transform_remove(&model->transform, CKNN_LAYER_SCALE);

	/* Checks that need no rows come first, so a mistake fails before any fitting. */
	without_dims = *model;
	without_dims.transform.input_dims = 0;
	cknn_model_check_columns(model);
	cknn_model_check(&without_dims);

	if (model->features == NIL)
	{
		model->features = cknn_features_plain(
			cknn_select_features(model, model->holdout.seed, &model->left_out));
		cknn_model_check_columns(model);
	}
	if (model->multipliers.ndims > 0 && !cknn_options_give(given, "scale"))
		check_features_stay(&old, model);
	if (redo & CKNN_REDO_FEATURES)
	{
		bool was_encoded = cknn_features_are_encoded(model->features);

		/*
		 * The features are counted again.  Unchanged plain columns keep their old
		 * count, since the rows that gave it may be gone.
		 */
		cknn_model_encode(model, &old);
		if (cknn_options_give(&options, "features") || was_encoded ||
			cknn_features_are_encoded(model->features))
			model->transform.input_dims = 0;
	}
	cknn_model_set_category_heights(model);
	find_input_dims(model);
	if ((redo & CKNN_REDO_SCALE) && model->multipliers.ndims > 0)
		cknn_fit_multipliers(model);
	cknn_model_check(model);

	if (redo & CKNN_REDO_CLASSES)
		cknn_fit_classes(model);
	if ((redo & CKNN_REDO_SCALE) && model->is_standardized)
		cknn_fit_scale(model);
	if ((redo & CKNN_REDO_PROJECTION) && model->recipe.output_dims > 0)
		cknn_transform_set_projection(&model->transform, make_projection(model, redo));
	cknn_model_note_recipe(model);
	return redo;
}

static void
check_same_type(const CknnColumn *old, const CknnColumn *new)
{
	if (getBaseType(old->type) != getBaseType(new->type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" has type %s, but the model was fitted to %s",
					   new->name, format_type_be(new->type), format_type_be(old->type)),
				errhint("Leave out refit, or train the model again."));
}

static void
check_same_length(const CknnModel *model, int fitted, int found)
{
	if (fitted != 0 && found != 0 && found != fitted)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"source \"%s\" has vectors of %d dimensions, but the model was fitted to %d",
				get_rel_name(model->source), found, fitted),
			errhint("Leave out refit, or train the model again."));
}

/* Text is left to the total, since its first value may be a gap that cannot be read. */
static void
check_same_lengths(const CknnModel *old, const CknnModel *model)
{
	ListCell *fitted;
	ListCell *found;

	forboth(fitted, old->features, found, model->features)
	{
		const CknnFeature *feature = lfirst(found);

		if (feature->encoding <= CKNN_ENCODING_FILL &&
			!cknn_type_is_text(feature->base_type))
			check_same_length(
				model, cknn_profile_width(old, lfirst(fitted)),
				cknn_profile_width(model, cknn_feature_make(&feature->column)));
	}
	check_same_length(model, model->transform.input_dims,
					  cknn_profile_input_dims(model));
}

void
cknn_model_move(CknnModel *model, const CknnOptions *given)
{
	const CknnModel old = *model;
	CknnOptions options = *given;
	ListCell *fitted;
	ListCell *found;
	List *features = cknn_features_copy(old.features);

	carry_names_over(model, &options);
	cknn_options_apply(&options, 0, model);
	check_same_type(old.target, model->target);
	forboth(fitted, features, found, model->features)
	{
		check_same_type(lfirst(fitted), lfirst(found));
		((CknnFeature *) lfirst(fitted))->column = *(CknnColumn *) lfirst(found);
	}
	model->features = features;
	model->transform = old.transform;
	model->found_time = old.found_time;
	cknn_model_check_columns(model);
	check_same_lengths(&old, model);
}

void
cknn_model_declare(CknnModel *model, const CknnOptions *options)
{
	ListCell *cell;

	model->is_untrained = true;
	model->fit.is_unread = false;
	cknn_options_apply(options, 0, model);
	if (model->features == NIL)
		model->features =
			cknn_features_plain(cknn_select_features(model, 0, &model->left_out));
	cknn_model_check_columns(model);
	model->transform = (CknnTransform){0};
	cknn_model_check(model);
	foreach(cell, model->features)
	{
		((CknnFeature *) lfirst(cell))->encoding = CKNN_ENCODING_FILL;
		((CknnFeature *) lfirst(cell))->fill.fills_null = true;
	}
}
