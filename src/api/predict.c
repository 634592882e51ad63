/*
 * predict.c
 *		The prediction functions.
 *
 * Their arguments start alike: the model, the query or the table of queries, and k.
 * Those that return classes take top next.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "api/answer.h"
#include "api/arguments.h"
#include "api/transform.h"
#include "search/operand.h"

enum
{
	ARG_MODEL,
	ARG_QUERY,
	ARG_K,
	ARG_REST,
};

typedef struct Call
{
	CknnQuestion question;
	int k;
	int next_argno; /* the first argument that is particular to the function */
} Call;

static void
check_task(const CknnModel *model, CknnAnswerKind kind)
{
	if ((kind == CKNN_ANSWER_CLASSES && model->task != CKNN_TASK_CLASSIFICATION) ||
		(kind == CKNN_ANSWER_VALUE && model->task != CKNN_TASK_REGRESSION))
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("model \"%s\" is a %s model", model->name,
				   cknn_task_name(model->task)),
			model->task == CKNN_TASK_REGRESSION
				? errhint(
					  "Use cknn_regress(), cknn_regress_batch() or cknn_predict_value().")
				: errhint(
					  "Use cknn_classify(), cknn_classify_batch() or cknn_predict_label()."));
}

static Call
begin_call(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	Oid relid = DatumGetObjectId(cknn_required(fcinfo, ARG_MODEL, "model"));
	Call call = {{cknn_predictor_open(relid), kind, .top = 1}, .next_argno = ARG_REST};

	check_task(call.question.predictor->model, kind);
	call.k = cknn_optional_int(fcinfo, ARG_K, call.question.predictor->model->k);
	cknn_model_check_k(call.question.predictor->model, call.k);
	return call;
}

static void
store_row(CknnResultRow *row, void *result)
{
	cknn_return_row(result, row);
}

static Call
begin_set_call(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	Call call = begin_call(fcinfo, kind);

	if (kind == CKNN_ANSWER_CLASSES)
		call.question.top = cknn_optional_int(fcinfo, call.next_argno++, 1);
	if (call.question.top < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("top must be at least 1, not %d", call.question.top));
	/* Looking the result type up anew would leak memory on every call. */
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	call.question.receive = store_row;
	call.question.arg = fcinfo->resultinfo;
	return call;
}

/*
 * Leaves the query without a vector if it or a feature is NULL, or it can match no
 * row.
 */
static void
read_query(FunctionCallInfo fcinfo, const CknnPredictor *predictor, CknnQuery *query)
{
	const CknnModel *model = predictor->model;
	CknnTransform transform = cknn_query_transform(model);
	FmgrInfo *call = fcinfo->flinfo;
	CknnVector *vector;

	if (call->fn_extra == NULL)
		call->fn_extra =
			cknn_named_input(cknn_argument_type(fcinfo, ARG_QUERY), call->fn_mcxt);
	vector = cknn_transform_query(model, &transform, call->fn_extra,
								  fcinfo->args[ARG_QUERY]);
	if (PG_ARGISNULL(ARG_QUERY) && model->match != NIL)
		return;
	if (cknn_operands_read(&predictor->conditions,
						   ((CknnNamedInput *) call->fn_extra)->record,
						   &query->operands) &&
		vector != NULL)
		cknn_query_set_vector(query, model, vector);
}

static Datum
read_scope(FunctionCallInfo fcinfo, int argno, const CknnPredictor *predictor)
{
	const CknnModel *model = predictor->model;
	CknnValue value = {getBaseType(cknn_argument_type(fcinfo, argno)),
					   PG_GETARG_DATUM(argno)};

	if (model->scope == NULL && !PG_ARGISNULL(argno))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("a scope was given, but model \"%s\" has no scopes", model->name));
	if (model->scope == NULL)
		return (Datum) 0;
	if (PG_ARGISNULL(argno))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("model \"%s\" needs a scope", model->name),
				errhint("Pass a value of column \"%s\" as the argument scope.",
						model->scope->name));

	return cknn_field_copy(&predictor->scope,
						   cknn_value_convert(value, predictor->scope.type));
}

static void
answer_one(FunctionCallInfo fcinfo, Call *call)
{
	CknnPredictor *predictor = call->question.predictor;
	CknnQuery query = {.scope = read_scope(fcinfo, call->next_argno, predictor)};

	read_query(fcinfo, predictor, &query);
	cknn_search_one(fcinfo->flinfo->fn_mcxt, predictor, &query, call->k);
	cknn_answer(&query, &call->question);
}

static Datum
predict_set(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	Call call = begin_set_call(fcinfo, kind);

	answer_one(fcinfo, &call);
	return (Datum) 0;
}

static void
keep_first_column(CknnResultRow *row, void *result)
{
	*(NullableDatum *) result = (NullableDatum){row->values[0], row->nulls[0]};
}

static Datum
predict_scalar(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	Call call = begin_call(fcinfo, kind);
	NullableDatum result = {.isnull = true};

	call.question.receive = keep_first_column;
	call.question.arg = &result;
	answer_one(fcinfo, &call);
	fcinfo->isnull = result.isnull;
	return result.value;
}

static Datum
predict_batch(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	Call call = begin_set_call(fcinfo, kind);
	CknnQueries queries = {
		.relid = cknn_optional_relation(fcinfo, ARG_QUERY),
		.features = cknn_optional_text(fcinfo, call.next_argno),
		.id = cknn_optional_text(fcinfo, call.next_argno + 1),
		.filter = cknn_optional_text(fcinfo, call.next_argno + 2),
	};

	call.question.with_query_id = true;
	cknn_search_batch(call.question.predictor, &queries, call.k, cknn_answer,
					  &call.question);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(cknn_classify);
Datum
cknn_classify(PG_FUNCTION_ARGS)
{
	return predict_set(fcinfo, CKNN_ANSWER_CLASSES);
}

PG_FUNCTION_INFO_V1(cknn_regress);
Datum
cknn_regress(PG_FUNCTION_ARGS)
{
	return predict_set(fcinfo, CKNN_ANSWER_VALUE);
}

PG_FUNCTION_INFO_V1(cknn_neighbors);
Datum
cknn_neighbors(PG_FUNCTION_ARGS)
{
	return predict_set(fcinfo, CKNN_ANSWER_NEIGHBORS);
}

PG_FUNCTION_INFO_V1(cknn_predict_label);
Datum
cknn_predict_label(PG_FUNCTION_ARGS)
{
	return predict_scalar(fcinfo, CKNN_ANSWER_CLASSES);
}

PG_FUNCTION_INFO_V1(cknn_predict_value);
Datum
cknn_predict_value(PG_FUNCTION_ARGS)
{
	return predict_scalar(fcinfo, CKNN_ANSWER_VALUE);
}

PG_FUNCTION_INFO_V1(cknn_classify_batch);
Datum
cknn_classify_batch(PG_FUNCTION_ARGS)
{
	return predict_batch(fcinfo, CKNN_ANSWER_CLASSES);
}

PG_FUNCTION_INFO_V1(cknn_regress_batch);
Datum
cknn_regress_batch(PG_FUNCTION_ARGS)
{
	return predict_batch(fcinfo, CKNN_ANSWER_VALUE);
}

PG_FUNCTION_INFO_V1(cknn_neighbors_batch);
Datum
cknn_neighbors_batch(PG_FUNCTION_ARGS)
{
	return predict_batch(fcinfo, CKNN_ANSWER_NEIGHBORS);
}
