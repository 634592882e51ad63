/*
 * refine.c
 *		Ranking a projected search's candidates by their unprojected features.
 *
 * One statement fetches, by id, the rows that are any query's candidates.  Each is
 * compared with those queries as it arrives, so no features are kept.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "model/rows.h"
#include "pg/guc.h"
#include "search/key_filter.h"
#include "search/refine.h"
#include "search/scoped.h"
#include "shard/shard.h"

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
	CknnValues *ids; /* each field of the distinct ids, in order of id */
} Refinement;

Size
cknn_refine_query_nbytes(const CknnPredictor *predictor, int k)
{
	return predictor->model->candidates *
			   (sizeof(Link) + sizeof(Datum) * predictor->row_type.id.nfields) +
		   sizeof(CknnHeap) + k * sizeof(CknnHit);
}

static int
compare_links(const void *a, const void *b, void *id)
{
	return cknn_key_compare(id, cknn_row_values(((const Link *) a)->row),
							cknn_row_values(((const Link *) b)->row));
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

/* The slot holds the id's fields, the features, and any scope. */
static bool
rank_row(TupleTableSlot *slot, void *arg)
{
	Refinement *refinement = arg;
	const Link *end = refinement->links + refinement->nlinks;
	int scope = refinement->id->nfields + 1;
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
		if (link->is_ranked)
			continue;

		/* Even if two scopes share an id, neither's query may see the other's row. */
		if (refinement->predictor->model->scope != NULL &&
			(slot->tts_isnull[scope] ||
			 cknn_field_compare(&refinement->predictor->scope, slot->tts_values[scope],
								query->scope) != 0))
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

static void
select_rows(CknnStatement *statement, const CknnModel *model)
{
	cknn_rows_begin(statement, model);
	cknn_rows_select(
		statement, model,
		psprintf("%s, %s, %s", cknn_columns_sql(model->id),
				 cknn_rows_unprojected_sql(statement, model),
				 model->scope != NULL ? cknn_column_sql(model->scope) : "NULL"));
}

static void
write_for_one_query(CknnStatement *statement, void *arg)
{
	const Refinement *refinement = arg;
	const CknnModel *model = refinement->predictor->model;
	List *arrays_sql = NIL;
	ListCell *cell;

	select_rows(statement, model);
	foreach(cell, model->id)
		arrays_sql = lappend(arrays_sql,
							 cknn_statement_bind_later(
								 statement, cknn_key_filter_array_type(lfirst(cell))));
	cknn_key_filter_join(statement, model->id, arrays_sql);
	cknn_scoped_restrict(statement, refinement->predictor, refinement->queries->scope);
}

/*
 * A composite id is fetched by a join.  With a list for each field, an index would try
 * every combination.
 */
static void
fetch_for_block(Refinement *refinement)
{
	const CknnModel *model = refinement->predictor->model;
	CknnStatement statement;
	List *arrays_sql = NIL;

	select_rows(&statement, model);
	if (refinement->id->nfields == 1)
		cknn_key_filter_any(&statement, refinement->predictor, refinement->ids[0]);
	else
	{
		for (int f = 0; f < refinement->id->nfields; f++)
			arrays_sql = lappend(
				arrays_sql,
				cknn_statement_bind_constant(
					&statement, cknn_key_filter_array_type(refinement->ids[f].column),
					cknn_key_filter_array(refinement->ids[f])));
		cknn_key_filter_join(&statement, model->id, arrays_sql);
	}
	cknn_statement_run(&statement, rank_row, refinement);
}

/*
 * Fetches as many ids as can be listed, and removes them from those that are wanted.
 * This can admit rows that are no candidates, which rank_row() ignores.
 */
static void
fetch_piece(Refinement *refinement)
{
	CknnValues *ids = refinement->ids;
	int nfields = refinement->id->nfields;
	int count = ids[0].count;
	ErrorContextCallback callback = {error_context_stack, cknn_shard_types_callback,
									 refinement->predictor->model->id};
	CknnStatement statement;

	for (int f = 0; f < nfields; f++)
		if (OidIsValid(cknn_key_filter_array_type(ids[f].column)))
		{
			int limit = cknn_key_filter_limit(refinement->predictor, ids[f]);

			count = Min(count, limit < ids[f].count ? Max(limit / nfields, 1) : limit);
		}
	select_rows(&statement, refinement->predictor->model);
	for (int f = 0; f < nfields; f++)
	{
		cknn_key_filter_list(&statement, (CknnValues){ids[f].column, ids[f].field,
													  ids[f].values, count});
		ids[f].values += count;
		ids[f].count -= count;
	}
	if (refinement->predictor->layout.shards.count > 0)
		error_context_stack = &callback;
	cknn_statement_run(&statement, rank_row, refinement);
	error_context_stack = callback.previous;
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
	CknnKey *id = refinement.id;
	bool can_join = predictor->layout.shards.count == 0;
	CknnValues *ids;
	Link *links;
	int nlinks = 0;

	for (int query = 0; query < count; query++)
		nlinks += queries[query].neighbors.count;
	links = refinement.links = palloc(sizeof(Link) * nlinks);
	for (int query = 0; query < count; query++)
		for (int i = 0; i < queries[query].neighbors.count; i++)
			links[refinement.nlinks++] =
				(Link){queries[query].neighbors.hits[i].row, query};
	qsort_interruptible(links, nlinks, sizeof(Link), compare_links, id);

	ids = refinement.ids = palloc(sizeof(CknnValues) * id->nfields);
	for (int f = 0; f < id->nfields; f++)
	{
		ids[f] = (CknnValues){list_nth(model->id, f), &id->fields[f],
							  palloc(sizeof(Datum) * nlinks)};
		can_join &= OidIsValid(cknn_key_filter_array_type(ids[f].column));
	}
	for (int i = 0; i < nlinks; i++)
		if (i == 0 || compare_links(&links[i - 1], &links[i], id) != 0)
			for (int f = 0; f < id->nfields; f++)
				ids[f].values[ids[f].count++] = cknn_row_values(links[i].row)[f];

	cknn_topk_init(&refinement.topk, &predictor->row_type.methods, count, k,
				   model->max_distance);
	if (!can_join || nlinks == 0)
		while (ids[0].count > 0)
			fetch_piece(&refinement);
	else if (count == 1)
	{
		/* Calls for one query come again and again, so their plan takes any ids. */
		CknnPlanKey key =
			cknn_scoped_key(predictor, &queries->scope, write_for_one_query, 0);
		Datum *values = palloc(sizeof(Datum) * (id->nfields + 1));

		for (int f = 0; f < id->nfields; f++)
			values[f] = cknn_key_filter_array(ids[f]);
		values[id->nfields] = queries->scope;
		cknn_prepared_run(cknn_prepare(&key, &refinement), values, rank_row,
						  &refinement);
	}
	else
		fetch_for_block(&refinement);
	for (int query = 0; query < count; query++)
		queries[query].neighbors = cknn_ranked_neighbors(&refinement.topk, query);
}
