/*
 * stratify.c
 *		Drawing a sample that has equally many rows of each class.
 *
 * A uniform sample of 2,000 holds about four rows of a class that makes up 0.2%, and
 * may hold none.  A score that weighs classes equally would then be mostly noise.  A
 * class's recall depends only on its own rows, so taking more of them adds no bias.
 *
 * The rows are chosen once.  Searches then select them by a filter on a hash of their
 * ids, which unlike the ids or labels themselves can be written safely in SQL.
 */
#include "postgres.h"

#include "assess/objective.h"
#include "assess/sample.h"
#include "field/map.h"
#include "model/rows.h"

typedef struct Stratum
{
	CknnMapEntry label;
	int64 ntaken;
} Stratum;

typedef struct Draw
{
	int64 nclasses;
	int64 nrows;

	/* The classes that are too large to take whole, and the rows left for them */
	int64 nlarge;
	int64 nshared;

	int64 quota;   /* rows for each such class */
	int64 nspare;  /* of those classes, how many may still take one more */
	int64 nwanted; /* rows still to take */
	CknnFieldMap *strata;
	StringInfoData hashes;
} Draw;

/* Sizes arrive smallest first, each with the totals.  A class within an equal share is
 * taken whole. */
static bool
receive_class_size(TupleTableSlot *slot, void *arg)
{
	Draw *draw = arg;
	int64 size = DatumGetInt64(slot->tts_values[0]);

	if (draw->nclasses == 0)
	{
		draw->nlarge = draw->nclasses = DatumGetInt64(slot->tts_values[1]);
		draw->nrows = DatumGetInt64(slot->tts_values[2]);
	}
	if (draw->nlarge == 1 || size > draw->nshared / draw->nlarge)
		return false;
	draw->nshared -= size;
	draw->nlarge--;
	return true;
}

static void
count_classes(Draw *draw, const CknnModel *model)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 "pg_catalog.count(*), pg_catalog.count(*) OVER (), "
					 "pg_catalog.sum(pg_catalog.count(*)) OVER ()::pg_catalog.int8");
	appendStringInfo(&statement.sql, " GROUP BY %s ORDER BY 1",
					 cknn_column_sql(model->target));
	cknn_statement_run(&statement, receive_class_size, draw);
}

/* Rows arrive in the seed's order, each as its label and the hash of its id. */
static bool
receive_row(TupleTableSlot *slot, void *arg)
{
	Draw *draw = arg;
	Stratum *stratum = cknn_map_enter(draw->strata, slot->tts_values[0]);

	if (stratum->ntaken == draw->quota && draw->nspare > 0)
		draw->nspare--;
	else if (stratum->ntaken >= draw->quota)
		return true;
	stratum->ntaken++;
	appendStringInfo(&draw->hashes, "%s%lld", draw->hashes.len > 0 ? "," : "",
					 (long long) DatumGetInt64(slot->tts_values[1]));
	return --draw->nwanted > 0;
}

void
cknn_sample_stratify(const CknnModel *whole, CknnQueries *sample)
{
	int64 max_classes = cknn_objective_of(whole)->max_balanced_classes;
	CknnModel *model = cknn_model_copy(whole);
	const char *hash_sql = cknn_rows_hash_sql(model, 0);
	Draw draw = {.nshared = sample->sample, .nwanted = sample->sample};
	CknnStatement statement;
	CknnField target;

	if (max_classes == 0)
		return;
	model->part_sql = sample->filter;
	count_classes(&draw, model);
	if (draw.nrows <= sample->sample || draw.nclasses > max_classes)
		return;
	draw.quota = draw.nshared / draw.nlarge;
	draw.nspare = draw.nshared % draw.nlarge;

	cknn_field_init(&target, model->target);
	draw.strata = cknn_map_create(&target, sizeof(Stratum), CurrentMemoryContext);
	initStringInfo(&draw.hashes);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", cknn_column_sql(model->target), hash_sql));
	cknn_rows_sample(&statement, model, sample->seed, PG_INT32_MAX);
	cknn_statement_run(&statement, receive_row, &draw);

	sample->filter =
		psprintf("%s OPERATOR(pg_catalog.=) ANY ('{%s}'::pg_catalog.int8[])", hash_sql,
				 draw.hashes.data);
}
