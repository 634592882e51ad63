/*
 * upkeep.c
 *		Keeping a model's index and stored column in step with it.
 *
 * What a change outdates is dropped, unless something else uses it, and is made again
 * under its name.  A column is the model's if cknn_materialize() added it.  An index is
 * if its key has the model's numbers.  Any other index may serve plain SQL, so it stays
 * unless it has the name that the model would give it.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "index/index.h"
#include "model/stored.h"
#include "pg/command.h"
#include "transform/fit_table.h"

typedef struct StaleIndex
{
	CknnSourceIndex index;
	char *name;
	const char *options_sql;
	const char *predicate_sql; /* NULL if it was the model's filter */
} StaleIndex;

static bool
keeps_source(const CknnUpkeep *upkeep)
{
	return upkeep->model != NULL && upkeep->model->source == upkeep->old->source;
}

/* Whether its definition shows the model's fit to every role */
static bool
publishes_fit(const CknnSourceIndex *index, const CknnModel *model)
{
	return model->format < 3 && cknn_model_has_private_pipeline(model) &&
		   !IsA(index->key, Var) && cknn_index_holds_vectors(index, model);
}

static bool
is_models(const CknnSourceIndex *index, const CknnModel *model)
{
	if (get_rel_relispartition(index->oid))
		return false;
	if (OidIsValid(index->fit.table))
		return index->fit.table == model->fit.table;
	return publishes_fit(index, model) ||
		   (index->metric == model->metric && cknn_index_holds_vectors(index, model));
}

static bool
has_filter_of(const CknnSourceIndex *index, const CknnModel *model)
{
	return strcmp(index->predicate != NULL
					  ? cknn_filter_sql(model->source, index->predicate)
					  : "",
				  cknn_model_predicate_sql(model)) == 0;
}

static bool
is_stale(const CknnSourceIndex *index, const CknnUpkeep *upkeep)
{
	if (!keeps_source(upkeep) || !cknn_index_serves(index, upkeep->model) ||
		publishes_fit(index, upkeep->old) || upkeep->new_column != NULL)
		return true;
	if (index->predicate != NULL && has_filter_of(index, upkeep->old) &&
		!has_filter_of(index, upkeep->model))
		return true;
	return index->is_valid && !cknn_index_is_usable(index->oid);
}

static StaleIndex *
note_stale(const CknnSourceIndex *index, const CknnModel *old)
{
	StaleIndex *stale = palloc(sizeof(StaleIndex));
	const char *options = cknn_execute_scalar(psprintf(
		"SELECT pg_catalog.array_to_string(reloptions, ', ') FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) '%u'",
		index->oid));
	Oid tablespace = get_rel_tablespace(index->oid);

	*stale = (StaleIndex){
		*index, get_rel_name(index->oid),
		psprintf("%s%s", options != NULL ? psprintf(" WITH (%s)", options) : "",
				 OidIsValid(tablespace)
					 ? psprintf(" TABLESPACE %s",
								quote_identifier(get_tablespace_name(tablespace)))
					 : "")};
	if (!has_filter_of(index, old))
		stale->predicate_sql = index->predicate != NULL
								   ? cknn_filter_sql(old->source, index->predicate)
								   : "";
	return stale;
}

static void
lock_tables(CknnLocker *locker, Oid source, LOCKMODE mode)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(source, NoLock, NULL))
		cknn_locker_take(locker, lfirst_oid(cell), mode);
}

/*
 * The other models of the source, and of the tables above and below it.  Their locks
 * must not be waited for once the tables are locked.
 */
static List *
find_others(const CknnModel *old, CknnLocker *locker)
{
	List *tables = list_concat(find_all_inheritors(old->source, NoLock, NULL),
							   get_partition_ancestors(old->source));
	List *others = NIL;
	ListCell *table;
	ListCell *view;

	foreach(table, tables)
		foreach(view,
				list_delete_oid(cknn_dependent_views(lfirst_oid(table)), old->relid))
		{
			CknnModel *other;

			cknn_locker_take(locker, lfirst_oid(view), AccessShareLock);
			other = cknn_view_peek(lfirst_oid(view));
			if (other == NULL)
				continue;

			/* Its view may not name the column that it reads. */
			if (other->stored == NULL && other->column_use != CKNN_COLUMN_NONE)
				cknn_fit_try_read(other);
			others = lappend(others, other);
		}
	return others;
}

