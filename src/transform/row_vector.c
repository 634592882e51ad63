/*
 * row_vector.c
 *		SQL that gives each row of a scan its search vector.
 *
 * The expression that a column holds could compute it, but an error there could not
 * name the row, and the statement's text would show the fit to whoever monitors the
 * server.  cknn_row_vector() takes the id beside the columns, and the pipeline as
 * parameters.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "pg/field.h"
#include "pg/layout.h"
#include "transform/error_context.h"
#include "transform/row_vector.h"
#include "transform/site.h"

/* Rough costs, in nanoseconds, for choosing whether to start workers */
#define DETOAST_NS 3000
#define READ_NS_PER_DIM 1.0
#define NS_PER_PRODUCT 0.05

/*
 * The arguments of cknn_row_vector() and cknn_row_features().  The columns' names are
 * JSON because postgres_fdw would not send a call with a text constant to a shard.
 */
enum
{
	ARG_NAMES,
	ARG_HASH,
	ARG_BYTES,	/* NULL if a cknn_input names the fit, or the connection may have it */
	ARG_FIELDS, /* a value for each name, or one cknn_input; and then the id */
};

/* What a call keeps from row to row */
typedef struct Reading
{
	CknnSite *site;
	int nvalues;
	bool is_constant; /* in its pipeline */

	/* Of the current row */
	FunctionCallInfo fcinfo;
	bool wants_vector;
	Datum result;
} Reading;

double
cknn_detoast_ns(int ndims)
{
	return sizeof(float) * ndims > TOAST_TUPLE_THRESHOLD
			   ? DETOAST_NS + ndims * READ_NS_PER_DIM
			   : 0;
}

static char *
call_sql(CknnStatement *statement, const char *function, const CknnPipeline *pipeline,
		 const CknnKeptPipeline *kept, const char *id_sql)
{
	const List *features = pipeline->features;
	bytea *bytes = kept != NULL ? NULL : cknn_pipeline_pack(pipeline, NULL);
	CknnHash hash = kept != NULL ? kept->hash : cknn_hash_bytes(bytes);
	const char *hash_sql = cknn_statement_bind_pointer(
		statement, BYTEAOID, cstring_to_text_with_len((char *) &hash, sizeof(hash)));
	const char *values_sql;
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, features)
	{
		appendStringInfoChar(&names, names.len == 0 ? '[' : ',');
		escape_json(&names, ((CknnColumn *) lfirst(cell))->name);
	}
	appendStringInfoChar(&names, ']');

	if (kept != NULL)
		values_sql =
			cknn_input_sql(features, &(CknnFitName){kept->table, hash.digest}, false);
	else if (list_length(features) > CKNN_COLUMNS_PER_CALL)
		values_sql = cknn_input_sql(features, NULL, false);
	else
		values_sql = cknn_input_arguments_sql(features);

	return psprintf("%s(%s::pg_catalog.jsonb, %s, %s, %s, %s)", cknn_qualify(function),
					quote_literal_cstr(names.data), hash_sql,
					cknn_statement_bind_pointer(
						statement, BYTEAOID, statement->omits_pipeline ? NULL : bytes),
					values_sql, id_sql);
}

char *
cknn_row_vector_sql(CknnStatement *statement, const CknnPipeline *pipeline,
					const CknnKeptPipeline *kept, const char *id_sql)
{
	int ndims = pipeline->transform.input_dims;

	statement->row_ns +=
		cknn_detoast_ns(ndims) + ndims * READ_NS_PER_DIM +
		cknn_transform_nproducts(&pipeline->transform) * NS_PER_PRODUCT;

	/* A parallel worker cannot read a temporary table. */
	if (kept != NULL &&
		(get_rel_persistence(kept->table) == RELPERSISTENCE_TEMP ||
		 !cknn_shards_can_read(cknn_layout(statement->relid).shards, kept->table)))
		kept = NULL;
	return call_sql(statement, "cknn_row_vector", pipeline, kept, id_sql);
}

char *
cknn_row_features_sql(CknnStatement *statement, List *features, const char *id_sql)
{
	if (list_length(features) == 1 && !cknn_features_are_encoded(features))
		return cknn_features_list_sql(features);
	return call_sql(statement, "cknn_row_features", &(CknnPipeline){features}, NULL,
					id_sql);
}

static bool
read_hash(Datum value, CknnHash *hash)
{
	const bytea *bytes = DatumGetByteaPP(value);

	if (VARSIZE_ANY_EXHDR(bytes) != sizeof(CknnHash))
		return false;
	memcpy(hash, VARDATA_ANY(bytes), sizeof(CknnHash));
	return true;
}

Node *
cknn_row_vector_key(Node *expression)
{
	const FuncExpr *call = (FuncExpr *) expression;
	const Const *given;
	const FuncExpr *input;
	const Const *table;
	const Const *digest;
	CknnHash hash;

	if (!IsA(call, FuncExpr) ||
		!cknn_is_our_function(call->funcid, "cknn_row_vector") ||
		list_length(call->args) <= ARG_FIELDS)
		return expression;
	given = list_nth(call->args, ARG_HASH);
	input = list_nth(call->args, ARG_FIELDS);
	if (!IsA(given, Const) || given->constisnull || given->consttype != BYTEAOID ||
		!read_hash(given->constvalue, &hash) || !IsA(input, FuncExpr) ||
		!cknn_is_our_function(input->funcid, "cknn_fit_input"))
		return expression;
	table = linitial(input->args);
	digest = lsecond(input->args);
	return IsA(table, Const) && IsA(digest, Const) && !table->constisnull &&
				   !digest->constisnull &&
				   cknn_digest_equal(DatumGetUUIDP(digest->constvalue), &hash.digest) &&
				   cknn_fit_has_hash(DatumGetObjectId(table->constvalue), &hash)
			   ? (Node *) input
			   : expression;
}

