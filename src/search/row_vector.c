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

#include "search/row_vector.h"
#include "server/catalog.h"
#include "type/field.h"

/* Rough costs, in nanoseconds, for choosing whether to start workers */
#define DETOAST_NS 3000
#define READ_NS_PER_DIM 1.0
#define PROJECT_NS_PER_ENTRY 0.05

enum
{
	ARG_FEATURES,
	ARG_INPUT_DIMS,
	ARG_PROJECTION,
	ARG_ID,
};

static double
detoast_ns(int ndims)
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
	const char *input_dims = cknn_statement_bind(
		statement, INT4OID, Int32GetDatum(transform->input_dims), false);

	statement->row_ns +=
		detoast_ns(transform->input_dims) + transform->input_dims * READ_NS_PER_DIM;
	if (projection != NULL)
		statement->row_ns += PROJECT_NS_PER_ENTRY * transform->input_dims *
							 projection->recipe.output_dims;
	return psprintf(
		"%s(%s, %s, %s, %s)", cknn_qualify("cknn_row_vector"), features_sql, input_dims,
		cknn_statement_bind(statement, cknn_projection_type(),
							PointerGetDatum(projection), projection == NULL),
		id_sql);
}

char *
cknn_training_id_sql(const CknnModel *model)
{
	char *sql = cknn_view_id_name(0);

	for (int i = 1; i < list_length(model->id); i++)
		sql = psprintf("%s, %s", sql, cknn_view_id_name(i));
	return sql;
}

char *
cknn_training_vector_sql(CknnStatement *statement, const CknnModel *model)
{
	if (model->stored != NULL)
		return "vector";
	if (cknn_transform_is_identity(&model->transform) &&
		model->features->type == cknn_vector_type())
	{
		statement->row_ns += detoast_ns(model->transform.input_dims);
		return "features";
	}
	return cknn_row_vector_sql(statement, &model->transform, "features",
							   cknn_training_id_sql(model));
}

static char *
id_text(FunctionCallInfo fcinfo)
{
	List *arguments = castNode(FuncExpr, fcinfo->flinfo->fn_expr)->args;
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	CknnKey key;
	text *id;

	cknn_key_init(&key, cknn_expression_columns(list_copy_tail(arguments, ARG_ID)));
	for (int i = 0; i < key.nfields; i++)
	{
		values[i] = PG_GETARG_DATUM(ARG_ID + i);
		nulls[i] = PG_ARGISNULL(ARG_ID + i);
	}
	id = cknn_key_to_text(&key, values, nulls);
	return id == NULL ? "NULL" : text_to_cstring(id);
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
