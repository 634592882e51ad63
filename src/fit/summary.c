/*
 * summary.c
 *		Summarizing values from all of a model's rows, on the servers that hold them.
 *
 * Shards run cknn_collect(cknn_offer_value(...)) for each summary.  Rows that are here
 * go straight to the same summarizers, which also serves a database that has yet to
 * get those functions.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "fit/summary.h"
#include "model/rows.h"
#include "pg/catalog.h"
#include "pg/field.h"
#include "pg/grouping.h"
#include "pg/layout.h"
#include "shard/collect.h"
#include "transform/error_context.h"

#define MAGIC 0x636B7301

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
	MemoryContext context;
	bool has_begun;
	bool is_foreign; /* a summary has another byte order or encoding */
} Reading;

static const CknnSummarizer *const summarizers[CKNN_NSUMMARY_KINDS] = {
	[CKNN_SUMMARY_MOMENTS] = &cknn_moments_summarizer,
	[CKNN_SUMMARY_TEXTS] = &cknn_texts_summarizer,
	[CKNN_SUMMARY_PROFILE] = &cknn_profile_summarizer,
};

static Size
summary_nbytes(const CknnSummary *summary)
{
	return summarizers[summary->kind]->nbytes(summary);
}

void
cknn_summary_reset(CknnSummary *summary)
{
	summary->data = palloc0(summary_nbytes(summary));
}

char *
cknn_summary_describe_row(const CknnSummary *summary)
{
	return cknn_describe_id(summary->id, summary->id_values);
}

/* The list has the CknnColumns of the target and the id. */
static void
begin_summary(CknnSummary *summary, const CknnColumn *value, const List *others)
{
	summary->value = *value;
	summary->value.type = getBaseType(value->type);
	summary->target = *(CknnColumn *) linitial(others);
	summary->target.type = getBaseType(summary->target.type);
	summary->id = list_copy_tail(others, 1);
	if (summary->kind == CKNN_SUMMARY_MOMENTS ||
		(summary->kind == CKNN_SUMMARY_PROFILE && !summary->is_category))
		summary->reader = cknn_reader_create(value->type, CurrentMemoryContext);
}

static void
add_value(CknnSummary *summary, NullableDatum value, const NullableDatum *others)
{
	summary->id_values = others + 1;
	summarizers[summary->kind]->add(summary, value, others[0]);
}

static bool
has_valid_constants(const NullableDatum *args, int nargs)
{
	for (int i = 0; i < Min(nargs, ARG_VALUE); i++)
		if (args[i].isnull && i != ARG_COLUMN)
			return false;
	return nargs > ARG_ID &&
		   DatumGetUInt32(args[ARG_KIND].value) < CKNN_NSUMMARY_KINDS &&
		   DatumGetUInt32(args[ARG_NDIMS].value) <= CKNN_MAX_DIMS;
}

static void *
begin_collecting(FunctionCallInfo fcinfo, const List *expressions,
				 const NullableDatum *args)
{
	MemoryContext caller = MemoryContextSwitchTo(cknn_aggregate_context(fcinfo));
	List *columns = cknn_expression_columns(expressions);
	CknnSummary *summary = palloc(sizeof(CknnSummary));
	JsonbValue name;

	if (!has_valid_constants(args, list_length(columns)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cknn_offer_value does not know this kind of summary"),
				errhint("Upgrade cknn on the shards before the coordinator."));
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
		summary->column = pnstrdup(name.val.string.val, name.val.string.len);
	cknn_summary_reset(summary);
	begin_summary(summary, list_nth(columns, ARG_VALUE),
				  list_copy_tail(columns, ARG_TARGET));
	MemoryContextSwitchTo(caller);
	return summary;
}

static void
collect(void *summary, const NullableDatum *args)
{
	add_value(summary, args[ARG_VALUE], args + ARG_TARGET);
}

static void
end_collecting(void *state, StringInfo out)
{
	const CknnSummary *summary = state;
	const char *bytes = summary->data;
	Header header = {MAGIC, GetDatabaseEncoding(), (uint32) summary_nbytes(summary)};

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

void
cknn_summary_require(bool is_valid)
{
	if (!is_valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("invalid summary from a shard"));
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
							 Min((Size) (end - next), summary_nbytes(summary)));
		other = memcpy(palloc0(summary_nbytes(summary)), next, header.nbytes);
		next += header.nbytes;
		summarizers[summary->kind]->merge(summary, other);
		pfree(other);
	}
	return true;
}

