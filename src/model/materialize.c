/*
 * materialize.c
 *		Storing a model's search vectors in its source.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/model.h"
#include "model/rows.h"
#include "pg/catalog.h"
#include "pg/command.h"
#include "shard/shard.h"
#include "transform/row_vector.h"

/* A longer vector is moved out of the row whatever its storage. */
#define MAX_INLINE_DIMS ((int) (BLCKSZ * 7 / 8 / sizeof(float)))

char *
cknn_model_choose_column(const CknnModel *model)
{
	char *name = makeObjectName(model->name, NULL, "vector");

	for (int n = 2; cknn_column_named(model->source, name) != NULL; n++)
		name = makeObjectName(model->name, NULL, psprintf("vector%d", n));
	return name;
}

typedef struct Obstacle
{
	const char *detail; /* NULL if there is none */
	const char *hint;
	int code;
} Obstacle;

static Obstacle
find_obstacle(const CknnModel *model)
{
	Relation source = relation_open(model->source, NoLock);
	FormData_pg_class form = *source->rd_rel;
	const char *name = NameStr(form.relname);
	ListCell *cell;

	relation_close(source, NoLock);
	if (form.relkind != RELKIND_RELATION && form.relkind != RELKIND_PARTITIONED_TABLE)
		return (Obstacle){
			psprintf("Its source \"%s\" is not a table.", name),
			"Create the model on a table, or on a column that is already projected.",
			ERRCODE_WRONG_OBJECT_TYPE};
	if (form.relispartition)
		return (Obstacle){
			psprintf(
				"Its source \"%s\" is a partition, and cannot have a column of its own.",
				name),
			"Materialize a model on the partitioned table. This one will then find the column.",
			ERRCODE_WRONG_OBJECT_TYPE};
	if (OidIsValid(form.reloftype))
		return (Obstacle){
			psprintf("Its source \"%s\" takes its columns from a type.", name),
			"Dissociate it with ALTER TABLE ... NOT OF.", ERRCODE_WRONG_OBJECT_TYPE};
	if (form.relnatts == MaxHeapAttributeNumber)
		return (Obstacle){
			psprintf("Its source \"%s\" has as many columns as a table can.", name),
			"Keep the features in one column of type cvector.",
			ERRCODE_TOO_MANY_COLUMNS};
	foreach(cell, model->features)
		if (get_attgenerated(model->source, ((CknnColumn *) lfirst(cell))->attnum))
			return (Obstacle){
				psprintf(
					"Column \"%s\" is generated, and one generated column cannot read another.",
					((CknnColumn *) lfirst(cell))->name),
				"Create the model on the columns that it is generated from.",
				ERRCODE_FEATURE_NOT_SUPPORTED};
	return (Obstacle){NULL};
}

bool
cknn_model_can_add_column(const CknnModel *model)
{
	return find_obstacle(model).detail == NULL;
}

/*
 * Chooses the column's storage, or NULL for the type's default.  MAIN keeps a vector in
 * its row, where a scan reads it fastest, unless the row would be too big.  A short
 * vector gets PLAIN, which spares it the packed header that every read would have to
 * undo.
 */
static const char *
choose_storage(int ndims)
{
	if (ndims == 0 || ndims > MAX_INLINE_DIMS)
		return NULL;
	return offsetof(CknnVector, values) + sizeof(float) * ndims <=
				   VARATT_SHORT_MAX + VARHDRSZ
			   ? "PLAIN"
			   : "MAIN";
}

static void
bad_row_callback(void *model)
{
	errcontext(
		"materializing model \"%s\", which needs a vector for every row of its source, whatever its filter",
		((CknnModel *) model)->name);
}

static bool
ignore_row(TupleTableSlot *slot, void *arg)
{
	return true;
}

static void
execute(void *sql)
{
	cknn_execute(sql, true);
}

static char *
column_definition(const CknnModel *model, const char *name, Oid holder)
{
	int ndims = cknn_transform_output_dims(&model->transform);

	return psprintf(
		"%s %s%s GENERATED ALWAYS AS (%s) STORED", quote_identifier(name),
		cknn_qualify("cvector"), ndims > 0 ? psprintf("(%d)", ndims) : "",
		cknn_expression_held_sql(&model->transform, model->features, holder, false));
}

static void
shard_error_callback(void *definition)
{
	errcontext("checking that every shard has the column %s", (char *) definition);
}

