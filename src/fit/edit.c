/*
 * edit.c
 *		The steps of creating or altering a model.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "fit/advice.h"
#include "fit/configure.h"
#include "fit/edit.h"
#include "model/source.h"
#include "pg/catalog.h"
#include "pg/command.h"

typedef struct Change
{
	CknnFitModel fit;
	void *arg;
} Change;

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

	/* The old target's labels must not be read as values of the new one's type. */
	if (edit->old != NULL && edit->old->target->type != model->target->type)
		model->two_labels = NULL;
	if (edit->old != NULL)
		cknn_view_check_types(model);
	if (!(edit->redo & CKNN_REDO_ROWS))
		return;
	cknn_source_check_id(model);
	if (model->row_weights != NULL)
		cknn_source_check_row_weights(model);
}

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

Oid
cknn_edit_create(const char *name, Oid source, const char *remedy, CknnFitModel fit,
				 void *arg)
{
	RangeVar *view = cknn_parse_relation_name(name, "name");
	CknnEdit edit = {palloc0(sizeof(CknnModel))};
	const char *view_sql;

	cknn_require_update();
	cknn_source_set(edit.model, source);
	if (get_rel_persistence(source) == RELPERSISTENCE_TEMP)
		view->relpersistence = RELPERSISTENCE_TEMP;
	view_sql = cknn_place_relation(view, remedy);
	edit.model->name = view->relname;

	fit(&edit, arg);
	cknn_model_adopt_column(edit.model, cknn_model_find_stored(edit.model));
	cknn_view_write(edit.model, view_sql);
	advise(edit.model, edit.redo);
	return RangeVarGetRelid(view, NoLock, false);
}

static CknnModel *
revise(CknnModel *old, void *arg)
{
	const Change *change = arg;
	CknnEdit edit = {cknn_model_copy(old), old};
	CknnModel *model;

	edit.model->stored = NULL;
	change->fit(&edit, change->arg);
	model = edit.model;
	if (old->stored != NULL && model->source == old->source &&
		cknn_model_is_stored_in(model, old->stored->attnum))
		model->stored = old->stored;
	else
		cknn_model_adopt_column(model, cknn_model_find_stored(model));
	cknn_calibration_follow(old, model);

	if (old->stored != NULL && model->source != old->source)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\" of \"%s\"",
					   model->name, old->stored->name, get_rel_name(old->source)),
				errhint("Drop it if nothing else needs it."));
	else if (old->stored != NULL && model->stored != old->stored)
		ereport(NOTICE,
				errmsg("model \"%s\" no longer reads column \"%s\"", model->name,
					   old->stored->name),
				errdetail("The column was made with other settings."),
				errhint("Drop it if nothing else needs it."));
	else if (old->stored == NULL && cknn_model_find_indexed(old) != NULL &&
			 cknn_model_find_indexed(model) == NULL)
		ereport(
			NOTICE, errmsg("model \"%s\" no longer has an index", model->name),
			errdetail("The index was made with other settings."),
			errhint(
				"Drop it if nothing else needs it, and see index_definition in cknn_models."));
	advise(model, edit.redo);
	return model;
}

void
cknn_edit_alter(Oid relid, CknnFitModel fit, void *arg)
{
	cknn_model_revise(relid, revise, &(Change){fit, arg});
}
