/*
 * kinds.c
 *		Deciding whether a column is a number, a category, text, tags or a time.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "fit/kinds.h"
#include "transform/words.h"

/* Mean numbers of words: of values that are text if most differ, and if many do */
#define PHRASE_WORDS 1.75
#define SENTENCE_WORDS 2.75

/* Many is this number, or one in so many rows and at least the fewest. */
#define MANY_VALUES CKNN_MAX_LISTED
#define MANY_ONE_IN 20
#define FEWEST_MANY 20

/* If this share are times, the others are gaps. */
#define MOSTLY_TIMES 0.9

CknnKind
cknn_kind_declared(const CknnModel *model, const CknnColumn *column)
{
	Oid type = getBaseType(column->type);
	CknnKind given = cknn_model_given_kind(model, column);

	if (given != CKNN_KIND_OPEN || cknn_type_is_text(type))
		return given;
	if (type_is_enum(type) || TypeCategory(type) == TYPCATEGORY_STRING)
		return CKNN_KIND_CATEGORY;
	for (CknnKind kind = CKNN_KIND_TEXT; kind <= CKNN_KIND_TIME; kind++)
		if (cknn_kind_suits(kind, type))
			return kind;
	return CKNN_KIND_NUMBER;
}

CknnKind
cknn_kind_detect(const CknnProfile *profile)
{
	const int64 *counts = profile->texts.counts;
	double nvalues = (double) profile->nvalues;
	double nwords = (double) profile->nword_parts / CKNN_PARTS_PER_WORD;
	double ndistinct = cknn_profile_ndistinct(profile);

	if (counts[CKNN_TEXT_WORDS] + counts[CKNN_TEXT_TIME] + counts[CKNN_TEXT_CODE] == 0)
		return CKNN_KIND_NUMBER;
	if ((double) counts[CKNN_TEXT_TIME] >= MOSTLY_TIMES * nvalues)
		return CKNN_KIND_TIME;
	if (nwords >= PHRASE_WORDS * nvalues && ndistinct > nvalues / 2)
		return CKNN_KIND_TEXT;
	if (nwords >= SENTENCE_WORDS * nvalues &&
		ndistinct >= Min(Max(nvalues / MANY_ONE_IN, FEWEST_MANY), MANY_VALUES))
		return CKNN_KIND_TEXT;
	return counts[CKNN_TEXT_CODE] > 0 ||
				   (counts[CKNN_TEXT_NUMBERS] == 0 &&
					(double) counts[CKNN_TEXT_AMOUNT] < nvalues / 2)
			   ? CKNN_KIND_CATEGORY
			   : CKNN_KIND_OPEN;
}

char *
cknn_kind_describe_mixture(const CknnProfile *profile)
{
	const CknnTexts *texts = &profile->texts;

	return psprintf("both numbers, such as \"%s\", and other text, such as \"%s\"",
					texts->of[texts->counts[CKNN_TEXT_NUMBERS] > 0 ? CKNN_TEXT_NUMBERS
																   : CKNN_TEXT_AMOUNT],
					texts->of[texts->counts[CKNN_TEXT_WORDS] > 0 ? CKNN_TEXT_WORDS
																 : CKNN_TEXT_TIME]);
}

char *
cknn_kind_describe(const CknnFeature *feature)
{
	CknnKind own = cknn_feature_kind(feature);
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, cknn_kind_names[own]);
	if (feature->clock.zone != NULL)
		appendStringInfo(&text, ", with its hour, weekday and day of the year in %s",
						 pg_get_timezone_name(feature->clock.zone));
	appendStringInfoString(&text, "; the option columns can say");
	for (CknnKind kind = CKNN_KIND_NUMBER; kind < CKNN_KIND_IGNORE; kind++)
		if (kind != own && cknn_kind_suits(kind, feature->base_type))
			appendStringInfo(&text, " %s or", cknn_kind_names[kind]);
	appendStringInfoString(&text, " ignore");
	return text.data;
}
