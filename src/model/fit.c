/*
 * fit.c
 *		Keeping what was fitted to a model's rows in its private table.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "model/json.h"
#include "model/options.h"
#include "model/stored.h"
#include "pg/command.h"
#include "pg/portable.h"
#include "transform/fit_table.h"

/* Anyone can write a view that names the table, so check the view's owner. */
void
cknn_fit_check_owner(const CknnModel *model)
{
	Oid owner = cknn_relation_owner(model->relid);

	if (!cknn_fit_table_is_readable(model->fit.table, owner))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("the owner of model \"%s\" may not read its fit", model->name),
			errhint("If the model has changed hands, run ALTER TABLE %s OWNER TO %s.",
					cknn_relation_sql(model->fit.table),
					quote_identifier(GetUserNameFromId(owner, false))));
}

void
cknn_fit_check_access(const CknnModel *model)
{
	if (!model->fit.has_pipeline && !model->fit.has_statistics)
		return;
	if (!cknn_column_is_readable(model->relid, get_attnum(model->relid, "target")))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, model->name);
	cknn_fit_check_owner(model);
}

static void
reading_callback(void *model)
{
	errcontext(
		"reading the fit of model \"%s\", which must be trained again if a column's type has changed",
		((CknnModel *) model)->name);
}

bool
cknn_fit_read(CknnModel *model)
{
	CknnFit *fit = &model->fit;
	ErrorContextCallback callback = {error_context_stack, reading_callback, model};
	CknnHash hash = fit->pipeline;
	bytea *pipeline = NULL;
	bytea *statistics = NULL;
	const char *mismatch;

	if (!fit->is_unread)
		return true;
	cknn_fit_check_owner(model);
	if (fit->has_pipeline)
		pipeline = cknn_fit_table_read(fit->table, &fit->pipeline.digest, &hash);
	if (fit->has_statistics)
		statistics = cknn_fit_table_read(fit->table, &fit->statistics, &(CknnHash){0});
	if ((fit->has_pipeline && pipeline == NULL) ||
		(fit->has_statistics && statistics == NULL))
		return false;

	error_context_stack = &callback;
	fit->pipeline = hash;
	if (pipeline != NULL)
	{
		CknnPipeline unpacked =
			cknn_pipeline_unpack(pipeline, model->features, &fit->salt);

		model->features = cknn_features_join(model->features, unpacked.features);
		model->transform = unpacked.transform;
		model->recipe.input_dims = unpacked.transform.input_dims;
		if (fit->keeps_all_dims)
			model->recipe.output_dims = unpacked.transform.input_dims;
		cknn_model_note_recipe(model);
		pfree(pipeline);
	}
	if (statistics != NULL)
		cknn_statistics_parse(
			model, cknn_from_utf8(VARDATA(statistics), VARSIZE(statistics) - VARHDRSZ));
	error_context_stack = callback.previous;
	fit->is_unread = fit->keeps_all_dims = false;

	mismatch = cknn_model_find_mismatch(model);
	if (mismatch != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("model \"%s\" does not agree with its fit", model->name),
				errdetail("%s", mismatch));
	cknn_model_check(model);
	cknn_model_confirm_stored(model);
	return true;
}

static void
read_fit(void *model)
{
	cknn_fit_read(model);
}

/* Labels and categories may no longer be values of their columns' types. */
bool
cknn_fit_try_read(CknnModel *model)
{
	CknnModel *copy = cknn_model_copy(model);
	ErrorData *error = model->fit.is_unread ? cknn_peek(read_fit, copy) : NULL;

	if (error == NULL)
		*model = *copy;
	else if (error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED ||
			 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INSUFFICIENT_RESOURCES)
		ReThrowError(error);
	return !model->fit.is_unread;
}

bool
cknn_fit_is_untrained(const CknnFit *fit)
{
	return fit->has_pipeline && cknn_digest_is_nil(&fit->pipeline.digest);
}

char *
cknn_fit_describe_loss(const CknnModel *model)
{
	return cknn_fit_is_untrained(&model->fit)
			   ? pstrdup("It was declared when its source had no rows.")
			   : psprintf("Its fit is missing from table \"%s\", or is damaged.",
						  get_rel_name(model->fit.table));
}

void
cknn_fit_reject_lost(const CknnModel *model)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("model \"%s\" needs training", model->name),
		errdetail_internal("%s", cknn_fit_describe_loss(model)),
		cknn_fit_is_untrained(&model->fit)
			? errhint("Run cknn_train() with the option replace.")
			: errhint(
				  "Run cknn_train() with the option replace, or cknn_alter_model(%s, '{}'), or restore that table's rows.",
				  quote_literal_cstr(cknn_relation_sql(model->relid))));
}

void
cknn_fit_require(CknnModel *model)
{
	if (!cknn_fit_read(model))
		cknn_fit_reject_lost(model);
}

static bytea *
pack_pipeline(const CknnModel *model)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);

	return cknn_pipeline_pack(&pipeline, &model->fit.salt);
}

