/*
 * options.c
 *		The table of a model's options.
 */
#include "postgres.h"

#include "common/shortest_dec.h"

#include "model/match.h"
#include "model/options.h"
#include "model/source.h"

/* Whether the value is the second of an option's two choices */
static bool
is_second_choice(NullableDatum value, const char *option, const char *first,
				 const char *second)
{
	const char *text = DatumGetCString(value.value);

	if (pg_strcasecmp(text, first) != 0 && pg_strcasecmp(text, second) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown %s \"%s\"", option, text),
				errhint("The valid choices are %s and %s.", first, second));
	return pg_strcasecmp(text, second) == 0;
}

static List *
several_columns(const CknnModel *model, NullableDatum value, const char *option)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell,
			value.isnull ? NIL : cknn_parse_names(DatumGetCString(value.value), option))
		columns =
			lappend(columns, cknn_source_require_column(model, lfirst(cell), option));
	return columns;
}

static void
set_task(CknnModel *model, NullableDatum value)
{
	model->task = cknn_task_parse(DatumGetCString(value.value));
}

static const char *
get_task(const CknnModel *model)
{
	return cknn_task_name(model->task);
}

static void
set_source(CknnModel *model, NullableDatum value)
{
	cknn_source_set(model, DatumGetObjectId(value.value));
}

static const char *
get_source(const CknnModel *model)
{
	return cknn_relation_sql(model->source);
}

static void
set_features(CknnModel *model, NullableDatum value)
{
	model->features =
		strcmp(DatumGetCString(value.value), CKNN_ALL_FEATURES) == 0
			? NIL
			: cknn_features_plain(several_columns(model, value, "features"));
}

static const char *
get_features(const CknnModel *model)
{
	return cknn_columns_sql(model->features);
}

static void
set_id(CknnModel *model, NullableDatum value)
{
	model->id = cknn_source_choose_id(
		model->source, value.isnull ? NULL : DatumGetCString(value.value));
}

static const char *
get_id(const CknnModel *model)
{
	return cknn_columns_sql(model->id);
}

static void
set_k(CknnModel *model, NullableDatum value)
{
	model->k = DatumGetInt32(value.value);
}

static const char *
get_k(const CknnModel *model)
{
	return psprintf("%d", model->k);
}

/* cknn_model_configure() settles what this and the next three mean together. */
static void
set_projection(CknnModel *model, NullableDatum value)
{
	cknn_transform_set_projection(
		&model->transform,
		value.isnull ? NULL : cknn_projection_from_datum(value.value));
}

/* Whether dims, seed and method say all that there is to say of the projection */
static bool
is_made_by_dims(const CknnModel *model)
{
	return model->recipe.output_dims > 0 &&
		   (model->recipe.method != CKNN_METHOD_SPARSE ||
			model->recipe.density == CKNN_DEFAULT_DENSITY);
}

static const char *
get_projection(const CknnModel *model)
{
	if (cknn_model_projection(model) == NULL || is_made_by_dims(model))
		return NULL;
	return cknn_projection_print(cknn_model_projection(model));
}

static void
set_dims(CknnModel *model, NullableDatum value)
{
	model->recipe.output_dims = value.isnull ? 0 : DatumGetInt32(value.value);
}

static const char *
get_dims(const CknnModel *model)
{
	return is_made_by_dims(model) ? psprintf("%d", model->recipe.output_dims) : NULL;
}

static void
set_seed(CknnModel *model, NullableDatum value)
{
	model->recipe.seed = DatumGetInt64(value.value);
}

static const char *
get_seed(const CknnModel *model)
{
	return is_made_by_dims(model) ? psprintf("%lld", (long long) model->recipe.seed)
								  : NULL;
}

static void
set_method(CknnModel *model, NullableDatum value)
{
	const char *name = DatumGetCString(value.value);

	model->is_network = pg_strcasecmp(name, "network") == 0;
	model->is_supervised = model->is_network || pg_strcasecmp(name, "supervised") == 0;
	if (model->is_supervised || pg_strcasecmp(name, "pca") == 0)
		model->recipe.method = CKNN_METHOD_MATRIX;
	else if (!cknn_method_parse(name, &model->recipe.method))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown projection method \"%s\"", name),
			errhint(
				"The valid choices are gaussian, sparse, pca, supervised and network."));
}

static const char *
get_method(const CknnModel *model)
{
	return is_made_by_dims(model) ? cknn_model_method_name(model) : NULL;
}

