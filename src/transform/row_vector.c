/*
 * row_vector.c
 *		SQL that gives each row of a scan its search vector.
 *
 * The expression that a column or an index holds could compute it, but an error there
 * could not name the row, and its constants would be sent to workers as text.
 * cknn_row_vector() takes the id beside the features, and the transform as
 * parameters.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/catalog.h"
#include "transform/error_context.h"
#include "transform/expression.h"
#include "transform/row_vector.h"
#include "transform/transform.h"

/* Rough costs, in nanoseconds, for choosing whether to start workers */
#define DETOAST_NS 3000
#define READ_NS_PER_DIM 1.0
#define PROJECT_NS_PER_ENTRY 0.05

/*
 * The arguments of cknn_row_vector().  From ARG_STEPS on come each step's constants, or
 * its flag, and then the id's fields.
 */
enum
{
	ARG_FEATURES,
	ARG_INPUT_DIMS,
	ARG_STEPS,
};

/* The columns that fit in one call of cknn_row_features(), beside the longest id */
#define COLUMNS_PER_CALL (FUNC_MAX_ARGS - INDEX_MAX_KEYS - 2)

typedef struct Row
{
	FunctionCallInfo fcinfo;
	CknnTransform transform;
	int id_argno;
	CknnVector *vector;
	int ndims;
} Row;

double
cknn_detoast_ns(int ndims)
{
	return sizeof(float) * ndims > TOAST_TUPLE_THRESHOLD
			   ? DETOAST_NS + ndims * READ_NS_PER_DIM
			   : 0;
}

/* A category cannot be a bad value, so it is encoded before the call. */
static char *
gather_sql(const List *features, bool as_real, const char *id_sql)
{
	StringInfoData layout;
	StringInfoData values;
	ListCell *cell;

	initStringInfo(&layout);
	initStringInfo(&values);
	foreach(cell, features)
	{
		CknnFeature feature = *(CknnFeature *) lfirst(cell);

		appendStringInfoString(&layout, layout.len == 0 ? "[[" : ",[");
		escape_json(&layout, feature.column.name);
		if (feature.fill.means.ndims > 0)
			appendStringInfo(&layout, ",%s,%s",
							 cknn_doubles_print(feature.fill.means, "[]"),
							 cknn_bool_sql(feature.fill.fills_null));
		appendStringInfoChar(&layout, ']');
		feature.fill = (CknnFill){0};
		appendStringInfo(&values, "%s, ", cknn_feature_sql(&feature));
	}
	appendStringInfoChar(&layout, ']');
	return psprintf("%s(%s::pg_catalog.jsonb, %s, %s%s)",
					cknn_qualify("cknn_row_features"), quote_literal_cstr(layout.data),
					cknn_bool_sql(as_real), values.data, id_sql);
}

char *
cknn_row_features_sql(const List *features, bool as_real, const char *id_sql)
{
	StringInfoData parts;

	if (list_length(features) == 1 && !cknn_features_are_encoded(features))
		return cknn_features_sql(features);
	if (list_length(features) <= COLUMNS_PER_CALL)
		return gather_sql(features, as_real, id_sql);
	initStringInfo(&parts);
	for (int i = 0; i < list_length(features); i += COLUMNS_PER_CALL)
		appendStringInfo(
			&parts, "%s%s", i == 0 ? "" : ", ",
			gather_sql(list_truncate(list_copy_tail(features, i), COLUMNS_PER_CALL),
					   as_real, id_sql));
	return psprintf("%s(%s)", cknn_qualify("cknn_features"), parts.data);
}

char *
cknn_row_vector_sql(CknnStatement *statement, const CknnTransform *transform,
					const List *features, const char *id_sql)
{
	StringInfoData sql;

	statement->row_ns += cknn_detoast_ns(transform->input_dims) +
						 transform->input_dims * READ_NS_PER_DIM;
	if (transform->projection != NULL)
		statement->row_ns += PROJECT_NS_PER_ENTRY * transform->input_dims *
							 transform->projection->recipe.output_dims;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s(%s, %d", cknn_qualify("cknn_row_vector"),
					 cknn_row_features_sql(
						 features, !cknn_transform_needs_doubles(transform), id_sql),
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

static void
transform_row(void *arg)
{
	Row *row = arg;

	row->vector = cknn_transform_apply(
		&row->transform, cknn_argument_reader(row->fcinfo, ARG_FEATURES),
		row->fcinfo->args[ARG_FEATURES].value, &row->ndims);
}

static char *
describe_row(void *arg)
{
	const Row *row = arg;

	return cknn_describe_id_arguments(row->fcinfo, row->id_argno);
}

PG_FUNCTION_INFO_V1(cknn_row_vector);
Datum
cknn_row_vector(PG_FUNCTION_ARGS)
{
	Row row = {fcinfo};

	if (PG_ARGISNULL(ARG_FEATURES) || PG_ARGISNULL(ARG_INPUT_DIMS) ||
		cknn_argument_is_blank(fcinfo, ARG_FEATURES))
		PG_RETURN_NULL();
	row.id_argno = read_transform(fcinfo, &row.transform);
	cknn_with_error_context(&(CknnErrorContext){describe_row, &row}, transform_row);
	if (row.vector == NULL)
		cknn_reject_length(describe_row(&row), row.ndims, row.transform.input_dims);
	PG_RETURN_POINTER(row.vector);
}

void
cknn_reject_length(const char *id, int ndims, int expected)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("row with id %s has %d dimensions, but the model expects %d", id,
				   ndims, expected));
}
