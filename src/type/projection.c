/*
 * projection.c
 *		The cknn_projection type: its rules, its binary and text forms, and projecting
 *		vectors, with the backend's cache of generated matrices.
 */
#include "postgres.h"

#include <ctype.h>
#include <math.h>

#include "access/xact.h"
#include "common/pg_prng.h"
#include "common/shortest_dec.h"
#include "lib/ilist.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "kernel/host.h"
#include "pg/guc.h"
#include "type/projection.h"
#include "type/reader.h"

/* Below this, entries could grow past what float4 holds. */
#define MIN_DENSITY 1e-9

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

const char *
cknn_method_name(CknnMethod method)
{
	if (method == CKNN_METHOD_MATRIX)
		return "matrix";
	return method == CKNN_METHOD_SPARSE ? "sparse" : "gaussian";
}

bool
cknn_method_parse(const char *name, int32 *method)
{
	for (*method = CKNN_METHOD_GAUSSIAN; *method <= CKNN_METHOD_SPARSE; ++*method)
		if (pg_strcasecmp(name, cknn_method_name(*method)) == 0)
			return true;
	return false;
}

static void
check_format(uint32 format)
{
	if (format != CKNN_PROJECTION_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cknn_projection has unknown format %u", format),
				errhint("A later version of cknn may have written it."));
}

CknnProjection *
cknn_projection_from_datum(Datum datum)
{
	CknnProjection *projection = (CknnProjection *) PG_DETOAST_DATUM(datum);

	check_format(projection->format);
	return projection;
}

void
cknn_projection_check_dims(int ndims, const char *side)
{
	if (ndims < 1 || ndims > CKNN_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a projection's %s dimensions must be between 1 and %d, not %d",
					   side, CKNN_MAX_DIMS, ndims));
}

void
cknn_recipe_check(const CknnRecipe *recipe)
{
	int most_entries = recipe->method == CKNN_METHOD_MATRIX ? CKNN_MAX_CARRIED_ENTRIES
															: CKNN_MAX_MATRIX_ENTRIES;

	if (recipe->method < CKNN_METHOD_GAUSSIAN || recipe->method > CKNN_METHOD_MATRIX)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown projection method %d", recipe->method));
	cknn_projection_check_dims(recipe->input_dims, "input");
	cknn_projection_check_dims(recipe->output_dims, "output");
	if ((int64) recipe->input_dims * recipe->output_dims > most_entries)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a projection from %d to %d dimensions is too large",
					   recipe->input_dims, recipe->output_dims),
				errdetail("Its matrix can have at most %d entries.", most_entries));
	if (recipe->method == CKNN_METHOD_SPARSE &&
		!(recipe->density >= MIN_DENSITY && recipe->density <= 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("density must be between %g and 1, not %g", MIN_DENSITY,
					   recipe->density));
}

static Size
carried_entries(const CknnRecipe *recipe)
{
	return recipe->method == CKNN_METHOD_MATRIX
			   ? (Size) recipe->input_dims * recipe->output_dims
			   : 0;
}

CknnProjection *
cknn_projection_make(CknnRecipe recipe)
{
	CknnProjection *projection;
	Size nbytes;

	cknn_recipe_check(&recipe);
	nbytes = sizeof(CknnProjection) + sizeof(float) * carried_entries(&recipe);
	projection = palloc0(nbytes);
	SET_VARSIZE(projection, nbytes);
	projection->format = CKNN_PROJECTION_FORMAT;
	projection->recipe.method = recipe.method;
	projection->recipe.input_dims = recipe.input_dims;
	projection->recipe.output_dims = recipe.output_dims;
	if (cknn_projection_has_recipe(projection))
		projection->recipe.seed = recipe.seed;
	if (recipe.method == CKNN_METHOD_SPARSE)
		projection->recipe.density = recipe.density;
	return projection;
}

void
cknn_projection_set_component(CknnProjection *projection, int component,
							  const float *weights)
{
	const CknnRecipe *recipe = &projection->recipe;

	for (int i = 0; i < recipe->input_dims; i++)
		projection->entries[(Size) i * recipe->output_dims + component] = weights[i];
}

