/*
 * settings.c
 *		The JSON in a model's view, which has its options and names its fit.
 *
 * A reader refuses keys that it does not know, since they could change an answer.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"

#include "model/json.h"
#include "model/match.h"
#include "model/options.h"

/* The keys of each format that are not options */
static const char *const format_1_keys[] = {
	"format", "input_dims", "shift", "factor", "class_sizes", "sample_seed", NULL};
static const char *const format_2_keys[] = {
	"format",			"input_dims",	 "shift",
	"factor",			"class_sizes",	 "named",
	"fits_temperature", "held_out_lots", "lot_seed",
	"lot_digest",		"calibration",	 NULL};
static const char *const format_3_keys[] = {
	"format",	  "input_dims", "factor",		"named",	"column",		"pipeline",
	"statistics", "calibrated", "given_matrix", "all_dims", "allows_nulls", NULL};
static const char *const *const format_keys[] = {NULL, format_1_keys, format_2_keys,
												 format_3_keys};

static const char *const column_uses[] = {[CKNN_COLUMN_SHARED] = "shared",
										  [CKNN_COLUMN_OWN] = "own",
										  [CKNN_COLUMN_PUBLIC] = "public"};

/* Format 1 has only these options.  Its fitted numbers imply the others. */
static const char *const format_1_options[] = {
	"task", "k", "metric", "weights", "candidates", "max_distance", NULL};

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

	columns = add_column(columns, model->time);
	foreach(cell, model->columns)
		if (((CknnGivenKind *) lfirst(cell))->kind != CKNN_KIND_IGNORE)
			columns = add_column(columns, lfirst(cell));
	foreach(cell, model->match)
	{
		const CknnComparison *comparison = lfirst(cell);

		columns = add_column(add_column(columns, comparison->column),
							 comparison->field_column);
	}
	return columns;
}

static void
print_flag(StringInfo out, const char *key, bool value)
{
	if (value)
		appendStringInfo(out, ", \"%s\": true", key);
}

/* The number of features tells how many categories there are, so it may be private. */
char *
cknn_settings_print(const CknnModel *whole)
{
	CknnModel *model = cknn_model_copy(whole);
	const CknnFit *fit = &model->fit;
	CknnDoubles factor = cknn_transform_factor(&model->transform);
	const List *named = cknn_settings_columns(model);
	bool hides_dims = cknn_model_has_private_categories(model);
	bool keeps_all_dims = hides_dims && !model->is_network &&
						  model->recipe.output_dims == model->transform.input_dims;
	StringInfoData out;
	ListCell *cell;

	if (model->fits_temperature)
		model->temperature = 0;
	if (keeps_all_dims)
		model->recipe.output_dims = 1;

	initStringInfo(&out);
	appendStringInfo(&out, "{\"format\": %d, \"input_dims\": %d", CKNN_MODEL_FORMAT,
					 hides_dims ? 0 : model->transform.input_dims);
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
	if (model->stored != NULL)
		appendStringInfo(&out, ", \"column\": \"%s\"", column_uses[model->column_use]);

	if (fit->has_pipeline)
		appendStringInfo(&out, ", \"pipeline\": \"%s\"",
						 cknn_digest_print(&fit->pipeline.digest));
	else if (factor.ndims != model->multipliers.ndims)
		cknn_json_print_numbers(&out, "factor", factor);
	if (fit->has_statistics)
		appendStringInfo(&out, ", \"statistics\": \"%s\"",
						 cknn_digest_print(&fit->statistics));
	print_flag(&out, "calibrated", model->calibration != NULL);
	print_flag(&out, "given_matrix",
			   fit->has_pipeline && cknn_option_text(model, "dims") == NULL &&
				   cknn_model_projection(model) != NULL);
	print_flag(&out, "all_dims", keeps_all_dims);
	print_flag(&out, "allows_nulls",
			   fit->has_pipeline &&
				   cknn_feature_is_optional(linitial(model->features)));
	appendStringInfoChar(&out, '}');
	return out.data;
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
read_aliases(const CknnModelJson *settings, const List *named)
{
	JsonbContainer *names =
		!cknn_json_has(settings, "named")
			? NULL
			: cknn_json_require(settings, "named", jbvBinary)->val.binary.data;
	List *aliases = NIL;
	ListCell *cell;

	foreach(cell, named)
	{
		JsonbValue *name =
			names == NULL || !JsonContainerIsArray(names)
				? NULL
				: getIthJsonbValueFromContainer(names, foreach_current_index(cell));
		CknnAlias *alias = palloc(sizeof(CknnAlias));

		if (name == NULL || name->type != jbvString)
			cknn_json_reject(settings, "named");
		*alias = (CknnAlias){cknn_json_text(name), lfirst(cell)};
		aliases = lappend(aliases, alias);
	}
	return aliases;
}

static void
read_options(const CknnModelJson *settings)
{
	JsonbIterator *members = JsonbIteratorInit(&settings->json->root);
	CknnOptions options = cknn_options_defaults();
	JsonbValue name;
	JsonbValue value;

	cknn_json_require(settings, "task", jbvString);
	JsonbIteratorNext(&members, &name, true);
	while (JsonbIteratorNext(&members, &name, true) == WJB_KEY)
	{
		const char *key = cknn_json_text(&name);
		const CknnOption *option = cknn_option_find(key);

		JsonbIteratorNext(&members, &value, true);
		if (is_among(key, format_keys[settings->model->format]))
			continue;
		if (option == NULL || strcmp(key, option->name) != 0 ||
			!(option->flags & CKNN_OPTION_STORED) ||
			(settings->model->format == 1 && !is_among(key, format_1_options)))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("model \"%s\" has unknown setting \"%s\"",
						   settings->model->name, key),
					errhint("A later version of cknn may have created it."));
		cknn_options_read_member(&options, option, &value);
	}
	cknn_options_apply(&options, CKNN_OPTION_STORED, settings->model);
}

