/*
 * likeness.c
 *		Finding what held-out rows must respect, to be like the queries that will come.
 *
 * Those queries come later than the rows, and are no copies of them.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fit/buckets.h"
#include "fit/likeness.h"
#include "fit/profile.h"
#include "kernel/elementary.h"
#include "model/match.h"
#include "model/rows.h"
#include "pg/field.h"
#include "pg/layout.h"
#include "transform/values.h"

/* So many rows are tested for their order, and so many pairs of them must agree. */
#define ORDERED_ROWS 2000
#define FEWEST_PAIRS 20
#define AGREEING_SHARE 0.95
#define AGREEING_NEXT_SHARE 0.9

/* A time with fewer cuts cannot divide the rows. */
#define FEWEST_TIME_CUTS 8

/* The latest rows must be a share between these, which ties and NULLs may prevent. */
#define LEAST_LATE_SHARE 0.1
#define MOST_LATE_SHARE 0.4

/*
 * A value is new among the latest rows if it has so many times its earlier share.  They
 * are unlike queries if this share of them have a new label, or a new scope.
 */
#define NEW_RATIO 5
#define FEWEST_NEW_ROWS 10
#define MOST_NEW_LABELS 0.15
#define MOST_NEW_SCOPES 0.5

/* So many rows, and hashes of their values, are searched for copies. */
#define COMPARED_ROWS 20000
#define COMPARED_VALUES 2000000

/* Copies matter from this share of the rows, and this many times what chance gives. */
#define LEAST_COPIED_SHARE 0.1
#define LEAST_COPIES 10
#define LEAST_SURPRISE 20

/* Measured values should not repeat, if there are at least so many. */
#define MANY_VALUES 50

/* Fewer columns than this repeat together by chance, unless one of them is measured. */
#define MANY_COLUMNS 6

typedef struct Times
{
	int count;
	double days[2 * ORDERED_ROWS];
} Times;

typedef struct Hashes
{
	int ncolumns; /* those that copies share, and then whether the row is late */
	int capacity;
	int nrows;
	uint64 *of_rows; /* for each row: of all of it, and then of each column */
} Hashes;

static bool
keep_time(TupleTableSlot *slot, void *arg)
{
	Times *times = arg;

	if (!slot->tts_isnull[0])
		times->days[times->count++] = DatumGetFloat8(slot->tts_values[0]);
	return times->count < (int) lengthof(times->days);
}

/* Whether its times rise, or fall, with the ids or else with the rows as they lie */
static bool
is_in_order(const CknnModel *model, const CknnColumn *column, int64 nrows, bool by_id)
{
	Times *times = palloc0(sizeof(Times));
	int nrising = 0;
	int nfalling = 0;
	int nrising_next = 0;
	int nfalling_next = 0;
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_time_sql(column));
	cknn_sampling_keep_share(&statement, cknn_sampling_hash_sql(model, 0),
							 ORDERED_ROWS / (double) nrows);
	if (by_id)
		appendStringInfo(&statement.sql, " ORDER BY %s", cknn_rows_id_sql(model));
	statement.is_serial = true;
	cknn_statement_run(&statement, keep_time, times);

	/* The rows of a pair are from a quarter to a half of the table apart. */
	for (int i = 0, quarter = times->count / 4; i < 2 * quarter; i++)
	{
		double later = times->days[i + quarter + cknn_mix(i) % quarter];

		nrising += later > times->days[i];
		nfalling += later < times->days[i];
	}

	/* Several series, one after another, agree only from each row to the next. */
	for (int i = 1; i < times->count; i++)
	{
		nrising_next += times->days[i] > times->days[i - 1];
		nfalling_next += times->days[i] < times->days[i - 1];
	}
	return Max(nrising, nfalling) >=
			   Max(AGREEING_SHARE * 2 * (int) (times->count / 4), FEWEST_PAIRS) ||
		   Max(nrising_next, nfalling_next) >=
			   Max(AGREEING_NEXT_SHARE * (nrising_next + nfalling_next), FEWEST_PAIRS);
}

