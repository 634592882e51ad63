/*
 * settings.c
 *		The JSON that stores a model's options, and the numbers that were fitted.
 *
 * A reader refuses keys that it does not know, since they could change an answer.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "model/calibrated.h"
#include "model/match.h"
#include "model/options.h"

/* A later layout of the view must take a new number, and keep reading this one. */
#define MODEL_FORMAT 2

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

static void
print_names(StringInfo out, const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		appendStringInfoString(out, foreach_current_index(cell) == 0 ? ", \"named\": ["
																	 : ", ");
		escape_json(out, ((CknnColumn *) lfirst(cell))->name);
	}
	if (columns != NIL)
		appendStringInfoChar(out, ']');
}

char *
cknn_settings_print(const CknnModel *model)
{
	const CknnTransform *transform = &model->transform;
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "{\"format\": %d, \"input_dims\": %d", MODEL_FORMAT,
					 transform->input_dims);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if ((option->flags & CKNN_OPTION_STORED) && option->get(model) != NULL)
			cknn_option_append_json(&out, option, model);
	print_names(&out, cknn_settings_columns(model));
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
		appendStringInfo(&out, ", \"calibration\": %s", cknn_calibration_print(model));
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
	return cknn_read_doubles(
		cknn_reader_create(JSONBOID, CurrentMemoryContext),
		JsonbPGetDatum(JsonbValueToJsonb(require(settings, key, jbvBinary))));
}

static bool
is_among(const char *key, const char *const *keys)
{
	while (*keys != NULL && strcmp(*keys, key) != 0)
		keys++;
	return *keys != NULL;
}

static void
read_key(const Settings *settings, const char *key, JsonbValue *value,
		 CknnOptions *options)
{
	const CknnOption *option = cknn_option_find(key);

	if (is_among(key, fitted_keys) ||
		is_among(key, settings->format == 1 ? format_1_keys : format_2_keys))
		return;
	if (option == NULL || strcmp(key, option->name) != 0 ||
		!(option->flags & CKNN_OPTION_STORED) ||
		(settings->format == 1 && !is_among(key, format_1_options)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("model \"%s\" has unknown setting \"%s\"", settings->model->name,
					   key),
				errhint("A later version of cknn may have created it."));
	cknn_options_read_member(options, option, value);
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
	JsonbValue key;
	JsonbValue value;

	require(settings, "task", jbvString);
	JsonbIteratorNext(&members, &key, true);
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		JsonbIteratorNext(&members, &value, true);
		read_key(settings, pnstrdup(key.val.string.val, key.val.string.len), &value,
				 &options);
	}
	cknn_options_apply(&options, CKNN_OPTION_STORED, settings->model);
}

static void
infer_format_1_options(const Settings *settings)
{
	CknnModel *model = settings->model;

	model->is_balanced = model->classes != NULL;
	model->is_standardized = find(settings, "shift") != NULL;
	if (!model->is_standardized && find(settings, "factor") != NULL)
		model->multipliers = numbers(settings, "factor");
	if (find(settings, "sample_seed") != NULL && model->transform.projection != NULL)
	{
		model->recipe = model->transform.projection->recipe;
		model->recipe.seed =
			DatumGetInt64(number(settings, "sample_seed", numeric_int8));
	}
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
}

static void
read_holdout(const Settings *settings)
{
	CknnModel *model = settings->model;

	model->holdout =
		(CknnHoldout){DatumGetInt64(number(settings, "lot_seed", numeric_int8)),
					  DatumGetInt32(number(settings, "held_out_lots", numeric_int4))};
	if (model->holdout.nbuckets < 1 || model->holdout.nbuckets >= CKNN_ROW_BUCKETS)
		reject_key(settings, "held_out_lots");
	if (find(settings, "lot_digest") != NULL)
		model->holdout.digest =
			DatumGetInt64(number(settings, "lot_digest", numeric_int8));
}

static void
read_calibration(const Settings *settings)
{
	CknnModel *model = settings->model;

	model->calibration =
		cknn_calibration_read(require(settings, "calibration", jbvBinary), model->task);
	if (model->calibration == NULL)
		reject_key(settings, "calibration");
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
		infer_format_1_options(&settings);
	cknn_model_note_recipe(model);
	read_fitted(&settings);
	if (find(&settings, "held_out_lots") != NULL)
		read_holdout(&settings);
	if (find(&settings, "calibration") != NULL)
		read_calibration(&settings);
}
