/*
 * summary.c
 *		Having shards summarize their own rows, and merging what they send.
 *
 * Shards run cknn_collect(cknn_offer_value(...)) for each summary.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"

#include "fit/summary.h"
#include "model/rows.h"
#include "pg/field.h"
#include "pg/layout.h"

#define MAGIC 0x636B7302

/* A column's profile is about as large as this many of its values. */
#define ROWS_PER_PROFILE 2000

/* The arguments of cknn_offer_value() */
enum
{
	ARG_KIND,
	ARG_COLUMN, /* as JSON, since postgres_fdw would not send a text constant */
	ARG_NDIMS,
	ARG_ALLOWS_GAPS,
	ARG_IS_CATEGORY,
	ARG_IS_REGRESSION,
	ARG_SEED,
	ARG_VALUE,
	ARG_TARGET,
	ARG_ID,
};

/* A shard sends this header, and then the summary without its trailing zeros. */
typedef struct Header
{
	uint32 magic;
	int32 encoding;
	uint32 nbytes;
} Header;

typedef struct Reading
{
	List *summaries;
	bool is_foreign; /* a summary has another byte order or encoding */
} Reading;

static void *
begin_collecting(FunctionCallInfo fcinfo, const List *expressions,
				 const NullableDatum *args)
{
	MemoryContext caller = MemoryContextSwitchTo(cknn_aggregate_context(fcinfo));
	List *columns = cknn_expression_columns(expressions);
	CknnSummary *summary = palloc(sizeof(CknnSummary));
	bool is_valid = list_length(columns) > ARG_ID;
	JsonbValue name;

	cknn_require_update();
	for (int i = 0; is_valid && i < ARG_VALUE; i++)
		is_valid = !args[i].isnull || i == ARG_COLUMN;
	if (!is_valid || DatumGetUInt32(args[ARG_KIND].value) >= CKNN_NSUMMARY_KINDS ||
		DatumGetUInt32(args[ARG_NDIMS].value) > CKNN_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cknn_offer_value does not know this kind of summary"),
				errhint(CKNN_UPDATE_HINT));
	*summary =
		(CknnSummary){DatumGetInt32(args[ARG_KIND].value),
					  .ndims = DatumGetInt32(args[ARG_NDIMS].value),
					  .allows_gaps = DatumGetBool(args[ARG_ALLOWS_GAPS].value),
					  .is_category = DatumGetBool(args[ARG_IS_CATEGORY].value),
					  .is_regression = DatumGetBool(args[ARG_IS_REGRESSION].value),
					  .seed = DatumGetInt64(args[ARG_SEED].value)};
	if (!args[ARG_COLUMN].isnull &&
		JsonbExtractScalar(&DatumGetJsonbP(args[ARG_COLUMN].value)->root, &name) &&
		name.type == jbvString)
		summary->column = cknn_json_text(&name);
	cknn_summary_reset(summary);
	cknn_summary_begin(summary, list_nth(columns, ARG_VALUE),
					   list_copy_tail(columns, ARG_TARGET));
	MemoryContextSwitchTo(caller);
	return summary;
}

static void
collect(void *summary, const NullableDatum *args)
{
	cknn_summary_add(summary, args[ARG_VALUE], args + ARG_TARGET);
}

static void
end_collecting(void *state, StringInfo out)
{
	const CknnSummary *summary = state;
	const char *bytes = summary->data;
	Header header = {MAGIC, GetDatabaseEncoding(),
					 (uint32) cknn_summary_nbytes(summary)};

	while (header.nbytes > 0 && bytes[header.nbytes - 1] == 0)
		header.nbytes--;
	appendBinaryStringInfo(out, (char *) &header, sizeof(Header));
	appendBinaryStringInfo(out, bytes, (int) header.nbytes);
}

PG_FUNCTION_INFO_V1(cknn_offer_value);
Datum
cknn_offer_value(PG_FUNCTION_ARGS)
{
	static const CknnCollector collector = {begin_collecting, collect, end_collecting};

	return cknn_offer(fcinfo, &collector);
}

