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

typedef struct Ordering
{
	CknnPredictor *predictor;
	const CknnQuery *queries;
} Ordering;

static int
compare_queries(const void *left, const void *right, void *arg)
{
	const Ordering *ordering = arg;
	CknnPredictor *predictor = ordering->predictor;
	const CknnQuery *a = &ordering->queries[*(const int *) left];
	const CknnQuery *b = &ordering->queries[*(const int *) right];
	int order = 0;

	if (a->vector == NULL || b->vector == NULL)
		return (a->vector == NULL) - (b->vector == NULL);
	if (predictor->model->scope != NULL)
		order = cknn_field_compare(&predictor->scope, a->scope, b->scope);
	for (int i = 0; order == 0 && i < predictor->conditions.nmatched; i++)
		order = cknn_field_compare(&predictor->conditions.items[i].field,
								   a->operands.items[i].values[0],
								   b->operands.items[i].values[0]);
	return order;
}

int *
cknn_query_order(CknnPredictor *predictor, const CknnQuery *queries, int count)
{
	int *order = palloc(sizeof(int) * count);

	for (int i = 0; i < count; i++)
		order[i] = i;
	qsort_interruptible(order, count, sizeof(int), compare_queries,
						&(Ordering){predictor, queries});
	return order;
}
