/*
 * row_vector.c
 *		SQL that gives each row of a scan its search vector.
 *
 * A model's view could compute it, but an error there could not name the row, and the
 * view's constants would be sent to workers as text.  cknn_row_vector() takes the id
 * beside the features, and the transform as parameters.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "features/row_vector.h"
#include "field/field.h"
#include "server/catalog.h"

/* Rough costs, in nanoseconds, for choosing whether to start workers */
#define DETOAST_NS 3000
#define READ_NS_PER_DIM 1.0
#define PROJECT_NS_PER_ENTRY 0.05

enum
{
	ARG_FEATURES,
	ARG_INPUT_DIMS,
	ARG_SHIFT,
	ARG_FACTOR,
	ARG_CENTERS_ROWS,
	ARG_PROJECTION,
	ARG_ID,
};

double
cknn_detoast_ns(int ndims)
{
	return sizeof(float) * ndims > TOAST_TUPLE_THRESHOLD
			   ? DETOAST_NS + ndims * READ_NS_PER_DIM
			   : 0;
}

char *
cknn_row_vector_sql(CknnStatement *statement, const CknnTransform *transform,
					const char *features_sql, const char *id_sql)
{
	const CknnProjection *projection = transform->projection;
	const char *shift =
		cknn_statement_bind_pointer(statement, FLOAT8ARRAYOID, transform->shift);
	const char *factor =
		cknn_statement_bind_pointer(statement, FLOAT8ARRAYOID, transform->factor);

	statement->row_ns += cknn_detoast_ns(transform->input_dims) +
						 transform->input_dims * READ_NS_PER_DIM;
	if (projection != NULL)
		statement->row_ns += PROJECT_NS_PER_ENTRY * transform->input_dims *
							 projection->recipe.output_dims;
	return psprintf(
		"%s(%s, %d, %s, %s, %s, %s, %s)", cknn_qualify("cknn_row_vector"), features_sql,
		transform->input_dims, shift, factor,
		transform->centers_rows ? "true" : "false",
		cknn_statement_bind_pointer(statement, cknn_projection_type(), projection),
		id_sql);
}

static char *
id_text(FunctionCallInfo fcinfo)
{
	List *arguments = castNode(FuncExpr, fcinfo->flinfo->fn_expr)->args;
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	CknnKey key;

	cknn_key_init(&key, cknn_expression_columns(list_copy_tail(arguments, ARG_ID)));
	for (int i = 0; i < key.nfields; i++)
	{
		values[i] = PG_GETARG_DATUM(ARG_ID + i);
		nulls[i] = PG_ARGISNULL(ARG_ID + i);
	}
	return cknn_key_describe(&key, values, nulls);
}

/* Printing the id may need the catalogs, so do it only for errors in the data. */
static void
row_error_callback(void *fcinfo)
{
	if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_DATA_EXCEPTION)
	{
		ErrorContextCallback *stack = error_context_stack;
		char *id;

		error_context_stack = NULL;
		id = id_text(fcinfo);
		error_context_stack = stack;
		errcontext("row with id %s", id);
	}
}

PG_FUNCTION_INFO_V1(cknn_row_vector);
Datum
cknn_row_vector(PG_FUNCTION_ARGS)
{
	ErrorContextCallback callback = {error_context_stack, row_error_callback, fcinfo};
	CknnTransform transform = {0};
	CknnVector *vector;
	int ndims;

	if (fcinfo->flinfo->fn_expr == NULL || !IsA(fcinfo->flinfo->fn_expr, FuncExpr))
		elog(ERROR, "cknn_row_vector must be called as a plain function");
	if (PG_ARGISNULL(ARG_FEATURES) || PG_ARGISNULL(ARG_INPUT_DIMS))
		PG_RETURN_NULL();
	transform.input_dims = PG_GETARG_INT32(ARG_INPUT_DIMS);
	if (!PG_ARGISNULL(ARG_SHIFT) && !PG_ARGISNULL(ARG_FACTOR))
	{
		transform.shift = PG_GETARG_ARRAYTYPE_P(ARG_SHIFT);
		transform.factor = PG_GETARG_ARRAYTYPE_P(ARG_FACTOR);
	}
	transform.centers_rows =
		!PG_ARGISNULL(ARG_CENTERS_ROWS) && PG_GETARG_BOOL(ARG_CENTERS_ROWS);
	if (!PG_ARGISNULL(ARG_PROJECTION))
		transform.projection = CKNN_GETARG_PROJECTION(ARG_PROJECTION);

	error_context_stack = &callback;
	vector =
		cknn_transform_apply(&transform, cknn_argument_reader(fcinfo, ARG_FEATURES),
							 PG_GETARG_DATUM(ARG_FEATURES), &ndims);
	error_context_stack = callback.previous;
	if (vector == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("row with id %s has %d dimensions, but the model expects %d",
					   id_text(fcinfo), ndims, transform.input_dims));
	PG_RETURN_POINTER(vector);
}
