/*
 * summary.c
 *		What a column's values come to, in a fixed size.
 *
 * For moments, rows are added by Welford's method (1962), and summaries merged by that
 * of Chan, Golub and LeVeque (1979).  Unlike sums, these leave a constant exactly its
 * value as a mean, and no deviation.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "lib/hyperloglog.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "fit/summary.h"
#include "pg/command.h"
#include "pg/field.h"
#include "transform/error_context.h"
#include "transform/row_vector.h"
#include "transform/words.h"
#include "type/scalar_text.h"

/* A few long values must not make text of a column. */
#define MAX_WORD_PARTS (20 * CKNN_PARTS_PER_WORD)

/* One row's value, while it is added */
typedef struct Field
{
	const CknnSummary *summary;
	Datum value;
	CknnDoubles numbers;
	CknnLevel level; /* for a profile: of this row alone */
} Field;

void
cknn_summary_require(bool is_valid)
{
	if (!is_valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("invalid summary from a shard"));
}

/* Returns mean + (value - mean) * parts / whole, even if the difference overflows. */
static double
move_mean(double mean, double value, double parts, double whole)
{
	return isinf(value - mean) ? mean + (value / whole - mean / whole) * parts
							   : mean + (value - mean) / whole * parts;
}

static void
widen(CknnSpread *spread, double least, double most)
{
	if (spread->count == 0 || least < spread->least)
		spread->least = least;
	if (spread->count == 0 || most > spread->most)
		spread->most = most;
}

static void
read_numbers(void *arg)
{
	Field *field = arg;
	const CknnSummary *summary = field->summary;

	field->numbers = summary->allows_gaps
						 ? cknn_read_with_gaps(summary->reader, field->value)
						 : cknn_read_doubles(summary->reader, field->value);
	if (summary->kind == CKNN_SUMMARY_MOMENTS && summary->column != NULL &&
		field->numbers.ndims != summary->ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg_plural("value has %d dimension, but earlier rows have %d",
							  "value has %d dimensions, but earlier rows have %d",
							  field->numbers.ndims, field->numbers.ndims,
							  summary->ndims));
	if (!summary->allows_gaps)
		cknn_check_doubles(field->numbers, false);
}

static char *
describe_row(void *field)
{
	const CknnSummary *summary = ((Field *) field)->summary;

	return cknn_describe_id(summary->id, summary->id_values);
}

static void
add_moments(CknnSummary *summary, Datum value)
{
	CknnSpread *spreads = summary->data;
	Field field = {summary, value};

	if (cknn_is_blank(summary->reader, value))
		return;
	cknn_with_error_context(&(CknnErrorContext){describe_row, &field, summary->column},
							read_numbers);
	if (field.numbers.ndims != summary->ndims)
		cknn_reject_length(describe_row(&field), field.numbers.ndims, summary->ndims);
	for (int i = 0; i < summary->ndims; i++)
	{
		CknnSpread *spread = &spreads[i];
		double number = field.numbers.values[i];
		double step = number - spread->mean;

		if (!isfinite(number))
			continue;
		widen(spread, number, number);
		spread->mean = move_mean(spread->mean, number, 1, (double) ++spread->count);
		spread->sum_sq += step * (number - spread->mean);
	}
}

static void
merge_spread(CknnSpread *spread, const CknnSpread *other)
{
	double step = other->mean - spread->mean;
	double parts = (double) other->count;
	double whole = (double) spread->count + parts;

	cknn_summary_require(other->count >= 0 && isfinite(other->mean));
	if (spread->count == 0)
		*spread = *other;
	else if (other->count > 0)
	{
		widen(spread, other->least, other->most);
		spread->mean = move_mean(spread->mean, other->mean, parts, whole);
		spread->sum_sq +=
			other->sum_sq + step * (step * (parts * (double) spread->count / whole));
		spread->count += other->count;
	}
}

/* Keeps the lesser of two strings, clipped to fit.  Empty ones do not count. */
static void
keep_least(char *kept, const char *string, int size)
{
	int nbytes = pg_mbcliplen(string, (int) strnlen(string, size), size - 1);

	if (nbytes > 0 && (kept[0] == '\0' || strncmp(string, kept, nbytes) < 0 ||
					   (strncmp(string, kept, nbytes) == 0 && kept[nbytes] != '\0')))
	{
		memset(kept, 0, size);
		memcpy(kept, string, nbytes);
	}
}

static void
merge_least(char *kept, const char *other, int size)
{
	cknn_summary_require(other[size - 1] == '\0' &&
						 pg_verifymbstr(other, (int) strlen(other), true));
	keep_least(kept, other, size);
}

