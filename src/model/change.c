/*
 * change.c
 *		Creating, replacing, materializing and dropping a model.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "index/index.h"
#include "model/stored.h"
#include "pg/command.h"
#include "transform/holder.h"

typedef struct Revision
{
	Oid relid;
	CknnReviseModel revise;
	void *arg;
	CknnUpkeep upkeep;

	/* What the work rests on */
	Query *view_query;
	char *source_columns;
} Revision;

typedef struct Materializing
{
	Oid relid;
	const char *column_name;
	bool is_public;
	CknnUpkeep upkeep;
	bool changes_view;
} Materializing;

typedef struct Dropping
{
	Oid relid;
	CknnUpkeep upkeep;
} Dropping;

static bool
lock_upkeep(CknnLocker *locker, void *upkeep)
{
	cknn_upkeep_plan(upkeep, locker);
	return true;
}

void
cknn_model_create(CknnModel *model, const char *view_sql)
{
	cknn_fit_prepare(NULL, model);
	cknn_fit_write(model, RangeVarGetCreationNamespace(
							  cknn_parse_relation_name(view_sql, "name")));
	cknn_view_write(model, view_sql);
	if (OidIsValid(model->fit.table))
		cknn_fit_prune(model->fit.table);
	if (model->wants_index)
	{
		CknnUpkeep upkeep = {model, model, .wants_index = true};

		model->relid =
			RangeVarGetRelid(cknn_parse_relation_name(view_sql, "name"), NoLock, false);
		cknn_lock_politely(lock_upkeep, &upkeep);
		cknn_upkeep_run(&upkeep);
	}
}

static void
write_model(CknnModel *model)
{
	cknn_fit_write(model, get_rel_namespace(model->relid));
	cknn_view_write(model, cknn_relation_sql(model->relid));
}

/* Follows the view's change, and removes what the old fit has left. */
static void
finish(CknnUpkeep *upkeep)
{
	const CknnModel *model = upkeep->model;

	cknn_upkeep_run(upkeep);
	if (cknn_fit_is_owned(model))
		cknn_fit_prune(model->fit.table);
	cknn_holders_drop_unused(list_make2_oid(get_rel_namespace(upkeep->old->source),
											get_rel_namespace(model->relid)));
}

static void
warn_of_column(const CknnModel *model, const CknnColumn *column)
{
	ereport(
		WARNING,
		errmsg(
			"every role can still read the fit of model \"%s\" in column \"%s\" of \"%s\"",
			model->name, column->name, get_rel_name(model->source)),
		errhint(
			"Run ALTER TABLE %s DROP %s, and then cknn_materialize(%s).  To keep the column, run only the second, with public => true.",
			cknn_relation_sql(model->source), cknn_column_sql(column),
			quote_literal_cstr(cknn_relation_sql(model->relid))));
}

/* A column that is added to the relation only lengthens this text. */
static char *
describe_columns(Oid relid)
{
	StringInfoData text;

	initStringInfo(&text);
	for (AttrNumber attnum = 1; get_attname(relid, attnum, true) != NULL; attnum++)
	{
		const CknnColumn *column = cknn_column(relid, attnum);

		appendStringInfo(&text, "%s %u %d %u,", cknn_column_sql(column), column->type,
						 column->typmod, column->collation);
	}
	return text.data;
}

static void
make_revision(void *arg)
{
	Revision *revision = arg;
	CknnModel *old;
	CknnModel *model;

	cknn_model_lock(revision->relid);
	revision->view_query = cknn_view_query(revision->relid);
	old = cknn_view_read(revision->relid);
	if (old->fit.is_unread)
		cknn_fit_check_owner(old);
	cknn_fit_try_read(old);
	model = revision->revise(old, revision->arg);
	cknn_fit_prepare(old, model);
	revision->upkeep = (CknnUpkeep){old, model, .wants_index = model->wants_index};
	revision->source_columns = describe_columns(model->source);
}

