/*
 * refine.c
 *		Ranking a projected search's candidates by their unprojected features.
 *
 * One statement fetches, by id, the rows that are any query's candidates.  Each is
 * compared with those queries as it arrives, so no features are kept.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "model/rows.h"
#include "search/refine.h"
#include "server/catalog.h"
#include "server/guc.h"

/* One query's candidate.  Two queries may hold one row, or a copy each. */
typedef struct Link
{
	CknnRow *row;
	int query;
	bool is_ranked;
} Link;

typedef struct Refinement
{
	CknnPredictor *predictor;
	CknnKey *id;
	CknnSpace space;
	const CknnQuery *queries;
	CknnTopK topk;
	CknnStats *stats;
	Link *links; /* in order of id */
	int nlinks;
	List *distinct; /* a row for each id */
} Refinement;

static int
compare_links(const void *a, const void *b, void *id)
{
	return cknn_key_compare(id, cknn_row_values(((const Link *) a)->row),
							cknn_row_values(((const Link *) b)->row));
}

static void
collect_links(Refinement *refinement, int count)
{
	const CknnQuery *queries = refinement->queries;
	Link *links;
	int nlinks = 0;

	for (int query = 0; query < count; query++)
		nlinks += queries[query].neighbors.count;
	links = refinement->links = palloc(sizeof(Link) * nlinks);
	for (int query = 0; query < count; query++)
		for (int i = 0; i < queries[query].neighbors.count; i++)
			links[refinement->nlinks++] =
				(Link){queries[query].neighbors.hits[i].row, query};

	qsort_interruptible(links, nlinks, sizeof(Link), compare_links, refinement->id);
	for (int i = 0; i < nlinks; i++)
		if (i == 0 || compare_links(&links[i - 1], &links[i], refinement->id) != 0)
			refinement->distinct = lappend(refinement->distinct, links[i].row);
}

/* The first link whose id is not less than this */
static Link *
find_link(const Refinement *refinement, const Datum *id)
{
	int low = 0;

	for (int high = refinement->nlinks; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (cknn_key_compare(refinement->id,
							 cknn_row_values(refinement->links[middle].row), id) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return refinement->links + low;
}

/* Even if two scopes should share an id, neither's query may see the other's row. */
static bool
is_in_scope(const Refinement *refinement, const CknnQuery *query, TupleTableSlot *slot)
{
	int scope = refinement->id->nfields + 1;

	return refinement->predictor->model->scope == NULL ||
		   (!slot->tts_isnull[scope] &&
			cknn_field_compare(&refinement->predictor->scope, slot->tts_values[scope],
							   query->scope) == 0);
}

/* The slot holds the id's fields, the features, and any scope. */
static bool
rank_row(TupleTableSlot *slot, void *arg)
{
	Refinement *refinement = arg;
	const Link *end = refinement->links + refinement->nlinks;
	const CknnVector *vector;

	cknn_row_check_id(refinement->id, slot->tts_isnull);
	if (slot->tts_isnull[refinement->id->nfields])
		return true;
	vector = cknn_vector_from_datum(slot->tts_values[refinement->id->nfields]);
	for (Link *link = find_link(refinement, slot->tts_values);
		 link < end && cknn_key_compare(refinement->id, cknn_row_values(link->row),
										slot->tts_values) == 0;
		 link++)
	{
		const CknnQuery *query = &refinement->queries[link->query];

		CHECK_FOR_INTERRUPTS();
		if (link->is_ranked || !is_in_scope(refinement, query, slot))
			continue;
		link->is_ranked = true;
		cknn_topk_offer(&refinement->topk, link->query,
						cknn_distance(&refinement->space, query->unprojected->values,
									  vector->values),
						link->row);
		refinement->stats->exact_distances++;
	}
	return true;
}

static Datum *
id_values(const Refinement *refinement, int field)
{
	Datum *values = palloc(sizeof(Datum) * list_length(refinement->distinct));
	ListCell *cell;

	foreach(cell, refinement->distinct)
		values[foreach_current_index(cell)] = cknn_row_values(lfirst(cell))[field];
	return values;
}

/* This can admit rows that are no candidates, which rank_row() ignores. */
static void
match_each_field(CknnStatement *statement, const Refinement *refinement)
{
	for (int i = 0; i < refinement->id->nfields; i++)
		cknn_statement_match(statement, list_nth(refinement->predictor->model->id, i),
							 id_values(refinement, i),
							 list_length(refinement->distinct));
}

/* A test of each field by itself would have an index try every combination. */
static void
match_composite_ids(CknnStatement *statement, const Refinement *refinement)
{
	const CknnModel *model = refinement->predictor->model;
	const char *source = get_rel_name(model->source);
	const CknnKey *id = refinement->id;
	StringInfoData arrays;
	StringInfoData names;
	StringInfoData tests;

	initStringInfo(&arrays);
	initStringInfo(&names);
	initStringInfo(&tests);
	for (int i = 0; i < id->nfields; i++)
	{
		Oid type = id->fields[i].type;
		ArrayType *values = cknn_make_array(type, id_values(refinement, i),
											list_length(refinement->distinct));

		appendStringInfo(&arrays, "%spg_catalog.unnest(%s)", i == 0 ? "" : ", ",
						 cknn_statement_bind_constant(statement, get_array_type(type),
													  PointerGetDatum(values)));
		appendStringInfo(&names, "%sv%d", i == 0 ? "" : ", ", i);
		appendStringInfo(
			&tests, "%s%s.%s %s v%d", i == 0 ? "" : " AND ", quote_identifier(source),
			cknn_column_base_sql(list_nth(model->id, i)), cknn_equality_sql(type), i);
	}
	appendStringInfo(&statement->sql,
					 " AND EXISTS (SELECT FROM (SELECT %s) AS %s (%s) WHERE %s)",
					 arrays.data, strcmp(source, "wanted") == 0 ? "ids" : "wanted",
					 names.data, tests.data);
}

static void
fetch_rows(Refinement *refinement, const CknnModel *model)
{
	const CknnKey *id = refinement->id;
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	cknn_rows_select(
		&statement, model,
		psprintf("%s, %s, %s", cknn_columns_sql(model->id),
				 cknn_rows_unprojected_sql(&statement, model),
				 model->scope != NULL ? cknn_column_sql(model->scope) : "NULL"));

	/* A join with arrays would not be sent to a shard, and so would fetch every row. */
	if (id->nfields == 1 || cknn_has_foreign_rows(model->source))
		match_each_field(&statement, refinement);
	else
		match_composite_ids(&statement, refinement);
	cknn_statement_run(&statement, rank_row, refinement);
}

void
cknn_refine(CknnPredictor *predictor, CknnQuery *queries, int count, int k,
			CknnStats *stats)
{
	const CknnModel *model = predictor->model;
	Refinement refinement = {.predictor = predictor,
							 .id = &predictor->row_type.id,
							 .space = {cknn_kernel, model->metric, model->power,
									   model->transform.input_dims},
							 .queries = queries,
							 .stats = stats};

	collect_links(&refinement, count);
	cknn_topk_init(&refinement.topk, &predictor->row_type.methods, count, k);
	if (refinement.nlinks > 0)
		fetch_rows(&refinement, model);
	for (int query = 0; query < count; query++)
		queries[query].neighbors = cknn_ranked_neighbors(&refinement.topk, query);
}
