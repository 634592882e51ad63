/*
 * choices.c
 *		The text of the options that take one of several forms.
 */
#include "postgres.h"

#include <ctype.h>
#include <float.h>

#include "common/shortest_dec.h"
#include "utils/json.h"

#include "model/options.h"
#include "model/source.h"

#define MINKOWSKI "minkowski"

static const char *const metric_names[] = {
	[CKNN_METRIC_EUCLIDEAN] = "euclidean",
	[CKNN_METRIC_COSINE] = "cosine",
	[CKNN_METRIC_MANHATTAN] = "manhattan",
	[CKNN_METRIC_CHEBYSHEV] = "chebyshev",
};

static const char *const weighting_names[] = {
	[CKNN_WEIGHTS_UNIFORM] = "uniform",
	[CKNN_WEIGHTS_DISTANCE] = "distance",
	[CKNN_WEIGHTS_SOFTMAX] = "softmax",
	[CKNN_WEIGHTS_EXP] = "exp",
};

static const char *const objective_names[] = {
	[CKNN_OBJECTIVE_ACCURACY] = "accuracy",
	[CKNN_OBJECTIVE_BALANCED_ACCURACY] = "balanced_accuracy",
	[CKNN_OBJECTIVE_MACRO_F1] = "macro_f1",
	[CKNN_OBJECTIVE_ROC_AUC] = "roc_auc",
	[CKNN_OBJECTIVE_AVERAGE_PRECISION] = "average_precision",
	[CKNN_OBJECTIVE_LOG_LOSS] = "log_loss",
	[CKNN_OBJECTIVE_R2] = "r2",
	[CKNN_OBJECTIVE_MAE] = "mae",
};

const char *
cknn_objective_name(CknnObjectiveId objective)
{
	return objective_names[objective];
}

static CknnObjectiveId
parse_objective(const char *name)
{
	for (int i = CKNN_OBJECTIVE_DEFAULT + 1; i < (int) lengthof(objective_names); i++)
		if (pg_strcasecmp(name, objective_names[i]) == 0)
			return i;
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("unknown objective \"%s\"", name),
		errhint(
			"The valid choices are accuracy, balanced_accuracy, macro_f1, roc_auc, average_precision and log_loss, or for regression r2 and mae."));
}

void
cknn_objective_set(CknnModel *model, NullableDatum value)
{
	model->objective = value.isnull ? CKNN_OBJECTIVE_DEFAULT
									: parse_objective(DatumGetCString(value.value));
}

const char *
cknn_objective_print(const CknnModel *model)
{
	return objective_names[model->objective];
}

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

/* Whether the text is the name, and then one number in parentheses */
static bool
parse_call(const char *text, const char *name, double *number)
{
	const char *start = text + strlen(name);
	char *end;

	if (pg_strncasecmp(text, name, strlen(name)) != 0)
		return false;
	start += strspn(start, " ");
	if (*start++ != '(')
		return false;
	*number = strtod(start, &end);
	return end > start && strcmp(end + strspn(end, " "), ")") == 0;
}

void
cknn_metric_set(CknnModel *model, NullableDatum value)
{
	const char *text = DatumGetCString(value.value);
	double power;

	model->power = 0;
	cknn_transform_remove(&model->transform, CKNN_LAYER_CENTER);
	if (pg_strcasecmp(text, "correlation") == 0)
	{
		cknn_transform_set(&model->transform, (CknnLayer){CKNN_LAYER_CENTER});
		text = metric_names[CKNN_METRIC_COSINE];
	}
	for (model->metric = 0; model->metric < lengthof(metric_names); model->metric++)
		if (pg_strcasecmp(text, metric_names[model->metric]) == 0)
			return;

	if (!parse_call(text, MINKOWSKI, &power))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown metric \"%s\"", text),
			errhint(
				"The valid choices are euclidean, cosine, correlation, manhattan, chebyshev, and minkowski with a power, as in minkowski(3)."));

	/* Powers that have a metric of their own get it, as it is faster. */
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

