/*
 * view_write.c
 *		From a model to its view.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "model/model.h"
#include "server/catalog.h"
#include "server/guc.h"
#include "statement/command.h"

char *
cknn_view_id_name(int field)
{
	return field == 0 ? "id" : psprintf("id_%d", field + 1);
}

/* A typed constant follows the renaming of an enum's labels, as text would not. */
static char *
classes_sql(const CknnModel *model)
{
	int nest_level;
	char *labels;

	if (model->classes == NULL)
		return "NULL";
	nest_level = cknn_guc_print_exactly();
	labels = OidOutputFunctionCall(F_ARRAY_OUT, PointerGetDatum(model->classes));
	AtEOXact_GUC(true, nest_level);
	return psprintf("%s::%s[]", quote_literal_cstr(labels),
					cknn_type_sql(ARR_ELEMTYPE(model->classes)));
}

static void
append_columns(StringInfo sql, const CknnModel *model)
{
	const CknnProjection *projection = model->transform.projection;
	ListCell *cell;

	foreach(cell, model->id)
		appendStringInfo(sql, "%s AS %s, ",
						 quote_identifier(((CknnColumn *) lfirst(cell))->name),
						 cknn_view_id_name(foreach_current_index(cell)));
	if (model->scope != NULL)
		appendStringInfo(sql, "%s AS scope, ", quote_identifier(model->scope->name));
	if (model->shard != NULL)
		appendStringInfo(sql, "%s AS shard, ", quote_identifier(model->shard->name));
	appendStringInfo(sql, "%s AS target, %s AS features, ",
					 quote_identifier(model->target->name),
					 cknn_features_sql(model->features));

	/* The cast drops the type modifier, which replacing the view could not change. */
	if (model->stored != NULL)
		appendStringInfo(sql, "%s::%s AS vector, ",
						 quote_identifier(model->stored->name),
						 cknn_qualify("cvector"));
	else
		appendStringInfo(sql, "%s AS vector, ",
						 cknn_expression_sql(&model->transform, model->features));

	appendStringInfo(sql, "%s::%s AS projection, ",
					 projection ? quote_literal_cstr(cknn_projection_print(projection))
								: "NULL",
					 cknn_qualify("cknn_projection"));
	appendStringInfo(
		sql, "%s::pg_catalog.text AS classes, %s::pg_catalog.jsonb AS settings",
		classes_sql(model), quote_literal_cstr(cknn_settings_print(model)));
}

List *
cknn_view_tested_columns(const CknnModel *model)
{
	return lcons(model->target, list_copy(model->features));
}

/* IS NOT NULL would also drop a composite label that has one NULL field. */
static void
append_conditions(StringInfo sql, const CknnModel *model)
{
	ListCell *cell;

	foreach(cell, cknn_view_tested_columns(model))
		appendStringInfo(sql, " %s %s IS DISTINCT FROM NULL",
						 foreach_current_index(cell) == 0 ? "WHERE" : "AND",
						 cknn_column_sql(lfirst(cell)));
	if (model->filter != NULL)
		appendStringInfo(sql, " AND (%s)",
						 cknn_filter_sql(model->source, model->filter));
}

/* Replacing a view resets the options that the command leaves out. */
static const char *
options_sql(Oid relid)
{
	Relation view;
	bool is_barrier;

	if (!OidIsValid(relid))
		return "security_invoker = true";
	view = relation_open(relid, NoLock);
	is_barrier = RelationIsSecurityView(view);
	relation_close(view, NoLock);
	return is_barrier ? "security_invoker = true, security_barrier = true"
					  : "security_invoker = true";
}

void
cknn_view_write(const CknnModel *model, const char *view_sql)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE %sVIEW %s WITH (%s) AS SELECT ",
					 OidIsValid(model->relid) ? "OR REPLACE " : "", view_sql,
					 options_sql(model->relid));
	append_columns(&sql, model);

	/*
	 * A view over one table is writable, and DELETE on it would delete training rows.
	 * A second, empty FROM item prevents that, and the planner removes it.
	 */
	appendStringInfo(&sql, " FROM %s, (SELECT) AS cknn_read_only",
					 cknn_relation_sql(model->source));

	append_conditions(&sql, model);
	cknn_execute(sql.data);
}
