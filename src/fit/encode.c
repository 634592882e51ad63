/*
 * encode.c
 *		Deciding how each feature column of a model becomes numbers.
 *
 * This reads the rows that have a target and pass the filter, whatever their other
 * features.
 *
 * A category's value is listed only if several rows have it.  For the rare ones the
 * model stores just a seed, under which they all get different buckets.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "fit/encode.h"
#include "fit/profile.h"
#include "kernel/elementary.h"
#include "model/rows.h"
#include "model/source.h"
#include "pg/catalog.h"

#define MIN_LISTED_ROWS 5

/* A new value shares its bucket with a known one about once in this many times. */
#define BUCKETS_PER_VALUE 16

/*
 * Limits on the search for a seed that gives each rare value its own bucket.  For n
 * values and b buckets, about one seed in exp(n^2 / 2b) does.
 */
#define MAX_SEPARATED 100
#define MAX_SEEDS 1000000

bool
cknn_model_declares_category(const CknnModel *model, const CknnColumn *column)
{
	Oid type = getBaseType(column->type);

	/* Strings such as citext are never read as numbers. */
	return type_is_enum(type) ||
		   (TypeCategory(type) == TYPCATEGORY_STRING && !cknn_type_is_text(type)) ||
		   cknn_columns_include(model->categorical, column);
}

static void
report_collisions(const CknnColumn *column, const CknnCategories *categories)
{
	ereport(NOTICE,
			errmsg("column \"%s\" has too many rare categories to keep them all apart",
				   column->name),
			errdetail("One pair of them in %d counts as equal.", categories->nbuckets),
			errhint("If it holds ids or free text, leave it out of the features."));
}

/* Labels that are too many to list take the buckets in turn. */
static void
fit_enum(const CknnColumn *column, CknnCategories *categories)
{
	Oid type = getBaseType(column->type);
	Datum *labels;
	int count;
	int nunlisted;

	deconstruct_array(cknn_enum_labels(type), type, sizeof(Oid), true, TYPALIGN_INT,
					  &labels, NULL, &count);
	nunlisted = Max(count - CKNN_MAX_LISTED, 0);
	categories->listed = cknn_make_array(type, labels, count - nunlisted);
	categories->nbuckets = Min(nunlisted + BUCKETS_PER_VALUE, CKNN_MAX_BUCKETS);
	if (nunlisted > categories->nbuckets)
		report_collisions(column, categories);
}

static bool
separates(const uint64 *hashes, int count, int32 seed, int nbuckets)
{
	bool is_taken[CKNN_MAX_BUCKETS] = {0};

	for (int i = 0; i < count; i++)
	{
		int bucket = cknn_category_bucket(hashes[i], seed, nbuckets);

		if (is_taken[bucket])
			return false;
		is_taken[bucket] = true;
	}
	return true;
}

/* Lists the common values, and chooses buckets for the rare ones. */
static void
fit_values(const CknnModel *model, const CknnColumn *column, CknnCategories *categories)
{
	Oid type = getBaseType(column->type);
	CknnValueCounts found = {0};
	uint64 hashes[MAX_SEPARATED + 1];
	int nlisted = 0;
	int nrare;

	if (cknn_source_is_readable(model))
		found = cknn_count_values(cknn_rows_labelled(model), column, CKNN_BY_COUNT,
								  CKNN_MAX_LISTED + MAX_SEPARATED + 1);
	while (nlisted < Min(found.nvalues, CKNN_MAX_LISTED) &&
		   found.counts[nlisted] >= MIN_LISTED_ROWS)
		nlisted++;
	categories->listed = cknn_make_array(type, found.values, nlisted);
	categories->hashes_utf8 = TypeCategory(type) == TYPCATEGORY_STRING;

	nrare = (int) Min(found.nvalues - nlisted, MAX_SEPARATED + 1);
	for (int i = 0; i < nrare; i++)
		hashes[i] =
			cknn_category_hash_utf8(type, column->collation, found.values[nlisted + i]);
	categories->nbuckets = Min(Max(nrare, 1) * BUCKETS_PER_VALUE, CKNN_MAX_BUCKETS);
	for (int32 seed = 0; nrare <= MAX_SEPARATED && seed < MAX_SEEDS; seed++)
	{
		CHECK_FOR_INTERRUPTS();
		if (separates(hashes, nrare, seed, categories->nbuckets))
		{
			categories->seed = seed;
			return;
		}
	}
	report_collisions(column, categories);
}

