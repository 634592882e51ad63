/*
 * projection_apply.c
 *		Projecting vectors, with the backend's cache of generated matrices.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/memutils.h"

#include "core/host.h"
#include "server/guc.h"
#include "type/projection.h"
#include "type/reader.h"

/*
 * What the cache keeps between transactions.  Within one, it also keeps the two
 * matrices used last, whatever their size: a statement may need both for every row.
 */
#define CACHE_NBYTES ((Size) 64 * 1024 * 1024)
#define CACHE_MATRICES 32
#define MATRICES_IN_USE 2

typedef struct CachedMatrix
{
	dlist_node node;
	MemoryContext context;
	CknnProjection *projection;
	float *entries;
} CachedMatrix;

/* Most recently used first */
static dlist_head cache = DLIST_STATIC_INIT(cache);

static void
trim_cache(int nspared)
{
	dlist_mutable_iter iter;
	Size nbytes = 0;
	int count = 0;

	dlist_foreach_modify(iter, &cache)
	{
		CachedMatrix *matrix = dlist_container(CachedMatrix, node, iter.cur);

		nbytes += MemoryContextMemAllocated(matrix->context, false);
		if (++count > nspared && (nbytes > CACHE_NBYTES || count > CACHE_MATRICES))
		{
			dlist_delete(&matrix->node);
			MemoryContextDelete(matrix->context);
		}
	}
}

static void
trim_cache_after_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		trim_cache(0);
}

/* The context is the caller's until the matrix is whole, so that a cancel frees it. */
static CachedMatrix *
generate_matrix(const CknnProjection *projection)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn matrix",
												  ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const CknnRecipe *recipe = &projection->recipe;
	CachedMatrix *matrix = palloc(sizeof(CachedMatrix));

	matrix->context = context;
	matrix->projection = cknn_projection_make(*recipe);
	matrix->entries =
		CKNN_ALLOC(float, (Size) recipe->input_dims * recipe->output_dims);
	cknn_matrix_generate(recipe, matrix->entries);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, TopMemoryContext);
	return matrix;
}

/* Laid out as cknn_matrix_generate() does.  Valid only until the next call. */
static const float *
get_matrix(const CknnProjection *projection)
{
	dlist_iter iter;
	CachedMatrix *matrix;

	if (!cknn_projection_has_recipe(projection))
		return projection->entries;
	dlist_foreach(iter, &cache)
	{
		matrix = dlist_container(CachedMatrix, node, iter.cur);
		if (cknn_projection_equal(matrix->projection, projection))
		{
			dlist_move_head(&cache, &matrix->node);
			return matrix->entries;
		}
	}
	matrix = generate_matrix(projection);
	dlist_push_head(&cache, &matrix->node);
	trim_cache(MATRICES_IN_USE);
	return matrix->entries;
}

CknnVector *
cknn_projection_component(const CknnProjection *projection, int component)
{
	const CknnRecipe *recipe = &projection->recipe;
	const float *matrix = get_matrix(projection);
	CknnVector *weights = cknn_vector_alloc(recipe->input_dims);

	for (int i = 0; i < recipe->input_dims; i++)
		weights->values[i] = matrix[(Size) i * recipe->output_dims + component];
	return weights;
}

CknnVector *
cknn_projection_apply(const CknnProjection *projection, const CknnVector *vector)
{
	const CknnRecipe *recipe = &projection->recipe;
	CknnVector *result = cknn_vector_alloc(recipe->output_dims);

	if (cknn_vector_ndims(vector) != recipe->input_dims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("vector has %d dimensions, but the projection expects %d",
					   cknn_vector_ndims(vector), recipe->input_dims));
	cknn_kernel.routines->project(vector->values, get_matrix(projection),
								  recipe->input_dims, recipe->output_dims,
								  result->values);
	for (int i = 0; i < recipe->output_dims; i++)
		if (isinf(result->values[i]))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("projected vector is out of range for type real"),
					errhint("Scale the features down."));
	return result;
}

PG_FUNCTION_INFO_V1(cknn_project);
Datum
cknn_project(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(cknn_projection_apply(CKNN_GETARG_PROJECTION(1),
											cknn_read_argument(fcinfo, 0)));
}

void
cknn_projection_cache_init(void)
{
	RegisterXactCallback(trim_cache_after_transaction, NULL);
}