static CknnTextKind
add_text(CknnProfile *profile, const char *string)
{
	CknnTexts *texts = &profile->texts;
	CknnTextKind kind = cknn_text_kind(string);
	const char *start = string + strspn(string, CKNN_SPACES);
	Size ndigits = strspn(start, "0123456789");

	if (kind == CKNN_TEXT_NUMBERS && start[0] == '0' && ndigits > 1 &&
		start[ndigits + strspn(start + ndigits, CKNN_SPACES)] == '\0')
		kind = CKNN_TEXT_CODE;
	else if (kind == CKNN_TEXT_NUMBERS)
		texts->nvectors += isnan(cknn_amount_parse(string)) != 0;
	else if (kind == CKNN_TEXT_WORDS && !isnan(cknn_moment_parse(string).days))
		kind = CKNN_TEXT_TIME;
	else if (kind == CKNN_TEXT_WORDS && isfinite(cknn_amount_parse(string)))
		kind = CKNN_TEXT_AMOUNT;
	else if (kind == CKNN_TEXT_WORDS)
		profile->nword_parts += Min(cknn_words_estimate(string), MAX_WORD_PARTS);
	texts->counts[kind]++;
	keep_least(texts->of[kind], string, sizeof(texts->of[kind]));
	return kind;
}

static uint64
hash_memory(const CknnSummary *summary, const void *bytes, Size nbytes)
{
	return hash_bytes_extended(bytes, (int) nbytes, summary->seed);
}

/* Adding 0 turns -0 into 0. */
static uint64
hash_numbers(const CknnSummary *summary, CknnDoubles numbers)
{
	for (int i = 0; i < numbers.ndims; i++)
		numbers.values[i] += 0.0;
	return hash_memory(summary, numbers.values, sizeof(double) * numbers.ndims);
}

/*
 * A value is hashed by its text if its type has no hash function, or is an enum, whose
 * hashes differ between servers.
 */
static uint64
hash_category(const CknnSummary *summary, const CknnColumn *column, Datum value)
{
	const text *printed;
	uint64 hash;

	if (cknn_type_can_be_category(column->type) &&
		lookup_type_cache(column->type, 0)->typtype != TYPTYPE_ENUM)
	{
		hash = cknn_category_hash(column->type, column->collation, value);
		return hash_memory(summary, &hash, sizeof(hash));
	}
	printed = cknn_type_to_text(column->type, value);
	return hash_memory(summary, VARDATA_ANY(printed), VARSIZE_ANY_EXHDR(printed));
}

static void
note_hashes(CknnProfile *profile, int64 count, uint64 least, uint64 most)
{
	if (count == 0)
		return;
	profile->least_hash =
		profile->nhashed == 0 ? least : Min(profile->least_hash, least);
	profile->most_hash = Max(profile->most_hash, most);
	profile->nhashed += count;
}

static void
note_whole(CknnProfile *profile, int64 count, double least, double most)
{
	if (count == 0)
		return;
	profile->least = profile->nwhole == 0 ? least : fmin(profile->least, least);
	profile->most = profile->nwhole == 0 ? most : fmax(profile->most, most);
	profile->nwhole += count;
}

/* 0 stands for no vector at all. */
static void
note_ndims(CknnProfile *profile, int ndims)
{
	if (profile->least_ndims == 0 || (ndims > 0 && ndims < profile->least_ndims))
		profile->least_ndims = ndims;
	profile->most_ndims = Max(profile->most_ndims, ndims);
}

/* number is as cknn_levels_add() takes it. */
static void
note_value(Field *field, uint64 hash, double number)
{
	CknnProfile *profile = field->summary->data;
	hyperLogLogState distinct = {.registerWidth = CKNN_DISTINCT_BITS,
								 .hashesArr = profile->registers};

	note_hashes(profile, 1, hash, hash);
	if (!isnan(number))
		addHyperLogLog(&distinct, (uint32) hash);
	field->level.nvalues = 1;
	field->level.value = number;
}

static void
note_numbers(void *arg)
{
	Field *field = arg;
	CknnProfile *profile = field->summary->data;
	double single;

	read_numbers(field);
	single = field->numbers.ndims == 1 ? field->numbers.values[0] : NAN;
	note_ndims(profile, field->numbers.ndims);
	note_whole(profile, single == rint(single), single, single);
	note_value(field, hash_numbers(field->summary, field->numbers), single);
}

/* A value that cannot be read counts against its column, and the scan goes on. */
static void
try_numbers(Field *field)
{
	CknnProfile *profile = field->summary->data;
	bool is_vector = field->summary->reader->kind == CKNN_INPUT_VECTOR;
	ErrorData *error;

	/*
	 * A cvector can be wrong only in its length, which is known without detoasting it.
	 * So once the column is known to vary, its values are not read.
	 */
	if (is_vector && cknn_profile_varies(profile) && profile->most_ndims > 1)
	{
		note_ndims(profile, cknn_vector_datum_ndims(field->value));
		field->level.nvalues = 1;
		field->level.value = NAN;
	}
	else if (is_vector || field->summary->reader->kind == CKNN_INPUT_NUMBER)
		note_numbers(field); /* which cannot fail, so it needs no subtransaction */
	else if ((error = cknn_attempt(note_numbers, field)) != NULL)
	{
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
			error->sqlerrcode != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
			ReThrowError(error);
		keep_least(profile->error, error->message, sizeof(profile->error));
	}
}

