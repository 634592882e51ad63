/*
 * encode.c
 *		Deciding how each feature column of a model becomes numbers.
 *
 * This reads the rows that have a target and pass the filter, whatever their other
 * features.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "fit/encode.h"
#include "fit/kinds.h"
#include "fit/profile.h"
#include "kernel/elementary.h"
#include "model/rows.h"
#include "model/source.h"
#include "transform/values.h"
#include "transform/words.h"

/* A value is common from so many rows.  Rarer ones are listed too, if they are few. */
#define COMMON_ROWS 5
#define FEW_RARE_VALUES 100

/* A spelling is a value of its own if it is common, and has this share of the rows. */
#define SPELLING_SHARE 0.1

/* The commonest so many spellings are read. */
#define MAX_SPELLINGS (10 * CKNN_MAX_LISTED)

/* The dimensions that an enum has for labels that are added later */
#define SPARE_LABELS 16

typedef struct Spelling
{
	uint64 key; /* first, for cknn_keys_compare() */
	int64 count;
	Datum value;
} Spelling;

typedef struct Frequencies
{
	const CknnFeature *feature;
	int nrows;
	int of_bucket[CKNN_WORD_BUCKETS];
} Frequencies;

/* Labels that are too many to list take the buckets in turn. */
static void
fit_enum(const CknnModel *model, Oid type, CknnFeature *feature)
{
	CknnCategories *categories = palloc0(sizeof(CknnCategories));
	Datum *labels;
	int count;
	int nunlisted;

	deconstruct_array(cknn_enum_labels(type), type, sizeof(Oid), true, TYPALIGN_INT,
					  &labels, NULL, &count);
	nunlisted = Max(count - CKNN_MAX_LISTED, 0);
	categories->listed = cknn_make_array(type, labels, count - nunlisted);
	categories->nbuckets = Min(nunlisted + SPARE_LABELS, CKNN_MAX_BUCKETS);
	categories->counts_null = model->fills_missing;
	categories->is_set = type != feature->base_type;
	cknn_categories_prepare(categories, InvalidOid);
	feature->encoding = CKNN_ENCODING_CATEGORY;
	feature->categories = categories;
	if (nunlisted > categories->nbuckets)
		ereport(
			NOTICE,
			errmsg("column \"%s\" has too many labels to keep them all apart",
				   feature->column.name),
			errdetail("One pair of them in %d counts as equal.", categories->nbuckets),
			errhint("Cast the column to text in a view."));
}

static int
commonest_first(const void *left, const void *right)
{
	const Spelling *a = left;
	const Spelling *b = right;

	return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
								: cknn_keys_compare(a, b);
}

static bool
stands_out(const Spelling *spelling, int64 total)
{
	return spelling->count >= COMMON_ROWS &&
		   (double) spelling->count >= SPELLING_SHARE * (double) total;
}

/*
 * Makes one of the spellings that share a key.  Any but the commonest gets a key of its
 * own if it stands out.  Returns how many are left.
 */
static int
merge_spellings(const CknnFeature *feature, Spelling *spellings, int count,
				bool *has_spellings)
{
	int nkept = 0;

	qsort(spellings, count, sizeof(Spelling), cknn_keys_compare);
	for (int first = 0, end = 0; first < count; first = end)
	{
		Spelling merged = {spellings[first].key};
		int64 total = 0;

		for (; end < count && spellings[end].key == merged.key; end++)
		{
			total += spellings[end].count;
			spellings[end].key = cknn_spelling_key(feature, spellings[end].value);
		}
		qsort(spellings + first, end - first, sizeof(Spelling), commonest_first);
		merged.count = total;
		for (int i = first + 1; i < end && stands_out(&spellings[i], total); i++)
		{
			merged.count -= spellings[i].count;
			spellings[nkept++] = spellings[i];
			*has_spellings = true;
		}
		spellings[nkept++] = merged;
	}
	return nkept;
}