/* A pipeline that has not changed keeps its salt, and so its digest and its index. */
void
cknn_fit_prepare(const CknnModel *old, CknnModel *model)
{
	CknnFit *fit = &model->fit;
	CknnPipeline pipeline = cknn_model_pipeline(model);
	CknnPipeline before = old != NULL ? cknn_model_pipeline(old) : pipeline;
	bool is_same = old != NULL && old->fit.has_pipeline && !old->fit.is_unread &&
				   cknn_pipeline_equal(&before, &pipeline);

	Assert(!fit->is_unread);
	*fit = (CknnFit){.has_pipeline = cknn_model_has_private_pipeline(model),
					 .salt = is_same ? old->fit.salt : cknn_salt_make(),
					 .has_statistics = cknn_model_has_statistics(model),
					 .is_current = true};
	if (fit->has_pipeline && !model->is_untrained)
		fit->pipeline = cknn_hash_bytes(pack_pipeline(model));
	if (old != NULL && cknn_fit_is_owned(old))
		fit->table = old->fit.table;
	model->format = CKNN_MODEL_FORMAT;
	model->held = NULL;
}

bool
cknn_fit_is_owned(const CknnModel *model)
{
	return cknn_relation_owner(model->fit.table) == cknn_relation_owner(model->relid) &&
		   cknn_is_fit_table(model->fit.table);
}

void
cknn_fit_write(CknnModel *model, Oid schema)
{
	CknnFit *fit = &model->fit;
	pg_uuid_t salt = cknn_salt_make();
	bytea *statistics;

	if (OidIsValid(fit->table) && !cknn_fit_is_owned(model))
		fit->table = InvalidOid;
	if (!OidIsValid(fit->table) && (fit->has_pipeline || fit->has_statistics))
		fit->table = cknn_fit_table_provide(
			schema, model->name,
			OidIsValid(model->relid) ? cknn_relation_owner(model->relid) : GetUserId());

	if (fit->has_pipeline)
		cknn_execute(cknn_shard_share_sql(model->source, fit->table), true);
	if (fit->has_pipeline && !model->is_untrained)
		cknn_fit_table_write(fit->table, pack_pipeline(model));
	if (fit->has_statistics)
	{
		statistics = cstring_to_text(cknn_to_utf8(cknn_statistics_print(model, &salt)));
		fit->statistics = cknn_hash_bytes(statistics).digest;
		cknn_fit_table_write(fit->table, statistics);
	}
}

/* The digest that an index's key names, or NULL */
static pg_uuid_t *
find_index_digest(Oid index)
{
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
	CknnFitName *name = palloc(sizeof(CknnFitName));
	bool is_null = true;
	Datum keys = tuple != NULL ? SysCacheGetAttr(INDEXRELID, tuple,
												 Anum_pg_index_indexprs, &is_null)
							   : 0;

	if (is_null ||
		cknn_input_read(linitial(stringToNode(TextDatumGetCString(keys))),
						((Form_pg_index) GETSTRUCT(tuple))->indrelid, 1, name) == NIL)
		return NULL;
	return &name->digest;
}

void
cknn_fit_prune(Oid table)
{
	List *digests = NIL;
	ListCell *cell;

	foreach(cell, cknn_fit_table_users(table))
	{
		CknnModel *model = cknn_view_peek(lfirst_oid(cell));

		if (model != NULL)
			digests = lappend(lappend(digests, &model->fit.pipeline.digest),
							  &model->fit.statistics);
	}
	foreach(cell, cknn_dependents(RelationRelationId, table, 0))
	{
		Form_pg_depend dependent = lfirst(cell);
		pg_uuid_t *digest = dependent->classid == RelationRelationId
								? find_index_digest(dependent->objid)
								: NULL;

		if (digest != NULL)
			digests = lappend(digests, digest);
	}
	cknn_fit_table_prune(table, digests);
}

/* Text of everything that decides a model's answers, except for its pipeline */
static char *
describe_answers(const CknnModel *model)
{
	CknnModel *bare = cknn_model_copy(model);
	StringInfoData text;

	cknn_model_drop_calibration(bare);
	bare->trained = (CknnTrained){0};
	bare->objective = CKNN_OBJECTIVE_DEFAULT;
	cknn_transform_set_projection(&bare->transform, NULL);
	initStringInfo(&text);
	for (const CknnOption *option = cknn_option_table; option->name != NULL; option++)
		cknn_option_append_json(&text, option, bare);
	appendStringInfoString(&text, cknn_statistics_print(bare, NULL));
	return text.data;
}

/* A calibration or score that the change itself has measured is kept. */
void
cknn_fit_follow(const CknnModel *old, CknnModel *model)
{
	CknnPipeline before = cknn_model_pipeline(old);
	CknnPipeline after = cknn_model_pipeline(model);

	if (old->fit.is_unread ||
		(before.transform.input_dims == after.transform.input_dims &&
		 cknn_pipeline_equal(&before, &after) &&
		 strcmp(describe_answers(old), describe_answers(model)) == 0))
		return;
	if (model->calibration == old->calibration)
		cknn_model_drop_calibration(model);
	if (model->trained.at == old->trained.at)
		model->trained.score = NAN;
}
