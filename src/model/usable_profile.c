/*
 * usable_profile.c
 *		Summarizing what a source's columns hold.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "field/field.h"
#include "model/rows.h"
#include "model/usable_profile.h"
#include "statement/command.h"

#define MAX_QUOTED_NBYTES 40

/* 16 kB for each column, and a standard error under 1% */
#define DISTINCT_BITS 14

typedef struct Survey
{
	const CknnModel *model;
	List *profiles;
	int64 seed;
	MemoryContext context;
	Oid *types; /* the base type of each column, and then of the target */
	CknnCopies *copies;
	int64 nrows;

	TupleTableSlot *slot;
	int position; /* of the column that is being read */
} Survey;

static uint64
hash_memory(const Survey *survey, const void *bytes, Size nbytes)
{
	return hash_bytes_extended(bytes, (int) nbytes, survey->seed);
}

/* Adding 0 turns -0 into 0. */
static uint64
hash_numbers(const Survey *survey, CknnDoubles numbers)
{
	for (int i = 0; i < numbers.ndims; i++)
		numbers.values[i] += 0.0;
	return hash_memory(survey, numbers.values, sizeof(double) * numbers.ndims);
}

static uint64
hash_category(const Survey *survey, Oid type, Oid collation, Datum value)
{
	uint64 hash = cknn_category_hash(type, collation, value);

	return hash_memory(survey, &hash, sizeof(hash));
}

/* number is as cknn_copies_add_value() takes it. */
static void
note_value(Survey *survey, CknnProfile *profile, uint64 hash, double number)
{
	if (profile->nvalues == 1)
		profile->first_hash = hash;
	profile->varies |= hash != profile->first_hash;
	if (!isnan(number))
		addHyperLogLog(&profile->distinct, (uint32) hash);
	cknn_copies_add_value(survey->copies, survey->position, number);
}

static void
note_category(Survey *survey, CknnProfile *profile, Datum value)
{
	uint64 hash = hash_category(survey, survey->types[survey->position],
								profile->column->collation, value);

	note_value(survey, profile, hash, (double) hash);
}

static void
note_ndims(CknnProfile *profile, int ndims)
{
	if (profile->least_ndims == 0 || ndims < profile->least_ndims)
		profile->least_ndims = ndims;
	profile->most_ndims = Max(profile->most_ndims, ndims);
}

static void
note_numbers(Survey *survey, CknnProfile *profile, Datum value)
{
	CknnDoubles numbers;
	double single;

	/* Only the length of these can be wrong, and it is known without fetching them. */
	if (profile->reader->kind == CKNN_INPUT_VECTOR && profile->varies &&
		profile->most_ndims > 1)
	{
		note_ndims(profile, cknn_vector_datum_ndims(value));
		return;
	}
	numbers = survey->model->fills_missing ? cknn_read_with_gaps(profile->reader, value)
										   : cknn_read_doubles(profile->reader, value);
	for (int i = 0; i < numbers.ndims; i++)
		if (!isfinite(numbers.values[i]) && !cknn_is_gap(numbers.values[i]))
			cknn_reject_element(i + 1, numbers.values[i]);
	note_ndims(profile, numbers.ndims);

	single = numbers.ndims == 1 ? numbers.values[0] : NAN;
	profile->least = fmin(profile->least, single);
	profile->most = fmax(profile->most, single);
	profile->has_fraction |= single != rint(single);
	note_value(survey, profile, hash_numbers(survey, numbers), single);
}

/* The example that is kept is the first in byte order. */
static CknnTextKind
note_text(const Survey *survey, CknnProfile *profile, Datum value)
{
	char *string = TextDatumGetCString(value);
	CknnTextKind kind = cknn_text_kind(string);
	char **example = &profile->example[kind];
	bool is_first = *example == NULL;

	profile->nphrases += kind == CKNN_TEXT_WORDS && strchr(string, ' ') != NULL;
	string[pg_mbcliplen(string, (int) strlen(string), MAX_QUOTED_NBYTES)] = '\0';
	if (is_first)
		*example = MemoryContextAlloc(survey->context, MAX_QUOTED_NBYTES + 1);
	if (is_first || strcmp(string, *example) < 0)
		strlcpy(*example, string, MAX_QUOTED_NBYTES + 1);
	return kind;
}