/* Returns a CknnSummary of each of these features.   */
static List *
summarize_features(const CknnModel *model, const List *features, CknnSummaryKind kind)
{
	List *summaries = NIL;
	ListCell *cell;

	foreach(cell, features)
	{
		const CknnFeature *feature = lfirst(cell);
		CknnSummary *summary = palloc(sizeof(CknnSummary));

		*summary = (CknnSummary){kind, cknn_column_sql(&feature->column),
								 feature->column.name, .allows_gaps = true};
		if (kind == CKNN_SUMMARY_MOMENTS)
			summary->ndims = cknn_profile_width(model, feature);
		cknn_summary_reset(summary);
		summaries = lappend(summaries, summary);
	}

	/* A source that cannot be read yet has no texts, but means must have rows. */
	if (kind == CKNN_SUMMARY_MOMENTS || cknn_source_is_readable(model))
		cknn_summarize(cknn_rows_labelled(model), summaries);
	return summaries;
}

/*
 * Whether a text column is a category.  One that holds both words and numbers is an
 * error, unless the old model found it to be a category.
 */
static bool
is_wordy(const CknnColumn *column, const CknnTexts *texts, const CknnModel *old)
{
	bool has_numbers = cknn_texts_have(texts, CKNN_TEXT_NUMBERS);
	bool has_words = cknn_texts_have(texts, CKNN_TEXT_WORDS);
	bool had_words = false;
	ListCell *cell;

	foreach(cell, old->features)
	{
		const CknnFeature *feature = lfirst(cell);

		if (strcmp(feature->column.name, column->name) == 0)
			had_words = feature->categories != NULL &&
						!cknn_columns_include(old->categorical, &feature->column);
	}
	if (has_numbers && has_words && !had_words)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"column \"%s\" holds both numbers, such as \"%s\", and other text, such as \"%s\"",
				column->name, texts->of[CKNN_TEXT_NUMBERS], texts->of[CKNN_TEXT_WORDS]),
			errhint(
				"If these are categories, name the column in the option categorical, which cknn_alter_model() takes together with features. If they are numbers, make the other values NULL or blank."));
	return has_words || (had_words && !has_numbers);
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

	foreach(cell, summarize_features(model, filled, CKNN_SUMMARY_MOMENTS))
	{
		const CknnSummary *summary = lfirst(cell);
		const CknnSpread *spreads = summary->data;
		CknnFeature *feature = list_nth(filled, foreach_current_index(cell));
		CknnDoubles means = {summary->ndims, palloc(sizeof(double) * summary->ndims)};

		/* If the type does not give the width, a row did, so some row has a value. */
		if (means.ndims == 0 ||
			(cknn_feature_width(feature) != 0 && spreads[0].count == 0))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(
					"cannot fit the mean of column \"%s\", since no training row has a value there",
					summary->column),
				errhint(
					"Load the rows first, or leave the column out of the features."));
		for (int i = 0; i < means.ndims; i++)
			means.values[i] = spreads[i].mean;
		feature->encoding = CKNN_ENCODING_FILL;
		feature->fill = (CknnFill){means, !is_sole || means.ndims == 1};
	}
}

void
cknn_model_encode(CknnModel *model, const CknnModel *old)
{
	List *categories = NIL;
	List *texts = NIL;
	ListCell *cell;
	ListCell *summary;

	model->features = cknn_features_plain(model->features);
	foreach(cell, model->features)
		if (cknn_model_declares_category(model, lfirst(cell)))
			categories = lappend(categories, lfirst(cell));
		else if (cknn_type_is_text(getBaseType(((CknnColumn *) lfirst(cell))->type)))
			texts = lappend(texts, lfirst(cell));
	forboth(cell, texts, summary, summarize_features(model, texts, CKNN_SUMMARY_TEXTS))
		if (is_wordy(lfirst(cell), ((CknnSummary *) lfirst(summary))->data, old))
			categories = lappend(categories, lfirst(cell));

	foreach(cell, categories)
	{
		CknnFeature *feature = lfirst(cell);

		feature->encoding = CKNN_ENCODING_CATEGORY;
		feature->categories = palloc0(sizeof(CknnCategories));
		if (type_is_enum(getBaseType(feature->column.type)))
			fit_enum(&feature->column, feature->categories);
		else
			fit_values(model, &feature->column, feature->categories);
		feature->categories->counts_null = model->fills_missing;
		cknn_categories_prepare(feature->categories, feature->column.collation);
	}
	if (model->fills_missing)
		fit_fills(model);
}

/* Two categories differ in two indicators, each of which has this height. */
void
cknn_model_set_category_heights(CknnModel *model)
{
	double height = sqrt(0.5);
	ListCell *cell;

	if (model->metric == CKNN_METRIC_MANHATTAN)
		height = 0.5;
	else if (model->metric == CKNN_METRIC_CHEBYSHEV)
		height = 1;
	else if (model->metric == CKNN_METRIC_MINKOWSKI)
		height = cknn_exp2(-1 / model->power);

	/* The features may be shared with the model that this one was copied from. */
	model->features = cknn_features_copy(model->features);
	foreach(cell, model->features)
		if (((CknnFeature *) lfirst(cell))->categories != NULL)
			((CknnFeature *) lfirst(cell))->categories->height = height;
}
