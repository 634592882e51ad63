/*
 * fit_categories.c
 *		Choosing which of a column's values to list, and buckets for the others.
 *
 * Every role can read what a model stores, so a value is listed only if several rows
 * have it.  For the rare ones it stores just a seed, under which they all get
 * different buckets.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "miscadmin.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "fit/fit.h"
#include "model/rows.h"
#include "model/source.h"
#include "pg/grouping.h"

#define MIN_LISTED_ROWS 5

/* A new value shares its bucket with a known one about once in this many times. */
#define BUCKETS_PER_VALUE 16

/*
 * Limits on the search for a seed that gives each rare value its own bucket.  For n
 * values and b buckets, about one seed in exp(n^2 / 2b) does.
 */
#define MAX_SEPARATED 100
#define MAX_SEEDS 1000000

typedef struct Tally
{
	const CknnColumn *column;
	ArrayBuildState *listed;
	int nrare;
	uint64 hashes[MAX_SEPARATED + 1];
} Tally;

/* Values arrive with their counts, the commonest first. */
static bool
add_value(TupleTableSlot *slot, void *arg)
{
	Tally *tally = arg;
	Oid type = tally->listed->element_type;

	if (DatumGetInt64(slot->tts_values[1]) >= MIN_LISTED_ROWS &&
		tally->listed->nelems < CKNN_MAX_LISTED)
		accumArrayResult(tally->listed, slot->tts_values[0], false, type, NULL);
	else
		tally->hashes[tally->nrare++] =
			cknn_category_hash(type, tally->column->collation, slot->tts_values[0]);
	return tally->nrare <= MAX_SEPARATED;
}

static void
count_values(const CknnModel *model, Tally *tally)
{
	const char *column = cknn_column_sql(tally->column);
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, cknn_rows_labelled(model), column);
	appendStringInfo(&statement.sql, " AND %s IS NOT NULL", column);
	cknn_statement_count_each(&statement);
	appendStringInfo(&statement.sql, " ORDER BY 2 DESC, 1 LIMIT %d",
					 CKNN_MAX_LISTED + MAX_SEPARATED + 1);
	statement.required = bms_make_singleton(0);
	cknn_statement_run(&statement, add_value, tally);
}

static bool
separates(const Tally *tally, int32 seed, int nbuckets)
{
	bool is_taken[CKNN_MAX_BUCKETS] = {0};

	for (int i = 0; i < tally->nrare; i++)
	{
		int bucket = cknn_category_bucket(tally->hashes[i], seed, nbuckets);

		if (is_taken[bucket])
			return false;
		is_taken[bucket] = true;
	}
	return true;
}

static void
report_collisions(const CknnColumn *column, const CknnCategories *categories)
{
	ereport(NOTICE,
			errmsg("column \"%s\" has too many rare categories to keep them all apart",
				   column->name),
			errdetail("One pair of them in %d counts as equal.", categories->nbuckets),
			errhint("If it holds ids or free text, leave it out of the features."));
}

static void
choose_buckets(const Tally *tally, CknnCategories *categories)
{
	categories->nbuckets =
		Min(Max(tally->nrare, 1) * BUCKETS_PER_VALUE, CKNN_MAX_BUCKETS);
	for (int32 seed = 0; tally->nrare <= MAX_SEPARATED && seed < MAX_SEEDS; seed++)
	{
		CHECK_FOR_INTERRUPTS();
		if (separates(tally, seed, categories->nbuckets))
		{
			categories->seed = seed;
			return;
		}
	}
	report_collisions(tally->column, categories);
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	float4 left = ((Form_pg_enum) lfirst(a))->enumsortorder;
	float4 right = ((Form_pg_enum) lfirst(b))->enumsortorder;

	return (left > right) - (left < right);
}

/* An enum's labels are in the catalogs already, so listing them all reveals nothing. */
static ArrayType *
list_labels(Oid type, int *nunlisted)
{
	ArrayBuildState *labels = initArrayResult(type, CurrentMemoryContext, true);
	List *sorted = NIL;
	CatCList *members = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	ListCell *cell;

	for (int i = 0; i < members->n_members; i++)
		sorted = lappend(sorted, GETSTRUCT(&members->members[i]->tuple));
	list_sort(sorted, compare_labels);
	*nunlisted = Max(members->n_members - CKNN_MAX_LISTED, 0);
	foreach(cell, list_truncate(sorted, CKNN_MAX_LISTED))
		accumArrayResult(labels, ObjectIdGetDatum(((Form_pg_enum) lfirst(cell))->oid),
						 false, type, NULL);
	ReleaseSysCacheList(members);
	return DatumGetArrayTypeP(makeArrayResult(labels, CurrentMemoryContext));
}

/* Labels that are not listed take the buckets in turn. */
static void
fit_enum(const CknnColumn *column, CknnCategories *categories)
{
	int nunlisted;

	categories->listed = list_labels(getBaseType(column->type), &nunlisted);
	categories->nbuckets = Min(nunlisted + BUCKETS_PER_VALUE, CKNN_MAX_BUCKETS);
	if (nunlisted > categories->nbuckets)
		report_collisions(column, categories);
}

static void
fit_values(const CknnModel *model, const CknnColumn *column, CknnCategories *categories)
{
	Tally tally = {
		column, initArrayResult(getBaseType(column->type), CurrentMemoryContext, true)};

	if (cknn_source_is_readable(model))
		count_values(model, &tally);
	categories->listed =
		DatumGetArrayTypeP(makeArrayResult(tally.listed, CurrentMemoryContext));
	choose_buckets(&tally, categories);
}

CknnCategories *
cknn_fit_categories(const CknnModel *model, const CknnColumn *column)
{
	CknnCategories *categories = palloc0(sizeof(CknnCategories));

	if (type_is_enum(getBaseType(column->type)))
		fit_enum(column, categories);
	else
		fit_values(model, column, categories);
	categories->counts_null = model->fills_missing;
	cknn_categories_prepare(categories, column->collation);
	return categories;
}