static void
add_to_profile(CknnSummary *summary, NullableDatum value, Datum target)
{
	CknnProfile *profile = summary->data;
	Field field = {summary, value.value, .level.nrows = 1};
	CknnTextKind kind;

	if (summary->is_regression && cknn_type_is_scalar(summary->target.type))
	{
		field.level.target = cknn_number_to_double(summary->target.type, target);
		field.level.hash = hash_numbers(summary, (CknnDoubles){1, &field.level.target});
	}
	else
		field.level.hash = hash_category(summary, &summary->target, target);

	if (value.isnull)
		kind = CKNN_TEXT_BLANK;
	else if (summary->reader == NULL)
		kind = CKNN_TEXT_WORDS;
	else if (summary->reader->kind != CKNN_INPUT_TEXT)
		kind = cknn_is_blank(summary->reader, value.value) ? CKNN_TEXT_BLANK
														   : CKNN_TEXT_NUMBERS;
	else
		kind = add_text(profile, TextDatumGetCString(value.value));
	profile->nnull += value.isnull;
	profile->nblank += !value.isnull && kind == CKNN_TEXT_BLANK;
	profile->nvalues += kind != CKNN_TEXT_BLANK;
	profile->nwords += kind >= CKNN_TEXT_WORDS;

	if (kind != CKNN_TEXT_BLANK && kind != CKNN_TEXT_NUMBERS)
	{
		uint64 hash = hash_category(summary, &summary->value, value.value);

		note_value(&field, hash, (double) hash);
	}
	else if (kind == CKNN_TEXT_NUMBERS && profile->error[0] == '\0' &&
			 summary->kind == CKNN_SUMMARY_PROFILE)
		try_numbers(&field);
	cknn_levels_add(&profile->levels, &field.level);
}

static void
merge_profile(CknnProfile *profile, const CknnProfile *other)
{
	profile->nnull += other->nnull;
	profile->nblank += other->nblank;
	profile->nvalues += other->nvalues;
	profile->nwords += other->nwords;
	profile->nword_parts += other->nword_parts;
	for (int kind = 0; kind < CKNN_NTEXT_KINDS; kind++)
	{
		profile->texts.counts[kind] += other->texts.counts[kind];
		merge_least(profile->texts.of[kind], other->texts.of[kind],
					sizeof(other->texts.of[kind]));
	}
	profile->texts.nvectors += other->texts.nvectors;
	note_hashes(profile, other->nhashed, other->least_hash, other->most_hash);
	note_ndims(profile, other->least_ndims);
	note_ndims(profile, other->most_ndims);
	merge_least(profile->error, other->error, sizeof(profile->error));
	note_whole(profile, other->nwhole, other->least, other->most);
	for (int i = 0; i < (int) lengthof(profile->registers); i++)
		profile->registers[i] = Max(profile->registers[i], other->registers[i]);
	cknn_summary_require(other->levels.count >= 0 &&
						 other->levels.count <= CKNN_MAX_LEVELS);
	cknn_levels_merge(&profile->levels, &other->levels);
}

double
cknn_profile_ndistinct(const CknnProfile *profile)
{
	hyperLogLogState distinct;
	double estimate;

	initHyperLogLog(&distinct, CKNN_DISTINCT_BITS);
	memcpy(distinct.hashesArr, profile->registers, sizeof(profile->registers));
	estimate = estimateHyperLogLog(&distinct);
	freeHyperLogLog(&distinct);
	return estimate;
}

Size
cknn_summary_nbytes(const CknnSummary *summary)
{
	return summary->kind == CKNN_SUMMARY_MOMENTS ? sizeof(CknnSpread) * summary->ndims
												 : sizeof(CknnProfile);
}

void
cknn_summary_reset(CknnSummary *summary)
{
	summary->data = palloc0(cknn_summary_nbytes(summary));
}

void
cknn_summary_begin(CknnSummary *summary, const CknnColumn *value, const List *others)
{
	summary->value = *value;
	summary->value.type = getBaseType(value->type);
	summary->target = *(CknnColumn *) linitial(others);
	summary->target.type = getBaseType(summary->target.type);
	summary->id = list_copy_tail(others, 1);
	if (summary->kind == CKNN_SUMMARY_MOMENTS || !summary->is_category)
		summary->reader = cknn_reader_create(value->type, CurrentMemoryContext);
}

void
cknn_summary_add(CknnSummary *summary, NullableDatum value, const NullableDatum *others)
{
	summary->id_values = others + 1;
	if (summary->kind != CKNN_SUMMARY_MOMENTS && !others[0].isnull)
		add_to_profile(summary, value, others[0].value);
	else if (summary->kind == CKNN_SUMMARY_MOMENTS && !value.isnull)
		add_moments(summary, value.value);
}

void
cknn_summary_merge(CknnSummary *summary, const void *other)
{
	if (summary->kind != CKNN_SUMMARY_MOMENTS)
		merge_profile(summary->data, other);
	else
		for (int i = 0; i < summary->ndims; i++)
			merge_spread((CknnSpread *) summary->data + i,
						 (const CknnSpread *) other + i);
}
