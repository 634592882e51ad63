/*
 * rows.c
 *		Statements that read a model's training rows.
 */
#include "postgres.h"

#include "features/row_vector.h"
#include "model/rows.h"
#include "server/catalog.h"

void
cknn_rows_begin(CknnStatement *statement, const CknnModel *model)
{
	const CknnColumn *optional[] = {model->scope, model->shard, model->stored};

	cknn_statement_init(statement, model->source);
	statement->filter = model->filter;
	if (!OidIsValid(model->relid))
		return;
	statement->view = model->relid;
	statement->view_columns = list_make1(cknn_column_named(model->relid, "target"));
	statement->columns = list_copy(model->id);
	for (int i = 0; i < (int) lengthof(optional); i++)
		if (optional[i] != NULL)
			statement->columns =
				lappend(statement->columns, unconstify(CknnColumn *, optional[i]));
}

char *
cknn_model_condition_sql(const CknnModel *model)
{
	StringInfoData sql;
	ListCell *cell;

	/* IS NOT NULL would also drop a composite label that has one NULL field. */
	initStringInfo(&sql);
	if (model->target != NULL)
		appendStringInfo(&sql, "%s IS DISTINCT FROM NULL",
						 cknn_column_sql(model->target));
	foreach(cell, model->features)
		appendStringInfo(&sql, "%s%s IS NOT NULL", sql.len > 0 ? " AND " : "",
						 cknn_column_sql(lfirst(cell)));
	return sql.data;
}

void
cknn_rows_select(CknnStatement *statement, const CknnModel *model,
				 const char *columns_sql)
{
	Assert(statement->relid == model->source && statement->sql.len == 0);
	appendStringInfo(&statement->sql, "SELECT %s WHERE %s", columns_sql,
					 cknn_model_condition_sql(model));
	if (model->filter != NULL)
		appendStringInfoString(&statement->sql, " AND " CKNN_FILTER_SQL);
}

char *
cknn_rows_fields_sql(const CknnModel *model)
{
	return psprintf("%s, %s", cknn_columns_sql(model->id),
					cknn_column_sql(model->target));
}

static const char *
transformed_sql(CknnStatement *statement, const CknnModel *model,
				CknnTransform transform)
{
	return cknn_row_vector_sql(statement, &transform,
							   cknn_features_sql(model->features),
							   cknn_columns_sql(model->id));
}

const char *
cknn_rows_vector_sql(CknnStatement *statement, const CknnModel *model)
{
	if (model->stored == NULL && !cknn_model_searches_features(model))
		return transformed_sql(statement, model, model->transform);
	if (model->stored == NULL)
		statement->row_ns += cknn_detoast_ns(model->transform.input_dims);
	return cknn_rows_indexed_sql(model);
}

const char *
cknn_rows_unprojected_sql(CknnStatement *statement, const CknnModel *model)
{
	return transformed_sql(statement, model,
						   cknn_transform_unprojected(model->transform));
}

const char *
cknn_rows_indexed_sql(const CknnModel *model)
{
	if (model->stored != NULL)
		return cknn_column_sql(model->stored);
	if (cknn_model_searches_features(model))
		return psprintf("%s::%s", cknn_columns_sql(model->features),
						cknn_qualify("cvector"));
	return cknn_expression_sql(&model->transform, model->features);
}
