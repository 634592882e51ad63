/*
 * create.c
 *		Creating and altering a model, from what the user wrote.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "model/advice.h"
#include "model/options.h"
#include "model/source.h"
#include "statement/command.h"

static void
advise(const CknnModel *model, int redo)
{
	if (redo & CKNN_REDO_ROWS)
		cknn_advise_on_rows(model);
	if (redo & CKNN_REDO_SCALE)
		cknn_advise_on_features(model);
	if (model->stored == NULL && model->transform.projection != NULL)
		ereport(NOTICE,
				errmsg("model \"%s\" projects its source again in every statement",
					   model->name),
				errhint("cknn_materialize() stores the vectors once."));
}

static void
check_rows(const CknnModel *model)
{
	cknn_source_check_id(model);
	if (model->row_weights != NULL)
		cknn_source_check_row_weights(model);
}

Oid
cknn_model_create(const char *name, Oid source, const CknnOptions *options)
{
	RangeVar *view = cknn_parse_relation_name(name, "name");
	CknnModel *model = palloc0(sizeof(CknnModel));
	const char *view_sql;
	int redo;

	cknn_source_set(model, source);
	if (get_rel_persistence(source) == RELPERSISTENCE_TEMP)
		view->relpersistence = RELPERSISTENCE_TEMP;
	view_sql = cknn_place_relation(view, "DROP VIEW");
	model->name = view->relname;

	redo = cknn_model_configure(model, options);
	check_rows(model);
	cknn_model_adopt_column(model, cknn_model_find_stored(model));
	cknn_view_write(model, view_sql);

	advise(model, redo);
	return RangeVarGetRelid(view, NoLock, false);
}

void
cknn_model_alter(Oid relid, const CknnOptions *options)
{
	CknnColumn *old_column;
	Oid old_source;
	CknnModel *model;
	int redo;

	cknn_model_lock(relid, AccessExclusiveLock, AccessShareLock);
	model = cknn_view_read(relid);
	old_source = model->source;
	old_column = model->stored;
	model->stored = NULL;
	redo = cknn_model_configure(model, options);
	if (get_rel_persistence(model->source) == RELPERSISTENCE_TEMP &&
		get_rel_persistence(relid) != RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("source \"%s\" is temporary, but model \"%s\" is not",
					   get_rel_name(model->source), model->name));
	if (redo & CKNN_REDO_ROWS)
		check_rows(model);
	if (old_column != NULL && model->source == old_source &&
		cknn_model_is_stored_in(model, old_column->attnum))
		model->stored = old_column;
	else
		cknn_model_adopt_column(model, cknn_model_find_stored(model));
	cknn_view_write(model, cknn_relation_sql(relid));

	if (old_column != NULL && model->source != old_source)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\" of \"%s\"",
					   model->name, old_column->name, get_rel_name(old_source)),
				errhint("Drop it if nothing else needs it."));
	else if (old_column != NULL && model->stored != old_column)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\"", model->name,
					   old_column->name),
				errdetail("The column was made with other settings."),
				errhint("Drop it if nothing else needs it."));
	advise(model, redo);
}
