/*
 * check.c
 *		The rules that a model's parts must keep together.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/model.h"
#include "pg/field.h"

void
cknn_model_check_k(const CknnModel *model, int k)
{
	if (k < 1 || k > CKNN_MAX_K)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("k must be between 1 and %d, not %d", CKNN_MAX_K, k));
	if (model->weighting == CKNN_WEIGHTS_RANK && k != model->rank_weights.ndims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg_plural("k is %d, but there are weights for %d rank",
							  "k is %d, but there are weights for %d ranks",
							  model->rank_weights.ndims, k, model->rank_weights.ndims),
				errhint("Give one weight for each of the k neighbors."));
	if (model->candidates != 0 &&
		(model->candidates < k || model->candidates > CKNN_MAX_K))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("candidates must be between k, which is %d, and %d, not %d", k,
					   CKNN_MAX_K, model->candidates));
}

void
cknn_reject_row_weight(const CknnModel *model, const char *id, double weight)
{
	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg(
			"row with id %s, column \"%s\": row_weights must be between 0 and %g, not %g",
			id, model->row_weights->name, CKNN_MAX_ROW_WEIGHT, weight));
}

void
cknn_reject_components(int ncomponents, int nfeatures)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg_plural("cannot learn %d components from %d feature",
						  "cannot learn %d components from %d features", nfeatures,
						  ncomponents, nfeatures),
			errhint_plural("Ask for at most %d dimension.",
						   "Ask for at most %d dimensions.", nfeatures, nfeatures));
}

static void
check_categorical(const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, model->categorical)
	{
		const CknnColumn *column = lfirst(cell);

		if (model->features != NIL && !cknn_columns_include(model->features, column))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("categorical names column \"%s\", which is not a feature",
						   column->name),
					errhint("The features are %s.", cknn_columns_sql(model->features)));
		if (!cknn_type_can_be_category(getBaseType(column->type)))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg(
					"categorical names column \"%s\", but type %s cannot be a category",
					column->name, format_type_be(column->type)),
				errhint("Cast the column to text in a view."));
	}
}

static void
check_kinds(const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, model->columns)
	{
		const CknnGivenKind *given = lfirst(cell);
		bool is_feature = cknn_columns_include(model->features, &given->column);

		if (model->features != NIL && is_feature == (given->kind == CKNN_KIND_IGNORE))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					is_feature
						? errmsg("columns says to ignore \"%s\", which is a feature",
								 given->column.name)
						: errmsg("columns names column \"%s\", which is not a feature",
								 given->column.name),
					errhint("The features are %s.", cknn_columns_sql(model->features)));
		if (!cknn_kind_suits(given->kind, getBaseType(given->column.type)))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" has type %s, which cannot be read as %s",
					   given->column.name, format_type_be(given->column.type),
					   cknn_kind_names[given->kind]),
				given->kind == CKNN_KIND_TAGS
					? errhint(
						  "Make an array of it in a view, as string_to_array() does.")
					: errhint("Cast the column to text in a view."));
	}
}

void
cknn_model_check_columns(const CknnModel *model)
{
	List *sorted = lappend(list_copy(model->id), model->target);
	CknnKey key;

	if (model->task == CKNN_TASK_REGRESSION &&
		!cknn_type_is_numeric(getBaseType(model->target->type)) &&
		getBaseType(model->target->type) != CASHOID)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("a regression target must be numeric, but column \"%s\" has type %s",
				   model->target->name, format_type_be(model->target->type)),
			errhint("To predict labels, use the task classification."));
	if (list_length(model->id) > INDEX_MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("id cannot have more than %d columns", INDEX_MAX_KEYS));
	if (model->row_weights != NULL &&
		!cknn_type_is_numeric(getBaseType(model->row_weights->type)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("row_weights must be numeric, but column \"%s\" has type %s",
					   model->row_weights->name,
					   format_type_be(model->row_weights->type)));
	if (model->time != NULL && !cknn_type_is_scalar(getBaseType(model->time->type)) &&
		!cknn_type_is_text(getBaseType(model->time->type)))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"time must be a date, a timestamp or a number, but column \"%s\" has type %s",
				model->time->name, format_type_be(model->time->type)));
	check_categorical(model);
	check_kinds(model);
	if (model->scope != NULL)
		sorted = lappend(sorted, model->scope);
	if (model->groups != NULL)
		sorted = lappend(sorted, model->groups);
	cknn_key_init(&key, sorted);
}

static void
check_transform(const CknnTransform *transform)
{
	CknnDoubles factor = cknn_transform_factor(transform);
	const CknnProjection *projection = cknn_transform_projection(transform);

	cknn_check_ndims(transform->input_dims);
	if (factor.ndims != 0 && factor.ndims != transform->input_dims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg_plural(
					"features have %d dimension, but scale has multipliers for %d",
					"features have %d dimensions, but scale has multipliers for %d",
					transform->input_dims, transform->input_dims, factor.ndims));
	if (projection != NULL && projection->recipe.input_dims != transform->input_dims)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg_plural("features have %d dimension, but the projection expects %d",
						  "features have %d dimensions, but the projection expects %d",
						  transform->input_dims, transform->input_dims,
						  projection->recipe.input_dims));
	if (cknn_transform_find(transform, CKNN_LAYER_CENTER) != NULL &&
		transform->input_dims == 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("correlation needs at least two features"));
}

static void
check_network(const CknnModel *model)
{
	if (model->metric != CKNN_METRIC_EUCLIDEAN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a network cannot have the metric %s", cknn_metric_print(model)),
				errdetail("It learns a distance of its own."),
				errhint("Set metric to euclidean."));
	if (model->candidates != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a network cannot have candidates"),
				errdetail(
					"Ranking them again by their features would undo what it learned."),
				errhint("Set candidates to null."));
	if (model->recipe.output_dims > CKNN_MAX_NETWORK_DIMS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a network can have at most %d dimensions, not %d",
					   CKNN_MAX_NETWORK_DIMS, model->recipe.output_dims),
				errhint("Give dims together with method."));
}

void
cknn_model_check(const CknnModel *model)
{
	bool is_projected = cknn_model_projection(model) != NULL ||
						model->recipe.output_dims != 0 || model->is_supervised;
	ListCell *cell;

	cknn_model_check_k(model, model->k);
	if (model->transform.input_dims != 0)
		check_transform(&model->transform);
	if (model->is_network)
		check_network(model);
	else if (model->transform.input_dims != 0 && model->recipe.output_dims != 0)
		cknn_recipe_check(&model->recipe);
	if (cknn_model_is_learned(model) && !model->is_network &&
		model->transform.input_dims != 0 &&
		model->recipe.output_dims > model->transform.input_dims)
		cknn_reject_components(model->recipe.output_dims, model->transform.input_dims);
	if (model->weighs_classes && model->task != CKNN_TASK_CLASSIFICATION)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("class_weights has no effect on regression"));
	if (model->objective != CKNN_OBJECTIVE_DEFAULT &&
		(model->objective >= CKNN_OBJECTIVE_R2) !=
			(model->task == CKNN_TASK_REGRESSION))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("objective %s does not apply to %s",
					   cknn_objective_name(model->objective),
					   cknn_task_name(model->task)));
	if (is_projected && !cknn_metric_uses_dots(model->metric))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("a projection does not preserve the metric %s",
				   cknn_metric_print(model)),
			errhint(
				"The valid choices with a projection are euclidean, cosine and correlation."));
	if (model->candidates != 0 && !is_projected)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("candidates has no effect without a projection"),
			errhint("Give the model dims or a projection, or leave candidates out."));
	foreach(cell, model->id)
		if (model->candidates != 0 && !OidIsValid(get_array_type(getBaseType(
										  ((CknnColumn *) lfirst(cell))->type))))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("candidates cannot be fetched by an id that is an array"));
}

static int
count_labels(ArrayType *labels)
{
	return array_contains_nulls(labels)
			   ? -1
			   : ArrayGetNItems(ARR_NDIM(labels), ARR_DIMS(labels));
}

const char *
cknn_model_find_mismatch(const CknnModel *model)
{
	const CknnTransform *transform = &model->transform;
	const CknnProjection *projection = cknn_model_projection(model);
	bool is_scaled = cknn_transform_find(transform, CKNN_LAYER_SCALE) != NULL;

	for (int i = 1; i < transform->nlayers; i++)
		if (transform->layers[i].id <= transform->layers[i - 1].id)
			return "Its layers are out of order.";
	if (model->is_network !=
			(cknn_transform_find(transform, CKNN_LAYER_NETWORK) != NULL ||
			 cknn_transform_reads_entries(transform)) ||
		(model->recipe.output_dims != 0 &&
		 (model->is_network != (projection == NULL) ||
		  cknn_transform_output_dims(transform) != model->recipe.output_dims)))
		return "Its projection does not match its settings.";
	if (model->is_standardized && !is_scaled)
		return "Its scale does not match its settings.";
	if (transform->input_dims == 0 &&
		(cknn_transform_is_projected(transform) || is_scaled))
		return "Its settings do not give its number of features.";
	if (model->weighs_classes != (model->classes != NULL) ||
		(model->classes != NULL &&
		 count_labels(model->classes) != model->class_sizes.ndims))
		return "Its classes do not match their sizes.";
	if ((model->rated_labels != NULL ? count_labels(model->rated_labels) : 0) !=
			model->base_rates.ndims ||
		(model->calibration != NULL && model->task == CKNN_TASK_CLASSIFICATION &&
		 model->calibration->nstrata != model->base_rates.ndims))
		return "Its labels do not match their rates.";
	if (model->two_labels != NULL && count_labels(model->two_labels) != 2)
		return "Its pair of labels does not have two elements.";
	for (int i = 0; i < model->class_sizes.ndims; i++)
		if (!(model->class_sizes.values[i] >= 1 / CKNN_MAX_CLASS_WEIGHT))
			return "One of its classes is empty.";
	return NULL;
}

bool
cknn_model_has_private_categories(const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, model->features)
		if (cknn_feature_kind(lfirst(cell)) == CKNN_KIND_CATEGORY &&
			!cknn_feature_is_enum(lfirst(cell)))
			return true;
	return false;
}

/* A matrix that was given may have been learned elsewhere. */
bool
cknn_model_has_private_pipeline(const CknnModel *model)
{
	const CknnProjection *projection = cknn_model_projection(model);

	return cknn_model_lacks_pipeline(model) || model->is_standardized ||
		   model->is_network ||
		   (projection != NULL && !cknn_projection_has_recipe(projection)) ||
		   cknn_features_have_inner(model->features);
}

bool
cknn_model_has_statistics(const CknnModel *model)
{
	return model->classes != NULL || model->fits_temperature ||
		   model->holdout.nbuckets > 0 || model->calibration != NULL ||
		   model->trained.at != 0;
}