/* The share of the late rows whose value is new */
static double
share_new(const CknnModel *all, const CknnModel *late, const CknnColumn *column)
{
	CknnValueCounts of_all = cknn_count_values(all, column, CKNN_BY_VALUE, 0);
	CknnValueCounts of_late = cknn_count_values(late, column, CKNN_BY_VALUE, 0);
	double nearlier = (double) (of_all.nrows - of_late.nrows);
	CknnField field;
	int64 nnew = 0;

	cknn_field_init(&field, column);
	for (int i = 0; i < of_late.nvalues; i++)
	{
		int position = cknn_field_search(&field, of_all.values, (int) of_all.nvalues,
										 of_late.values[i]);
		int64 count = of_late.counts[i];

		if (position >= 0 && (count >= FEWEST_NEW_ROWS || column == all->scope) &&
			(double) count * nearlier > NEW_RATIO *
											(double) (of_all.counts[position] - count) *
											(double) of_late.nrows)
			nnew += count;
	}
	return (double) nnew / (double) of_late.nrows;
}

/* Gives a copy of the model that time, and its latest rows as the held-out ones. */
static CknnModel *
divide_by(const CknnModel *model, CknnColumn *column, double *late_share)
{
	CknnModel *timed = cknn_model_copy(model);
	CknnBuckets *buckets;
	Bitmapset *late;

	timed->time = column;
	buckets = cknn_buckets_count(timed);
	late =
		linitial(cknn_buckets_cut(buckets, cknn_buckets_all(), CKNN_HELD_OUT_ONE_IN));
	timed->holdout.nbuckets = bms_num_members(late);
	*late_share = (double) cknn_buckets_nrows(buckets, late) / (double) buckets->total;
	return timed;
}

/* A time may tell only when rows were loaded, as label by label or tenant by tenant. */
static bool
divides_well(const CknnModel *model, CknnColumn *column)
{
	const CknnModel *late;
	double share;

	if (cknn_time_cuts(model, column).ndims < FEWEST_TIME_CUTS)
		return false;
	late = divide_by(model, column, &share);
	late = cknn_buckets_restrict(late, cknn_buckets_held_out(late));
	return share >= LEAST_LATE_SHARE && share <= MOST_LATE_SHARE &&
		   (model->task == CKNN_TASK_REGRESSION ||
			share_new(model, late, model->target) < MOST_NEW_LABELS) &&
		   (model->scope == NULL ||
			share_new(model, late, model->scope) < MOST_NEW_SCOPES);
}

static bool
is_time(const CknnModel *model, const CknnColumn *column)
{
	Oid type = getBaseType(column->type);
	ListCell *cell;

	foreach(cell, model->features)
		if (((CknnColumn *) lfirst(cell))->attnum == column->attnum &&
			cknn_feature_kind(lfirst(cell)) == CKNN_KIND_TIME)
			return true;
	return !cknn_type_is_text(type) && cknn_kind_suits(CKNN_KIND_TIME, type) &&
		   column->attnum != model->target->attnum &&
		   cknn_column_is_readable(model->source, column->attnum);
}

/* The surest signs are tried first. */
static CknnColumn *
find_time(const CknnModel *model, int64 nrows)
{
	Relation source = table_open(model->source, AccessShareLock);
	List *columns = NIL;
	List *stamped = NIL;
	ListCell *cell;

	foreach(cell, model->match)
	{
		CknnComparison *comparison = lfirst(cell);

		if ((comparison->op == CKNN_LESS || comparison->op == CKNN_LESS_OR_EQUAL) &&
			is_time(model, comparison->column))
			stamped = lappend(stamped, comparison->column);
	}
	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(source);
		 attnum++)
	{
		Form_pg_attribute attribute =
			TupleDescAttr(RelationGetDescr(source), attnum - 1);

		if (attribute->attisdropped ||
			!is_time(model, cknn_column(model->source, attnum)))
			continue;
		columns = lappend(columns, cknn_column(model->source, attnum));
		if (contain_mutable_functions(build_column_default(source, attnum)))
			stamped = lappend(stamped, llast(columns));
	}
	table_close(source, NoLock);

	foreach(cell, stamped)
		if (divides_well(model, lfirst(cell)))
			return lfirst(cell);
	for (int i = 0; i < (cknn_layout(model->source).shards.count > 0 ? 1 : 2); i++)
		foreach(cell, columns)
			if (is_in_order(model, lfirst(cell), nrows, i == 0) &&
				divides_well(model, lfirst(cell)))
				return lfirst(cell);
	return NULL;
}

