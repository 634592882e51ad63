/*
 * projection_text.c
 *		Projections spelled out as text.
 */
#include "postgres.h"

#include <ctype.h>

#include "utils/builtins.h"

#include "type/projection.h"

static void
reject(void)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		errmsg("invalid input syntax for type cknn_projection"),
		errhint(
			"Write gaussian(input_dims,output_dims,seed), or the name of a stored projection."));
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

CknnProjection *
cknn_projection_parse(const char *text)
{
	CknnRecipe recipe = {0};
	char *seed;

	recipe.method = cknn_method_parse(take_until(&text, '('));
	recipe.input_dims = pg_strtoint32(take_until(&text, ','));
	recipe.output_dims = pg_strtoint32(take_until(&text, ','));
	seed = take_until(&text, ')');
	if (strchr(seed, ',') != NULL || *take_until(&text, '\0') != '\0')
		reject();
	recipe.seed = pg_strtoint64(seed);
	return cknn_projection_make(recipe);
}

char *
cknn_projection_print(const CknnProjection *projection)
{
	const CknnRecipe *recipe = &projection->recipe;

	return psprintf("%s(%d,%d,%lld)", cknn_method_name(recipe->method),
					recipe->input_dims, recipe->output_dims, (long long) recipe->seed);
}
