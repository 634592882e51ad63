/*
 * row_vector.c
 *		SQL that gives each row of a scan its features and its search vector.
 *
 * The expression that a column or an index holds could compute it, but an error there
 * could not name the row, and its constants would be sent to workers as text.
 * cknn_row_vector() takes the id beside the features, and the transform as parameters.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "pg/catalog.h"
#include "pg/field.h"
#include "transform/error_context.h"
#include "transform/expression.h"
#include "transform/feature.h"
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

/*
 * cknn_row_features() takes these, then a value for each column, then the id's fields.
 * The layout has an array for each column: its name, and if it is filled, its means and
 * whether they stand for NULL.  It is JSON because postgres_fdw would not send a call
 * with a text constant to a shard.
 */
enum
{
	ARG_LAYOUT,
	ARG_AS_REAL,
	ARG_VALUES,
};

/* The columns that fit in one call of cknn_row_features(), beside the longest id */
#define COLUMNS_PER_CALL (FUNC_MAX_ARGS - INDEX_MAX_KEYS - 2)

typedef struct Column
{
	CknnReader *reader;
	char *name;
	CknnFill fill;
} Column;

/* What a function keeps between its calls */
typedef struct Columns
{
	MemoryContext context;
	Jsonb *layout;
	int count;
	Column each[FLEXIBLE_ARRAY_MEMBER];
} Columns;

/* A call whose last arguments are a row's id.  The next two types start with one. */
typedef struct Call
{
	FunctionCallInfo fcinfo;
	int id_argno;
} Call;

typedef struct Row
{
	Call call;
	CknnTransform transform;
	CknnVector *vector;
	int ndims;
} Row;

typedef struct Gathering
{
	Call call;
	const Columns *columns;
	CknnErrorContext place;

	StringInfoData doubles;
	bool has_null;
} Gathering;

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
		&row->transform, cknn_argument_reader(row->call.fcinfo, ARG_FEATURES),
		row->call.fcinfo->args[ARG_FEATURES].value, &row->ndims);
}

static char *
describe_row(void *arg)
{
	const Call *call = arg;
	const Node *expression = call->fcinfo->flinfo->fn_expr;

	if (expression == NULL || !IsA(expression, FuncExpr) ||
		call->id_argno >= call->fcinfo->nargs)
		return "unknown";
	return cknn_describe_id(cknn_expression_columns(list_copy_tail(
								((const FuncExpr *) expression)->args, call->id_argno)),
							call->fcinfo->args + call->id_argno);
}

PG_FUNCTION_INFO_V1(cknn_row_vector);
Datum
cknn_row_vector(PG_FUNCTION_ARGS)
{
	Row row = {{fcinfo}};

	if (PG_ARGISNULL(ARG_FEATURES) || PG_ARGISNULL(ARG_INPUT_DIMS) ||
		cknn_argument_is_blank(fcinfo, ARG_FEATURES))
		PG_RETURN_NULL();
	row.call.id_argno = read_transform(fcinfo, &row.transform);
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

static Columns *
make_columns(FunctionCallInfo fcinfo, int first_argno, int count)
{
	Columns *columns = palloc0(sizeof(Columns) + sizeof(Column) * count);

	columns->count = count;
	for (int i = 0; i < count; i++)
		columns->each[i].reader = cknn_reader_create(
			cknn_argument_type(fcinfo, first_argno + i), CurrentMemoryContext);
	return columns;
}

static void
argument_error_callback(void *argno)
{
	errcontext("argument %d of cknn_features()", *(int *) argno + 1);
}

PG_FUNCTION_INFO_V1(cknn_features);
Datum
cknn_features(PG_FUNCTION_ARGS)
{
	const Columns *columns = fcinfo->flinfo->fn_extra;
	StringInfoData doubles;
	int i;
	ErrorContextCallback callback = {error_context_stack, argument_error_callback, &i};

	if (columns == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		columns = fcinfo->flinfo->fn_extra = make_columns(fcinfo, 0, PG_NARGS());
		MemoryContextSwitchTo(caller);
	}
	initStringInfo(&doubles);
	error_context_stack = &callback;
	for (i = 0; i < columns->count &&
				!cknn_is_blank(columns->each[i].reader, PG_GETARG_DATUM(i));
		 i++)
		cknn_gather(&doubles,
					cknn_read_doubles(columns->each[i].reader, PG_GETARG_DATUM(i)));
	error_context_stack = callback.previous;
	if (i < columns->count)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(cknn_gathered(&doubles)));
}

