/*
 * create.c
 *		Creating and altering a model, from what the user wrote.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "model/options.h"
#include "model/source.h"
#include "statement/command.h"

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

Oid
cknn_model_create(const char *name, Oid source, const CknnOptions *options)
{
	RangeVar *view = cknn_parse_relation_name(name, "name");
	CknnModel *model = palloc0(sizeof(CknnModel));
	const char *view_sql;

	cknn_source_set(model, source);
	if (get_rel_persistence(source) == RELPERSISTENCE_TEMP)
		view->relpersistence = RELPERSISTENCE_TEMP;
	view_sql = cknn_place_relation(view, "DROP VIEW");
	model->name = view->relname;

	cknn_model_configure(model, options);
	cknn_source_check_id(model);
	warn_of_leak(model);
	cknn_model_adopt_column(model, cknn_model_find_stored(model));
	cknn_view_write(model, view_sql);

	advise_materializing(model);
	return RangeVarGetRelid(view, NoLock, false);
}

void
cknn_model_alter(Oid relid, const CknnOptions *options)
{
	const CknnColumn *old_column;
	CknnModel *model;

	cknn_model_lock(relid, AccessExclusiveLock, AccessShareLock);
	model = cknn_view_read(relid);
	if (cknn_model_configure(model, options) & CKNN_REDO_ROWS)
		cknn_source_check_id(model);
	old_column = model->stored;
	if (old_column == NULL || !cknn_model_is_stored_in(model, old_column->attnum))
		cknn_model_adopt_column(model, cknn_model_find_stored(model));
	cknn_view_write(model, cknn_relation_sql(relid));

	if (old_column != NULL && model->stored != old_column)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\"", model->name,
					   old_column->name),
				errdetail("The column was made with other settings."),
				errhint("Drop it if nothing else needs it."));
	advise_materializing(model);
}