static void
note_field(Survey *survey, CknnProfile *profile, Datum value)
{
	CknnTextKind kind = CKNN_TEXT_NUMBERS;

	if (profile->reader == NULL)
		kind = CKNN_TEXT_WORDS;
	else if (profile->reader->kind == CKNN_INPUT_TEXT)
		kind = note_text(survey, profile, value);
	else if (cknn_is_blank(profile->reader, value))
		kind = CKNN_TEXT_BLANK;

	if (kind == CKNN_TEXT_BLANK)
	{
		profile->nblank++;
		return;
	}
	profile->nvalues++;
	profile->nwords += kind == CKNN_TEXT_WORDS;
	if (kind != CKNN_TEXT_NUMBERS)
		note_category(survey, profile, value);
	else if (profile->error == NULL)
		note_numbers(survey, profile, value);
}

static void
note_remaining_fields(void *arg)
{
	Survey *survey = arg;

	for (; survey->position < list_length(survey->profiles); survey->position++)
	{
		CknnProfile *profile = list_nth(survey->profiles, survey->position);

		if (survey->slot->tts_isnull[survey->position])
			profile->nnull++;
		else
			note_field(survey, profile, survey->slot->tts_values[survey->position]);
	}
}

/* A label must have an order, but need not have a hash function. */
static void
note_target(Survey *survey, Oid type, Datum value)
{
	double number = 0;
	uint64 hash;

	if (survey->model->task == CKNN_TASK_REGRESSION)
	{
		number = cknn_number_to_double(type, value);
		hash = hash_numbers(survey, (CknnDoubles){1, &number});
	}
	else if (cknn_type_can_be_category(type))
		hash = hash_category(survey, type, survey->model->target->collation, value);
	else
	{
		const text *label = cknn_type_to_text(type, value);

		hash = hash_memory(survey, VARDATA_ANY(label), VARSIZE_ANY_EXHDR(label));
	}
	cknn_copies_add_row(survey->copies, hash, number);
}

/* A value that cannot be read counts against its column, and the row goes on. */
static bool
note_row(TupleTableSlot *slot, void *arg)
{
	Survey *survey = arg;
	int ncolumns = list_length(survey->profiles);
	ErrorData *error;

	survey->nrows++;
	survey->slot = slot;
	survey->position = 0;
	note_target(survey, survey->types[ncolumns], slot->tts_values[ncolumns]);
	while ((error = cknn_attempt(note_remaining_fields, survey)) != NULL)
	{
		CknnProfile *profile;

		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
			error->sqlerrcode != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
			ReThrowError(error);
		profile = list_nth(survey->profiles, survey->position++);
		profile->error = MemoryContextStrdup(survey->context, error->message);
	}
	return true;
}

int64
cknn_profile_columns(const CknnModel *model, List *profiles, int64 seed)
{
	int ncolumns = list_length(profiles);
	Survey survey = {model,
					 profiles,
					 seed,
					 CurrentMemoryContext,
					 palloc(sizeof(Oid) * (ncolumns + 1)),
					 cknn_copies_begin(ncolumns)};
	CknnModel without_view = *model;
	List *columns = NIL;
	CknnStatement statement;

	for (int i = 0; i < ncolumns; i++)
	{
		CknnProfile *profile = list_nth(profiles, i);

		initHyperLogLog(&profile->distinct, DISTINCT_BITS);
		profile->least = INFINITY;
		profile->most = -INFINITY;
		survey.types[i] = getBaseType(profile->column->type);
		columns = lappend(columns, unconstify(CknnColumn *, profile->column));
	}
	survey.types[ncolumns] = getBaseType(model->target->type);

	without_view.relid = InvalidOid;
	cknn_rows_begin(&statement, &without_view);
	statement.is_serial = true;
	cknn_rows_select_labelled(&statement, model,
							  cknn_columns_sql(lappend(columns, model->target)));
	cknn_statement_run(&statement, note_row, &survey);

	for (int i = 0; i < ncolumns; i++)
	{
		CknnProfile *profile = list_nth(profiles, i);

		profile->copies_target = cknn_copies_include(
			survey.copies, i,
			model->task == CKNN_TASK_REGRESSION && profile->nwords == 0);
	}
	return survey.nrows;
}