PG_FUNCTION_INFO_V1(cknn_projection_recv);
Datum
cknn_projection_recv(PG_FUNCTION_ARGS)
{
	StringInfo in = (StringInfo) PG_GETARG_POINTER(0);
	CknnRecipe recipe;
	CknnProjection *projection;
	const char *bytes;
	Size count;

	check_format(pq_getmsgint(in, 4));
	recipe.method = (int32) pq_getmsgint(in, 4);
	recipe.input_dims = (int32) pq_getmsgint(in, 4);
	recipe.output_dims = (int32) pq_getmsgint(in, 4);
	recipe.seed = pq_getmsgint64(in);
	recipe.density = pq_getmsgfloat8(in);
	projection = cknn_projection_make(recipe);

	/* A model's first prediction waits for up to millions of these. */
	count = carried_entries(&recipe);
	bytes = pq_getmsgbytes(in, (int) (sizeof(float) * count));
	for (Size i = 0; i < count; i++)
	{
		uint32 bits;

		memcpy(&bits, bytes + sizeof(bits) * i, sizeof(bits));
		bits = pg_ntoh32(bits);
		memcpy(&projection->entries[i], &bits, sizeof(bits));
	}
	cknn_check_finite(projection->entries, count);
	PG_RETURN_POINTER(projection);
}

PG_FUNCTION_INFO_V1(cknn_projection_send);
Datum
cknn_projection_send(PG_FUNCTION_ARGS)
{
	const CknnProjection *projection = CKNN_GETARG_PROJECTION(0);
	StringInfoData out;

	pq_begintypsend(&out);
	pq_sendint32(&out, projection->format);
	pq_sendint32(&out, projection->recipe.method);
	pq_sendint32(&out, projection->recipe.input_dims);
	pq_sendint32(&out, projection->recipe.output_dims);
	pq_sendint64(&out, projection->recipe.seed);
	pq_sendfloat8(&out, projection->recipe.density);
	for (Size i = 0; i < carried_entries(&projection->recipe); i++)
		pq_sendfloat4(&out, projection->entries[i]);
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}

static void
evict(dlist_node *node)
{
	CachedMatrix *matrix = dlist_container(CachedMatrix, node, node);

	cache_count--;
	cache_nbytes -= MemoryContextMemAllocated(matrix->context, false);
	dlist_delete(node);
	MemoryContextDelete(matrix->context);
}

static void
trim_cache_after_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		while (cache_nbytes > IDLE_NBYTES)
			evict(dlist_tail_node(&cache));
}

/* Laid out as cknn_matrix_generate() does.  Valid only until the next call. */
static const float *
get_matrix(const CknnProjection *projection)
{
	const CknnRecipe *recipe = &projection->recipe;
	MemoryContext context;
	MemoryContext caller;
	CachedMatrix *matrix;
	dlist_iter iter;
	Size max_nbytes;

	if (!cknn_projection_has_recipe(projection))
		return projection->entries;
	dlist_foreach(iter, &cache)
	{
		matrix = dlist_container(CachedMatrix, node, iter.cur);
		if (memcmp(matrix->projection, projection, VARSIZE(matrix->projection)) == 0)
		{
			dlist_move_head(&cache, &matrix->node);
			return matrix->entries;
		}
	}

	/*
	 * The new context is a child of the caller's until the matrix is complete, so that
	 * a cancel frees it.
	 */
	context = AllocSetContextCreate(CurrentMemoryContext, "cknn matrix",
									ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	matrix = palloc(sizeof(CachedMatrix));
	matrix->context = context;
	matrix->projection = cknn_projection_make(*recipe);
	matrix->entries =
		CKNN_ALLOC(float, (Size) recipe->input_dims * recipe->output_dims);
	cknn_matrix_generate(recipe, matrix->entries);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, TopMemoryContext);
	dlist_push_head(&cache, &matrix->node);
	cache_count++;
	cache_nbytes += MemoryContextMemAllocated(context, false);

	/*
	 * Victims are chosen at random.  If a statement cycles through one more matrix than
	 * fits, evicting the least recently used would always evict the one that it needs
	 * next.
	 */
	max_nbytes = Max(IDLE_NBYTES, cknn_work_mem_nbytes());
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
				errmsg_plural("vector has %d dimension, but the projection expects %d",
							  "vector has %d dimensions, but the projection expects %d",
							  cknn_vector_ndims(vector), cknn_vector_ndims(vector),
							  ndims));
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