/* A nondeterministic collation has its own rule for what is equal, which stays. */
static void
fit_values(const CknnModel *model, CknnFeature *feature)
{
	CknnValues *values = palloc0(sizeof(CknnValues));
	CknnValueCounts found = {0};
	Spelling *spellings;
	int count;

	feature->encoding = CKNN_ENCODING_VALUES;
	feature->values = values;
	feature->fill.fills_null = model->fills_missing;
	values->type =
		feature->base_type < FirstGenbkiObjectId ? feature->base_type : InvalidOid;
	if (TypeCategory(feature->base_type) == TYPCATEGORY_STRING &&
		get_collation_isdeterministic(feature->column.collation))
		values->folding = cknn_folding_choose();

	if (cknn_source_is_readable(model))
		found = cknn_count_values(cknn_rows_labelled(model), &feature->column,
								  CKNN_BY_COUNT, MAX_SPELLINGS);
	spellings = palloc(sizeof(Spelling) * found.nvalues);
	for (int i = 0; i < found.nvalues; i++)
	{
		CHECK_FOR_INTERRUPTS();
		spellings[i] = (Spelling){cknn_value_key(feature, found.values[i]),
								  found.counts[i], found.values[i]};
	}
	count = merge_spellings(feature, spellings, (int) found.nvalues,
							&values->has_spellings);
	qsort(spellings, count, sizeof(Spelling), commonest_first);

	while (values->nlisted < count && spellings[values->nlisted].count >= COMMON_ROWS)
		values->nlisted++;
	if (count - values->nlisted <= FEW_RARE_VALUES)
		values->nlisted = count;
	values->nlisted = Min(values->nlisted, CKNN_MAX_LISTED);
	values->keys = palloc(sizeof(uint64) * values->nlisted);
	for (int i = 0; i < values->nlisted; i++)
		values->keys[i] = spellings[i].key;
	qsort(values->keys, values->nlisted, sizeof(uint64), cknn_keys_compare);
}

static bool
count_buckets(TupleTableSlot *slot, void *arg)
{
	Frequencies *frequencies = arg;
	CknnSparse entries =
		cknn_words_encoding.list_entries(frequencies->feature, slot->tts_values[0]);

	frequencies->nrows++;
	for (int i = 0; i < entries.count; i++)
		frequencies->of_bucket[entries.each[i].input]++;
	return true;
}

/* As with a vector, nothing is known of a row whose only feature is a NULL text. */
static void
fit_words(const CknnModel *model, CknnKind kind, CknnFeature *feature)
{
	CknnWords *words = palloc0(sizeof(CknnWords));
	Frequencies *frequencies = palloc0(sizeof(Frequencies));

	words->folding = cknn_folding_choose();
	words->is_set = kind == CKNN_KIND_TAGS;
	words->is_projected = !model->is_network;
	feature->encoding = CKNN_ENCODING_WORDS;
	feature->words = words;
	feature->fill.fills_null = model->fills_missing && list_length(model->features) > 1;

	frequencies->feature = feature;
	if (cknn_source_is_readable(model))
		cknn_sample_values(cknn_rows_labelled(model), &feature->column, CKNN_WORD_ROWS,
						   count_buckets, frequencies);
	for (int i = 0; i < CKNN_WORD_BUCKETS; i++)
		words->rarities[i] = (uint8) rint(
			CKNN_RARITY_UNITS *
			(1 + log((1.0 + frequencies->nrows) / (1 + frequencies->of_bucket[i]))));
	pfree(frequencies);
}

static void
fit_symbols(const CknnModel *model, CknnKind kind, CknnFeature *feature)
{
	Oid type = kind == CKNN_KIND_TAGS ? get_element_type(feature->base_type)
									  : feature->base_type;

	if (type_is_enum(type))
		fit_enum(model, type, feature);
	else if (kind == CKNN_KIND_CATEGORY)
		fit_values(model, feature);
	else
		fit_words(model, kind, feature);
}

