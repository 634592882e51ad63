/*
 * column.c
 *		A model's search vector as a public expression, and the generated column that
 *		holds it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "model/rows.h"
#include "model/stored.h"
#include "pg/command.h"
#include "transform/holder.h"
#include "transform/row_vector.h"

/* A longer vector is moved out of the row whatever its storage. */
#define MAX_INLINE_DIMS ((int) (BLCKSZ * 7 / 8 / sizeof(float)))

/*
 * Numbers that add at most this much to an expression are spelled out in it, where they
 * are easier to read.  A stored expression is parsed for every INSERT, but this much
 * costs less than the INSERT itself.
 */
#define MAX_SPELLED_NBYTES 1000

char *
cknn_model_choose_column(const CknnModel *model)
{
	char *name = makeObjectName(model->name, NULL, CKNN_COLUMN_SUFFIX);

	for (int n = 2; cknn_column_named(model->source, name) != NULL; n++)
		name = makeObjectName(model->name, NULL, psprintf(CKNN_COLUMN_SUFFIX "%d", n));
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

/* pg_dump skips the system's schemas, and a temporary one does not last. */
static bool
can_hold(Oid schema)
{
	return (schema == PG_PUBLIC_NAMESPACE || schema >= FirstNormalObjectId) &&
		   !isAnyTempNamespace(schema);
}

/*
 * The source's schema is tried first, so that dropping the model's schema drops no
 * column.  A source that is a view takes neither a column nor an index.  Managed shards
 * cannot be sent a function in a transaction that has read them.
 */
const char *
cknn_model_public_sql(CknnModel *model, Oid view_schema)
{
	CknnPipeline pipeline = cknn_model_pipeline(model);
	CknnHeld held = {.features = cknn_features_outer(model->features)};
	Oid schemas[] = {get_rel_namespace(model->source), view_schema};
	bytea *bytes;

	if (get_rel_relkind(model->source) == RELKIND_VIEW ||
		cknn_shards_of(model->source).are_managed ||
		cknn_expression_nbytes(&pipeline) <=
			cknn_expression_nbytes(&(CknnPipeline){held.features}) + MAX_SPELLED_NBYTES)
		return cknn_expression_sql(&pipeline);

	bytes = cknn_pipeline_pack(&pipeline, NULL);
	held.digest = cknn_hash_bytes(bytes).digest;
	for (int i = 0; i < (int) lengthof(schemas) && !OidIsValid(held.holder); i++)
		if (can_hold(schemas[i]) && (i == 0 || schemas[i] != schemas[0]))
			held.holder = cknn_holder_provide(
				schemas[i],
				quote_qualified_identifier(get_namespace_name_or_temp(view_schema),
										   model->name),
				bytes);
	if (!OidIsValid(held.holder))
		return cknn_expression_sql(&pipeline);
	model->held = memcpy(palloc(sizeof(CknnHeld)), &held, sizeof(CknnHeld));
	return cknn_held_sql(&held, false);
}

static char *
column_definition(const CknnModel *model, const char *name, const char *vector)
{
	int ndims = cknn_transform_output_dims(&model->transform);

	return psprintf("%s %s%s GENERATED ALWAYS AS (%s) STORED", quote_identifier(name),
					cknn_qualify("cvector"), ndims > 0 ? psprintf("(%d)", ndims) : "",
					vector);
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
	CknnPipeline pipeline = cknn_model_pipeline(model);
	const char *vector;

	if (!cknn_shards_of(model->source).are_declared)
		return;
	vector = cknn_expression_sql(&pipeline);
	callback.arg = column_definition(model, name, vector);
	error_context_stack = &callback;
	if (cknn_execute_scalar(psprintf(
			"SELECT 1 FROM %s WHERE %s AND (%s IS NULL AND %s IS NOT NULL OR %s %s %s) LIMIT 1",
			cknn_relation_sql(model->source), cknn_model_condition_sql(model, true),
			stored, vector, stored, cknn_operator_sql("<>"), vector)) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("column \"%s\" holds other vectors on a shard", name));
	error_context_stack = callback.previous;
}

/* If another model owns the column, so does this one, and the last of them drops it. */
static CknnColumnUse
choose_use(const CknnModel *model, const CknnColumn *column)
{
	ListCell *cell;

	foreach(cell, cknn_model_has_private_pipeline(model)
					  ? NIL
					  : cknn_dependent_views(model->source))
	{
		const CknnModel *other = cknn_view_peek(lfirst_oid(cell));

		if (other != NULL && other->source == model->source && other->stored != NULL &&
			other->stored->attnum == column->attnum && cknn_model_owns_column(other))
			return CKNN_COLUMN_OWN;
	}
	return CKNN_COLUMN_SHARED;
}

void
cknn_model_adopt_column(CknnModel *model, CknnColumn *column)
{
	model->stored = column;
	model->column_use = column != NULL ? choose_use(model, column) : CKNN_COLUMN_NONE;
	if (column != NULL)
		check_shards(model, column->name);
}

void
cknn_model_add_column(CknnModel *model, const char *name)
{
	const char *storage = choose_storage(cknn_transform_output_dims(&model->transform));
	Obstacle obstacle = find_obstacle(model);
	StringInfoData sql;
	CknnPipeline pipeline = cknn_model_pipeline(model);
	ErrorData *error;

	if (obstacle.detail != NULL)
		ereport(ERROR, errcode(obstacle.code),
				errmsg("cannot materialize model \"%s\"", model->name),
				errdetail("%s", obstacle.detail), errhint("%s", obstacle.hint));

	initStringInfo(&sql);
	appendStringInfo(&sql, "ALTER TABLE %s ADD %s", cknn_relation_sql(model->source),
					 column_definition(model, name,
									   cknn_model_public_sql(
										   model, get_rel_namespace(model->relid))));

	if (storage != NULL && !cknn_shards_of(model->source).are_managed)
		appendStringInfo(&sql, ", ALTER %s SET STORAGE %s", quote_identifier(name),
						 storage);

	error = cknn_attempt(execute, sql.data);
	if (error == NULL)
	{
		/* Adding a column to a foreign table only declares it. */
		check_shards(model, name);
		model->stored = cknn_column_named(model->source, name);
		return;
	}

	/* ALTER TABLE cannot say which row it failed on, so look for one that fails. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION)
	{
		ErrorContextCallback callback = {error_context_stack, bad_row_callback, model};
		CknnStatement statement;

		cknn_statement_init(&statement, model->source);
		statement.columns_sql = psprintf(
			"pg_catalog.count(%s)", cknn_row_vector_sql(&statement, &pipeline, NULL,
														cknn_columns_sql(model->id)));
		error_context_stack = &callback;
		cknn_statement_run(&statement, ignore_row, NULL);
		error_context_stack = callback.previous;
	}
	ReThrowError(error);
}
