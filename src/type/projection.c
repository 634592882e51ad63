/*
 * projection.c
 *		The cknn_projection type: its rules and binary form.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "type/projection.h"

/* Below this, entries could grow past what float4 holds. */
#define MIN_DENSITY 1e-9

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

bool
cknn_projection_equal(const CknnProjection *a, const CknnProjection *b)
{
	return VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
}

PG_FUNCTION_INFO_V1(cknn_projection_recv);
Datum
cknn_projection_recv(PG_FUNCTION_ARGS)
{
	StringInfo in = (StringInfo) PG_GETARG_POINTER(0);
	CknnRecipe recipe;
	CknnProjection *projection;

	check_format(pq_getmsgint(in, 4));
	recipe.method = (int32) pq_getmsgint(in, 4);
	recipe.input_dims = (int32) pq_getmsgint(in, 4);
	recipe.output_dims = (int32) pq_getmsgint(in, 4);
	recipe.seed = pq_getmsgint64(in);
	recipe.density = pq_getmsgfloat8(in);
	projection = cknn_projection_make(recipe);
	for (Size i = 0; i < carried_entries(&recipe); i++)
		projection->entries[i] = pq_getmsgfloat4(in);
	cknn_check_finite(projection->entries, carried_entries(&recipe));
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