/*
 * A shard's definition cannot be seen from here, so this compares its rows.  The
 * numbers are spelled out, since a shard does not have our holder.
 */
static void
check_shards(const CknnModel *model, const char *name)
{
	ErrorContextCallback callback = {error_context_stack, shard_error_callback};
	const char *stored = quote_identifier(name);
	const char *vector;

	if (!cknn_shards_of(model->source).are_declared)
		return;
	callback.arg = column_definition(model, name, InvalidOid);
	error_context_stack = &callback;
	vector = cknn_expression_sql(&model->transform, model->features);
	if (cknn_execute_scalar(psprintf(
			"SELECT 1 FROM %s WHERE %s AND (%s IS NULL AND %s IS NOT NULL OR %s %s %s) LIMIT 1",
			cknn_relation_sql(model->source), cknn_model_condition_sql(model, true),
			stored, vector, stored, cknn_operator_sql("<>"), vector)) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("column \"%s\" holds other vectors on a shard", name));
	error_context_stack = callback.previous;
}

void
cknn_model_adopt_column(CknnModel *model, CknnColumn *column)
{
	model->stored = column;
	if (column != NULL)
		check_shards(model, column->name);
}

static CknnColumn *
add_column(CknnModel *model, const char *name)
{
	const char *storage = choose_storage(cknn_transform_output_dims(&model->transform));
	Obstacle obstacle = find_obstacle(model);
	StringInfoData sql;
	ErrorData *error;
	Oid holder;

	if (obstacle.detail != NULL)
		ereport(ERROR, errcode(obstacle.code),
				errmsg("cannot materialize model \"%s\"", model->name),
				errdetail("%s", obstacle.detail), errhint("%s", obstacle.hint));
	holder = cknn_model_provide_holder(model, cknn_relation_sql(model->relid));

	initStringInfo(&sql);
	appendStringInfo(&sql, "ALTER TABLE %s ADD %s", cknn_relation_sql(model->source),
					 column_definition(model, name, holder));

	if (storage != NULL && !cknn_shards_of(model->source).are_managed)
		appendStringInfo(&sql, ", ALTER %s SET STORAGE %s", quote_identifier(name),
						 storage);

	error = cknn_attempt(execute, sql.data);
	if (error == NULL)
	{
		/* Adding a column to a foreign table only declares it. */
		check_shards(model, name);
		return cknn_column_named(model->source, name);
	}

	/* ALTER TABLE cannot say which row it failed on, so look for one that fails. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION)
	{
		ErrorContextCallback callback = {error_context_stack, bad_row_callback, model};
		CknnStatement statement;

		cknn_statement_init(&statement, model->source);
		statement.columns_sql =
			psprintf("pg_catalog.count(%s)",
					 cknn_row_vector_sql(&statement, &model->transform, model->features,
										 cknn_columns_sql(model->id)));
		error_context_stack = &callback;
		cknn_statement_run(&statement, ignore_row, NULL);
		error_context_stack = callback.previous;
	}
	ReThrowError(error);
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

typedef struct Job
{
	Oid relid;
	const char *column_name;
	CknnModel *model;
	CknnColumn *found;
} Job;

/* The source is locked exclusively only if a column must be added to it. */
static bool
take_locks(CknnLocker *locker, void *arg)
{
	Job *job = arg;
	Oid source;
	ListCell *cell;

	cknn_locker_take(locker, job->relid, AccessExclusiveLock);
	source = cknn_view_source(job->relid);
	cknn_locker_take(locker, source, AccessShareLock);
	job->model = cknn_view_read(job->relid);
	job->found = find_column(job->model, job->column_name);
	if (job->found != NULL || !cknn_model_can_add_column(job->model))
		return true;
	cknn_require_ownership(source);
	foreach(cell, find_all_inheritors(source, NoLock, NULL))
		cknn_locker_take(locker, lfirst_oid(cell), AccessExclusiveLock);
	return true;
}

char *
cknn_model_materialize(Oid relid, const char *column_name)
{
	Job job = {relid, column_name};
	CknnModel *model;

	cknn_require_update();
	cknn_require_ownership(relid);
	cknn_lock_politely(take_locks, &job);
	model = job.model;
	cknn_model_adopt_column(model, job.found);
	if (model->stored == NULL)
		model->stored = add_column(
			model, column_name ? column_name : cknn_model_choose_column(model));

	cknn_view_write(model, cknn_relation_sql(relid));
	return model->stored->name;
}