/* Returns whether what the work rests on is still so. */
static bool
lock_revision(CknnLocker *locker, void *arg)
{
	Revision *revision = arg;
	Oid source = revision->upkeep.model->source;

	cknn_locker_take(locker, revision->relid, AccessExclusiveLock);
	cknn_locker_take(locker, source, AccessShareLock);
	if (!equal(cknn_view_query(revision->relid), revision->view_query) ||
		strncmp(describe_columns(source), revision->source_columns,
				strlen(revision->source_columns)) != 0)
		return false;
	cknn_locker_take(locker, revision->upkeep.old->source, AccessShareLock);
	cknn_upkeep_plan(&revision->upkeep, locker);
	return true;
}

void
cknn_model_revise(Oid relid, CknnReviseModel revise, void *arg)
{
	Revision revision = {relid, revise, arg};
	Snapshot snapshot = GetActiveSnapshot();
	const CknnModel *model;

	/* Only the owner may take a strong lock, or anyone could block its users. */
	cknn_require_ownership(relid);

	/* Replacing a view takes the right to create one, which is best found out now. */
	cknn_require_creation(get_rel_namespace(relid));

	for (;;)
	{
		ErrorData *error;

		cknn_push_snapshot(snapshot);
		error = cknn_peek(make_revision, &revision);
		PopActiveSnapshot();
		if (error != NULL)
			ReThrowError(error);
		if (cknn_lock_politely(lock_revision, &revision))
			break;

		/* Another change came first.  This one is made again, on top of that. */
		snapshot = GetTransactionSnapshot();
	}
	write_model(revision.upkeep.model);
	finish(&revision.upkeep);

	model = revision.upkeep.model;
	if (model->fit.has_pipeline && model->stored != NULL &&
		model->column_use != CKNN_COLUMN_PUBLIC)
		warn_of_column(model, model->stored);
}

static CknnModel *
lock_and_read(CknnLocker *locker, Oid relid, LOCKMODE mode)
{
	cknn_locker_take(locker, relid, mode);
	cknn_locker_take(locker, cknn_view_source(relid), AccessShareLock);
	return cknn_view_read(relid);
}

/* A column that is there already and can serve, or NULL */
static CknnColumn *
find_column(const CknnModel *model, const char *name)
{
	CknnColumn *column;

	if (name == NULL)
		column = model->stored ? model->stored : cknn_model_find_stored(model);
	else
		column = cknn_column_named(model->source, name);
	if (column != NULL && !cknn_model_is_stored_in(model, column->attnum))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
			errmsg("column \"%s\" of relation \"%s\" already exists", column->name,
				   get_rel_name(model->source)),
			errdetail("It does not hold the vectors of model \"%s\".", model->name));

	return column;
}

static void
reject_materializing(const CknnModel *model, int code, const char *detail,
					 const char *hint)
{
	ereport(ERROR, errcode(code),
			errmsg("cannot materialize model \"%s\" privately", model->name),
			errdetail("%s", detail), errhint("%s", hint));
}

/*
 * Decides between a column and an index.  Predictions go on while only an index is
 * built.
 */
static bool
lock_materializing(CknnLocker *locker, void *arg)
{
	Materializing *job = arg;
	CknnModel *old = lock_and_read(locker, job->relid, ShareUpdateExclusiveLock);
	CknnModel *model;

	cknn_fit_require(old);
	model = cknn_model_copy(old);
	cknn_fit_prepare(old, model);
	job->upkeep = (CknnUpkeep){old, model, .keeps_column = true};

	if (model->fit.has_pipeline && !job->is_public && job->column_name != NULL)
		reject_materializing(
			model, ERRCODE_INVALID_PARAMETER_VALUE,
			"Its transform was fitted to rows, and every role can read a column's definition.",
			"Leave out column_name to store the vectors in an index, or pass public => true.");
	if (model->fit.has_pipeline && !job->is_public)
	{
		const CknnSourceIndex *index;

		cknn_model_adopt_column(model, NULL);
		index = cknn_model_find_index(model, model->source);
		job->upkeep.wants_index = index == NULL || !cknn_index_is_usable(index->oid);
		job->changes_view =
			old->format < model->format || old->column_use != CKNN_COLUMN_NONE ||
			old->fit.table != model->fit.table ||
			cknn_shard_share_sql(model->source, model->fit.table) != NULL;
	}
	else
	{
		cknn_model_adopt_column(model, find_column(old, job->column_name));
		if (model->stored == NULL || model->fit.has_pipeline ||
			(old->stored != NULL && model->stored->attnum == old->stored->attnum &&
			 cknn_model_owns_column(old)) ||
			cknn_name_is_chosen(model->stored->name, model->name, NULL,
								CKNN_COLUMN_SUFFIX))
			model->column_use = job->is_public ? CKNN_COLUMN_PUBLIC : CKNN_COLUMN_OWN;
		if (model->stored == NULL)
			job->upkeep.new_column = job->column_name != NULL
										 ? job->column_name
										 : cknn_model_choose_column(model);
		job->changes_view = true;
	}

	if (job->changes_view)
		cknn_locker_take(locker, job->relid, AccessExclusiveLock);
	cknn_upkeep_plan(&job->upkeep, locker);
	return true;
}