const char *
cknn_metric_print(const CknnModel *model)
{
	if (model->metric == CKNN_METRIC_MINKOWSKI)
		return psprintf(MINKOWSKI "(%s)", double_to_shortest_decimal(model->power));
	return cknn_transform_find(&model->transform, CKNN_LAYER_CENTER) != NULL
			   ? "correlation"
			   : metric_names[model->metric];
}

void
cknn_option_error_callback(void *name)
{
	errcontext("option %s", (char *) name);
}

/* Parses a list of numbers.  A word is an unknown choice, and choices is the hint. */
static CknnDoubles
parse_numbers(const char *text, const char *option, const char *choices)
{
	ErrorContextCallback callback = {error_context_stack, cknn_option_error_callback,
									 unconstify(char *, option)};
	CknnDoubles numbers;

	if (text[0] == '\0' || isalpha((unsigned char) text[0]) ||
		strchr(text, '/') != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown %s \"%s\"", option, text), errhint("%s", choices));
	error_context_stack = &callback;
	numbers = cknn_vector_parse(text, false);
	cknn_check_doubles(numbers, false);
	error_context_stack = callback.previous;
	return numbers;
}

static CknnDoubles
parse_rank_weights(const char *text)
{
	CknnDoubles weights = parse_numbers(
		text, "weights",
		"The valid choices are uniform, distance, exp, softmax, those two with a temperature, as in exp(0.5), and k numbers by rank, as in '{3,2,1}'.");
	double total = cknn_vote_total(weights.values, weights.ndims);

	for (int i = 0; i < weights.ndims; i++)
		if (weights.values[i] < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the weight of rank %d is negative", i + 1));
	if (!(total > 0 && total <= FLT_MAX))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("weights must have a positive sum that fits type real"));
	return weights;
}

void
cknn_weights_set(CknnModel *model, NullableDatum value)
{
	const char *text = DatumGetCString(value.value);
	CknnWeighting old = model->weighting;
	double fitted = model->fits_temperature ? model->temperature : 0;
	double temperature;

	model->rank_weights = (CknnDoubles){0};
	model->temperature = 0;
	model->fits_temperature = false;
	for (model->weighting = 0; model->weighting < lengthof(weighting_names);
		 model->weighting++)
	{
		const char *name = weighting_names[model->weighting];
		bool has_temperature = cknn_weighting_has_temperature(model->weighting);

		if (name != NULL && pg_strcasecmp(text, name) == 0)
		{
			model->fits_temperature = has_temperature;
			return;
		}
		if (!has_temperature || !parse_call(text, name, &temperature))
			continue;
		if (!(temperature > 0 && isfinite(temperature)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the temperature of %s must be positive and finite, not %g",
						   name, temperature),
					errhint("Write %s alone to have it fitted.", name));

		/* One that equals the fitted temperature still counts as fitted. */
		model->temperature = temperature;
		model->fits_temperature = model->weighting == old && temperature == fitted;
		return;
	}
	model->weighting = CKNN_WEIGHTS_RANK;
	model->rank_weights = parse_rank_weights(text);
}

const char *
cknn_weights_print(const CknnModel *model)
{
	if (model->weighting == CKNN_WEIGHTS_RANK)
		return cknn_doubles_print(model->rank_weights, "{}");
	if (!cknn_weighting_has_temperature(model->weighting) || model->temperature == 0)
		return weighting_names[model->weighting];
	return psprintf("%s(%s)", weighting_names[model->weighting],
					double_to_shortest_decimal(model->temperature));
}

const char *
cknn_model_method_name(const CknnModel *model)
{
	if (cknn_model_is_learned(model))
		return model->is_network	  ? "network"
			   : model->is_supervised ? "supervised"
									  : "pca";
	if (cknn_model_projection(model) != NULL)
		return cknn_method_name(cknn_model_projection(model)->recipe.method);
	return model->recipe.output_dims > 0 ? cknn_method_name(model->recipe.method)
										 : NULL;
}

