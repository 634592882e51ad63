/*
 * projection_text.c
 *		Projections spelled out as text.
 */
#include "postgres.h"

#include <ctype.h>

#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "type/projection.h"

static void
reject(void)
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
		reject();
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
		reject();
	return last;
}

/* Each component is a vector in square brackets. */
static CknnProjection *
parse_matrix(CknnRecipe recipe, const char *text)
{
	CknnProjection *projection = cknn_projection_make(recipe);

	for (int component = 0; component < recipe.output_dims; component++)
	{
		CknnVector *weights;

		CHECK_FOR_INTERRUPTS();
		if ((component > 0 && *take_until(&text, ',') != '\0') ||
			*take_until(&text, '[') != '\0')
			reject();
		weights = cknn_vector_narrow(cknn_vector_parse(take_until(&text, ']'), true));
		cknn_check_same_ndims(cknn_vector_ndims(weights), recipe.input_dims);
		cknn_projection_set_component(projection, component, weights->values);
	}
	if (*take_last(&text) != '\0')
		reject();
	return projection;
}

CknnProjection *
cknn_projection_parse(const char *text)
{
	const char *method = take_until(&text, '(');
	CknnRecipe recipe = {.method = CKNN_METHOD_MATRIX};

	if (pg_strcasecmp(method, cknn_method_name(CKNN_METHOD_MATRIX)) != 0 &&
		!cknn_method_parse(method, &recipe.method))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("unknown projection method \"%s\"", method),
				errhint("The valid choices are gaussian, sparse and matrix."));
	recipe.input_dims = pg_strtoint32(take_until(&text, ','));
	recipe.output_dims = pg_strtoint32(take_until(&text, ','));
	if (recipe.method == CKNN_METHOD_MATRIX)
		return parse_matrix(recipe, text);
	if (recipe.method == CKNN_METHOD_GAUSSIAN)
		recipe.seed = pg_strtoint64(take_last(&text));
	else
	{
		recipe.seed = pg_strtoint64(take_until(&text, ','));
		recipe.density = DatumGetFloat8(
			DirectFunctionCall1(float8in, CStringGetDatum(take_last(&text))));
	}
	return cknn_projection_make(recipe);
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