char *
cknn_model_materialize(Oid relid, const char *column_name, bool is_public)
{
	Materializing job = {relid, column_name, is_public};
	const CknnModel *old;
	CknnModel *model;
	const CknnSourceIndex *index;
	const char *obstacle;

	cknn_require_update();
	cknn_require_ownership(relid);
	cknn_lock_politely(lock_materializing, &job);
	old = job.upkeep.old;
	model = job.upkeep.model;

	if (job.changes_view)
		write_model(model);
	obstacle =
		model->column_use == CKNN_COLUMN_NONE ? cknn_model_index_obstacle(model) : NULL;
	if (obstacle != NULL)
		reject_materializing(
			model, ERRCODE_FEATURE_NOT_SUPPORTED,
			psprintf(
				"Its transform was fitted to rows, so its vectors go in an index.  %s",
				obstacle),
			"Pass public => true to put them in a column, whose definition every role can read.");
	finish(&job.upkeep);
	if (model->stored != NULL)
		return model->stored->name;

	if (old->stored != NULL)
		warn_of_column(model, old->stored);
	index = cknn_model_find_index(model, model->source);
	if (index == NULL)
		elog(ERROR, "could not find the new index of model \"%s\"", model->name);
	return get_rel_name(index->oid);
}

/* The fit is read only to recognize a column, so the model need not be whole. */
static bool
lock_dropping(CknnLocker *locker, void *arg)
{
	Dropping *job = arg;
	CknnModel *old = lock_and_read(locker, job->relid, AccessExclusiveLock);

	if (cknn_fit_is_owned(old))
	{
		cknn_locker_take(locker, old->fit.table, AccessExclusiveLock);
		if (old->column_use != CKNN_COLUMN_NONE)
			cknn_fit_try_read(old);
	}
	job->upkeep = (CknnUpkeep){old};
	cknn_upkeep_plan(&job->upkeep, locker);
	return true;
}

static void
drop_fit(Oid table)
{
	ListCell *cell;

	foreach(cell, cknn_dependents(RelationRelationId, table, 0))
	{
		Form_pg_depend user = lfirst(cell);

		if (user->deptype != DEPENDENCY_NORMAL)
			continue;
		ereport(NOTICE,
				errmsg("table \"%s\" stays, because %s uses it", get_rel_name(table),
					   getObjectDescription(
						   &(ObjectAddress){user->classid, user->objid, user->objsubid},
						   false)));
		cknn_fit_prune(table);
		return;
	}
	cknn_execute(psprintf("DROP TABLE %s", cknn_relation_sql(table)), true);
}

void
cknn_model_drop(Oid relid)
{
	Dropping job = {relid};
	const CknnModel *old;
	List *schemas;
	bool owns_fit;

	cknn_require_update();
	cknn_require_ownership(relid);
	cknn_lock_politely(lock_dropping, &job);
	old = job.upkeep.old;
	schemas = list_make2_oid(get_rel_namespace(old->source), get_rel_namespace(relid));
	owns_fit = cknn_fit_is_owned(old);

	cknn_execute(psprintf("DROP VIEW %s", cknn_relation_sql(relid)), true);
	cknn_upkeep_run(&job.upkeep);
	if (owns_fit)
		drop_fit(old->fit.table);
	else if (OidIsValid(old->fit.table))
		ereport(
			NOTICE,
			errmsg("table \"%s\" stays, because it has another owner than the model",
				   get_rel_name(old->fit.table)));
	cknn_holders_drop_unused(schemas);
}
