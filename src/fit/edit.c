/*
 * edit.c
 *		The steps of creating or altering a model.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "fit/advice.h"
#include "fit/configure.h"
#include "fit/edit.h"
#include "model/rows.h"
#include "model/source.h"
#include "model/stored.h"
#include "pg/catalog.h"
#include "pg/command.h"
#include "pg/layout.h"
#include "type/reader.h"

/* Ids are compared between shards for this many rows. */
#define ID_SAMPLE 10000

typedef struct Change
{
	CknnFitModel fit;
	void *arg;
	CknnEdit edit;
} Change;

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

/*
 * The statement must already end with GROUP BY the id.  Without the sort, the planner
 * would count on finding a bad id soon.
 */
static void
reject_bad_ids(CknnStatement *statement, char *id_sql)
{
	appendStringInfo(
		&statement->sql,
		" HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1 "
		"OR pg_catalog.num_nulls(%s) OPERATOR(pg_catalog.>) 0 ORDER BY 1 LIMIT 1",
		id_sql);
	cknn_statement_run(statement, reject_id, id_sql);
}

/*
 * Each shard checks ids among the rows that have the same shard key.  Comparing ids
 * across shards would mean fetching them all, so only a sample is compared.  It is
 * picked by a hash of the id, so every shard sends the same ids.
 */
static void
check_id(const CknnModel *model)
{
	char *id = cknn_columns_sql(model->id);
	const CknnColumn *shard_key = cknn_shard_distribution_key(model->source);
	CknnStatement statement;

	/* A primary key does not extend to the tables that inherit from its own. */
	if (strcmp(id, cknn_columns_sql(cknn_source_natural_id(model->source))) == 0 &&
		(cknn_has_unique_ctid(model->source) ||
		 cknn_shards_of(model->source).are_managed ||
		 get_rel_relkind(model->source) == RELKIND_PARTITIONED_TABLE))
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

/* has_new_rows is whether the rows, or what is read of them, may have changed. */
static void
check_source(const CknnEdit *edit, bool has_new_rows)
{
	CknnModel *model = edit->model;

	if (edit->old != NULL &&
		get_rel_persistence(model->source) == RELPERSISTENCE_TEMP &&
		get_rel_persistence(model->relid) != RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("source \"%s\" is temporary, but model \"%s\" is not",
					   get_rel_name(model->source), model->name));

	/* The old target's labels must not be read as values of the new one's type. */
	if (edit->old != NULL && edit->old->target->type != model->target->type)
		cknn_model_drop_calibration(model);
	cknn_view_check_types(model);
	if (!has_new_rows || !cknn_source_is_readable(model))
		return;
	check_id(model);
	if (model->row_weights != NULL)
	{
		const char *weight = cknn_column_base_sql(model->row_weights);
		CknnStatement statement;

		cknn_rows_begin(&statement, model);
		cknn_rows_select(&statement, model,
						 psprintf("%s, %s", cknn_rows_id_text_sql(model), weight));
		appendStringInfo(
			&statement.sql,
			" AND (%s OPERATOR(pg_catalog.<) 0 OR %s OPERATOR(pg_catalog.>) %g) LIMIT 1",
			weight, weight, CKNN_MAX_ROW_WEIGHT);
		statement.required = bms_make_singleton(1);
		cknn_statement_run(&statement, reject_row_weight, model);
	}
}

void
cknn_edit_configure(CknnEdit *edit, const CknnOptions *options)
{
	edit->redo = cknn_model_configure(edit->model, options);
	check_source(edit, edit->redo & CKNN_REDO_ROWS);
}

void
cknn_edit_move(CknnEdit *edit, void *options)
{
	if (edit->old->fit.is_unread)
		cknn_fit_reject_lost(edit->old);
	cknn_model_move(edit->model, options);
	edit->keeps_fit = true;
	check_source(edit, true);
}

static void
advise_on_source(const CknnEdit *edit)
{
	if (edit->redo & CKNN_REDO_ROWS)
		cknn_advise_on_rows(edit->model);
	if (edit->redo & CKNN_REDO_SCALE)
		cknn_advise_on_features(edit->model);
}

static void
advise_on_speed(const CknnModel *model)
{
	if (model->stored == NULL && !model->wants_index &&
		cknn_transform_is_projected(&model->transform) &&
		cknn_model_find_indexed(model) == NULL)
		ereport(
			NOTICE,
			errmsg("model \"%s\" computes every row's search vector in each statement",
				   model->name),
			errhint(
				"Run cknn_materialize() to store them, or train it with the option index."));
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
	view_sql = cknn_place_relation(view, cknn_view_is_meant_as_model, remedy);
	edit.model->name = view->relname;

	cknn_push_snapshot(GetActiveSnapshot());
	fit(&edit, arg);
	cknn_model_adopt_column(edit.model, cknn_model_find_stored(edit.model));
	cknn_model_create(edit.model, view_sql);
	advise_on_source(&edit);
	advise_on_speed(edit.model);
	PopActiveSnapshot();
	return RangeVarGetRelid(view, NoLock, false);
}

static CknnModel *
revise(const CknnModel *old, void *arg)
{
	Change *change = arg;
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
	if (!edit.keeps_fit)
		cknn_fit_follow(old, model);

	advise_on_source(&edit);
	change->edit = edit;
	return model;
}

/* What the model has lost is told only once the change can no longer fail. */
void
cknn_edit_alter(Oid relid, CknnFitModel fit, void *arg)
{
	Change change = {fit, arg};
	const CknnModel *old;
	const CknnModel *model;

	cknn_model_revise(relid, revise, &change);
	old = change.edit.old;
	model = change.edit.model;
	if (old->fit.has_calibration && model->calibration == NULL)
		ereport(NOTICE, errmsg("model \"%s\" is no longer calibrated", model->name),
				errdetail("Its answers may have changed."),
				errhint("Run cknn_calibrate()."));
	advise_on_speed(model);
}
