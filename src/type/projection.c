/*
 * projection.c
 *		The cknn_projection type: its rules, input and output.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "libpq/pqformat.h"

#include "server/names.h"
#include "type/projection.h"

const char *
cknn_method_name(CknnMethod method)
{
	return "gaussian";
}

CknnMethod
cknn_method_parse(const char *name)
{
	if (pg_strcasecmp(name, "gaussian") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown projection method \"%s\"", name),
				errhint("The valid choice is gaussian."));
	return CKNN_METHOD_GAUSSIAN;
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

static void
check_dims(int ndims, const char *side)
{
	if (ndims < 1 || ndims > CKNN_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a projection's %s dimensions must be between 1 and %d, not %d",
					   side, CKNN_MAX_DIMS, ndims));
}

CknnProjection *
cknn_projection_make(CknnRecipe recipe)
{
	CknnProjection *projection = palloc0(sizeof(CknnProjection));

	if (recipe.method != CKNN_METHOD_GAUSSIAN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown projection method %d", recipe.method));
	check_dims(recipe.input_dims, "input");
	check_dims(recipe.output_dims, "output");
	if ((int64) recipe.input_dims * recipe.output_dims > CKNN_MAX_MATRIX_ENTRIES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a projection from %d to %d dimensions is too large",
					   recipe.input_dims, recipe.output_dims),
				errdetail("Its matrix can have at most %d entries.",
						  CKNN_MAX_MATRIX_ENTRIES));

	SET_VARSIZE(projection, sizeof(CknnProjection));
	projection->format = CKNN_PROJECTION_FORMAT;
	projection->recipe.seed = recipe.seed;
	projection->recipe.method = recipe.method;
	projection->recipe.input_dims = recipe.input_dims;
	projection->recipe.output_dims = recipe.output_dims;
	return projection;
}

bool
cknn_projection_equal(const CknnProjection *a, const CknnProjection *b)
{
	return VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
}

/* Takes a projection spelled out, or the name of a table that stores one. */
PG_FUNCTION_INFO_V1(cknn_projection_in);
Datum
cknn_projection_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	RangeVar *name;

	/* A name can hold a parenthesis only inside double quotes. */
	if (text[strcspn(text, "(\"")] == '(')
		PG_RETURN_POINTER(cknn_projection_parse(text));
	name = cknn_parse_relation_name(text, "projection");
	PG_RETURN_POINTER(
		cknn_projection_load(RangeVarGetRelid(name, AccessShareLock, false)));
}

PG_FUNCTION_INFO_V1(cknn_projection_out);
Datum
cknn_projection_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(cknn_projection_print(CKNN_GETARG_PROJECTION(0)));
}

PG_FUNCTION_INFO_V1(cknn_projection_recv);
Datum
cknn_projection_recv(PG_FUNCTION_ARGS)
{
	StringInfo in = (StringInfo) PG_GETARG_POINTER(0);
	CknnRecipe recipe;

	check_format(pq_getmsgint(in, 4));
	recipe.method = (int32) pq_getmsgint(in, 4);
	recipe.input_dims = (int32) pq_getmsgint(in, 4);
	recipe.output_dims = (int32) pq_getmsgint(in, 4);
	recipe.seed = pq_getmsgint64(in);
	PG_RETURN_POINTER(cknn_projection_make(recipe));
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
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}