static bool
read_digest(const CknnModelJson *settings, const char *key, pg_uuid_t *digest)
{
	if (!cknn_json_has(settings, key))
		return false;
	*digest = *DatumGetUUIDP(
		DirectFunctionCall1(uuid_in, CStringGetDatum(cknn_json_string(settings, key))));
	return true;
}

static void
read_fit(const CknnModelJson *settings)
{
	CknnModel *model = settings->model;
	CknnFit *fit = &model->fit;

	fit->has_pipeline = read_digest(settings, "pipeline", &fit->pipeline.digest);
	fit->has_statistics = read_digest(settings, "statistics", &fit->statistics);
	fit->is_unread = fit->has_pipeline || fit->has_statistics;
	fit->has_calibration = cknn_json_has(settings, "calibrated");
	fit->has_given_matrix = cknn_json_has(settings, "given_matrix");
	fit->keeps_all_dims = cknn_json_has(settings, "all_dims");
	fit->allows_nulls = cknn_json_has(settings, "allows_nulls");
	if (fit->is_unread && !OidIsValid(fit->table))
		cknn_json_reject(settings, fit->has_pipeline ? "pipeline" : "statistics");

	if (!cknn_json_has(settings, "column"))
		return;
	for (int i = CKNN_COLUMN_SHARED; i < (int) lengthof(column_uses); i++)
		if (strcmp(cknn_json_string(settings, "column"), column_uses[i]) == 0)
			model->column_use = i;
}

/* Format 1 has few options, and its numbers imply the others. */
static void
read_implied_options(const CknnModelJson *settings)
{
	CknnModel *model = settings->model;

	model->weighs_classes = model->classes != NULL;
	model->is_standardized = cknn_json_has(settings, "shift");
	if (!model->is_standardized && cknn_json_has(settings, "factor"))
		model->multipliers = cknn_json_numbers(settings, "factor");
	if (cknn_json_has(settings, "sample_seed") && cknn_model_projection(model) != NULL)
	{
		model->recipe = cknn_model_projection(model)->recipe;
		model->recipe.seed =
			DatumGetInt64(cknn_json_number(settings, "sample_seed", numeric_int8));
	}
}

void
cknn_settings_read(CknnModel *model, Jsonb *json, const List *named)
{
	CknnModelJson settings = {model, json};

	model->format = cknn_json_format(&settings, 1);
	model->aliases = read_aliases(&settings, named);
	model->is_being_read = true;
	read_options(&settings);
	model->is_being_read = false;
	model->aliases = NIL;
	if (model->format == 1)
		read_implied_options(&settings);
	cknn_model_note_recipe(model);

	model->transform.input_dims = model->recipe.input_dims =
		DatumGetInt32(cknn_json_number(&settings, "input_dims", numeric_int4));
	if (model->format >= 3)
		read_fit(&settings);
	if (!model->fit.has_pipeline &&
		(model->is_standardized || cknn_json_has(&settings, "factor")))
		cknn_transform_set_scale(&model->transform,
								 model->is_standardized
									 ? cknn_json_numbers(&settings, "shift")
									 : (CknnDoubles){0},
								 cknn_json_numbers(&settings, "factor"));

	if (model->fits_temperature && !model->fit.has_statistics)
		cknn_json_reject(&settings, "weights");
	if (model->format < 3)
	{
		model->fits_temperature = model->weighting == CKNN_WEIGHTS_SOFTMAX &&
								  cknn_json_has(&settings, "fits_temperature");
		cknn_statistics_read(&settings);
		model->holdout.hashes_bytes = model->holdout.nbuckets > 0;
		model->fit.has_calibration = model->calibration != NULL;
	}
}
