/*
 * projection_apply.c
 *		Projecting vectors, with the backend's cache of generated matrices.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "common/pg_prng.h"
#include "lib/ilist.h"
#include "utils/memutils.h"

#include "kernel/host.h"
#include "pg/guc.h"
#include "type/projection.h"
#include "type/reader.h"

/*
 * Between transactions the cache keeps IDLE_NBYTES of matrices.  Within one it may grow
 * to cknn.work_mem, and it keeps the two used last whatever their size, as a statement
 * may need both for every row.  The count is limited so that searching a list is quick.
 */
#define IDLE_NBYTES ((Size) 64 * 1024 * 1024)
#define MATRICES_IN_USE 2
#define MAX_MATRICES 1024

typedef struct CachedMatrix
{
	dlist_node node;
	MemoryContext context;
	CknnProjection *projection;
	float *entries;
} CachedMatrix;

/* Most recently used first */
static dlist_head cache = DLIST_STATIC_INIT(cache);
static int cache_count = 0;
static Size cache_nbytes = 0;

static pg_prng_state victim_chooser;

static void
evict(dlist_node *node)
{
	CachedMatrix *matrix = dlist_container(CachedMatrix, node, node);

	cache_count--;
	cache_nbytes -= MemoryContextMemAllocated(matrix->context, false);
	dlist_delete(node);
	MemoryContextDelete(matrix->context);
}

/*
 * Victims are chosen at random.  If a statement cycles through one more matrix than
 * fits, evicting the least recently used would always evict the one that it needs next.
 */
static void
trim_cache(void)
{
	Size max_nbytes = Max(IDLE_NBYTES, cknn_work_mem_nbytes());

	while (cache_count > MATRICES_IN_USE &&
		   (cache_nbytes > max_nbytes || cache_count > MAX_MATRICES))
	{
		uint64 position =
			pg_prng_uint64_range(&victim_chooser, MATRICES_IN_USE, cache_count - 1);
		dlist_node *node = dlist_head_node(&cache);

		for (; position > 0; position--)
			node = dlist_next_node(&cache, node);
		evict(node);
	}
}

static void
trim_cache_after_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		while (cache_nbytes > IDLE_NBYTES)
			evict(dlist_tail_node(&cache));
}

/*
 * The new context is a child of the caller's until the matrix is complete, so that a
 * cancel frees it.
 */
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
	cache_count++;
	cache_nbytes += MemoryContextMemAllocated(matrix->context, false);
	trim_cache();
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
cknn_projection_apply_part(const CknnProjection *projection, const float *features,
						   int first, int count)
{
	int ndims = projection->recipe.output_dims;
	CknnVector *result = cknn_vector_alloc(ndims);

	Assert(first >= 0 && first + count <= projection->recipe.input_dims);
	cknn_kernel.routines->project(features + first,
								  get_matrix(projection) + (Size) first * ndims, count,
								  ndims, result->values);
	for (int i = 0; i < ndims; i++)
		if (isinf(result->values[i]))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("projected vector is out of range for type real"),
					errhint("Scale the features down."));
	return result;
}

CknnVector *
cknn_projection_apply(const CknnProjection *projection, const CknnVector *vector)
{
	int ndims = projection->recipe.input_dims;

	if (cknn_vector_ndims(vector) != ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("vector has %d dimensions, but the projection expects %d",
					   cknn_vector_ndims(vector), ndims));
	return cknn_projection_apply_part(projection, vector->values, 0, ndims);
}

PG_FUNCTION_INFO_V1(cknn_project);
Datum
cknn_project(PG_FUNCTION_ARGS)
{
	if (cknn_argument_is_blank(fcinfo, 0))
		PG_RETURN_NULL();
	PG_RETURN_POINTER(cknn_projection_apply(CKNN_GETARG_PROJECTION(1),
											cknn_read_argument(fcinfo, 0)));
}

void
cknn_projection_cache_init(void)
{
	pg_prng_seed(&victim_chooser, 0);
	RegisterXactCallback(trim_cache_after_transaction, NULL);
}
