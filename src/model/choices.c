/*
 * choices.c
 *		The text of a model's options, and the rules that they must keep together.
 */
#include "postgres.h"

#include <ctype.h>
#include <float.h>

#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "field/field.h"
#include "model/model.h"

#define MINKOWSKI "minkowski("

static const char *const metric_names[] = {
	[CKNN_METRIC_EUCLIDEAN] = "euclidean",
	[CKNN_METRIC_COSINE] = "cosine",
	[CKNN_METRIC_MANHATTAN] = "manhattan",
	[CKNN_METRIC_CHEBYSHEV] = "chebyshev",
};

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

/* Powers that have a metric of their own get it, as it is faster. */
static void
set_power(CknnModel *model, double power)
{
	if (power == 1)
		model->metric = CKNN_METRIC_MANHATTAN;
	else if (power == 2)
		model->metric = CKNN_METRIC_EUCLIDEAN;
	else if (power == INFINITY)
		model->metric = CKNN_METRIC_CHEBYSHEV;
	else if (power > 1 && power <= CKNN_MAX_POWER)
	{
		model->metric = CKNN_METRIC_MINKOWSKI;
		model->power = power;
	}
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the power of minkowski must be between 1 and %d, not %g",
					   CKNN_MAX_POWER, power));
}

void
cknn_metric_parse(CknnModel *model, const char *text)
{
	model->power = 0;
	model->transform.centers_rows = pg_strcasecmp(text, "correlation") == 0;
	if (model->transform.centers_rows)
		text = metric_names[CKNN_METRIC_COSINE];
	for (model->metric = 0; model->metric < lengthof(metric_names); model->metric++)
		if (pg_strcasecmp(text, metric_names[model->metric]) == 0)
			return;

	if (pg_strncasecmp(text, MINKOWSKI, strlen(MINKOWSKI)) == 0)
	{
		char *end;
		double power = strtod(text + strlen(MINKOWSKI), &end);

		if (end > text + strlen(MINKOWSKI) && strcmp(end + strspn(end, " "), ")") == 0)
		{
			set_power(model, power);
			return;
		}
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("unknown metric \"%s\"", text),
		errhint(
			"The valid choices are euclidean, cosine, correlation, manhattan, chebyshev, and minkowski with a power, as in minkowski(3)."));
}

const char *
cknn_metric_print(const CknnModel *model)
{
	if (model->metric == CKNN_METRIC_MINKOWSKI)
		return psprintf(MINKOWSKI "%s)", double_to_shortest_decimal(model->power));
	return model->transform.centers_rows ? "correlation" : metric_names[model->metric];
}

static void
option_error_callback(void *option)
{
	errcontext("option %s", (char *) option);
}

CknnDoubles
cknn_numbers_parse(const char *text, const char *option, const char *choices)
{
	ErrorContextCallback callback = {error_context_stack, option_error_callback,
									 unconstify(char *, option)};
	CknnDoubles numbers;

	if (text[0] == '\0' || isalpha((unsigned char) text[0]) ||
		strchr(text, '/') != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown %s \"%s\"", option, text), errhint("%s", choices));
	error_context_stack = &callback;
	numbers = cknn_vector_parse(text, false);
	cknn_check_doubles(numbers);
	error_context_stack = callback.previous;
	return numbers;
}

void
cknn_weights_parse(CknnModel *model, const char *text)
{
	CknnDoubles *weights = &model->rank_weights;
	double total;

	*weights = (CknnDoubles){0};
	if (pg_strcasecmp(text, "uniform") == 0)
		model->weighting = CKNN_WEIGHTS_UNIFORM;
	else if (pg_strcasecmp(text, "distance") == 0)
		model->weighting = CKNN_WEIGHTS_DISTANCE;
	else
	{
		model->weighting = CKNN_WEIGHTS_RANK;
		*weights = cknn_numbers_parse(
			text, "weights",
			"The valid choices are uniform, distance, and k numbers by rank, as in '{3,2,1}'.");
		for (int i = 0; i < weights->ndims; i++)
			if (weights->values[i] < 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the weight of rank %d is negative", i + 1));
		total = cknn_vote_total(weights->values, weights->ndims);
		if (!(total > 0 && total <= FLT_MAX))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("weights must have a positive sum that fits type real"));
	}
}

const char *
cknn_weighting_name(CknnWeighting weighting)
{
	Assert(weighting != CKNN_WEIGHTS_RANK);
	return weighting == CKNN_WEIGHTS_UNIFORM ? "uniform" : "distance";
}

const char *
cknn_weights_print(const CknnModel *model)
{
	if (model->weighting == CKNN_WEIGHTS_RANK)
		return cknn_doubles_print(model->rank_weights, "{}");
	return cknn_weighting_name(model->weighting);
}

void
cknn_model_check_k(const CknnModel *model, int k)
{
	if (k < 1 || k > CKNN_MAX_K)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("k must be between 1 and %d, not %d", CKNN_MAX_K, k));
	if (model->weighting == CKNN_WEIGHTS_RANK && k != model->rank_weights.ndims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("k is %d, but there are weights for %d ranks", k,
					   model->rank_weights.ndims),
				errhint("Give one weight for each of the k neighbors."));
	if (model->candidates != 0 &&
		(model->candidates < k || model->candidates > CKNN_MAX_K))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("candidates must be between k, which is %d, and %d, not %d", k,
					   CKNN_MAX_K, model->candidates));
}

void
cknn_model_check_columns(const CknnModel *model)
{
	List *sorted = lappend(list_copy(model->id), model->target);
	CknnKey key;

	if (model->task == CKNN_TASK_REGRESSION &&
		!cknn_type_is_numeric(getBaseType(model->target->type)))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("a regression target must be numeric, but column \"%s\" has type %s",
				   model->target->name, format_type_be(model->target->type)),
			errhint("To predict labels, use the task classification."));
	if (list_length(model->id) > INDEX_MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("id cannot have more than %d columns", INDEX_MAX_KEYS));
	cknn_key_init(&key, model->scope == NULL ? sorted : lappend(sorted, model->scope));
}

static void
check_transform(const CknnTransform *transform)
{
	if (transform->input_dims != 0)
		cknn_check_ndims(transform->input_dims);
	if (transform->projection != NULL &&
		transform->projection->recipe.input_dims != transform->input_dims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("features have %d dimensions, but the projection expects %d",
					   transform->input_dims,
					   transform->projection->recipe.input_dims));
	if (transform->centers_rows && transform->input_dims == 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("correlation needs at least two features"));
}

void
cknn_model_check(const CknnModel *model)
{
	bool is_projected = model->transform.projection != NULL;
	ListCell *cell;

	cknn_model_check_k(model, model->k);
	check_transform(&model->transform);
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
	if (!(model->max_distance >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_distance must be at least 0, not %g", model->max_distance));
}
