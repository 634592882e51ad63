/*
 * create.c
 *		Creating and altering a model, from what the user wrote.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/options.h"
#include "model/rows.h"
#include "statement/command.h"
#include "statement/shards.h"

static void
check_source_kind(Relation source)
{
	char kind = source->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		kind != RELKIND_FOREIGN_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_MATVIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be the source of a model",
					   RelationGetRelationName(source)),
				errdetail_relkind_not_supported(kind));
}

/* The primary key, or else ctid, or else NIL */
static List *
natural_id(Relation source)
{
	List *key = cknn_primary_key(source);

	if (key != NIL || !cknn_has_unique_ctid(source))
		return key;
	return list_make1(
		cknn_column(RelationGetRelid(source), SelfItemPointerAttributeNumber));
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
check_id_is_key(const CknnModel *model, Relation source)
{
	char *id = cknn_columns_sql(model->id);
	CknnStatement statement;

	/* A primary key does not extend to the tables that inherit from its own. */
	if (!RelationIsScannable(source) ||
		(strcmp(id, cknn_columns_sql(natural_id(source))) == 0 &&
		 (cknn_has_unique_ctid(source) ||
		  source->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)))
		return;
	cknn_rows_begin(&statement, model);
	cknn_rows_select(&statement, model, psprintf("ROW(%s)::pg_catalog.text", id));
	appendStringInfo(&statement.sql,
					 " GROUP BY %s HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1 "
					 "OR pg_catalog.num_nulls(%s) OPERATOR(pg_catalog.>) 0 LIMIT 1",
					 id, id);
	cknn_statement_run(&statement, reject_id, id);
}

static List *
choose_id(Relation source, const char *option)
{
	if (option != NULL)
		return cknn_parse_columns(source, option, "id");
	if (cknn_primary_key(source) != NIL)
		return cknn_primary_key(source);
	if (!cknn_has_unique_ctid(source))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("\"%s\" has no primary key", RelationGetRelationName(source)),
			errhint("Name a column that is unique and not NULL with the option id."));
	ereport(NOTICE,
			errmsg("\"%s\" has no primary key, so its rows are identified by ctid",
				   RelationGetRelationName(source)),
			errdetail("Ids and ties hold only until rows move."),
			errhint("Add a primary key, or pass the option id."));
	return natural_id(source);
}

static Node *
parse_filter(Relation source, const CknnOptions *options)
{
	const char *text = cknn_option_text(options, CKNN_OPTION_FILTER, NULL);

	return text == NULL ? NULL : cknn_parse_filter(source, text, "filter", false);
}

static void
warn_of_leak(const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, model->features)
		if (((CknnColumn *) lfirst(cell))->attnum == model->target->attnum)
			ereport(WARNING,
					errmsg("target \"%s\" is also a feature", model->target->name),
					errdetail("The model will seem better than it is."));
}

static void
advise_materializing(const CknnModel *model)
{
	if (model->stored == NULL && model->transform.projection != NULL)
		ereport(NOTICE,
				errmsg("model \"%s\" projects its source again in every statement",
					   model->name),
				errhint("cknn_materialize() stores the vectors once."));
}

CknnModel *
cknn_model_of_features(Oid relid, const char *features)
{
	Relation source = relation_open(relid, AccessShareLock);
	CknnModel *model = palloc0(sizeof(CknnModel));

	check_source_kind(source);
	model->source = relid;
	model->id = natural_id(source);
	model->features = cknn_parse_columns(source, features, "features");
	relation_close(source, NoLock);
	return model;
}

Oid
cknn_model_create(const char *name, const char *task, Oid relid, const char *features,
				  const char *target, const CknnOptions *options)
{
	RangeVar *view = cknn_parse_relation_name(name, "name");
	CknnModel *model = cknn_model_of_features(relid, features);
	Relation source = relation_open(relid, NoLock);
	const char *scope = cknn_option_text(options, CKNN_OPTION_SCOPE_BY, NULL);
	const char *view_sql;

	if (source->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		view->relpersistence = RELPERSISTENCE_TEMP;
	view_sql = cknn_place_relation(view, "DROP VIEW");

	model->name = view->relname;
	model->task = cknn_task_parse(task);
	model->target = cknn_parse_column(source, target, "target");
	model->scope = scope == NULL ? NULL : cknn_parse_column(source, scope, "scope_by");
	model->shard = cknn_list_partition_key(source);
	model->filter = parse_filter(source, options);
	model->id = choose_id(source, cknn_option_text(options, CKNN_OPTION_ID, NULL));
	cknn_model_check_columns(model);
	warn_of_leak(model);

	cknn_model_configure(model, options);
	check_id_is_key(model, source);
	cknn_model_adopt_column(model, cknn_model_find_stored(model, source));
	cknn_view_write(model, view_sql);
	relation_close(source, NoLock);

	advise_materializing(model);
	return RangeVarGetRelid(view, NoLock, false);
}

void
cknn_model_alter(Oid relid, const CknnOptions *options)
{
	bool has_new_filter = options->is_given[CKNN_OPTION_FILTER];
	const CknnColumn *old_column;
	CknnModel *model;
	Relation source;

	cknn_lock_as_owner(relid);
	model = cknn_view_read(relid, NoLock);
	source = relation_open(model->source, NoLock);
	if (has_new_filter)
		model->filter = parse_filter(source, options);

	cknn_model_configure(model, options);
	if (has_new_filter)
		check_id_is_key(model, source);
	old_column = model->stored;
	if (old_column == NULL ||
		!cknn_model_is_stored_in(model, source, old_column->attnum))
		cknn_model_adopt_column(model, cknn_model_find_stored(model, source));
	cknn_view_write(model, cknn_relation_sql(relid));
	relation_close(source, NoLock);

	if (old_column != NULL && model->stored != old_column)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\"", model->name,
					   old_column->name),
				errdetail("The column was made with other settings."),
				errhint("Drop it if nothing else needs it."));
	advise_materializing(model);
}