void
cknn_upkeep_plan(CknnUpkeep *upkeep, CknnLocker *locker)
{
	const CknnModel *old = upkeep->old;
	const CknnModel *model = upkeep->model;
	Oid source = model != NULL ? model->source : old->source;
	bool drops;
	ListCell *cell;

	upkeep->stale_column = NULL;
	if (old->stored != NULL && !upkeep->keeps_column &&
		!(keeps_source(upkeep) && model->stored != NULL &&
		  model->stored->attnum == old->stored->attnum))
		upkeep->stale_column = old->stored;

	upkeep->stale_indexes = NIL;
	foreach(cell, cknn_source_indexes(old->source))
		if (is_models(lfirst(cell), old) && is_stale(lfirst(cell), upkeep))
			upkeep->stale_indexes =
				lappend(upkeep->stale_indexes, note_stale(lfirst(cell), old));

	/* Only the table's owner may take a strong lock, or anyone could block it. */
	if (upkeep->new_column != NULL || upkeep->wants_index)
		cknn_require_ownership(source);
	upkeep->may_alter = cknn_owns_relation(old->source, GetUserId()) &&
						cknn_owns_relation(source, GetUserId()) &&
						!cknn_shards_of(old->source).are_declared;
	drops = upkeep->may_alter &&
			(upkeep->stale_column != NULL || upkeep->stale_indexes != NIL);
	upkeep->others = drops ? find_others(old, locker) : NIL;
	foreach(cell, cknn_fit_is_owned(old) ? cknn_fit_table_users(old->fit.table) : NIL)
		cknn_locker_take(locker, lfirst_oid(cell), AccessShareLock);
	if (drops)
		lock_tables(locker, old->source, AccessExclusiveLock);
	if (drops || upkeep->new_column != NULL || upkeep->wants_index)
		lock_tables(locker, source,
					drops || upkeep->new_column != NULL ? AccessExclusiveLock
														: ShareLock);
}

static bool
serves_another(const CknnUpkeep *upkeep, const CknnSourceIndex *index)
{
	ListCell *other;
	ListCell *cell;

	foreach(other, upkeep->others)
		foreach(cell, cknn_source_indexes(((CknnModel *) lfirst(other))->source))
		{
			const CknnSourceIndex *own = lfirst(cell);

			if ((own->oid == index->oid ||
				 list_member_oid(get_partition_ancestors(own->oid), index->oid)) &&
				cknn_index_serves(own, lfirst(other)))
				return true;
		}
	return false;
}

static bool
is_stale_index(const CknnUpkeep *upkeep, Oid relid)
{
	List *lineage = lappend_oid(get_partition_ancestors(relid), relid);
	ListCell *cell;

	foreach(cell, upkeep->stale_indexes)
		if (list_member_oid(lineage, ((StaleIndex *) lfirst(cell))->index.oid))
			return true;
	return false;
}

static bool
may_drop_column(const CknnUpkeep *upkeep)
{
	const CknnModel *old = upkeep->old;
	ListCell *table;
	ListCell *cell;

	if (!upkeep->may_alter || !cknn_model_owns_column(old) ||
		cknn_columns_include(old->features, old->stored) ||
		get_rel_relispartition(old->source))
		return false;
	foreach(cell, upkeep->others)
	{
		const CknnColumn *stored = ((CknnModel *) lfirst(cell))->stored;

		if (stored != NULL && strcmp(stored->name, old->stored->name) == 0)
			return false;
	}
	foreach(table, find_all_inheritors(old->source, NoLock, NULL))
		foreach(cell, cknn_dependents(RelationRelationId, lfirst_oid(table),
									  get_attnum(lfirst_oid(table), old->stored->name)))
		{
			Form_pg_depend dependent = lfirst(cell);

			if (dependent->classid != AttrDefaultRelationId &&
				!(dependent->classid == RelationRelationId &&
				  is_stale_index(upkeep, dependent->objid)))
				return false;
		}
	return true;
}

