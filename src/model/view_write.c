/*
 * view_write.c
 *		From a model to its view.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "model/model.h"
#include "server/catalog.h"
#include "server/execute.h"

char *
cknn_view_id_name(int field)
{
	return field == 0 ? "id" : psprintf("id_%d", field + 1);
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
	appendStringInfo(sql, "%s AS target, %s AS features, ",
					 quote_identifier(model->target->name),
					 quote_identifier(model->features->name));

	/* The cast drops the type modifier, which replacing the view could not change. */
	if (model->stored != NULL)
		appendStringInfo(sql, "%s::%s AS vector, ",
						 quote_identifier(model->stored->name),
						 cknn_qualify("cvector"));
	else
		appendStringInfo(sql, "%s AS vector, ", cknn_model_vector_sql(model));

	appendStringInfo(sql, "%s::%s AS projection, %s::pg_catalog.jsonb AS settings",
					 projection ? quote_literal_cstr(cknn_projection_print(projection))
								: "NULL",
					 cknn_qualify("cknn_projection"),
					 quote_literal_cstr(cknn_settings_print(model)));
}

/* IS NOT NULL would also drop a composite label that has one NULL field. */
char *
cknn_model_condition_sql(const CknnModel *model, const char *filter_sql)
{
	char *sql = psprintf("%s IS DISTINCT FROM NULL AND %s IS NOT NULL",
						 quote_identifier(model->target->name),
						 quote_identifier(model->features->name));

	return filter_sql == NULL ? sql : psprintf("%s AND (%s)", sql, filter_sql);
}

void
cknn_view_write(const CknnModel *model, const char *view_sql, const char *filter_sql)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE %sVIEW %s WITH (security_invoker = true) AS SELECT ",
					 OidIsValid(model->relid) ? "OR REPLACE " : "", view_sql);
	append_columns(&sql, model);

	/*
	 * A view over one table is writable, and DELETE on it would delete training rows.
	 * A second, empty FROM item prevents that, and the planner removes it.
	 */
	appendStringInfo(&sql, " FROM %s, (SELECT) AS cknn_read_only",
					 cknn_relation_sql(model->source));

	appendStringInfo(&sql, " WHERE %s", cknn_model_condition_sql(model, filter_sql));
	cknn_execute(sql.data);
}
