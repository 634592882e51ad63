/*
 * create.c
 *		Creating a model from what the user wrote.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/create.h"
#include "server/catalog.h"
#include "server/execute.h"

/* Rows that are read to learn how long the vectors are */
#define DIMS_SAMPLE 100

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

static void
check_id_is_key(const CknnModel *model, const char *rows_sql)
{
	const char *id = cknn_columns_sql(model->id);
	char *bad = cknn_execute_scalar(
		psprintf("SELECT ROW(%s) %s GROUP BY %s "
				 "HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1 "
				 "OR pg_catalog.num_nulls(%s) OPERATOR(pg_catalog.>) 0 LIMIT 1",
				 id, rows_sql, id, id));

	if (bad != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("id must be unique and not NULL"),
				errdetail("The value (%s)=%s is repeated or has a NULL.", id, bad));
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
	return list_make1(
		cknn_column(RelationGetRelid(source), SelfItemPointerAttributeNumber));
}

/* From the column's type, or else the commonest length among a few rows, or else 0 */
static int
find_input_dims(const CknnModel *model, Relation source, const char *rows_sql)
{
	CknnReader *reader =
		cknn_reader_create(model->features->type, CurrentMemoryContext);
	int32 typmod;
	Oid type;
	Oid collation;
	char *commonest;

	if (reader->kind == CKNN_INPUT_NUMBER)
		return 1;
	get_atttypetypmodcoll(model->source, model->features->attnum, &type, &typmod,
						  &collation);
	if (getBaseTypeAndTypmod(type, &typmod) == cknn_vector_type() && typmod > 0)
		return typmod;
	if (!RelationIsScannable(source))
		return 0;
	commonest = cknn_execute_scalar(
		psprintf("SELECT pg_catalog.mode() WITHIN GROUP (ORDER BY n) "
				 "FROM (SELECT %s(%s) AS n %s LIMIT %d) AS sample",
				 cknn_qualify("cknn_dims"), cknn_model_checked_features_sql(model, 0),
				 rows_sql, DIMS_SAMPLE));
	return commonest == NULL ? 0 : pg_strtoint32(commonest);
}

static CknnProjection *
choose_projection(const CknnModelOptions *options, int input_dims)
{
	if (options->projection != NULL && options->has_dims)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("projection and dims cannot be given together"),
			errhint("Pass projection to use one that exists, or dims to make one."));
	if (options->seed != 0 && !options->has_dims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("seed has no effect without dims"));
	if (!options->has_dims)
		return options->projection;
	if (input_dims == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot tell how many dimensions the features have"),
			errdetail("The source has no training rows yet."),
			errhint(
				"Load some rows, declare the column as cvector(n), or pass a projection."));
	return cknn_projection_make((CknnRecipe){.method = CKNN_METHOD_GAUSSIAN,
											 .input_dims = input_dims,
											 .output_dims = options->dims,
											 .seed = options->seed});
}

static void
fit_transform(CknnModel *model, const CknnModelOptions *options, Relation source,
			  const char *rows_sql)
{
	CknnTransform *transform = &model->transform;

	transform->input_dims = find_input_dims(model, source, rows_sql);
	transform->projection = choose_projection(options, transform->input_dims);
	if (transform->input_dims == 0 && transform->projection != NULL)
		transform->input_dims = transform->projection->recipe.input_dims;
}

Oid
cknn_model_create(const CknnModelOptions *options)
{
	RangeVar *name = cknn_parse_relation_name(options->name, "name");
	Relation source = relation_open(options->source, AccessShareLock);
	CknnModel model = {
		.name = name->relname, .source = options->source, .k = options->k};
	const char *filter_sql = NULL;
	const char *rows_sql;
	const char *view_sql;

	check_source_kind(source);
	if (source->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		name->relpersistence = RELPERSISTENCE_TEMP;
	view_sql = cknn_place_relation(name, "DROP VIEW");

	model.task = cknn_task_parse(options->task);
	model.features = cknn_parse_column(source, options->features, "features");
	model.target = cknn_parse_column(source, options->target, "target");
	if (options->filter != NULL)
		filter_sql = cknn_parse_filter(source, options->filter, "filter");
	model.id = choose_id(source, options->id);

	rows_sql = psprintf("FROM %s WHERE %s", cknn_relation_sql(model.source),
						cknn_model_condition_sql(&model, filter_sql));
	fit_transform(&model, options, source, rows_sql);
	cknn_model_check(&model);
	/* A primary key does not extend to the tables that inherit from its own. */
	if ((options->id != NULL || (source->rd_rel->relkind == RELKIND_RELATION &&
								 !cknn_has_unique_ctid(source))) &&
		RelationIsScannable(source))
		check_id_is_key(&model, rows_sql);
	model.stored = cknn_model_find_stored(&model, source);

	cknn_view_write(&model, view_sql, filter_sql);
	relation_close(source, NoLock);

	if (model.stored == NULL && !cknn_transform_is_identity(&model.transform))
		ereport(NOTICE,
				errmsg("model \"%s\" projects its source again in every statement",
					   model.name),
				errhint("cknn_materialize() stores the vectors once."));
	return RangeVarGetRelid(name, NoLock, false);
}