bool
cknn_summary_receive(CknnSummary *summary, const bytea *pieces)
{
	const char *next = VARDATA_ANY(pieces);
	const char *end = next + VARSIZE_ANY_EXHDR(pieces);

	while (next < end)
	{
		Header header;
		void *other;

		cknn_summary_require((Size) (end - next) >= sizeof(Header));
		memcpy(&header, next, sizeof(Header));
		next += sizeof(Header);
		if (header.magic != MAGIC || header.encoding != GetDatabaseEncoding())
			return false;
		cknn_summary_require(header.nbytes <=
							 Min((Size) (end - next), cknn_summary_nbytes(summary)));
		other = memcpy(palloc0(cknn_summary_nbytes(summary)), next, header.nbytes);
		next += header.nbytes;
		cknn_summary_merge(summary, other);
		pfree(other);
	}
	return true;
}

/* The slot has the shards' pieces of each summary. */
static bool
receive_summaries(TupleTableSlot *slot, void *arg)
{
	Reading *reading = arg;

	for (int i = 0; i < list_length(reading->summaries) && !reading->is_foreign; i++)
		reading->is_foreign =
			!slot->tts_isnull[i] &&
			!cknn_summary_receive(list_nth(reading->summaries, i),
								  DatumGetByteaPP(slot->tts_values[i]));
	return !reading->is_foreign;
}

static bool
note_key(TupleTableSlot *slot, void *arg)
{
	int64 *nrows_saved = arg;

	*nrows_saved += DatumGetInt64(slot->tts_values[0]) - ROWS_PER_PROFILE;
	return true;
}

/*
 * Whether the shards' profiles would be smaller than their rows.  postgres_fdw gets one
 * profile for each value of the partition key, which is too many if the values have few
 * rows each.  One profile for each shard is always accepted.
 */
static bool
has_few_profiles(const CknnModel *model, int nshards)
{
	int64 nrows_saved = (int64) nshards * ROWS_PER_PROFILE;
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, "pg_catalog.count(*)");
	if (cknn_statement_group(&statement, NULL))
		cknn_statement_run(&statement, note_key, &nrows_saved);
	return nrows_saved >= 0;
}

bool
cknn_summarize_on_shards(const CknnModel *model, List *summaries,
						 const char *others_sql)
{
	int nshards = cknn_layout(model->source).shards.count;
	Reading reading = {summaries};
	StringInfoData columns;
	CknnStatement statement;
	ListCell *cell;

	if (nshards == 0 || model->id == NIL ||
		(((CknnSummary *) linitial(summaries))->kind != CKNN_SUMMARY_MOMENTS &&
		 !has_few_profiles(model, nshards)))
		return false;

	cknn_rows_begin(&statement, model);
	initStringInfo(&columns);
	foreach(cell, summaries)
	{
		CknnSummary *summary = lfirst(cell);
		StringInfoData name;

		cknn_summary_reset(summary);
		initStringInfo(&name);
		if (summary->column != NULL)
			escape_json(&name, summary->column);
		appendStringInfo(
			&columns,
			"%s%s(%s(%d, %s::pg_catalog.jsonb, %d, %s, %s, %s, '%lld'::pg_catalog.int8, %s, %s))",
			columns.len > 0 ? ", " : "", cknn_qualify("cknn_collect"),
			cknn_qualify("cknn_offer_value"), summary->kind,
			name.len > 0 ? quote_literal_cstr(name.data) : "NULL", summary->ndims,
			cknn_bool_sql(summary->allows_gaps), cknn_bool_sql(summary->is_category),
			cknn_bool_sql(summary->is_regression), (long long) summary->seed,
			cknn_rows_value_sql(&statement, model, summary->sql), others_sql);
	}
	cknn_rows_select(&statement, model, columns.data);
	statement.is_serial = true;
	cknn_statement_group(&statement, NULL);
	cknn_statement_run(&statement, receive_summaries, &reading);
	return !reading.is_foreign;
}
