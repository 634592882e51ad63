/*
 * settings.c
 *		The JSON that stores a model's options, its fitted numbers and its calibration.
 *
 * A reader refuses keys that it does not know, since they could change an answer.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"

#include "model/match.h"
#include "model/options.h"

/* A later layout of the view must take a new number, and keep reading this one. */
#define MODEL_FORMAT 2

/* Keeps the logits finite */
#define MAX_COEFFICIENT 1e100

/* The keys that are not options, in every format */
static const char *const fitted_keys[] = {"format", "input_dims",  "shift",
										  "factor", "class_sizes", NULL};

/* And those that each format adds */
static const char *const format_1_keys[] = {"sample_seed", NULL};
static const char *const format_2_keys[] = {
	"named",	"fits_temperature", "held_out_lots",
	"lot_seed", "lot_digest",		"calibration",
	NULL};

/* Format 1 has only these options.  Its fitted numbers imply the others. */
static const char *const format_1_options[] = {
	"task", "k", "metric", "weights", "candidates", "max_distance", NULL};

typedef struct Settings
{
	CknnModel *model;
	Jsonb *json;
	int format;
} Settings;

typedef struct Reading
{
	JsonbContainer *object;
	uint32 nfound;
	bool is_sound;
} Reading;

static void
print_numbers(StringInfo out, const char *key, CknnDoubles numbers)
{
	appendStringInfo(out, ", \"%s\": %s", key, cknn_doubles_print(numbers, "[]"));
}

static List *
add_column(List *columns, CknnColumn *column)
{
	return column == NULL || cknn_columns_include(columns, column)
			   ? columns
			   : lappend(columns, column);
}

List *
cknn_settings_columns(const CknnModel *model)
{
	List *columns = add_column(
		add_column(list_copy(model->categorical), model->row_weights), model->groups);
	ListCell *cell;

	foreach(cell, model->match)
	{
		const CknnComparison *comparison = lfirst(cell);

		columns = add_column(add_column(columns, comparison->column),
							 comparison->field_column);
	}
	return columns;
}

/* Every member is an array of numbers, and is left out if it would be empty. */
static void
print_member(StringInfo out, const char *key, const double *values, int count)
{
	if (count > 0)
		appendStringInfo(out, "%s\"%s\": %s", out->len > 0 ? ", " : "", key,
						 cknn_doubles_print(
							 (CknnDoubles){count, unconstify(double *, values)}, "[]"));
}

static char *
print_calibration(const CknnModel *model)
{
	const CknnCalibration *calibration = model->calibration;
	const CknnQuantiles *remoteness = &calibration->remoteness;
	const CknnQuantiles *scores = &calibration->scores;
	const CknnThresholds *thresholds = &calibration->thresholds;
	StringInfoData out;

	initStringInfo(&out);
	print_member(&out, "rows", (double[]){remoteness->nrows, scores->nrows}, 2);
	print_member(&out, "remoteness", remoteness->values, remoteness->count);
	print_member(&out, "scores", scores->values, scores->count);
	if (model->task == CKNN_TASK_REGRESSION)
		print_member(&out, "least_deviation", &calibration->least_deviation, 1);
	else
	{
		print_member(&out, "classes", &calibration->probability_model.nclasses, 1);
		print_member(&out, "coefficients", calibration->probability_model.coefficients,
					 CKNN_PROBABILITY_TERMS);
		print_member(&out, "cut_probabilities", thresholds->probabilities,
					 thresholds->count);
		print_member(&out, "cut_rows", thresholds->nrows, thresholds->count);
		print_member(&out, "cut_accuracies", thresholds->accuracies, thresholds->count);
	}
	return psprintf("{%s}", out.data);
}

