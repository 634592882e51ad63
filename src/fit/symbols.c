/*
 * symbols.c
 *		Fitting the encodings of categories, text and tags.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "fit/profile.h"
#include "fit/symbols.h"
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

void
cknn_fit_symbols(const CknnModel *model, CknnKind kind, CknnFeature *feature)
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
