/*
 * profile.c
 *		Finding out what a model's columns hold.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "fit/profile.h"
#include "model/rows.h"
#include "model/source.h"
#include "pg/statement.h"
#include "shard/shard.h"
#include "transform/error_context.h"

/* Rows that are read to learn how long the vectors are */
#define DIMS_SAMPLE 100

typedef struct Counting
{
	CknnValueCounts result;
	ArrayBuildState *values; /* NULL if they are not listed */
	StringInfoData counts;	 /* an int64 for each */
} Counting;

typedef struct Reading
{
	List *summaries;
	MemoryContext context;
	bool has_begun;
} Reading;

typedef struct Lengths
{
	const CknnFeature *feature; /* NULL for all the features, joined */
	TupleTableSlot *slot;		/* the value, and the id as text */
	int nrows;
	int of_row[DIMS_SAMPLE];
} Lengths;

static bool
note_row(TupleTableSlot *slot, void *found)
{
	*(bool *) found = true;
	return false;
}

static bool
returns_rows(CknnStatement *statement)
{
	bool found = false;

	appendStringInfoString(&statement->sql, " LIMIT 1");
	statement->is_serial = true;
	cknn_statement_run(statement, note_row, &found);
	return found;
}

bool
cknn_has_training_rows(const CknnModel *model)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, "true");
	return returns_rows(&statement);
}

bool
cknn_has_rows_where(Oid relid, const char *condition_sql)
{
	CknnStatement statement;

	cknn_statement_init(&statement, relid);
	cknn_statement_select(&statement, "true", condition_sql);
	return returns_rows(&statement);
}

int64
cknn_count_training_rows(const CknnModel *model)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, "true");
	return cknn_statement_count(&statement);
}

static bool
receive_count(TupleTableSlot *slot, void *arg)
{
	Counting *counting = arg;
	int64 count = DatumGetInt64(slot->tts_values[1]);

	counting->result.nrows += count;
	counting->result.nvalues += !slot->tts_isnull[0];
	counting->result.sum_sq += (double) count * (double) count;
	if (counting->values != NULL && !slot->tts_isnull[0])
	{
		accumArrayResult(counting->values, slot->tts_values[0], false,
						 counting->values->element_type, NULL);
		appendBinaryStringInfo(&counting->counts, (char *) &count, sizeof(count));
	}
	return true;
}

CknnValueCounts
cknn_count_values(const CknnModel *model, const CknnColumn *column,
				  CknnValueOrder order, int limit)
{
	Counting counting = {0};
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_column_sql(column));
	if (limit != 0)
		appendStringInfo(&statement.sql, " AND %s IS NOT NULL",
						 cknn_column_sql(column));
	cknn_statement_count_each(&statement);
	if (order != CKNN_TOTALS_ONLY)
	{
		appendStringInfoString(&statement.sql, order == CKNN_BY_VALUE
												   ? " ORDER BY 1"
												   : " ORDER BY 2 DESC, 1");
		counting.values =
			initArrayResult(getBaseType(column->type), CurrentMemoryContext, false);
		initStringInfo(&counting.counts);
	}
	if (limit != 0)
		appendStringInfo(&statement.sql, " LIMIT %d", limit);
	cknn_statement_run(&statement, receive_count, &counting);

	counting.result.values = counting.values != NULL ? counting.values->dvalues : NULL;
	counting.result.counts = (int64 *) counting.counts.data;
	return counting.result;
}

void
cknn_sample_values(const CknnModel *model, const CknnColumn *column, int nrows,
				   CknnReceiveRow receive, void *arg)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_column_sql(column));
	appendStringInfo(&statement.sql, " AND %s IS NOT NULL", cknn_column_sql(column));
	cknn_sampling_pick(&statement, model, 0, nrows);
	statement.is_serial = model->id == NIL;
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive, arg);
}

/* The slot has each summary's value, then the target, then the id's fields. */
static bool
summarize_row(TupleTableSlot *slot, void *arg)
{
	Reading *reading = arg;
	int nsummaries = list_length(reading->summaries);
	NullableDatum others[1 + INDEX_MAX_KEYS] = {0};

	if (!reading->has_begun)
	{
		MemoryContext caller = MemoryContextSwitchTo(reading->context);
		List *columns = NIL;

		for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
		{
			Form_pg_attribute attribute = TupleDescAttr(slot->tts_tupleDescriptor, i);
			CknnColumn *column = palloc0(sizeof(CknnColumn));

			column->type = attribute->atttypid;
			column->typmod = attribute->atttypmod;
			column->collation = attribute->attcollation;
			columns = lappend(columns, column);
		}
		for (int i = 0; i < nsummaries; i++)
			cknn_summary_begin(list_nth(reading->summaries, i), list_nth(columns, i),
							   list_copy_tail(columns, nsummaries));
		reading->has_begun = true;
		MemoryContextSwitchTo(caller);
	}

	Assert(slot->tts_nvalid - nsummaries <= (int) lengthof(others));
	for (int i = nsummaries; i < slot->tts_nvalid; i++)
		others[i - nsummaries] =
			(NullableDatum){slot->tts_values[i], slot->tts_isnull[i]};
	for (int i = 0; i < nsummaries; i++)
		cknn_summary_add(list_nth(reading->summaries, i),
						 (NullableDatum){slot->tts_values[i], slot->tts_isnull[i]},
						 others);
	return true;
}

