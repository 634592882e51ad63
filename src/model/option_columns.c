/*
 * option_columns.c
 *		Setting and printing the options that name the source and its columns.
 */
#include "postgres.h"

#include "model/match.h"
#include "model/option_columns.h"
#include "model/options.h"
#include "model/source.h"

static CknnColumn *
one_column(const CknnModel *model, NullableDatum value, const char *option)
{
	if (value.isnull)
		return NULL;
	return cknn_source_require_column(
		model, cknn_parse_name(DatumGetCString(value.value), option), option);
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

void
cknn_set_source(CknnModel *model, NullableDatum value)
{
	cknn_source_set(model, DatumGetObjectId(value.value));
}

const char *
cknn_get_source(const CknnModel *model)
{
	return cknn_relation_sql(model->source);
}

void
cknn_set_features(CknnModel *model, NullableDatum value)
{
	model->features =
		strcmp(DatumGetCString(value.value), CKNN_ALL_FEATURES) == 0
			? NIL
			: cknn_features_plain(several_columns(model, value, "features"));
}

const char *
cknn_get_features(const CknnModel *model)
{
	return cknn_columns_sql(model->features);
}

void
cknn_set_target(CknnModel *model, NullableDatum value)
{
	model->target = one_column(model, value, "target");
}

const char *
cknn_get_target(const CknnModel *model)
{
	return model->target == NULL ? NULL : cknn_column_sql(model->target);
}

void
cknn_set_scope(CknnModel *model, NullableDatum value)
{
	model->scope = one_column(model, value, "scope_by");
}

const char *
cknn_get_scope(const CknnModel *model)
{
	return model->scope == NULL ? NULL : cknn_column_sql(model->scope);
}

void
cknn_set_id(CknnModel *model, NullableDatum value)
{
	model->id = cknn_source_choose_id(
		model->source, value.isnull ? NULL : DatumGetCString(value.value));
}

const char *
cknn_get_id(const CknnModel *model)
{
	return cknn_columns_sql(model->id);
}

void
cknn_set_filter(CknnModel *model, NullableDatum value)
{
	model->filter = value.isnull
						? NULL
						: cknn_parse_filter(model->source, DatumGetCString(value.value),
											"filter", false);
}

const char *
cknn_get_filter(const CknnModel *model)
{
	return model->filter == NULL ? NULL : cknn_filter_sql(model->source, model->filter);
}

void
cknn_set_categorical(CknnModel *model, NullableDatum value)
{
	model->categorical = several_columns(model, value, "categorical");
}

const char *
cknn_get_categorical(const CknnModel *model)
{
	return model->categorical == NIL ? NULL : cknn_columns_sql(model->categorical);
}

void
cknn_set_row_weights(CknnModel *model, NullableDatum value)
{
	model->row_weights = one_column(model, value, "row_weights");
}

const char *
cknn_get_row_weights(const CknnModel *model)
{
	return model->row_weights == NULL ? NULL : cknn_column_sql(model->row_weights);
}

void
cknn_set_match(CknnModel *model, NullableDatum value)
{
	model->match =
		value.isnull ? NIL : cknn_match_parse(model, DatumGetCString(value.value));
}

const char *
cknn_get_match(const CknnModel *model)
{
	return model->match == NIL ? NULL : cknn_match_print(model->match);
}

void
cknn_set_groups(CknnModel *model, NullableDatum value)
{
	model->groups = one_column(model, value, "groups");
}

const char *
cknn_get_groups(const CknnModel *model)
{
	return model->groups == NULL ? NULL : cknn_column_sql(model->groups);
}
