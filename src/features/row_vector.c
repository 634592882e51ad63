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
#include "features/steps.h"
#include "field/field.h"
#include "server/catalog.h"

/* Rough costs, in nanoseconds, for choosing whether to start workers */
#define DETOAST_NS 3000
#define READ_NS_PER_DIM 1.0
#define PROJECT_NS_PER_ENTRY 0.05

/* Then come each step's constants, or its flag, and then the id's fields. */
enum
{
	ARG_FEATURES,
	ARG_INPUT_DIMS,
	ARG_STEPS,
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
	StringInfoData sql;

	statement->row_ns += cknn_detoast_ns(transform->input_dims) +
						 transform->input_dims * READ_NS_PER_DIM;
	if (transform->projection != NULL)
		statement->row_ns += PROJECT_NS_PER_ENTRY * transform->input_dims *
							 transform->projection->recipe.output_dims;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s(%s, %d", cknn_qualify("cknn_row_vector"), features_sql,
					 transform->input_dims);
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
	{
		if (step->nconstants == 0)
			appendStringInfoString(
				&sql, cknn_step_is_taken(step, transform) ? ", true" : ", false");
		for (int i = 0; i < step->nconstants; i++)
			appendStringInfo(
				&sql, ", %s",
				cknn_statement_bind_pointer(statement, step->constants[i].type(),
											cknn_step_constant(step, i, transform)));
	}
	appendStringInfo(&sql, ", %s)", id_sql);
	return sql.data;
}

/* Returns the position of the id's first field. */
static int
read_transform(FunctionCallInfo fcinfo, CknnTransform *transform)
{
	int argno = ARG_STEPS;

	*transform = (CknnTransform){.input_dims = PG_GETARG_INT32(ARG_INPUT_DIMS)};
	for (const CknnStep *step = cknn_steps; step < cknn_steps + CKNN_NSTEPS; step++)
	{
		void *constants[CKNN_MAX_STEP_CONSTANTS];
		bool is_taken =
			step->nconstants > 0 || (!PG_ARGISNULL(argno) && PG_GETARG_BOOL(argno));

		for (int i = 0; i < step->nconstants; i++)
			if (PG_ARGISNULL(argno + i))
				is_taken = false;
			else
				constants[i] = PG_GETARG_VARLENA_P(argno + i);
		if (is_taken)
			cknn_step_take(step, transform, constants);
		argno += Max(step->nconstants, 1);
	}
	if (transform->projection != NULL)
		transform->projection =
			cknn_projection_from_datum(PointerGetDatum(transform->projection));
	return argno;
}

static char *
id_text(FunctionCallInfo fcinfo)
{
	CknnTransform unused;
	int first = read_transform(fcinfo, &unused);
	List *arguments = castNode(FuncExpr, fcinfo->flinfo->fn_expr)->args;
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	CknnKey key;

	cknn_key_init(&key, cknn_expression_columns(list_copy_tail(arguments, first)));
	for (int i = 0; i < key.nfields; i++)
	{
		values[i] = PG_GETARG_DATUM(first + i);
		nulls[i] = PG_ARGISNULL(first + i);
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
	read_transform(fcinfo, &transform);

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
