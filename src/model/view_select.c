/*
 * view_select.c
 *		SQL for reading a model's view.
 */
#include "postgres.h"

#include "features/row_vector.h"
#include "model/model.h"
#include "server/catalog.h"

char *
cknn_view_id_name(int field)
{
	return field == 0 ? "id" : psprintf("id_%d", field + 1);
}

char *
cknn_view_id_sql(const CknnModel *model)
{
	char *sql = cknn_view_id_name(0);

	for (int i = 1; i < list_length(model->id); i++)
		sql = psprintf("%s, %s", sql, cknn_view_id_name(i));
	return sql;
}

char *
cknn_view_vector_sql(CknnStatement *statement, const CknnModel *model)
{
	if (model->stored != NULL)
		return "vector";
	if (cknn_model_searches_features(model))
	{
		statement->row_ns += cknn_detoast_ns(model->transform.input_dims);
		return cknn_view_indexed_sql(model);
	}
	return cknn_row_vector_sql(statement, &model->transform, "features",
							   cknn_view_id_sql(model));
}

char *
cknn_view_indexed_sql(const CknnModel *model)
{
	if (model->stored == NULL && cknn_model_searches_features(model))
		return psprintf("features::%s", cknn_qualify("cvector"));
	return "vector";
}

char *
cknn_view_unprojected_sql(CknnStatement *statement, const CknnModel *model)
{
	CknnTransform transform = cknn_transform_unprojected(model->transform);

	return cknn_row_vector_sql(statement, &transform, "features",
							   cknn_view_id_sql(model));
}