static void
require(bool condition)
{
	if (!condition)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"cknn_row_features needs a layout, and a value for each of its columns"));
}

static JsonbValue *
require_element(JsonbContainer *array, int position, enum jbvType type)
{
	JsonbValue *element = JsonContainerIsArray(array)
							  ? getIthJsonbValueFromContainer(array, position)
							  : NULL;

	require(element != NULL && element->type == type);
	return element;
}

static const Columns *
get_layout(FunctionCallInfo fcinfo)
{
	Columns *columns = fcinfo->flinfo->fn_extra;
	Jsonb *layout = PG_GETARG_JSONB_P(ARG_LAYOUT);
	int count = (int) JB_ROOT_COUNT(layout);
	MemoryContext caller;

	if (columns != NULL && datum_image_eq(JsonbPGetDatum(layout),
										  JsonbPGetDatum(columns->layout), false, -1))
		return columns;
	if (columns != NULL)
		MemoryContextDelete(columns->context);
	fcinfo->flinfo->fn_extra = NULL;
	require(count > 0 && count <= PG_NARGS() - ARG_VALUES);

	caller = MemoryContextSwitchTo(AllocSetContextCreate(
		fcinfo->flinfo->fn_mcxt, "cknn layout", ALLOCSET_SMALL_SIZES));
	columns = make_columns(fcinfo, ARG_VALUES, count);
	columns->layout = PG_GETARG_JSONB_P_COPY(ARG_LAYOUT);
	for (int i = 0; i < count; i++)
	{
		JsonbContainer *entry =
			require_element(&layout->root, i, jbvBinary)->val.binary.data;
		const JsonbValue *name = require_element(entry, 0, jbvString);
		Column *column = &columns->each[i];

		column->name = pnstrdup(name->val.string.val, name->val.string.len);
		if (JsonContainerSize(entry) == 1)
			continue;
		column->fill.means = cknn_doubles_in_json(require_element(entry, 1, jbvBinary));
		column->fill.fills_null = require_element(entry, 2, jbvBool)->val.boolean;
	}
	columns->context = MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra = columns;
}

static void
gather_columns(void *arg)
{
	Gathering *row = arg;
	FunctionCallInfo fcinfo = row->call.fcinfo;

	for (int i = 0; i < row->columns->count && !row->has_null; i++)
	{
		const Column *column = &row->columns->each[i];
		CknnDoubles numbers;

		row->place.column = column->name;
		numbers =
			cknn_fill_read(&column->fill, column->reader, fcinfo->args[ARG_VALUES + i]);
		cknn_check_doubles(numbers, PG_GETARG_BOOL(ARG_AS_REAL));
		row->has_null = numbers.ndims == 0;
		if (!row->has_null)
			cknn_gather(&row->doubles, numbers);
	}
}

/*
 * Does the work of cknn_features() and cknn_fill(), but the error for a bad value names
 * its row and column.
 */
PG_FUNCTION_INFO_V1(cknn_row_features);
Datum
cknn_row_features(PG_FUNCTION_ARGS)
{
	Gathering row = {{fcinfo}, .place = {describe_row, &row}};

	require(!PG_ARGISNULL(ARG_LAYOUT) && !PG_ARGISNULL(ARG_AS_REAL));
	row.columns = get_layout(fcinfo);
	row.call.id_argno = ARG_VALUES + row.columns->count;
	initStringInfo(&row.doubles);
	cknn_with_error_context(&row.place, gather_columns);
	if (row.has_null)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(cknn_doubles_to_array(cknn_gathered(&row.doubles)));
}