char *
cknn_settings_print(const CknnModel *model)
{
	const CknnTransform *transform = &model->transform;
	const List *named = cknn_settings_columns(model);
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	appendStringInfo(&out, "{\"format\": %d, \"input_dims\": %d", MODEL_FORMAT,
					 transform->input_dims);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if ((option->flags & CKNN_OPTION_STORED) &&
			cknn_option_get(option, model) != NULL)
			cknn_option_append_json(&out, option, model);
	foreach(cell, named)
	{
		appendStringInfoString(&out, foreach_current_index(cell) == 0 ? ", \"named\": ["
																	  : ", ");
		escape_json(&out, ((CknnColumn *) lfirst(cell))->name);
	}
	if (named != NIL)
		appendStringInfoChar(&out, ']');
	if (model->is_standardized)
		print_numbers(&out, "shift", cknn_doubles_in_array(transform->shift));
	if (transform->factor != NULL && model->multipliers.ndims != transform->input_dims)
		print_numbers(&out, "factor", cknn_doubles_in_array(transform->factor));
	if (model->class_sizes.ndims > 0)
		print_numbers(&out, "class_sizes", model->class_sizes);
	if (model->fits_temperature)
		appendStringInfoString(&out, ", \"fits_temperature\": true");
	if (model->holdout.nbuckets > 0)
		appendStringInfo(&out, ", \"held_out_lots\": %d, \"lot_seed\": %lld",
						 model->holdout.nbuckets, (long long) model->holdout.seed);
	if (model->holdout.nbuckets > 0 && model->holdout.digest != 0)
		appendStringInfo(&out, ", \"lot_digest\": %lld",
						 (long long) model->holdout.digest);
	if (model->calibration != NULL)
		appendStringInfo(&out, ", \"calibration\": %s", print_calibration(model));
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

static void
reject_key(const Settings *settings, const char *key)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a model", settings->model->name),
			errdetail("Its setting \"%s\" is missing or has the wrong type.", key));
}

static JsonbValue *
require(const Settings *settings, const char *key, enum jbvType type)
{
	JsonbValue *value = find(settings, key);

	if (value == NULL || value->type != type)
		reject_key(settings, key);
	return value;
}

static Datum
number(const Settings *settings, const char *key, PGFunction cast)
{
	return DirectFunctionCall1(
		cast, NumericGetDatum(require(settings, key, jbvNumeric)->val.numeric));
}

static CknnDoubles
numbers(const Settings *settings, const char *key)
{
	return cknn_doubles_in_json(require(settings, key, jbvBinary));
}

static bool
is_among(const char *key, const char *const *keys)
{
	while (*keys != NULL && strcmp(*keys, key) != 0)
		keys++;
	return *keys != NULL;
}

/*
 * Pairs the names in the settings with the columns in the view's "named".  The settings
 * keep the names that they were written with, while the view follows renames.
 */
static List *
read_aliases(const Settings *settings, const List *named)
{
	JsonbContainer *names =
		find(settings, "named") == NULL
			? NULL
			: require(settings, "named", jbvBinary)->val.binary.data;
	List *aliases = NIL;
	ListCell *cell;

	foreach(cell, named)
	{
		const JsonbValue *name =
			names == NULL || !JsonContainerIsArray(names)
				? NULL
				: getIthJsonbValueFromContainer(names, foreach_current_index(cell));
		CknnAlias *alias = palloc(sizeof(CknnAlias));

		if (name == NULL || name->type != jbvString)
			reject_key(settings, "named");
		else
			*alias = (CknnAlias){pnstrdup(name->val.string.val, name->val.string.len),
								 lfirst(cell)};
		aliases = lappend(aliases, alias);
	}
	return aliases;
}

