/*
 * buckets.c
 *		Dividing a model's rows, so that some can be kept from what is learned.
 *
 * Models record their held-out buckets, so a row's bucket may never change.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "fit/buckets.h"
#include "fit/fit.h"
#include "model/rows.h"
#include "pg/hash.h"
#include "pg/statement.h"
#include "transform/category.h"

/* Times are cut into so many buckets, by a sample of so many. */
#define TIME_BUCKETS 128
#define TIMED_ROWS 4096

char *
cknn_time_sql(const CknnColumn *column)
{
	CknnFeature *feature = cknn_feature_make(column);

	feature->encoding = cknn_type_is_text(feature->base_type) ? CKNN_ENCODING_TIME
															  : CKNN_ENCODING_AMOUNT;
	feature->clock.last_day = INFINITY;
	return psprintf("(%s)[1]", cknn_feature_sql(feature));
}

static bool
keep_time(TupleTableSlot *slot, void *arg)
{
	CknnDoubles *times = arg;

	if (!slot->tts_isnull[0])
		times->values[times->ndims++] = DatumGetFloat8(slot->tts_values[0]);
	return true;
}

CknnDoubles
cknn_time_cuts(const CknnModel *model, const CknnColumn *column)
{
	CknnDoubles times = {0, palloc(sizeof(double) * TIMED_ROWS)};
	CknnDoubles cuts = {0, palloc(sizeof(double) * TIME_BUCKETS)};
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_time_sql(column));
	cknn_sampling_pick(&statement, model, 0, TIMED_ROWS);
	cknn_statement_run(&statement, keep_time, &times);
	qsort_arg(times.values, times.ndims, sizeof(double), cknn_compare_doubles, NULL);
	for (int i = 1; i < TIME_BUCKETS && times.ndims > 0; i++)
	{
		double cut = times.values[i * times.ndims / TIME_BUCKETS];

		if (cut > (cuts.ndims > 0 ? cuts.values[cuts.ndims - 1] : times.values[0]))
			cuts.values[cuts.ndims++] = cut;
	}
	return cuts;
}

/*
 * The hash of a row's group.  Equal values must share a bucket, but some print
 * differently, as 1.0 and 1.00 do, or words in a collation that ignores case.  Such a
 * type uses its own hash function.  Other types are hashed as text, because a dump and
 * restore can change their own hashes, as it does an enum's.
 */
static char *
group_hash_sql(const CknnColumn *groups, const CknnHoldout *holdout)
{
	Oid type = getBaseType(groups->type);
	const char *sql = cknn_column_sql(groups);
	bool is_deterministic = !OidIsValid(groups->collation) ||
							get_collation_isdeterministic(groups->collation);
	bool is_other_string = TypeCategory(type) == TYPCATEGORY_STRING &&
						   type != TEXTOID && type != VARCHAROID;
	bool has_several_spellings = !is_deterministic || is_other_string ||
								 type == NUMERICOID || type == INTERVALOID ||
								 type == JSONBOID;

	/*
	 * A string's own hash is of its bytes.  Its text has no padding, and may ignore
	 * case.
	 */
	if (is_other_string && is_deterministic && !holdout->hashes_bytes)
		return cknn_hash_sql(NIL,
							 psprintf(type >= FirstGenbkiObjectId
										  ? "pg_catalog.lower(%s::pg_catalog.text)"
										  : "%s::pg_catalog.text",
									  sql),
							 holdout->seed);

	if (!has_several_spellings || !cknn_type_can_be_category(type))
		return cknn_hash_in_sql(list_make1(unconstify(CknnColumn *, groups)), sql,
								holdout->seed, !holdout->hashes_bytes);
	return psprintf(
		"pg_catalog.hash_array_extended(ARRAY[%s], '%lld'::pg_catalog.int8)", sql,
		(long long) holdout->seed);
}

List *
cknn_copied_columns(const CknnModel *model)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, model->features)
		if (cknn_feature_kind(lfirst(cell)) != CKNN_KIND_TIME)
			columns = lappend(columns, lfirst(cell));
	return lappend(columns != NIL ? columns : list_copy(model->features),
				   model->target);
}

/* A row's bucket is the low bits of its hash.  Samples go by the high bits. */
char *
cknn_bucket_sql(const CknnModel *model)
{
	const CknnHoldout *holdout = &model->holdout;
	List *values = cknn_copied_columns(model);
	char *hash = holdout->ncopies > 0
					 ? cknn_hash_sql(values, cknn_columns_sql(values), holdout->seed)
					 : cknn_hash_in_sql(model->id, cknn_rows_id_sql(model),
										holdout->seed, !holdout->hashes_bytes);

	/* A row with no time counts as the earliest. */
	if (model->time != NULL && holdout->cuts.ndims > 0)
		return psprintf(
			"CASE WHEN %s IS NULL THEN %d ELSE %d OPERATOR(pg_catalog.-) pg_catalog.width_bucket(%s, '%s'::pg_catalog.float8[]) END::pg_catalog.int8",
			cknn_time_sql(model->time), holdout->cuts.ndims, holdout->cuts.ndims,
			cknn_time_sql(model->time), cknn_doubles_print(holdout->cuts, "{}"));
	if (model->groups != NULL)
		hash = psprintf("CASE WHEN %s IS NULL THEN %s ELSE %s END",
						cknn_column_sql(model->groups), hash,
						group_hash_sql(model->groups, &model->holdout));
	return psprintf("(%s OPERATOR(pg_catalog.&) '%d'::pg_catalog.int8)", hash,
					CKNN_ROW_BUCKETS - 1);
}