static void
reject_text(void)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		errmsg("invalid input syntax for type cknn_projection"),
		errhint(
			"Write gaussian(input_dims,output_dims,seed), sparse(input_dims,output_dims,seed,density), or the name of a stored projection."));
}

/* Returns the text up to a terminator, trimmed, and moves the cursor past both. */
static char *
take_until(const char **cursor, char terminator)
{
	const char *start = *cursor;
	const char *end = strchr(start, terminator);

	if (end == NULL)
		reject_text();
	*cursor = end + 1;
	while (start < end && isspace((unsigned char) *start))
		start++;
	while (end > start && isspace((unsigned char) end[-1]))
		end--;
	return pnstrdup(start, end - start);
}

static char *
take_last(const char **cursor)
{
	char *last = take_until(cursor, ')');

	if (strchr(last, ',') != NULL || *take_until(cursor, '\0') != '\0')
		reject_text();
	return last;
}

CknnProjection *
cknn_projection_parse(const char *text)
{
	const char *method = take_until(&text, '(');
	CknnRecipe recipe = {.method = CKNN_METHOD_MATRIX};
	CknnProjection *projection;

	if (pg_strcasecmp(method, cknn_method_name(CKNN_METHOD_MATRIX)) != 0 &&
		!cknn_method_parse(method, &recipe.method))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("unknown projection method \"%s\"", method),
				errhint("The valid choices are gaussian, sparse and matrix."));
	recipe.input_dims = pg_strtoint32(take_until(&text, ','));
	recipe.output_dims = pg_strtoint32(take_until(&text, ','));
	if (recipe.method == CKNN_METHOD_GAUSSIAN)
		recipe.seed = pg_strtoint64(take_last(&text));
	else if (recipe.method == CKNN_METHOD_SPARSE)
	{
		recipe.seed = pg_strtoint64(take_until(&text, ','));
		recipe.density = DatumGetFloat8(
			DirectFunctionCall1(float8in, CStringGetDatum(take_last(&text))));
	}
	projection = cknn_projection_make(recipe);
	if (cknn_projection_has_recipe(projection))
		return projection;

	/* Each component is a vector in square brackets. */
	for (int component = 0; component < recipe.output_dims; component++)
	{
		CknnVector *weights;

		CHECK_FOR_INTERRUPTS();
		if ((component > 0 && *take_until(&text, ',') != '\0') ||
			*take_until(&text, '[') != '\0')
			reject_text();
		weights = cknn_vector_narrow(cknn_vector_parse(take_until(&text, ']'), true));
		cknn_check_same_ndims(cknn_vector_ndims(weights), recipe.input_dims);
		cknn_projection_set_component(projection, component, weights->values);
	}
	if (*take_last(&text) != '\0')
		reject_text();
	return projection;
}

char *
cknn_projection_print(const CknnProjection *projection)
{
	const CknnRecipe *recipe = &projection->recipe;
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "%s(%d,%d", cknn_method_name(recipe->method),
					 recipe->input_dims, recipe->output_dims);
	if (cknn_projection_has_recipe(projection))
		appendStringInfo(&out, ",%lld", (long long) recipe->seed);
	else
		for (int component = 0; component < recipe->output_dims; component++)
		{
			CHECK_FOR_INTERRUPTS();
			appendStringInfoChar(&out, ',');
			cknn_vector_print(&out,
							  cknn_projection_component(projection, component)->values,
							  recipe->input_dims);
		}
	if (recipe->method == CKNN_METHOD_SPARSE)
		appendStringInfo(&out, ",%s", double_to_shortest_decimal(recipe->density));
	appendStringInfoChar(&out, ')');
	return out.data;
}

PG_FUNCTION_INFO_V1(cknn_projection_out);
Datum
cknn_projection_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(cknn_projection_print(CKNN_GETARG_PROJECTION(0)));
}
