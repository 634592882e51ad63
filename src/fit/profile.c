/*
 * profile.c
 *		Summarizing what a column holds.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "lib/hyperloglog.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "fit/profile.h"
#include "pg/command.h"
#include "pg/field.h"

typedef struct Field
{
	const CknnSummary *summary;
	CknnProfile *profile;
	Datum value;
	CknnLevel level; /* of this row alone */
} Field;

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
	hyperLogLogState distinct = {.registerWidth = CKNN_DISTINCT_BITS,
								 .hashesArr = field->profile->registers};

	note_hashes(field->profile, 1, hash, hash);
	if (!isnan(number))
		addHyperLogLog(&distinct, (uint32) hash);
	field->level.nvalues = 1;
	field->level.value = number;
}

static void
note_numbers(void *arg)
{
	Field *field = arg;
	const CknnSummary *summary = field->summary;
	CknnDoubles numbers = summary->allows_gaps
							  ? cknn_read_with_gaps(summary->reader, field->value)
							  : cknn_read_doubles(summary->reader, field->value);
	double single = numbers.ndims == 1 ? numbers.values[0] : NAN;

	cknn_check_with_gaps(numbers);
	note_ndims(field->profile, numbers.ndims);
	note_whole(field->profile, single == rint(single), single, single);
	note_value(field, hash_numbers(summary, numbers), single);
}

/* A value that cannot be read counts against its column, and the scan goes on. */
static void
try_numbers(Field *field)
{
	CknnProfile *profile = field->profile;
	Oid type = field->summary->value.type;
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
	else if (is_vector || type == BOOLOID ||
			 (cknn_type_is_numeric(type) &&
			  isfinite(cknn_number_to_double(type, field->value))))
		note_numbers(field); /* which cannot fail, so it needs no subtransaction */
	else if ((error = cknn_attempt(note_numbers, field)) != NULL)
	{
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
			error->sqlerrcode != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
			ReThrowError(error);
		cknn_texts_keep_least(profile->error, error->message, sizeof(profile->error));
	}
}

static CknnTextKind
note_kind(Field *field)
{
	const CknnReader *reader = field->summary->reader;
	const char *string;
	CknnTextKind kind;

	if (reader == NULL)
		return CKNN_TEXT_WORDS;
	if (reader->kind != CKNN_INPUT_TEXT)
		return cknn_is_blank(reader, field->value) ? CKNN_TEXT_BLANK
												   : CKNN_TEXT_NUMBERS;
	string = TextDatumGetCString(field->value);
	kind = cknn_texts_add(&field->profile->texts, string);
	field->profile->nphrases += kind == CKNN_TEXT_WORDS && strchr(string, ' ') != NULL;
	return kind;
}

static void
note_field(Field *field)
{
	CknnProfile *profile = field->profile;
	CknnTextKind kind = note_kind(field);

	if (kind == CKNN_TEXT_BLANK)
	{
		profile->nblank++;
		return;
	}
	profile->nvalues++;
	profile->nwords += kind == CKNN_TEXT_WORDS;
	if (kind != CKNN_TEXT_NUMBERS)
	{
		uint64 hash =
			hash_category(field->summary, &field->summary->value, field->value);

		note_value(field, hash, (double) hash);
	}
	else if (profile->error[0] == '\0')
		try_numbers(field);
}

static CknnLevel
level_of(const CknnSummary *summary, Datum target)
{
	CknnLevel level = {.nrows = 1};

	if (summary->is_regression && cknn_type_is_scalar(summary->target.type))
	{
		level.target = cknn_number_to_double(summary->target.type, target);
		level.hash = hash_numbers(summary, (CknnDoubles){1, &level.target});
	}
	else
		level.hash = hash_category(summary, &summary->target, target);
	return level;
}

static Size
nbytes(const CknnSummary *summary)
{
	return sizeof(CknnProfile);
}

static void
add(CknnSummary *summary, NullableDatum value, NullableDatum target)
{
	Field field = {summary, summary->data, value.value};

	if (target.isnull)
		return;
	field.level = level_of(summary, target.value);
	if (value.isnull)
		field.profile->nnull++;
	else
		note_field(&field);
	cknn_levels_add(&field.profile->levels, &field.level);
}

static void
merge(CknnSummary *summary, const void *arg)
{
	CknnProfile *profile = summary->data;
	const CknnProfile *other = arg;

	profile->nnull += other->nnull;
	profile->nblank += other->nblank;
	profile->nvalues += other->nvalues;
	profile->nwords += other->nwords;
	profile->nphrases += other->nphrases;
	cknn_texts_merge(&profile->texts, &other->texts);
	note_hashes(profile, other->nhashed, other->least_hash, other->most_hash);
	note_ndims(profile, other->least_ndims);
	note_ndims(profile, other->most_ndims);
	cknn_texts_merge_least(profile->error, other->error, sizeof(profile->error));
	note_whole(profile, other->nwhole, other->least, other->most);
	for (int i = 0; i < (int) lengthof(profile->registers); i++)
		profile->registers[i] = Max(profile->registers[i], other->registers[i]);
	cknn_levels_merge(&profile->levels, &other->levels);
}

const CknnSummarizer cknn_profile_summarizer = {nbytes, add, merge};

double
cknn_profile_ndistinct(const CknnProfile *profile)
{
	hyperLogLogState distinct;

	initHyperLogLog(&distinct, CKNN_DISTINCT_BITS);
	memcpy(distinct.hashesArr, profile->registers, sizeof(profile->registers));
	return estimateHyperLogLog(&distinct);
}