static void
read_options(const Settings *settings)
{
	JsonbIterator *members = JsonbIteratorInit(&settings->json->root);
	CknnOptions options = cknn_options_defaults();
	JsonbValue name;
	JsonbValue value;

	require(settings, "task", jbvString);
	JsonbIteratorNext(&members, &name, true);
	while (JsonbIteratorNext(&members, &name, true) == WJB_KEY)
	{
		const char *key = cknn_json_text(&name);
		const CknnOption *option = cknn_option_find(key);

		JsonbIteratorNext(&members, &value, true);
		if (is_among(key, fitted_keys) ||
			is_among(key, settings->format == 1 ? format_1_keys : format_2_keys))
			continue;
		if (option == NULL || strcmp(key, option->name) != 0 ||
			!(option->flags & CKNN_OPTION_STORED) ||
			(settings->format == 1 && !is_among(key, format_1_options)))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("model \"%s\" has unknown setting \"%s\"",
						   settings->model->name, key),
					errhint("A later version of cknn may have created it."));
		cknn_options_read_member(&options, option, &value);
	}
	cknn_options_apply(&options, CKNN_OPTION_STORED, settings->model);
}

static CknnDoubles
read_any(Reading *reading, const char *key)
{
	JsonbValue *value =
		getKeyJsonValueFromContainer(reading->object, key, (int) strlen(key), NULL);

	if (value == NULL || value->type != jbvBinary)
		return (CknnDoubles){0};
	reading->nfound++;
	return cknn_doubles_in_json(value);
}

/*
 * Returns the member, which must be count numbers from low to high.  If it is not, this
 * marks the reading as unsound and returns zeros.
 */
static double *
read_member(Reading *reading, const char *key, int count, double low, double high)
{
	CknnDoubles numbers = read_any(reading, key);
	bool is_sound = numbers.ndims == count;

	for (int i = 0; i < numbers.ndims; i++)
		is_sound &= numbers.values[i] >= low && numbers.values[i] <= high;
	reading->is_sound &= is_sound;
	return is_sound ? numbers.values : palloc0(sizeof(double) * count);
}

static CknnQuantiles
read_quantiles(Reading *reading, const char *key, double nrows, double low)
{
	int count = (int) Min(nrows, CKNN_MAX_QUANTILES);

	return (CknnQuantiles){(int) nrows, count,
						   read_member(reading, key, count, low, INFINITY)};
}

/* Returns NULL unless print_calibration() could have written the JSON. */
static CknnCalibration *
read_calibration(JsonbValue *json, CknnTask task)
{
	CknnCalibration *calibration = palloc0(sizeof(CknnCalibration));
	Reading reading = {json->val.binary.data, .is_sound = true};
	const double *nrows;

	if (!JsonContainerIsObject(reading.object))
		return NULL;
	nrows = read_member(&reading, "rows", 2, 0, PG_INT32_MAX);
	calibration->remoteness = read_quantiles(&reading, "remoteness", nrows[0], 0);
	calibration->scores = read_quantiles(&reading, "scores", nrows[1],
										 task == CKNN_TASK_REGRESSION ? 0 : -1);
	if (task == CKNN_TASK_REGRESSION)
		calibration->least_deviation =
			*read_member(&reading, "least_deviation", 1, 0, INFINITY);
	else
	{
		CknnDoubles probabilities = read_any(&reading, "cut_probabilities");
		int nthresholds = probabilities.ndims;

		calibration->probability_model.nclasses =
			*read_member(&reading, "classes", 1, 2, PG_INT32_MAX);
		memcpy(calibration->probability_model.coefficients,
			   read_member(&reading, "coefficients", CKNN_PROBABILITY_TERMS,
						   -MAX_COEFFICIENT, MAX_COEFFICIENT),
			   sizeof(calibration->probability_model.coefficients));
		calibration->thresholds = (CknnThresholds){nthresholds, probabilities.values};
		calibration->thresholds.nrows =
			read_member(&reading, "cut_rows", nthresholds, 1, PG_INT32_MAX);
		calibration->thresholds.accuracies =
			read_member(&reading, "cut_accuracies", nthresholds, 0, 1);
	}
	return reading.is_sound && calibration->remoteness.nrows > 0 &&
				   reading.nfound == JsonContainerSize(reading.object)
			   ? calibration
			   : NULL;
}