void
cknn_summarize(const CknnModel *model, List *summaries)
{
	const char *others_sql;
	StringInfoData columns;
	CknnStatement statement;
	ListCell *cell;

	if (summaries == NIL)
		return;
	others_sql =
		psprintf("%s, %s",
				 ((CknnSummary *) linitial(summaries))->kind == CKNN_SUMMARY_PROFILE
					 ? cknn_column_sql(model->target)
					 : "0",
				 cknn_rows_id_sql(model));
	if (cknn_summarize_on_shards(model, summaries, others_sql))
		return;

	cknn_rows_begin(&statement, model);
	initStringInfo(&columns);
	foreach(cell, summaries)
	{
		CknnSummary *summary = lfirst(cell);

		cknn_summary_reset(summary);
		appendStringInfo(&columns, "%s, ",
						 cknn_rows_value_sql(&statement, model, summary->sql));
	}
	appendStringInfoString(&columns, others_sql);
	cknn_rows_select(&statement, model, columns.data);
	statement.is_serial = true;
	cknn_statement_run(&statement, summarize_row,
					   &(Reading){summaries, CurrentMemoryContext});
}

const CknnSpread *
cknn_summarize_moments(const CknnModel *model, const char *sql, int ndims)
{
	CknnSummary summary = {CKNN_SUMMARY_MOMENTS, sql, .ndims = ndims};

	cknn_summarize(model, list_make1(&summary));
	return summary.data;
}

static char *
describe_row(void *lengths)
{
	return cknn_rows_id_text(((Lengths *) lengths)->slot, 1);
}

/* One column may have gaps, but the joined features have had theirs filled. */
static void
read_length(void *arg)
{
	Lengths *lengths = arg;
	Oid type = TupleDescAttr(lengths->slot->tts_tupleDescriptor, 0)->atttypid;
	CknnReader *reader = cknn_reader_create(type, CurrentMemoryContext);
	Datum value = lengths->slot->tts_values[0];
	CknnDoubles numbers = lengths->feature != NULL ? cknn_read_with_gaps(reader, value)
												   : cknn_read_doubles(reader, value);

	if (lengths->feature == NULL)
		cknn_check_doubles(numbers, false);
	lengths->of_row[lengths->nrows++] = numbers.ndims;
}

static bool
receive_length(TupleTableSlot *slot, void *arg)
{
	Lengths *lengths = arg;

	lengths->slot = slot;
	cknn_with_error_context(&(CknnErrorContext){describe_row, lengths,
												lengths->feature != NULL
													? lengths->feature->column.name
													: NULL},
							read_length);
	return true;
}

/*
 * The length of this feature's first value, whatever the row's other features.  With no
 * feature, the commonest length of the first few rows' features.  0 if there is no row.
 */
static int
observe_length(const CknnModel *model, const CknnFeature *feature)
{
	Lengths lengths = {feature};
	CknnStatement statement;
	int commonest = 0;
	int most = 0;

	if (!cknn_source_is_readable(model))
		return 0;
	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(
		&statement, feature != NULL ? cknn_rows_labelled(model) : model,
		psprintf("%s, %s",
				 cknn_rows_value_sql(&statement, model,
									 feature != NULL ? cknn_column_sql(&feature->column)
													 : NULL),
				 cknn_rows_id_text_sql(model)));
	if (feature != NULL)
		appendStringInfo(&statement.sql, " AND %s",
						 cknn_feature_condition_sql(feature, false));
	appendStringInfo(&statement.sql, " LIMIT %d", feature != NULL ? 1 : DIMS_SAMPLE);
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive_length, &lengths);

	for (int i = 0; i < lengths.nrows; i++)
	{
		int count = 0;

		for (int j = i; j < lengths.nrows; j++)
			count += lengths.of_row[j] == lengths.of_row[i];
		if (count > most)
		{
			most = count;
			commonest = lengths.of_row[i];
		}
	}
	return commonest;
}

int
cknn_profile_width(const CknnModel *model, const CknnFeature *feature)
{
	int width = cknn_feature_width(feature);

	return width != 0 ? width : observe_length(model, feature);
}

int *
cknn_profile_widths(const CknnModel *model)
{
	int *widths = palloc(sizeof(int) * list_length(model->features));

	for (int i = 0; i < list_length(model->features); i++)
		widths[i] = cknn_profile_width(model, list_nth(model->features, i));
	return widths;
}

/*
 * The number of features, or 0 unless every column's type gives its length.  Another
 * extension's type may mean something else by its modifier, so that counts only with
 * trust_any_type.
 */
static int
declared_dims(const CknnModel *model, bool trust_any_type)
{
	bool is_known = true;
	int64 total = 0;
	ListCell *cell;

	foreach(cell, model->features)
	{
		const CknnFeature *feature = lfirst(cell);
		int32 typmod = feature->column.typmod;

		getBaseTypeAndTypmod(feature->column.type, &typmod);
		if (cknn_feature_width(feature) != 0)
			total += cknn_feature_width(feature);
		else if (cknn_reader_create(feature->column.type, CurrentMemoryContext)->kind ==
					 CKNN_INPUT_CAST &&
				 typmod > 0 && trust_any_type)
			total += typmod;
		else
			is_known = false;
	}
	if (is_known)
		cknn_check_ndims(total);
	return is_known ? (int) total : 0;
}

int
cknn_profile_input_dims(const CknnModel *model)
{
	int ndims = declared_dims(model, false);

	if (ndims == 0)
		ndims = observe_length(model, NULL);
	return ndims != 0 ? ndims : declared_dims(model, true);
}
