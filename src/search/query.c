/*
 * query.c
 *		One query, on its way from a vector to its neighbors.
 */
#include "postgres.h"

#include "search/query.h"

CknnTransform
cknn_query_transform(const CknnModel *model)
{
	return model->candidates > 0 ? cknn_transform_unprojected(model->transform)
								 : model->transform;
}

void
cknn_query_set_vector(CknnQuery *query, const CknnModel *model,
					  const CknnVector *vector)
{
	query->vector = vector;
	if (model->candidates > 0)
	{
		query->unprojected = vector;
		query->vector = cknn_projection_apply(model->transform.projection, vector);
	}
}
