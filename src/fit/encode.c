/*
 * encode.c
 *		Deciding how each feature column of a model becomes numbers.
 */
#include "postgres.h"

#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "fit/fit.h"
#include "kernel/elementary.h"
#include "pg/catalog.h"

bool
cknn_model_declares_category(const CknnModel *model, const CknnColumn *column)
{
	Oid type = getBaseType(column->type);

	/* Strings such as citext are never read as numbers. */
	return type_is_enum(type) ||
		   (TypeCategory(type) == TYPCATEGORY_STRING && !cknn_type_is_text(type)) ||
		   cknn_columns_include(model->categorical, column);
}

static List *
find_categories(const CknnModel *model)
{
	List *declared = NIL;
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, model->features)
		if (cknn_model_declares_category(model, lfirst(cell)))
			declared = lappend(declared, lfirst(cell));
		else if (cknn_type_is_text(getBaseType(((CknnColumn *) lfirst(cell))->type)))
			texts = lappend(texts, lfirst(cell));
	return list_concat(declared, cknn_fit_wordy_columns(model, texts));
}

/*
 * Fits the means that fill gaps.  If a model's only feature is a vector, a NULL there
 * is not filled: nothing is known of that row, as when its embedding is yet to come.  A
 * cvector, or a type that is read by a cast, can have no other gaps, and so needs no
 * means.
 */
static void
fit_fills(CknnModel *model)
{
	bool is_sole = list_length(model->features) == 1;
	List *filled = NIL;
	ListCell *cell;

	foreach(cell, model->features)
	{
		CknnFeature *feature = lfirst(cell);
		CknnInputKind kind;

		if (feature->categories != NULL)
			continue;
		kind = cknn_reader_create(feature->column.type, CurrentMemoryContext)->kind;
		if (!is_sole || (kind != CKNN_INPUT_VECTOR && kind != CKNN_INPUT_CAST))
			filled = lappend(filled, feature);
	}
	cknn_fit_means(model, filled);
	foreach(cell, filled)
	{
		CknnFill *fill = &((CknnFeature *) lfirst(cell))->fill;

		fill->fills_null = !is_sole || fill->means.ndims == 1;
	}
}

static bool
had_words(const CknnModel *old, const char *name)
{
	ListCell *cell;

	foreach(cell, old->features)
	{
		const CknnFeature *feature = lfirst(cell);

		if (strcmp(feature->column.name, name) == 0)
			return feature->categories != NULL &&
				   !cknn_columns_include(old->categorical, &feature->column);
	}
	return false;
}

void
cknn_model_encode(CknnModel *model, const CknnModel *old)
{
	ListCell *cell;

	model->features = cknn_features_plain(model->features);
	foreach(cell, model->features)
	{
		CknnFeature *feature = lfirst(cell);

		feature->had_words = had_words(old, feature->column.name);
	}
	foreach(cell, find_categories(model))
	{
		CknnFeature *feature = lfirst(cell);

		feature->categories = cknn_fit_categories(model, &feature->column);
	}
	if (model->fills_missing)
		fit_fills(model);
	if (cknn_features_are_encoded(model->features))
		cknn_require_function("cknn_category", "categories and missing values");
}

/*
 * The value of a category's indicator.  Two categories differ in two indicators, and
 * this puts them at distance 1.
 */
static double
category_height(const CknnModel *model)
{
	switch (model->metric)
	{
		case CKNN_METRIC_MANHATTAN:
			return 0.5;
		case CKNN_METRIC_CHEBYSHEV:
			return 1;
		case CKNN_METRIC_MINKOWSKI:
			return cknn_exp2(-1 / model->power);
		default:
			return sqrt(0.5);
	}
}

/* The features may be shared with the model that this one was copied from. */
void
cknn_model_set_category_heights(CknnModel *model)
{
	ListCell *cell;

	model->features = cknn_features_copy(model->features);
	foreach(cell, model->features)
		if (((CknnFeature *) lfirst(cell))->categories != NULL)
			((CknnFeature *) lfirst(cell))->categories->height = category_height(model);
}