/* Returns a CknnSummary of each of these features. */
static List *
summarize_features(const CknnModel *model, const List *features, CknnSummaryKind kind)
{
	List *summaries = NIL;
	ListCell *cell;

	foreach(cell, features)
	{
		const CknnFeature *feature = lfirst(cell);
		CknnSummary *summary = palloc(sizeof(CknnSummary));

		*summary = (CknnSummary){kind, cknn_feature_sql(feature), feature->column.name,
								 .allows_gaps = true};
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

/* The feature that the model had of this name, or one that is read as it is */
static const CknnFeature *
find_old(const CknnModel *old, const CknnFeature *feature)
{
	ListCell *cell;

	foreach(cell, old->features)
		if (strcmp(((CknnColumn *) lfirst(cell))->name, feature->column.name) == 0)
			return lfirst(cell);
	return feature;
}

/* Where its values do not tell, a column stays what it was found to be before. */
static CknnKind
detect(const CknnFeature *feature, const CknnProfile *profile, const CknnModel *old)
{
	const CknnFeature *before = find_old(old, feature);
	CknnKind kind = cknn_kind_detect(profile);

	if ((kind == CKNN_KIND_OPEN || profile->nvalues == 0) &&
		before->encoding > CKNN_ENCODING_FILL &&
		cknn_model_given_kind(old, &before->column) == CKNN_KIND_OPEN &&
		cknn_kind_suits(cknn_feature_kind(before), feature->base_type))
		return cknn_feature_kind(before);
	if (kind == CKNN_KIND_OPEN)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" holds %s", feature->column.name,
				   cknn_kind_describe_mixture(profile)),
			errhint(
				"Say category or number in the option columns, which cknn_alter_model() takes together with features. Among numbers, other text is a gap."));
	return kind;
}

/*
 * Text of single numbers needs an encoding unless all are plain, and nothing is fitted.
 * profile is NULL for any other type.
 */
static void
encode(const CknnModel *model, const CknnModel *old, const CknnProfile *profile,
	   CknnFeature *feature)
{
	CknnKind kind = cknn_kind_declared(model, &feature->column);
	pg_tz *zone =
		model->zone != NULL ? model->zone : find_old(old, feature)->clock.zone;

	if (kind == CKNN_KIND_OPEN && profile != NULL)
		kind = detect(feature, profile, old);
	if (kind == CKNN_KIND_TIME && (zone != NULL || profile != NULL))
	{
		feature->encoding = CKNN_ENCODING_TIME;
		feature->clock = (CknnClock){zone, INFINITY};
	}
	else if (kind == CKNN_KIND_NUMBER && profile != NULL && profile->nvalues > 0 &&
			 profile->texts.nvectors == 0 &&
			 (model->fills_missing ||
			  profile->texts.counts[CKNN_TEXT_NUMBERS] < profile->nvalues))
		feature->encoding = CKNN_ENCODING_AMOUNT;
	else if (kind != CKNN_KIND_NUMBER && kind != CKNN_KIND_TIME)
		fit_symbols(model, kind, feature);
}

/*
 * Fits the means that fill gaps, and where times end.  If a model's only feature is a
 * vector, a NULL there is not filled: nothing is known of that row, as when its
 * embedding is yet to come.  A cvector, or a type that is read by a cast, can have no
 * other gaps, and so needs no means.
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

		if (cknn_feature_is_symbolic(feature) ||
			(!model->fills_missing && feature->clock.zone == NULL))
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
				cknn_type_is_text(feature->base_type) &&
						cknn_feature_kind(feature) == CKNN_KIND_TIME
					? errhint(
						  "Times in text must be ISO 8601, as in 2024-12-25. Convert others in a view, with to_timestamp().")
					: errhint(
						  "Load the rows first, or leave the column out of the features."));
		for (int i = 0; i < means.ndims; i++)
			means.values[i] = spreads[i].mean;
		if (feature->clock.zone != NULL)
			feature->clock.last_day = spreads[0].most;
		if (model->fills_missing)
			feature->fill = (CknnFill){means, !is_sole || means.ndims == 1 ||
												  cknn_feature_is_encoded(feature)};
		if (!cknn_feature_is_encoded(feature))
			feature->encoding = CKNN_ENCODING_FILL;
	}
}

void
cknn_model_encode(CknnModel *model, const CknnModel *old)
{
	List *texts = NIL;
	List *profiles;
	int next = 0;
	ListCell *cell;

	model->features = cknn_features_plain(model->features);
	foreach(cell, model->features)
		if (cknn_type_is_text(((CknnFeature *) lfirst(cell))->base_type))
			texts = lappend(texts, lfirst(cell));
	profiles = summarize_features(model, texts, CKNN_SUMMARY_TEXTS);
	foreach(cell, model->features)
		encode(model, old,
			   list_member_ptr(texts, lfirst(cell))
				   ? ((CknnSummary *) list_nth(profiles, next++))->data
				   : NULL,
			   lfirst(cell));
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
	{
		CknnFeature *feature = lfirst(cell);

		if (feature->categories != NULL)
			feature->categories->height = height;
		if (feature->values != NULL)
			feature->height = height;
	}
}
