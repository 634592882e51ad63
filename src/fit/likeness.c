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
#include "kernel/elementary.h"
#include "model/match.h"
#include "model/rows.h"
#include "pg/layout.h"
#include "transform/values.h"

/* So many rows are tested for their order, and so many pairs of them must agree. */
#define ORDERED_ROWS 2000
#define FEWEST_PAIRS 20
#define AGREEING_SHARE 0.95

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
	int ncolumns; /* the features, and then the target */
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
	return Max(nrising, nfalling) >=
		   Max(AGREEING_SHARE * 2 * (int) (times->count / 4), FEWEST_PAIRS);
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
CknnColumn *
cknn_find_time(const CknnModel *model, int64 nrows)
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
		if (cknn_time_cuts(model, lfirst(cell)).ndims >= CKNN_FEWEST_TIME_CUTS)
			return lfirst(cell);
	for (int i = 0; i < (cknn_layout(model->source).shards.count > 0 ? 1 : 2); i++)
		foreach(cell, columns)
			if (is_in_order(model, lfirst(cell), nrows, i == 0) &&
				cknn_time_cuts(model, lfirst(cell)).ndims >= CKNN_FEWEST_TIME_CUTS)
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

static bool
is_measured(const CknnFeature *feature)
{
	Oid type = feature->base_type;

	return cknn_feature_kind(feature) != CKNN_KIND_CATEGORY && type != INT2OID &&
		   type != INT4OID && type != INT8OID && type != DATEOID;
}

/*
 * Where features have few values, equal rows are what queries meet too.  So they are
 * copies only if they are far more than independent columns would give.  A measured
 * column's own repeats are counted without them, since it should have few.
 */
double
cknn_count_copies(const CknnModel *model, int64 nrows)
{
	List *columns = lappend(list_copy(model->features), model->target);
	int nwanted = Min(COMPARED_ROWS, COMPARED_VALUES / list_length(columns));
	double share = Min((double) nwanted / (double) nrows, 1);
	Hashes hashes = {list_length(columns), 2 * nwanted};
	Size row_nbytes = sizeof(uint64) * (hashes.ncolumns + 1);
	bool has_measured = false;
	CknnStatement statement;
	double all_pairs;
	double by_chance;
	double npairs;
	int ndistinct;
	ListCell *cell;

	hashes.capacity = (int) Min(hashes.capacity, nrows);
	hashes.of_rows = palloc(row_nbytes * hashes.capacity);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_columns_sql(columns));
	cknn_sampling_keep_share(&statement, cknn_sampling_hash_sql(model, 0), share);
	cknn_statement_run(&statement, hash_row, &hashes);
	qsort(hashes.of_rows, hashes.nrows, row_nbytes, cknn_keys_compare);

	/* A sample has both rows of a pair only so often. */
	npairs = count_pairs(&hashes, 0, false, &ndistinct);
	if (hashes.nrows - ndistinct <
		Max(LEAST_COPIED_SHARE * share * hashes.nrows, LEAST_COPIES))
		return 0;
	by_chance = all_pairs = (double) hashes.nrows * (hashes.nrows - 1) / 2;
	foreach(cell, model->features)
	{
		int column = foreach_current_index(cell) + 1;
		int nvalues;
		double nrepeats = count_pairs(&hashes, column, true, &nvalues);

		if (is_measured(lfirst(cell)) && nvalues >= MANY_VALUES)
		{
			by_chance *= nrepeats / ((double) ndistinct * (ndistinct - 1) / 2);
			has_measured = true;
		}
		else
			by_chance *= count_pairs(&hashes, column, false, &nvalues) / all_pairs;
	}
	pfree(hashes.of_rows);
	return npairs > LEAST_SURPRISE * by_chance &&
				   (has_measured || list_length(model->features) >= MANY_COLUMNS)
			   ? 1 + 2 * npairs / share / hashes.nrows
			   : 0;
}
