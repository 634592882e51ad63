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

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "fit/objective.h"
#include "fit/sample.h"
#include "model/rows.h"
#include "model/sampling.h"
#include "pg/catalog.h"
#include "pg/grouping.h"
#include "pg/layout.h"
#include "pg/map.h"

/* Each row on a shard is compared with the labels of this many classes, at most. */
#define MAX_BOUNDED 1000

typedef struct Stratum
{
	CknnMapEntry label;
	int64 ntaken;
} Stratum;

typedef struct Draw
{
	int64 nclasses;
	int64 nrows;
	StringInfoData sizes; /* an int64 for each class, the largest first */

	/* The largest classes' labels, in that order; NULL if their type has no arrays */
	ArrayBuildState *largest;

	int64 quota;   /* rows for each class that is too large to take whole */
	int64 nspare;  /* of those classes, how many may still take one more */
	int64 nwanted; /* rows still to take */
	CknnFieldMap *strata;
	StringInfoData hashes;
} Draw;

static int64
class_size(const Draw *draw, int64 rank)
{
	return ((const int64 *) draw->sizes.data)[rank];
}

static bool
receive_class(TupleTableSlot *slot, void *arg)
{
	Draw *draw = arg;
	int64 size = DatumGetInt64(slot->tts_values[1]);

	appendBinaryStringInfo(&draw->sizes, (char *) &size, sizeof(size));
	if (draw->largest != NULL && draw->nclasses < MAX_BOUNDED)
		accumArrayResult(draw->largest, slot->tts_values[0], false,
						 draw->largest->element_type, NULL);
	draw->nclasses++;
	draw->nrows += size;
	return true;
}

static void
count_classes(Draw *draw, const CknnModel *model)
{
	Oid type = getBaseType(model->target->type);
	CknnStatement statement;

	initStringInfo(&draw->sizes);
	if (OidIsValid(get_array_type(type)))
		draw->largest = initArrayResult(type, CurrentMemoryContext, true);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, cknn_column_sql(model->target));
	cknn_statement_count_each(&statement);
	appendStringInfoString(&statement.sql, " ORDER BY 2 DESC");
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive_class, draw);
}

/* A class within an equal share is taken whole, and the others share what is left. */
static void
set_quota(Draw *draw)
{
	int64 nlarge = draw->nclasses;
	int64 nshared = draw->nwanted;

	while (nlarge > 1 && class_size(draw, nlarge - 1) <= nshared / nlarge)
		nshared -= class_size(draw, --nlarge);
	draw->quota = nshared / nlarge;
	draw->nspare = nshared % nlarge;
}

static int64
class_bound(const Draw *draw, int64 rank)
{
	return cknn_sampling_bound(
		cknn_sampling_safe_share(draw->quota + 1, class_size(draw, rank)));
}

/*
 * Appends a condition that keeps only a few more rows of each class than its quota, so
 * that shards do not send them all.  Classes that are not listed get the bound of the
 * smallest.
 */
static void
thin(CknnStatement *statement, const CknnModel *model, const Draw *draw, int64 seed)
{
	Datum bounds[MAX_BOUNDED];
	char *rank_sql =
		psprintf("pg_catalog.array_position(%s, %s)",
				 cknn_statement_bind_constant(
					 statement, get_array_type(draw->largest->element_type),
					 makeArrayResult(draw->largest, CurrentMemoryContext)),
				 cknn_column_base_sql(model->target));
	int nbounds = (int) Min(draw->nclasses, MAX_BOUNDED);

	for (int i = 0; i < nbounds; i++)
		bounds[i] = Int64GetDatum(class_bound(draw, i));
	appendStringInfo(
		&statement->sql,
		" AND %s OPERATOR(pg_catalog.<=) CASE WHEN %s IS NULL THEN '%lld'::pg_catalog.int8 ELSE (%s)[%s] END",
		cknn_sampling_hash_sql(model, seed), rank_sql,
		(long long) class_bound(draw, draw->nclasses - 1),
		cknn_statement_bind_constant(
			statement, INT8ARRAYOID,
			PointerGetDatum(cknn_make_array(INT8OID, bounds, nbounds))),
		rank_sql);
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
	const char *hash_sql = cknn_sampling_hash_sql(model, 0);
	Draw draw = {.nwanted = sample->sample};
	CknnStatement statement;
	CknnField target;

	if (max_classes == 0)
		return;
	model->part_sql = sample->filter;
	count_classes(&draw, model);
	if (draw.nrows <= sample->sample || draw.nclasses > max_classes)
		return;
	set_quota(&draw);

	cknn_field_init(&target, model->target);
	draw.strata = cknn_map_create(&target, sizeof(Stratum), CurrentMemoryContext);
	initStringInfo(&draw.hashes);
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", cknn_column_sql(model->target), hash_sql));
	if (draw.largest != NULL && cknn_layout(model->source).nshards > 0)
		thin(&statement, model, &draw, sample->seed);
	cknn_sampling_order(&statement, model, sample->seed, PG_INT32_MAX);
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, receive_row, &draw);

	sample->filter =
		psprintf("%s OPERATOR(pg_catalog.=) ANY ('{%s}'::pg_catalog.int8[])", hash_sql,
				 draw.hashes.data);
}
