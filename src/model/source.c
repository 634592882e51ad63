/*
 * source.c
 *		Which relations can be a model's source, and what identifies their rows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/rows.h"
#include "model/sampling.h"
#include "model/source.h"
#include "pg/grouping.h"
#include "shard/citus.h"
#include "shard/fdw.h"

/* Ids are compared between shards for this many rows. */
#define ID_SAMPLE 10000

void
cknn_source_set(CknnModel *model, Oid relid)
{
	Relation source = relation_open(relid, AccessShareLock);
	char kind = source->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		kind != RELKIND_FOREIGN_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_MATVIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be the source of a model",
					   RelationGetRelationName(source)),
				errdetail_relkind_not_supported(kind));
	if (relid == model->relid)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("model \"%s\" cannot be its own source", model->name));
	model->source = relid;
	model->shard = cknn_list_partition_key(source);
	relation_close(source, NoLock);
}

CknnColumn *
cknn_source_find_column(const CknnModel *model, const char *name)
{
	ListCell *cell;

	foreach(cell, model->aliases)
		if (strcmp(((CknnAlias *) lfirst(cell))->name, name) == 0)
			return ((CknnAlias *) lfirst(cell))->column;
	return model->aliases == NIL ? cknn_column_named(model->source, name) : NULL;
}

CknnColumn *
cknn_source_require_column(const CknnModel *model, const char *name, const char *option)
{
	CknnColumn *column = cknn_source_find_column(model, name);

	return column != NULL ? column : cknn_require_column(model->source, name, option);
}

bool
cknn_source_is_readable(const CknnModel *model)
{
	Relation source = relation_open(model->source, NoLock);
	bool is_scannable = RelationIsScannable(source);

	relation_close(source, NoLock);
	return is_scannable;
}

List *
cknn_source_natural_id(Oid relid)
{
	List *key = cknn_primary_key(relid);

	if (key != NIL || !cknn_has_unique_ctid(relid))
		return key;
	return list_make1(cknn_column(relid, SelfItemPointerAttributeNumber));
}

List *
cknn_source_choose_id(Oid relid, const char *option)
{
	if (option != NULL)
		return cknn_parse_columns(relid, option, "id");
	if (cknn_primary_key(relid) != NIL)
		return cknn_primary_key(relid);
	if (!cknn_has_unique_ctid(relid))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("\"%s\" has no primary key", get_rel_name(relid)),
			errhint("Name a column that is unique and not NULL with the option id."));
	ereport(NOTICE,
			errmsg("\"%s\" has no primary key, so its rows are identified by ctid",
				   get_rel_name(relid)),
			errdetail("Ids and ties hold only until rows move."),
			errhint("Add a primary key, or pass the option id."));
	return cknn_source_natural_id(relid);
}

static bool
reject_id(TupleTableSlot *slot, void *id_sql)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("id must be unique and not NULL"),
			errdetail("The value (%s)=%s is repeated or has a NULL.", (char *) id_sql,
					  TextDatumGetCString(slot->tts_values[0])));
}

static void
select_ids(CknnStatement *statement, const CknnModel *model)
{
	cknn_rows_begin(statement, model);
	cknn_rows_select(statement, model,
					 psprintf("ROW(%s)::pg_catalog.text", cknn_columns_sql(model->id)));
}

/* The statement must already end with GROUP BY the id. */
static void
reject_bad_ids(CknnStatement *statement, char *id_sql)
{
	appendStringInfo(&statement->sql,
					 " HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1 "
					 "OR pg_catalog.num_nulls(%s) OPERATOR(pg_catalog.>) 0 LIMIT 1",
					 id_sql);
	cknn_statement_run(statement, reject_id, id_sql);
}

/*
 * Each shard checks ids among the rows that have the same shard key.  Comparing ids
 * across shards would mean fetching them all, so only a sample is compared.  It is
 * picked by a hash of the id, so every shard sends the same ids.
 */
void
cknn_source_check_id(const CknnModel *model)
{
	char *id = cknn_columns_sql(model->id);
	const CknnColumn *shard_key = cknn_citus_distribution_column(model->source);
	CknnStatement statement;

	/* A primary key does not extend to the tables that inherit from its own. */
	if (!cknn_source_is_readable(model) ||
		(strcmp(id, cknn_columns_sql(cknn_source_natural_id(model->source))) == 0 &&
		 (cknn_has_unique_ctid(model->source) ||
		  cknn_citus_nshards(model->source) > 0 ||
		  get_rel_relkind(model->source) == RELKIND_PARTITIONED_TABLE)))
		return;
	select_ids(&statement, model);
	if (cknn_statement_group(&statement,
							 shard_key == NULL
								 ? id
								 : psprintf("%s, %s", id, cknn_column_sql(shard_key))))
		shard_key = model->shard;
	reject_bad_ids(&statement, id);
	if (shard_key == NULL || cknn_columns_include(model->id, shard_key))
		return;

	select_ids(&statement, model);
	cknn_sampling_thin(&statement, model, 0, ID_SAMPLE);
	appendStringInfo(&statement.sql, " GROUP BY %s", id);
	reject_bad_ids(&statement, id);
}

static bool
reject_row_weight(TupleTableSlot *slot, void *model)
{
	cknn_reject_row_weight(
		model, cknn_rows_id_text(slot, 0),
		cknn_number_to_double(getBaseType(((CknnModel *) model)->row_weights->type),
							  slot->tts_values[1]));
	return false;
}

void
cknn_source_check_row_weights(const CknnModel *model)
{
	const char *weight = cknn_column_base_sql(model->row_weights);
	CknnStatement statement;

	if (!cknn_source_is_readable(model))
		return;
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model,
					 psprintf("%s, %s", cknn_rows_id_text_sql(model), weight));
	appendStringInfo(
		&statement.sql,
		" AND (%s OPERATOR(pg_catalog.<) 0 OR %s OPERATOR(pg_catalog.>) %g) LIMIT 1",
		weight, weight, CKNN_MAX_ROW_WEIGHT);
	statement.required = bms_make_singleton(1);
	cknn_statement_run(&statement, reject_row_weight, unconstify(CknnModel *, model));
}
