/*
 * refine.c
 *		Ranking a projected search's candidates by their unprojected features.
 *
 * One statement fetches, by id, the rows that are any query's candidates.  Each is
 * compared with those queries as it arrives, so no features are kept.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "search/search.h"
#include "server/catalog.h"
#include "server/guc.h"

/* One query's candidate.  Those of a row are chained, from its position on. */
typedef struct Link
{
	int query;
	int next; /* or -1 */
} Link;

typedef struct Refinement
{
	CknnRowType *type;
	CknnSpace space;
	const CknnQuery *queries;
	CknnTopK topk;
	CknnStats *stats;
	Link *links;
	CknnTrainingRow **rows; /* each once, in order of id */
	int nrows;
} Refinement;

static int
compare_rows(const void *a, const void *b, void *id)
{
	return cknn_key_compare(id, (*(CknnTrainingRow *const *) a)->values,
							(*(CknnTrainingRow *const *) b)->values);
}

static void
collect_rows(Refinement *refinement, int count)
{
	const CknnQuery *queries = refinement->queries;
	int nlinks = 0;

	for (int query = 0; query < count; query++)
		for (int i = 0; i < queries[query].neighbors.count; i++, nlinks++)
			((CknnTrainingRow *) queries[query].neighbors.hits[i].row)->position = -1;
	refinement->links = palloc(sizeof(Link) * nlinks);
	refinement->rows = palloc(sizeof(CknnTrainingRow *) * nlinks);

	nlinks = 0;
	for (int query = 0; query < count; query++)
		for (int i = 0; i < queries[query].neighbors.count; i++)
		{
			CknnTrainingRow *row =
				(CknnTrainingRow *) queries[query].neighbors.hits[i].row;

			if (row->position < 0)
				refinement->rows[refinement->nrows++] = row;
			refinement->links[nlinks] = (Link){query, row->position};
			row->position = nlinks++;
		}
	qsort_interruptible(refinement->rows, refinement->nrows, sizeof(CknnTrainingRow *),
						compare_rows, &refinement->type->id);
}

static CknnTrainingRow *
find_row(const Refinement *refinement, const Datum *id)
{
	for (int low = 0, high = refinement->nrows; low < high;)
	{
		int middle = low + (high - low) / 2;
		int order = cknn_key_compare(&refinement->type->id, id,
									 refinement->rows[middle]->values);

		if (order == 0)
			return refinement->rows[middle];
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

/* The slot holds the id's fields, then the features. */
static bool
rank_row(TupleTableSlot *slot, void *arg)
{
	Refinement *refinement = arg;
	int nfields = refinement->type->id.nfields;
	const CknnVector *vector;
	CknnTrainingRow *row;

	cknn_row_check_id(&refinement->type->id, slot->tts_isnull);
	row = find_row(refinement, slot->tts_values);
	if (row == NULL || slot->tts_isnull[nfields])
		return true;
	vector = cknn_vector_from_datum(slot->tts_values[nfields]);
	for (; row->position >= 0; row->position = refinement->links[row->position].next)
	{
		int query = refinement->links[row->position].query;

		CHECK_FOR_INTERRUPTS();
		cknn_topk_offer(&refinement->topk, query,
						cknn_distance(&refinement->space,
									  refinement->queries[query].unprojected->values,
									  vector->values),
						&row->head);
		refinement->stats->exact_distances++;
	}
	return true;
}

static Datum *
id_values(const Refinement *refinement, int field)
{
	Datum *values = palloc(sizeof(Datum) * refinement->nrows);

	for (int i = 0; i < refinement->nrows; i++)
		values[i] = refinement->rows[i]->values[field];
	return values;
}

/* A test of each field by itself would have an index try every combination. */
static void
match_composite_ids(CknnStatement *statement, const Refinement *refinement)
{
	const CknnKey *id = &refinement->type->id;
	StringInfoData arrays;
	StringInfoData names;
	StringInfoData tests;

	initStringInfo(&arrays);
	initStringInfo(&names);
	initStringInfo(&tests);
	for (int i = 0; i < id->nfields; i++)
	{
		Oid type = id->fields[i].type;
		ArrayType *values =
			cknn_make_array(type, id_values(refinement, i), refinement->nrows);

		appendStringInfo(&arrays, "%spg_catalog.unnest(%s)", i == 0 ? "" : ", ",
						 cknn_statement_bind_constant(statement, get_array_type(type),
													  PointerGetDatum(values)));
		appendStringInfo(&names, "%sv%d", i == 0 ? "" : ", ", i);
		appendStringInfo(&tests, "%s%s %s v%d", i == 0 ? "" : " AND ",
						 cknn_view_id_name(i), cknn_equality_sql(type), i);
	}
	appendStringInfo(&statement->sql,
					 "EXISTS (SELECT FROM (SELECT %s) AS wanted (%s) WHERE %s)",
					 arrays.data, names.data, tests.data);
}

static void
fetch_rows(Refinement *refinement, const CknnModel *model)
{
	const CknnKey *id = &refinement->type->id;
	CknnStatement statement;

	cknn_statement_init(&statement);
	appendStringInfo(&statement.sql, "SELECT %s, %s FROM %s WHERE ",
					 cknn_view_id_sql(model),
					 cknn_view_unprojected_sql(&statement, model),
					 cknn_statement_from(&statement, model->relid));
	if (id->nfields == 1)
		appendStringInfoString(
			&statement.sql,
			cknn_statement_match(&statement, "id", id->fields[0].type,
								 id_values(refinement, 0), refinement->nrows));
	else
		match_composite_ids(&statement, refinement);
	cknn_statement_run(&statement, rank_row, refinement);
}

void
cknn_refine(CknnPredictor *predictor, CknnQuery *queries, int count, int k,
			CknnStats *stats)
{
	const CknnModel *model = predictor->model;
	Refinement refinement = {.type = &predictor->row_type,
							 .space = {cknn_kernel, model->metric, model->power,
									   model->transform.input_dims},
							 .queries = queries,
							 .stats = stats};

	collect_rows(&refinement, count);
	cknn_topk_init(&refinement.topk, &predictor->row_type.methods, count, k);
	if (refinement.nrows > 0)
		fetch_rows(&refinement, model);
	for (int query = 0; query < count; query++)
		queries[query].neighbors = cknn_ranked_neighbors(&refinement.topk, query);
}