static void
set_class_weights(CknnModel *model, NullableDatum value)
{
	const char *text = DatumGetCString(value.value);

	model->class_weights = text[0] == '{' ? pstrdup(text) : NULL;
	model->weighs_classes =
		model->class_weights != NULL ||
		is_second_choice(value, "class_weights", "none", "balanced");
}

static const char *
get_class_weights(const CknnModel *model)
{
	if (model->class_weights != NULL)
		return model->class_weights;
	return model->weighs_classes ? "balanced" : NULL;
}

static void
set_candidates(CknnModel *model, NullableDatum value)
{
	model->candidates = value.isnull ? 0 : DatumGetInt32(value.value);
	if (!value.isnull && model->candidates < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("candidates must be at least 1, not %d", model->candidates));
}

static const char *
get_candidates(const CknnModel *model)
{
	return model->candidates == 0 ? NULL : psprintf("%d", model->candidates);
}

static void
set_max_distance(CknnModel *model, NullableDatum value)
{
	model->max_distance = DatumGetFloat8(value.value);
	if (!(model->max_distance >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_distance must be at least 0, not %g", model->max_distance));
}

static const char *
get_max_distance(const CknnModel *model)
{
	return isinf(model->max_distance) ? NULL
									  : double_to_shortest_decimal(model->max_distance);
}

static void
set_filter(CknnModel *model, NullableDatum value)
{
	model->filter = value.isnull
						? NULL
						: cknn_parse_filter(model->source, DatumGetCString(value.value),
											"filter", false);
}

static const char *
get_filter(const CknnModel *model)
{
	return model->filter == NULL ? NULL : cknn_filter_sql(model->source, model->filter);
}

static void
set_categorical(CknnModel *model, NullableDatum value)
{
	model->categorical = several_columns(model, value, "categorical");
}

static const char *
get_categorical(const CknnModel *model)
{
	return model->categorical == NIL ? NULL : cknn_columns_sql(model->categorical);
}

static void
set_missing(CknnModel *model, NullableDatum value)
{
	model->fills_missing = is_second_choice(value, "missing", "skip", "mean");
}

static const char *
get_missing(const CknnModel *model)
{
	return model->fills_missing ? "mean" : "skip";
}

static void
set_time(CknnModel *model, NullableDatum value)
{
	const char *text = value.isnull ? NULL : DatumGetCString(value.value);

	model->found_time = false;
	model->has_no_time = text != NULL && strcmp(text, "false") == 0;
	model->time =
		text == NULL || model->has_no_time
			? NULL
			: cknn_source_require_column(model, cknn_parse_name(text, "time"), "time");
}

static const char *
get_time(const CknnModel *model)
{
	if (model->time != NULL)
		return cknn_column_sql(model->time);
	return model->has_no_time ? "false" : NULL;
}

static void
set_ties(CknnModel *model, NullableDatum value)
{
	model->shuffles_ties = is_second_choice(value, "ties", "id", "shuffled");
}

static const char *
get_ties(const CknnModel *model)
{
	return model->shuffles_ties ? "shuffled" : NULL;
}

static void
set_match(CknnModel *model, NullableDatum value)
{
	model->match =
		value.isnull ? NIL : cknn_match_parse(model, DatumGetCString(value.value));
}

static const char *
get_match(const CknnModel *model)
{
	return model->match == NIL ? NULL : cknn_match_print(model->match);
}

#define FIXED CKNN_OPTION_FIXED
#define WITH_SOURCE CKNN_OPTION_WITH_SOURCE
#define REQUIRED CKNN_OPTION_REQUIRED
#define NAMES CKNN_OPTION_NAMES
#define CONDITION (CKNN_OPTION_NAMES | CKNN_OPTION_CONDITION)
#define STORED CKNN_OPTION_STORED

const CknnOption cknn_option_table[] = {
	{"task", CKNN_OPTION_TEXT, NULL, set_task, get_task, FIXED | STORED},
	{"source", CKNN_OPTION_RELATION, NULL, set_source, get_source, REQUIRED,
	 CKNN_REDO_ALL},
	{"features", CKNN_OPTION_TEXT, NULL, set_features, get_features, REQUIRED | NAMES,
	 CKNN_REDO_ALL},
	{"target", CKNN_OPTION_TEXT, .flags = REQUIRED | NAMES, .redo = CKNN_REDO_ALL,
	 .column = offsetof(CknnModel, target)},
	{"scope_by", CKNN_OPTION_TEXT, .flags = WITH_SOURCE | NAMES,
	 .column = offsetof(CknnModel, scope)},
	{"id", CKNN_OPTION_TEXT, NULL, set_id, get_id, WITH_SOURCE | NAMES},
	{"k", CKNN_OPTION_INT, "5", set_k, get_k, STORED},
	{"projection", CKNN_OPTION_PROJECTION, NULL, set_projection, get_projection, 0,
	 CKNN_REDO_PROJECTION},
	{"dims", CKNN_OPTION_INT, NULL, set_dims, get_dims, STORED, CKNN_REDO_PROJECTION},
	{"seed", CKNN_OPTION_BIGINT, "0", set_seed, get_seed, STORED, CKNN_REDO_PROJECTION},
	{"method", CKNN_OPTION_TEXT, "gaussian", set_method, get_method, STORED,
	 CKNN_REDO_PROJECTION},
	{"metric", CKNN_OPTION_TEXT, "euclidean", cknn_metric_set, cknn_metric_print,
	 STORED},
	{"weights", CKNN_OPTION_TEXT, "uniform", cknn_weights_set, cknn_weights_print,
	 STORED},
	{"class_weights", CKNN_OPTION_TEXT, "none", set_class_weights, get_class_weights,
	 STORED, CKNN_REDO_CLASSES},
	{"scale", CKNN_OPTION_TEXT, "none", cknn_scale_set, cknn_scale_print, STORED,
	 CKNN_REDO_SCALE},
	{"candidates", CKNN_OPTION_INT, NULL, set_candidates, get_candidates, STORED},
	{"max_distance", CKNN_OPTION_FLOAT, "Infinity", set_max_distance, get_max_distance,
	 STORED},
	{"filter", CKNN_OPTION_TEXT, NULL, set_filter, get_filter, CONDITION,
	 CKNN_REDO_ROWS},
	{"categorical", CKNN_OPTION_TEXT, NULL, set_categorical, get_categorical,
	 STORED | NAMES, CKNN_REDO_DISTANCE},
	{"columns", CKNN_OPTION_OBJECT, NULL, cknn_kinds_set, cknn_kinds_print,
	 STORED | NAMES, CKNN_REDO_DISTANCE},
	{"missing", CKNN_OPTION_TEXT, "skip", set_missing, get_missing, STORED,
	 CKNN_REDO_ALL},
	{"row_weights", CKNN_OPTION_TEXT, .flags = STORED | NAMES, .redo = CKNN_REDO_ROWS,
	 .column = offsetof(CknnModel, row_weights)},
	{"match", CKNN_OPTION_TEXT, NULL, set_match, get_match, STORED | CONDITION},
	{"groups", CKNN_OPTION_TEXT, .flags = STORED | NAMES,
	 .column = offsetof(CknnModel, groups)},
	{"time", CKNN_OPTION_TEXT, NULL, set_time, get_time, STORED | NAMES},
	{"ties", CKNN_OPTION_TEXT, "id", set_ties, get_ties, STORED},
	{"objective", CKNN_OPTION_TEXT, NULL, cknn_objective_set, cknn_objective_print,
	 STORED},
	{NULL},
};

StaticAssertDecl(lengthof(cknn_option_table) <= CKNN_MAX_OPTIONS,
				 "CknnOptions is too small");

const CknnOption *
cknn_option_find(const char *name)
{
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		if (pg_strcasecmp(name, option->name) == 0)
			return option;
	return NULL;
}

void
cknn_option_set(const CknnOption *option, CknnModel *model, NullableDatum value)
{
	CknnColumn **column = (CknnColumn **) ((char *) model + option->column);

	if (option->set != NULL)
		option->set(model, value);
	else if (value.isnull)
		*column = NULL;
	else
		*column = cknn_source_require_column(
			model, cknn_parse_name(DatumGetCString(value.value), option->name),
			option->name);
}

const char *
cknn_option_get(const CknnOption *option, const CknnModel *model)
{
	const CknnColumn *column;

	if (option->get != NULL)
		return option->get(model);
	column = *(CknnColumn *const *) ((const char *) model + option->column);
	return column == NULL ? NULL : cknn_column_sql(column);
}

const char *
cknn_option_text(const CknnModel *model, const char *name)
{
	return cknn_option_get(cknn_option_find(name), model);
}

bool
cknn_option_is_withheld(const CknnOption *option, const CknnModel *model)
{
	return model->fit.is_unread &&
		   ((option->set == cknn_weights_set && model->fits_temperature) ||
			(option->set == set_dims && model->fit.keeps_all_dims) ||
			(option->set == set_projection && model->fit.has_given_matrix));
}