static bool
hash_row(TupleTableSlot *slot, void *arg)
{
	Hashes *hashes = arg;
	uint64 *own = hashes->of_rows + (Size) hashes->nrows++ * (hashes->ncolumns + 1);

	own[0] = 0;
	for (int i = 0; i < hashes->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		own[i + 1] = slot->tts_isnull[i]
						 ? 0
						 : datum_image_hash(slot->tts_values[i], column->attbyval,
											column->attlen);
		if (i < hashes->ncolumns - 1)
			own[0] = cknn_mix(own[0] ^ own[i + 1]);
	}
	return hashes->nrows < hashes->capacity;
}

/*
 * Returns the pairs of rows that are equal in a column, which may be 0 for all of them.
 * The rows must be sorted.  With skips_copies, only the first of equal rows counts.
 */
static double
count_pairs(const Hashes *hashes, int column, bool skips_copies, int *ndistinct)
{
	Size stride = hashes->ncolumns + 1;
	uint64 *values = palloc(sizeof(uint64) * hashes->nrows);
	double npairs = 0;
	int count = 0;

	for (Size i = 0; i < (Size) hashes->nrows; i++)
		if (!skips_copies || i == 0 ||
			hashes->of_rows[i * stride] != hashes->of_rows[(i - 1) * stride])
			values[count++] = hashes->of_rows[i * stride + column];
	qsort(values, count, sizeof(uint64), cknn_keys_compare);
	*ndistinct = 0;
	for (int i = 0, run = 0; i < count; i++)
	{
		run = i > 0 && values[i] == values[i - 1] ? run + 1 : 0;
		npairs += run;
		*ndistinct += run == 0;
	}
	pfree(values);
	return npairs;
}

/* Whole numbers are often counts, so they must differ in most of the distinct rows. */
static bool
is_measured(const CknnFeature *feature, int nvalues, int nrows)
{
	Oid type = feature->base_type;

	return cknn_feature_kind(feature) != CKNN_KIND_CATEGORY && nvalues >= MANY_VALUES &&
		   (2 * nvalues > nrows ||
			(type != INT2OID && type != INT4OID && type != INT8OID));
}

/* The late rows that equal an early one.  The rows must be sorted. */
static int
count_crossing(const Hashes *hashes, int *nlate)
{
	Size stride = hashes->ncolumns + 1;
	int count = 0;

	*nlate = 0;
	for (Size first = 0, end = 0; first < (Size) hashes->nrows; first = end)
	{
		int nown = 0;

		for (; end < (Size) hashes->nrows &&
			   hashes->of_rows[end * stride] == hashes->of_rows[first * stride];
			 end++)
			nown += hashes->of_rows[end * stride + hashes->ncolumns] != 0;
		count += nown < (int) (end - first) ? nown : 0;
		*nlate += nown;
	}
	return count;
}

/*
 * The mean number of rows that equal a row, with itself; 0 if copies do not matter.
 * With a time, they matter only if they lie on both sides of its cut.
 *
 * Where features have few values, equal rows are what queries meet too.  So they are
 * copies only if they are far more than independent columns would give.  A measured
 * column's own repeats are counted without them, since it should have few.
 */