/* The slot has each summary's summaries. */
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

static void
begin_reading(Reading *reading, TupleDesc desc)
{
	MemoryContext caller = MemoryContextSwitchTo(reading->context);
	int nsummaries = list_length(reading->summaries);
	List *columns = NIL;
	List *others;

	for (int i = 0; i < desc->natts; i++)
	{
		CknnColumn *column = palloc0(sizeof(CknnColumn));

		column->type = TupleDescAttr(desc, i)->atttypid;
		column->typmod = TupleDescAttr(desc, i)->atttypmod;
		column->collation = TupleDescAttr(desc, i)->attcollation;
		columns = lappend(columns, column);
	}
	others = list_copy_tail(columns, nsummaries);
	for (int i = 0; i < nsummaries; i++)
		begin_summary(list_nth(reading->summaries, i), list_nth(columns, i), others);
	reading->has_begun = true;
	MemoryContextSwitchTo(caller);
}

/* The slot has each summary's value, then the target, then the id's fields. */
static bool
receive_row(TupleTableSlot *slot, void *arg)
{
	Reading *reading = arg;
	int nsummaries = list_length(reading->summaries);
	NullableDatum others[1 + INDEX_MAX_KEYS] = {0};

	if (!reading->has_begun)
		begin_reading(reading, slot->tts_tupleDescriptor);
	Assert(slot->tts_nvalid - nsummaries <= (int) lengthof(others));
	for (int i = nsummaries; i < slot->tts_nvalid; i++)
		others[i - nsummaries] =
			(NullableDatum){slot->tts_values[i], slot->tts_isnull[i]};
	for (int i = 0; i < nsummaries; i++)
		add_value(list_nth(reading->summaries, i),
				  (NullableDatum){slot->tts_values[i], slot->tts_isnull[i]}, others);
	return true;
}

static const char *
bool_sql(bool value)
{
	return value ? "true" : "false";
}

static char *
collect_sql(const CknnSummary *summary, const char *others_sql)
{
	StringInfoData name;

	initStringInfo(&name);
	if (summary->column != NULL)
		escape_json(&name, summary->column);
	return psprintf(
		"%s(%s(%d, %s::pg_catalog.jsonb, %d, %s, %s, %s, '%lld'::pg_catalog.int8, %s, %s))",
		cknn_qualify("cknn_collect"), cknn_qualify("cknn_offer_value"), summary->kind,
		name.len > 0 ? quote_literal_cstr(name.data) : "NULL", summary->ndims,
		bool_sql(summary->allows_gaps), bool_sql(summary->is_category),
		bool_sql(summary->is_regression), (long long) summary->seed, summary->sql,
		others_sql);
}

/* Returns false if a shard's summary has another byte order or encoding. */
static bool
read_rows(const CknnModel *model, List *summaries, bool on_shards)
{
	Reading reading = {summaries, CurrentMemoryContext};
	const char *others_sql =
		psprintf("%s, %s",
				 ((CknnSummary *) linitial(summaries))->kind == CKNN_SUMMARY_PROFILE
					 ? cknn_column_sql(model->target)
					 : "0",
				 cknn_rows_id_sql(model));
	StringInfoData columns;
	CknnStatement statement;
	ListCell *cell;

	initStringInfo(&columns);
	foreach(cell, summaries)
	{
		CknnSummary *summary = lfirst(cell);

		cknn_summary_reset(summary);
		appendStringInfo(&columns, "%s%s", columns.len > 0 ? ", " : "",
						 on_shards ? collect_sql(summary, others_sql) : summary->sql);
	}
	if (!on_shards)
		appendStringInfo(&columns, ", %s", others_sql);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, columns.data);
	statement.is_serial = true;
	if (on_shards)
		cknn_statement_group(&statement, NULL);
	cknn_statement_run(&statement, on_shards ? receive_summaries : receive_row,
					   &reading);
	return !reading.is_foreign;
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

static bool
suits_shards(const CknnModel *model, const CknnSummary *summary)
{
	int nshards = cknn_layout(model->source).nshards;

	return nshards > 0 && model->id != NIL && cknn_has_function("cknn_offer_value") &&
		   (summary->kind != CKNN_SUMMARY_PROFILE || has_few_profiles(model, nshards));
}

void
cknn_summarize(const CknnModel *model, List *summaries)
{
	if (summaries != NIL && !(suits_shards(model, linitial(summaries)) &&
							  read_rows(model, summaries, true)))
		read_rows(model, summaries, false);
}