void
cknn_scale_set(CknnModel *model, NullableDatum value)
{
	const char *text = DatumGetCString(value.value);

	cknn_transform_remove(&model->transform, CKNN_LAYER_SCALE);
	model->multipliers = (CknnDoubles){0};
	model->learns_scale = pg_strcasecmp(text, "learned") == 0;
	model->is_standardized =
		model->learns_scale || pg_strcasecmp(text, "standard") == 0;
	if (model->is_standardized || pg_strcasecmp(text, "none") == 0)
		return;
	model->multipliers = parse_numbers(
		text, "scale",
		"The valid choices are none, standard, learned, and a multiplier for each feature or each column, as in '{1,0.5}'.");
	cknn_transform_set_scale(&model->transform, (CknnDoubles){0}, model->multipliers);
}

const char *
cknn_scale_print(const CknnModel *model)
{
	if (model->is_standardized)
		return model->learns_scale ? "learned" : "standard";
	return model->multipliers.ndims == 0 ? NULL
										 : cknn_doubles_print(model->multipliers, "{}");
}

static CknnKind
parse_kind(JsonbValue *value, const char *column)
{
	const char *name = cknn_json_text(value);

	for (CknnKind kind = CKNN_KIND_NUMBER; kind < CKNN_NKINDS; kind++)
		if (pg_strcasecmp(name, cknn_kind_names[kind]) == 0)
			return kind;
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("unknown kind for column \"%s\"", column),
		errhint(
			"The valid choices are number, category, text, tags, time and ignore."));
}

static List *
parse_kinds(const CknnModel *model, Jsonb *object)
{
	JsonbIterator *members = JsonbIteratorInit(&object->root);
	List *kinds = NIL;
	JsonbValue key;
	JsonbValue value;

	if (JsonbIteratorNext(&members, &key, true) != WJB_BEGIN_OBJECT)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("columns must be a JSON object"),
			errhint(
				"Give kinds by name, as in '{\"columns\": {\"zip\": \"category\"}}'."));
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		const char *name = cknn_json_text(&key);
		CknnGivenKind *given = palloc(sizeof(CknnGivenKind));
		const CknnColumn *column;

		JsonbIteratorNext(&members, &value, true);
		if (value.type == jbvNull)
			continue;
		given->kind = parse_kind(&value, name);

		/* A model does not depend on a column that it ignores, so that may be gone. */
		if (model->is_being_read && given->kind == CKNN_KIND_IGNORE)
			column = cknn_column_named(model->source, name);
		else
			column = cknn_source_require_column(model, name, "columns");
		if (column == NULL)
			continue;
		given->column = *column;
		kinds = lappend(kinds, given);
	}
	return kinds;
}

void
cknn_kinds_set(CknnModel *model, NullableDatum value)
{
	model->columns =
		value.isnull ? NIL : parse_kinds(model, DatumGetJsonbP(value.value));
}

const char *
cknn_kinds_print(const CknnModel *model)
{
	StringInfoData object;
	ListCell *cell;

	if (model->columns == NIL)
		return NULL;
	initStringInfo(&object);
	foreach(cell, model->columns)
	{
		const CknnGivenKind *given = lfirst(cell);

		appendStringInfoString(&object, object.len == 0 ? "{" : ", ");
		escape_json(&object, given->column.name);
		appendStringInfo(&object, ": \"%s\"", cknn_kind_names[given->kind]);
	}
	appendStringInfoChar(&object, '}');
	return object.data;
}

CknnKind
cknn_model_given_kind(const CknnModel *model, const CknnColumn *column)
{
	ListCell *cell;

	foreach(cell, model->columns)
		if (((CknnColumn *) lfirst(cell))->attnum == column->attnum)
			return ((CknnGivenKind *) lfirst(cell))->kind;
	return cknn_columns_include(model->categorical, column) ? CKNN_KIND_CATEGORY
															: CKNN_KIND_OPEN;
}