static double
count_copies(const CknnModel *model, CknnColumn *time, int64 nrows)
{
	List *columns = cknn_copied_columns(model);
	int nfeatures = list_length(columns) - 1;
	int nwanted = Min(COMPARED_ROWS, COMPARED_VALUES / Max(list_length(columns), 1));
	double share = Min((double) nwanted / (double) nrows, 1);
	Hashes hashes = {list_length(columns) + 1, (int) Min(2 * (int64) nwanted, nrows)};
	Size row_nbytes = sizeof(uint64) * (hashes.ncolumns + 1);
	const CknnModel *timed = time != NULL ? divide_by(model, time, &(double){0}) : NULL;
	bool has_measured = false;
	CknnStatement statement;
	double all_pairs;
	double by_chance;
	double npairs;
	int ndistinct;
	int ncompared;
	int ncopied;

	hashes.of_rows = palloc(row_nbytes * hashes.capacity);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(
		&statement, model,
		psprintf("%s, CASE WHEN %s THEN true END", cknn_columns_sql(columns),
				 timed != NULL ? cknn_buckets_sql(timed, cknn_buckets_held_out(timed))
							   : "false"));
	cknn_sampling_keep_share(&statement, cknn_sampling_hash_sql(model, 0), share);
	cknn_statement_run(&statement, hash_row, &hashes);
	qsort(hashes.of_rows, hashes.nrows, row_nbytes, cknn_keys_compare);

	/* A sample has both rows of a pair only so often. */
	npairs = count_pairs(&hashes, 0, false, &ndistinct);
	ncompared = hashes.nrows;
	ncopied =
		timed != NULL ? count_crossing(&hashes, &ncompared) : hashes.nrows - ndistinct;
	if (ncopied < Max(LEAST_COPIED_SHARE * share * ncompared, LEAST_COPIES))
		return 0;
	by_chance = all_pairs = (double) hashes.nrows * (hashes.nrows - 1) / 2;
	for (int i = 0; i < nfeatures; i++)
	{
		int nvalues;
		double nrepeats = count_pairs(&hashes, i + 1, true, &nvalues);

		if (is_measured(list_nth(columns, i), nvalues, ndistinct))
		{
			by_chance *= nrepeats / ((double) ndistinct * (ndistinct - 1) / 2);
			has_measured = true;
		}
		else
			by_chance *= count_pairs(&hashes, i + 1, false, &nvalues) / all_pairs;
	}
	pfree(hashes.of_rows);
	return npairs > LEAST_SURPRISE * by_chance &&
				   (has_measured || (nfeatures >= MANY_COLUMNS && time == NULL))
			   ? 1 + 2 * npairs / share / hashes.nrows
			   : 0;
}

/* A model that was given groups or a time has been told which rows belong together. */
void
cknn_respect_likeness(CknnModel *model)
{
	CknnColumn *time;
	int64 nrows;

	if (model->groups != NULL || model->time != NULL)
		return;
	nrows = cknn_count_training_rows(model);
	if (nrows == 0)
		return;
	time = model->has_no_time ? NULL : find_time(model, nrows);
	model->holdout.ncopies = count_copies(model, time, nrows);
	model->time = model->holdout.ncopies > 0 ? NULL : time;
	model->found_time = model->time != NULL;
}

/* Rows that came since were not learned from either, so the cut may move on. */
void
cknn_follow_time(CknnModel *model)
{
	const CknnHoldout *old = &model->holdout;
	CknnBuckets *buckets = cknn_buckets_count(model);
	CknnModel *uncut = cknn_model_copy(model);
	CknnHoldout later;

	uncut->holdout.nbuckets = 0;
	if ((double) cknn_buckets_nrows(buckets, cknn_buckets_held_out(model)) <=
			MOST_LATE_SHARE * (double) buckets->total ||
		cknn_time_cuts(model, model->time).ndims == 0)
		return;
	later = divide_by(uncut, model->time, &(double){0})->holdout;
	if (later.nbuckets <= later.cuts.ndims && old->nbuckets <= old->cuts.ndims &&
		later.cuts.values[later.cuts.ndims - later.nbuckets] >
			old->cuts.values[old->cuts.ndims - old->nbuckets])
		model->holdout = later;
}
