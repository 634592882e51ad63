/*
 * edit.c
 *		The steps of creating or altering a model.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "fit/advice.h"
#include "fit/configure.h"
#include "fit/edit.h"
#include "model/source.h"
#include "pg/command.h"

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

CknnEdit
cknn_edit_new(const char *name, Oid source, const char *remedy)
{
	CknnEdit edit = {palloc0(sizeof(CknnModel)),
					 .view = cknn_parse_relation_name(name, "name")};

	cknn_source_set(edit.model, source);
	if (get_rel_persistence(source) == RELPERSISTENCE_TEMP)
		edit.view->relpersistence = RELPERSISTENCE_TEMP;
	edit.view_sql = cknn_place_relation(edit.view, remedy);
	edit.model->name = edit.view->relname;
	return edit;
}

CknnEdit
cknn_edit_open(Oid relid, bool may_take_long)
{
	CknnEdit edit;

	cknn_model_lock(relid,
					may_take_long ? ShareUpdateExclusiveLock : AccessExclusiveLock,
					AccessShareLock);
	edit =
		(CknnEdit){.old = cknn_view_read(relid), .view_sql = cknn_relation_sql(relid)};
	edit.model = cknn_model_copy(edit.old);
	edit.model->stored = NULL;
	return edit;
}

void
cknn_edit_configure(CknnEdit *edit, const CknnOptions *options)
{
	CknnModel *model = edit->model;

	edit->redo = cknn_model_configure(model, options);
	if (edit->old != NULL &&
		get_rel_persistence(model->source) == RELPERSISTENCE_TEMP &&
		get_rel_persistence(model->relid) != RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("source \"%s\" is temporary, but model \"%s\" is not",
					   get_rel_name(model->source), model->name));
	if (!(edit->redo & CKNN_REDO_ROWS))
		return;
	cknn_source_check_id(model);
	if (model->row_weights != NULL)
		cknn_source_check_row_weights(model);
}

static void
report_old_column(const CknnModel *old, const CknnModel *model)
{
	if (model->source != old->source)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\" of \"%s\"",
					   model->name, old->stored->name, get_rel_name(old->source)),
				errhint("Drop it if nothing else needs it."));
	else if (model->stored != old->stored)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\"", model->name,
					   old->stored->name),
				errdetail("The column was made with other settings."),
				errhint("Drop it if nothing else needs it."));
}

static void
report_old_index(const CknnModel *model)
{
	if (cknn_model_find_indexed(model) == NULL)
		ereport(
			NOTICE, errmsg("model \"%s\" no longer has an index", model->name),
			errdetail("The index was made with other settings."),
			errhint(
				"Drop it if nothing else needs it, and see index_definition in cknn_models."));
}

Oid
cknn_edit_save(CknnEdit *edit)
{
	CknnModel *model = edit->model;
	const CknnModel *old = edit->old;
	bool was_stored = old != NULL && old->stored != NULL;
	bool was_indexed =
		old != NULL && !was_stored && cknn_model_find_indexed(old) != NULL;

	if (was_stored && model->source == old->source &&
		cknn_model_is_stored_in(model, old->stored->attnum))
		model->stored = old->stored;
	else
		cknn_model_adopt_column(model, cknn_model_find_stored(model));
	if (old != NULL)
	{
		cknn_calibration_follow(old, model);
		LockRelationOid(model->relid, AccessExclusiveLock);
	}
	cknn_view_write(model, edit->view_sql);

	if (was_stored)
		report_old_column(old, model);
	if (was_indexed)
		report_old_index(model);
	advise(model, edit->redo);
	return old != NULL ? model->relid : RangeVarGetRelid(edit->view, NoLock, false);
}