static void
read_fitted(const Settings *settings)
{
	CknnModel *model = settings->model;

	model->transform.input_dims = model->recipe.input_dims =
		DatumGetInt32(number(settings, "input_dims", numeric_int4));
	if (model->is_standardized || find(settings, "factor") != NULL)
		cknn_transform_set_scale(&model->transform,
								 model->is_standardized ? numbers(settings, "shift")
														: (CknnDoubles){0},
								 numbers(settings, "factor"));
	if (find(settings, "class_sizes") != NULL)
		model->class_sizes = numbers(settings, "class_sizes");
	if (model->fits_temperature)
		reject_key(settings, "weights");
	model->fits_temperature = model->weighting == CKNN_WEIGHTS_SOFTMAX &&
							  find(settings, "fits_temperature") != NULL;

	if (find(settings, "held_out_lots") != NULL)
	{
		CknnHoldout *holdout = &model->holdout;

		holdout->seed = DatumGetInt64(number(settings, "lot_seed", numeric_int8));
		holdout->nbuckets =
			DatumGetInt32(number(settings, "held_out_lots", numeric_int4));
		if (holdout->nbuckets < 1 || holdout->nbuckets >= CKNN_ROW_BUCKETS)
			reject_key(settings, "held_out_lots");
		if (find(settings, "lot_digest") != NULL)
			holdout->digest =
				DatumGetInt64(number(settings, "lot_digest", numeric_int8));
	}
	if (find(settings, "calibration") != NULL)
	{
		model->calibration =
			read_calibration(require(settings, "calibration", jbvBinary), model->task);
		if (model->calibration == NULL)
			reject_key(settings, "calibration");
	}
}

void
cknn_settings_read(CknnModel *model, Jsonb *json, const List *named)
{
	Settings settings = {model, json};

	settings.format = DatumGetInt32(number(&settings, "format", numeric_int4));
	if (settings.format < 1 || settings.format > MODEL_FORMAT)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("model \"%s\" has unknown format %d", model->name, settings.format),
			errhint("A later version of cknn may have created it."));
	model->aliases = read_aliases(&settings, named);
	read_options(&settings);
	model->aliases = NIL;
	if (settings.format == 1)
	{
		model->is_balanced = model->classes != NULL;
		model->is_standardized = find(&settings, "shift") != NULL;
		if (!model->is_standardized && find(&settings, "factor") != NULL)
			model->multipliers = numbers(&settings, "factor");
		if (find(&settings, "sample_seed") != NULL &&
			model->transform.projection != NULL)
		{
			model->recipe = model->transform.projection->recipe;
			model->recipe.seed =
				DatumGetInt64(number(&settings, "sample_seed", numeric_int8));
		}
	}
	cknn_model_note_recipe(model);
	read_fitted(&settings);
}

/* Text of everything that decides a model's answers, except for its projection */
static char *
describe_answers(const CknnModel *model)
{
	CknnModel *bare = cknn_model_copy(model);
	StringInfoData text;

	bare->calibration = NULL;
	bare->objective = CKNN_OBJECTIVE_DEFAULT;
	initStringInfo(&text);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		cknn_option_append_json(&text, option, bare);
	appendStringInfo(&text, "%s %s %s", cknn_settings_print(bare),
					 cknn_features_sql(model->features),
					 model->classes != NULL ? cknn_array_sql(model->classes) : "");
	return text.data;
}

bool
cknn_calibration_follow(const CknnModel *old, CknnModel *model)
{
	const CknnProjection *a = old->transform.projection;
	const CknnProjection *b = model->transform.projection;

	if (model->calibration == NULL || model->calibration != old->calibration)
		return false;
	if ((a == NULL || b == NULL
			 ? a == b
			 : datumIsEqual(PointerGetDatum(a), PointerGetDatum(b), false, -1)) &&
		strcmp(describe_answers(old), describe_answers(model)) == 0)
		return false;
	model->calibration = NULL;
	model->two_labels = NULL;
	return true;
}