/* Returns the commands that would give a new column of that name the same grants. */
static char *
drop_column(Oid source, const CknnColumn *column)
{
	char *grants = cknn_gather_commands(psprintf(
		"SELECT pg_catalog.format('GRANT %%s (%%I) ON %%s TO %%s%%s', a.privilege_type, attname, attrelid::pg_catalog.regclass, "
		"CASE WHEN a.grantee OPERATOR(pg_catalog.=) 0 THEN 'PUBLIC' ELSE a.grantee::pg_catalog.regrole::pg_catalog.text END, "
		"CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END) "
		"FROM pg_catalog.pg_attribute, pg_catalog.aclexplode(attacl) a "
		"WHERE attrelid OPERATOR(pg_catalog.=) '%u' AND attnum OPERATOR(pg_catalog.=) %d",
		source, column->attnum));

	cknn_execute(psprintf("ALTER TABLE %s DROP %s", cknn_relation_sql(source),
						  cknn_column_sql(column)),
				 true);
	return grants;
}

static void
add_column(CknnModel *model, const char *name, CknnColumnUse use)
{
	cknn_model_add_column(model, name);
	model->column_use = use;
	cknn_view_write(model, cknn_relation_sql(model->relid));
}

/* A fitted pipeline goes in a column again only if the owner chose to publish it. */
static void
replace_column(CknnUpkeep *upkeep)
{
	const CknnModel *old = upkeep->old;
	CknnModel *model = upkeep->model;
	const char *name = old->stored->name;
	bool drops = may_drop_column(upkeep);
	const char *grants = drops ? drop_column(old->source, old->stored) : NULL;
	bool wants_vectors = model != NULL && model->stored == NULL && upkeep->may_alter &&
						 cknn_model_owns_column(old) &&
						 !cknn_model_searches_features(model) &&
						 !cknn_columns_include(old->features, old->stored) &&
						 !cknn_shards_of(model->source).are_declared;

	if (wants_vectors &&
		(!model->fit.has_pipeline || old->column_use == CKNN_COLUMN_PUBLIC) &&
		cknn_model_can_add_column(model))
	{
		add_column(model,
				   cknn_column_named(model->source, name) == NULL
					   ? name
					   : cknn_model_choose_column(model),
				   old->column_use);
		if (drops && keeps_source(upkeep))
			cknn_execute(grants, true);
	}
	else if (wants_vectors)
		upkeep->wants_index = true;

	if (!drops)
		ereport(cknn_model_has_private_pipeline(old) ? WARNING : NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\" of \"%s\"",
					   old->name, name, get_rel_name(old->source)),
				cknn_model_has_private_pipeline(old)
					? errdetail("Every role can read the old fit in its definition.")
					: 0,
				errhint("Drop it if nothing else needs it."));
	else if (model != NULL &&
			 (model->stored == NULL || strcmp(model->stored->name, name) != 0))
		ereport(
			NOTICE,
			errmsg(
				"dropped column \"%s\" of \"%s\", which held the old vectors of model \"%s\"",
				name, get_rel_name(old->source), old->name),
			model->stored == NULL && model->fit.has_pipeline
				? errhint(
					  "To publish the new fit in a column, run cknn_materialize() with public => true.")
				: 0);
}

