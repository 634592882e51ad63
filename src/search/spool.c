/*
 * spool.c
 *		A batch's queries, read once and kept in order of id.
 *
 * Workers can read and project the queries only if their statement runs to its end in
 * one go, so they are all read before the first is searched.  Sorting them costs little
 * more than storing them, and makes the order of results independent of the workers.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "search/row_vector.h"
#include "search/spool.h"
#include "server/catalog.h"

static List *
default_query_id(const CknnModel *model, Relation rel)
{
	List *columns = cknn_primary_key(rel);
	ListCell *cell;

	if (columns != NIL)
		return columns;
	foreach(cell, model->id)
	{
		CknnColumn *column = cknn_column_named(RelationGetRelid(rel),
											   ((CknnColumn *) lfirst(cell))->name);

		if (column != NULL && column->attnum > 0)
			columns = lappend(columns, column);
	}
	if (list_length(columns) == list_length(model->id))
		return columns;
	if (!cknn_has_unique_ctid(rel))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot tell how to identify the rows of \"%s\"",
					   RelationGetRelationName(rel)),
				errhint("Name a column with id_column."));
	return list_make1(
		cknn_column(RelationGetRelid(rel), SelfItemPointerAttributeNumber));
}

static CknnColumn *
query_features(const CknnModel *model, Relation rel, const char *option)
{
	CknnColumn *column =
		option != NULL
			? cknn_parse_column(rel, option, "query_features")
			: cknn_column_named(RelationGetRelid(rel), model->features->name);

	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist",
					   model->features->name, RelationGetRelationName(rel)),
				errhint("Name the column that holds the queries with query_features."));
	return column;
}

/* Both of these return the id's columns. */
static List *
select_from_table(CknnStatement *statement, const CknnModel *model,
				  const CknnQueries *queries)
{
	Relation rel = relation_open(queries->relid, AccessShareLock);
	const CknnColumn *features = query_features(model, rel, queries->features);
	List *id = queries->id != NULL ? cknn_parse_columns(rel, queries->id, "id_column")
								   : default_query_id(model, rel);
	const char *id_sql = cknn_columns_sql(id);

	appendStringInfo(&statement->sql, "SELECT %s, %s FROM %s", id_sql,
					 cknn_row_vector_sql(statement, &model->transform,
										 quote_identifier(features->name), id_sql),
					 cknn_statement_from(statement, queries->relid));
	if (queries->filter != NULL)
		appendStringInfo(&statement->sql, " WHERE %s",
						 cknn_parse_filter(rel, queries->filter, "query_filter"));
	relation_close(rel, NoLock);
	return id;
}

static List *
select_from_model(CknnStatement *statement, const CknnModel *model,
				  const CknnQueries *queries)
{
	const char *id_sql = cknn_training_id_sql(model);

	if (queries->features != NULL || queries->id != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query_features and id_column need a table of queries"),
				errdetail("Leave-one-out uses the model's own features and id."));
	appendStringInfo(&statement->sql, "SELECT %s, %s FROM %s", id_sql,
					 cknn_training_vector_sql(statement, model),
					 cknn_statement_from(statement, model->relid));

	/* The filter names the source's columns, which the view does not show. */
	if (queries->filter != NULL)
	{
		Relation source = relation_open(model->source, AccessShareLock);

		appendStringInfo(
			&statement->sql, " WHERE ROW(%s) IN (SELECT %s FROM %s WHERE %s AND %s)",
			id_sql, cknn_columns_sql(model->id), cknn_relation_sql(model->source),
			cknn_model_condition_sql(model, cknn_model_filter_sql(model)),
			cknn_parse_filter(source, queries->filter, "query_filter"));
		relation_close(source, NoLock);
	}
	return model->id;
}

static void
begin_sort(CknnSpool *spool, Size budget_nbytes)
{
	int nkeys = spool->id.nfields;
	TupleDesc desc = CreateTemplateTupleDesc(nkeys + 1);
	AttrNumber *attnums = palloc(sizeof(AttrNumber) * nkeys);
	Oid *operators = palloc(sizeof(Oid) * nkeys);
	Oid *collations = palloc(sizeof(Oid) * nkeys);

	for (int i = 0; i < nkeys; i++)
	{
		attnums[i] = (AttrNumber) (i + 1);
		operators[i] = spool->id.fields[i].less_than;
		collations[i] = spool->id.fields[i].order.ssup_collation;
		TupleDescInitEntry(desc, attnums[i], NULL, spool->id.fields[i].type, -1, 0);
	}
	TupleDescInitEntry(desc, (AttrNumber) (nkeys + 1), NULL, cknn_vector_type(), -1, 0);
	spool->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	spool->sort = tuplesort_begin_heap(
		desc, nkeys, attnums, operators, collations, palloc0(sizeof(bool) * nkeys),
		(int) (budget_nbytes / 1024), NULL, TUPLESORT_NONE);
}

static bool
add_query(TupleTableSlot *slot, void *arg)
{
	CknnSpool *spool = arg;
	int vector = spool->id.nfields;

	if (!slot->tts_isnull[vector])
	{
		int ndims = cknn_vector_ndims(cknn_vector_from_datum(slot->tts_values[vector]));
		text *id;

		if (spool->ndims == 0)
			spool->ndims = ndims;
		if (spool->ndims != ndims)
		{
			id = cknn_key_to_text(&spool->id, slot->tts_values, slot->tts_isnull);
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("row with id %s has %d dimensions, but other rows have %d",
						   id == NULL ? "NULL" : text_to_cstring(id), ndims,
						   spool->ndims));
		}
	}
	tuplesort_puttupleslot(spool->sort, slot);
	spool->count++;
	return true;
}

static void
spool_error_callback(void *relation_name)
{
	errcontext("reading queries from \"%s\"", (char *) relation_name);
}

CknnSpool *
cknn_spool_fill(const CknnModel *model, const CknnQueries *queries, Size budget_nbytes,
				CknnStats *stats)
{
	CknnSpool *spool = palloc0(sizeof(CknnSpool));
	bool from_table = OidIsValid(queries->relid);
	ErrorContextCallback callback = {error_context_stack, spool_error_callback};
	CknnStatement statement;

	cknn_statement_init(&statement);
	cknn_key_init(&spool->id, from_table
								  ? select_from_table(&statement, model, queries)
								  : select_from_model(&statement, model, queries));
	spool->ndims = cknn_transform_output_dims(&model->transform);
	begin_sort(spool, budget_nbytes);

	callback.arg = get_rel_name(from_table ? queries->relid : model->source);
	error_context_stack = &callback;
	stats->query_workers = cknn_statement_run(&statement, add_query, spool);
	error_context_stack = callback.previous;

	tuplesort_performsort(spool->sort);
	return spool;
}

TupleTableSlot *
cknn_spool_next(CknnSpool *spool)
{
	if (!tuplesort_gettupleslot(spool->sort, true, false, spool->slot, NULL))
		return NULL;
	slot_getallattrs(spool->slot);
	return spool->slot;
}

void
cknn_spool_end(CknnSpool *spool)
{
	ExecDropSingleTupleTableSlot(spool->slot);
	tuplesort_end(spool->sort);
}