static bool
receive_count(TupleTableSlot *slot, void *arg)
{
	CknnBuckets *buckets = arg;
	int64 count = DatumGetInt64(slot->tts_values[1]);

	buckets->nrows[DatumGetInt64(slot->tts_values[0])] = count;
	buckets->total += count;
	return true;
}

CknnBuckets *
cknn_buckets_count(CknnModel *model)
{
	CknnBuckets *buckets = palloc0(sizeof(CknnBuckets));
	CknnStatement statement;

	if (model->time != NULL && model->holdout.nbuckets == 0)
	{
		model->holdout.cuts = cknn_time_cuts(model, model->time);
		if (model->holdout.cuts.ndims == 0)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("column \"%s\" has too few different times to order the rows",
					   model->time->name),
				errhint("Set the option time to another column, or to false."));
	}
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_bucket_sql(model));
	cknn_statement_count_each(&statement);
	cknn_statement_run(&statement, receive_count, buckets);
	return buckets;
}

int64
cknn_buckets_nrows(const CknnBuckets *buckets, const Bitmapset *set)
{
	int64 nrows = 0;

	for (int bucket = -1; (bucket = bms_next_member(set, bucket)) >= 0;)
		nrows += buckets->nrows[bucket];
	return nrows;
}

char *
cknn_buckets_sql(const CknnModel *model, const Bitmapset *set)
{
	char bits[CKNN_ROW_BUCKETS + 1] = {0};

	for (int bucket = 0; bucket < CKNN_ROW_BUCKETS; bucket++)
		bits[bucket] = bms_is_member(bucket, set) ? '1' : '0';

	/* The planner takes <> to pass nearly every row, so it plans as for all of them. */
	return psprintf(
		"pg_catalog.get_bit(B'%s', %s::pg_catalog.int4) OPERATOR(pg_catalog.<>) 0",
		bits, cknn_bucket_sql(model));
}

CknnModel *
cknn_buckets_restrict(const CknnModel *model, const Bitmapset *set)
{
	CknnModel *part = cknn_model_copy(model);

	part->part_sql = cknn_buckets_sql(model, set);
	return part;
}

const CknnModel *
cknn_buckets_voters(const CknnModel *model, const Bitmapset *set)
{
	return model->holdout.cuts.ndims > 0 || model->holdout.ncopies > 0
			   ? cknn_buckets_restrict(model, cknn_buckets_except(set))
			   : model;
}

char *
cknn_buckets_describe(const CknnModel *model)
{
	if (model->time != NULL)
		return psprintf("the latest rows by %s, predicted from the earlier ones",
						cknn_column_sql(model->time));
	if (model->groups != NULL)
		return psprintf("whole groups of %s, at random",
						cknn_column_sql(model->groups));
	return pstrdup(model->holdout.ncopies > 0 ? "rows at random, each with its copies"
											  : "rows at random");
}

static bool
receive_digest(TupleTableSlot *slot, void *digest)
{
	*(int64 *) digest = slot->tts_isnull[0] ? 0 : DatumGetInt64(slot->tts_values[0]);
	return true;
}

int64
cknn_buckets_digest(const CknnModel *whole)
{
	const CknnModel *model = cknn_buckets_restrict(whole, cknn_buckets_held_out(whole));
	List *columns = lappend(list_copy(model->id), model->target);
	CknnStatement statement;
	int64 digest = 0;

	if (((CknnColumn *) llast(model->id))->attnum > 0 || model->time != NULL ||
		model->holdout.ncopies > 0)
		return 0;
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 psprintf("pg_catalog.bit_xor(%s)",
							  cknn_hash_in_sql(columns, cknn_columns_sql(columns), 0,
											   !model->holdout.hashes_bytes)));
	if (model->groups != NULL)
		appendStringInfo(&statement.sql, " AND %s IS NULL",
						 cknn_column_sql(model->groups));
	cknn_statement_run(&statement, receive_digest, &digest);
	return digest;
}

List *
cknn_buckets_cut(const CknnBuckets *buckets, const Bitmapset *set, int count)
{
	int64 nleft =
		cknn_buckets_nrows(buckets, set); /* rows in this run and the later ones */
	int64 ntaken = 0;
	Bitmapset *run = NULL;
	List *runs = NIL;

	for (int bucket = -1; (bucket = bms_next_member(set, bucket)) >= 0;)
	{
		int64 nrows = buckets->nrows[bucket];
		int nruns = count - list_length(runs);

		/* A bucket starts a new run if most of it would pass this one's share. */
		if (ntaken > 0 && nrows > 0 && (2 * ntaken + nrows) * nruns > 2 * nleft)
		{
			runs = lappend(runs, run);
			run = NULL;
			nleft -= ntaken;
			ntaken = 0;
		}
		run = bms_add_member(run, bucket);
		ntaken += nrows;
	}
	return ntaken > 0 ? lappend(runs, run) : runs;
}

List *
cknn_hold_out(CknnModel *model, const CknnBuckets *buckets, const char *what)
{
	List *parts = cknn_buckets_cut(buckets, cknn_buckets_all(), CKNN_HELD_OUT_ONE_IN);

	if (parts == NIL)
		cknn_fit_reject_empty(what);
	if (model->holdout.nbuckets == 0 && list_length(parts) > 1)
	{
		model->holdout.nbuckets = bms_num_members(linitial(parts));
		model->holdout.digest = cknn_buckets_digest(model);
	}
	if (model->holdout.nbuckets == 0 ||
		cknn_buckets_nrows(buckets, cknn_buckets_held_out(model)) == buckets->total)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				model->groups != NULL ? errmsg("cannot fit %s to so few groups", what)
									  : errmsg("cannot fit %s to so few rows", what),
				errdetail("Some are held out, to be predicted from the others."));
	return parts;
}