static void
drop_index(const CknnUpkeep *upkeep, const StaleIndex *stale)
{
	const CknnSourceIndex *index = &stale->index;
	bool is_own;

	/* It may have gone with its column. */
	if (get_rel_name(index->oid) == NULL)
		return;
	is_own = OidIsValid(index->fit.table) || publishes_fit(index, upkeep->old) ||
			 cknn_model_chose_index(upkeep->old, index);

	if (is_own && upkeep->may_alter && !serves_another(upkeep, index))
		cknn_execute(psprintf("DROP INDEX %s", cknn_relation_sql(index->oid)), true);
	else if (publishes_fit(index, upkeep->old))
		ereport(
			WARNING,
			errmsg("every role can still read the fit of model \"%s\" in index \"%s\"",
				   upkeep->old->name, stale->name),
			upkeep->may_alter
				? errhint("Another model uses the index.  Alter that one too.")
				: errhint(
					  "Have its owner drop the index, and run cknn_materialize()."));
	else if (!upkeep->may_alter || (!is_own && !IsA(index->key, Var)))
		ereport(
			NOTICE,
			errmsg("model \"%s\" no longer uses index \"%s\"", upkeep->old->name,
				   stale->name),
			upkeep->may_alter
				? errhint("Drop it if nothing else needs it.")
				: errhint(
					  "Have its owner drop it, and see index_definition in cknn_models."));
}

static void
index_error_callback(void *model)
{
	errcontext(
		"building the index of model \"%s\", which needs a vector for every row that passes its filter",
		((CknnModel *) model)->name);
}

static void
create_index(const CknnModel *model, const char *name, Oid table,
			 const char *options_sql, const char *predicate_sql)
{
	ErrorContextCallback callback = {error_context_stack, index_error_callback,
									 unconstify(CknnModel *, model)};
	int nest_level = NewGUCNestLevel();

	if (name == NULL || OidIsValid(get_relname_relid(name, get_rel_namespace(table))))
		name = cknn_model_choose_index(model, table);
	error_context_stack = &callback;
	cknn_shard_prepare_index(table, model->fit.table);
	cknn_execute(cknn_model_create_index_sql(model, name, table, options_sql,
											 predicate_sql != NULL
												 ? predicate_sql
												 : cknn_model_predicate_sql(model)),
				 true);
	error_context_stack = callback.previous;
	AtEOXact_GUC(true, nest_level);
}

/* An index that is still there, and is stale, does not count. */
static bool
has_index(const CknnUpkeep *upkeep, Oid table)
{
	const CknnSourceIndex *index = cknn_model_find_index(upkeep->model, table);

	return index != NULL && !is_stale_index(upkeep, index->oid);
}

static void
create_indexes(const CknnUpkeep *upkeep)
{
	const CknnModel *model = upkeep->model;
	const char *obstacle = cknn_model_index_obstacle(model);
	ListCell *cell;

	if (obstacle != NULL)
	{
		if (upkeep->stale_indexes != NIL)
			ereport(NOTICE, errmsg("model \"%s\" no longer has an index", model->name),
					errdetail("%s", obstacle));
		else if (model->wants_index)
			ereport(WARNING, errmsg("model \"%s\" cannot have an index", model->name),
					errdetail("%s", obstacle));
		return;
	}

	/* Those that were dropped go first, since one of them may do for those that stay.
	 */
	for (int stays = 0; stays <= 1; stays++)
		foreach(cell, upkeep->stale_indexes)
		{
			const StaleIndex *stale = lfirst(cell);
			Oid table = keeps_source(upkeep) ? stale->index.table : model->source;

			if (stale->index.is_valid &&
				(get_rel_name(stale->index.oid) != NULL) == stays &&
				cknn_owns_relation(table, GetUserId()) &&
				(!has_index(upkeep, table) ||
				 (!stays && keeps_source(upkeep) && stale->predicate_sql != NULL)))
				create_index(model, stale->name, table, stale->options_sql,
							 keeps_source(upkeep) ? stale->predicate_sql : NULL);
		}
	if (upkeep->wants_index && !has_index(upkeep, model->source))
		create_index(model, NULL, model->source, "", NULL);
}

void
cknn_upkeep_run(CknnUpkeep *upkeep)
{
	ListCell *cell;

	if (upkeep->stale_column != NULL)
		replace_column(upkeep);
	if (upkeep->new_column != NULL)
		add_column(upkeep->model, upkeep->new_column, upkeep->model->column_use);
	foreach(cell, upkeep->stale_indexes)
		drop_index(upkeep, lfirst(cell));
	if (upkeep->model != NULL && upkeep->may_alter &&
		(upkeep->stale_indexes != NIL || upkeep->wants_index))
		create_indexes(upkeep);
}