static void
require(bool condition)
{
	if (!condition)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"a row needs its columns' names, a hash, and a value for each column"));
}

static Reading *
begin_reading(FunctionCallInfo fcinfo)
{
	FmgrInfo *call = fcinfo->flinfo;
	Reading *reading = MemoryContextAllocZero(call->fn_mcxt, sizeof(Reading));

	/* Earlier scripts declare these functions with other arguments. */
	cknn_require_update();
	require(!PG_ARGISNULL(ARG_NAMES));
	reading->nvalues = cknn_argument_type(fcinfo, ARG_FIELDS) == cknn_input_type()
						   ? 1
						   : (int) JB_ROOT_COUNT(PG_GETARG_JSONB_P(ARG_NAMES));
	require(reading->nvalues > 0 && reading->nvalues <= PG_NARGS() - ARG_FIELDS);
	reading->site = cknn_site_create(call->fn_mcxt);
	reading->is_constant = get_fn_expr_arg_stable(call, ARG_HASH) &&
						   get_fn_expr_arg_stable(call, ARG_BYTES);
	return call->fn_extra = reading;
}

static void
open_pipeline(CknnSite *site, FunctionCallInfo fcinfo)
{
	CknnHash hash;

	require(!PG_ARGISNULL(ARG_HASH) && read_hash(PG_GETARG_DATUM(ARG_HASH), &hash));
	if (!OidIsValid(site->input.fit.table))
	{
		cknn_site_open_sent(
			site, &hash, PG_ARGISNULL(ARG_BYTES) ? NULL : PG_GETARG_BYTEA_P(ARG_BYTES));
		return;
	}
	cknn_site_open_fit(site, &hash.proof);
	if (site->pipeline == NULL)
	{
		site->input.has_changed = true;
		cknn_site_reject_lost_fit(site);
	}
}

static void
transform_row(void *arg)
{
	Reading *reading = arg;
	CknnSite *site = reading->site;
	CknnDoubles features;

	if (reading->wants_vector)
		reading->result =
			PointerGetDatum(cknn_pipeline_apply(site->pipeline, &site->input.cells));
	else
	{
		features = cknn_pipeline_encode(site->pipeline, &site->input.cells);
		reading->result = PointerGetDatum(
			features.ndims > 0 ? cknn_doubles_to_array(features) : NULL);
	}
}

static char *
describe_row(void *arg)
{
	const Reading *reading = arg;
	const Node *expression = reading->fcinfo->flinfo->fn_expr;
	int id_argno = ARG_FIELDS + reading->nvalues;

	if (!IsA(expression, FuncExpr) || id_argno >= reading->fcinfo->nargs)
		return "unknown";
	return cknn_describe_id(cknn_expression_columns(list_copy_tail(
								((const FuncExpr *) expression)->args, id_argno)),
							reading->fcinfo->args + id_argno);
}

/* The message need not name a lone column that is read as it is. */
static char *
describe_column(void *arg)
{
	const Reading *reading = arg;
	const CknnCells *cells = &reading->site->input.cells;
	Jsonb *names = reading->fcinfo->args[ARG_NAMES].isnull
					   ? NULL
					   : DatumGetJsonbP(reading->fcinfo->args[ARG_NAMES].value);
	JsonbValue *name;

	if (cells->current < 0 || names == NULL || !JB_ROOT_IS_ARRAY(names) ||
		(cells->count == 1 &&
		 !cknn_features_are_encoded(reading->site->pipeline->features)))
		return NULL;
	name = getIthJsonbValueFromContainer(&names->root, cells->current);
	return name != NULL && name->type == jbvString ? cknn_json_text(name) : NULL;
}

void
cknn_reject_length(const char *id, int ndims, int expected)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg_plural("row with id %s has %d dimension, but the model expects %d",
						  "row with id %s has %d dimensions, but the model expects %d",
						  ndims, id, ndims, expected));
}

/* Without a pipeline the result is NULL, which tells a coordinator to send it. */
static Datum
read_row(FunctionCallInfo fcinfo, bool wants_vector)
{
	Reading *reading = fcinfo->flinfo->fn_extra != NULL ? fcinfo->flinfo->fn_extra
														: begin_reading(fcinfo);
	CknnSite *site = reading->site;

	cknn_input_from_arguments(&site->input, fcinfo, ARG_FIELDS, reading->nvalues);
	if (site->input.has_changed || !reading->is_constant)
		open_pipeline(site, fcinfo);
	if (site->pipeline == NULL)
		PG_RETURN_NULL();

	reading->fcinfo = fcinfo;
	reading->wants_vector = wants_vector;
	cknn_with_error_context(
		&(CknnErrorContext){describe_row, reading, .describe_column = describe_column},
		transform_row);
	if (reading->result != PointerGetDatum(NULL))
		return reading->result;
	if (wants_vector && site->input.cells.ndims != 0)
		cknn_reject_length(describe_row(reading), site->input.cells.ndims,
						   site->pipeline->transform.input_dims);
	PG_RETURN_NULL();
}

PG_FUNCTION_INFO_V1(cknn_row_vector);
Datum
cknn_row_vector(PG_FUNCTION_ARGS)
{
	return read_row(fcinfo, true);
}

PG_FUNCTION_INFO_V1(cknn_row_features);
Datum
cknn_row_features(PG_FUNCTION_ARGS)
{
	return read_row(fcinfo, false);
}
