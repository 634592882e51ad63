/*
 * predict.c
 *		The prediction functions.
 *
 * Their arguments start alike: the model, the query or the table of queries, and k or
 * the confidence.  Those that return classes take top next.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "api/call.h"
#include "evaluate/evaluate.h"
#include "pg/notice.h"
#include "search/answer.h"
#include "search/operand.h"
#include "search/query.h"
#include "search/search.h"

/* The background rows of an explanation: by default, and at most */
#define EXPLAINING_ROWS 20
#define MAX_EXPLAINING_ROWS 1000

enum
{
	ARG_MODEL,
	ARG_QUERY,
	ARG_K,
	ARG_CONFIDENCE = ARG_K,
	ARG_EXPLAINED_SCOPE = ARG_K,
	ARG_REST,
};

typedef struct Call
{
	CknnQuestion question;
	int k;
	int next_argno; /* the first argument that is particular to the function */
} Call;

/* What a function keeps in fn_extra, between the calls of a statement */
typedef struct Kept
{
	CknnNamedInput *input;
	CknnLabels *labels;
} Kept;

static Kept *
get_kept(FunctionCallInfo fcinfo)
{
	FmgrInfo *call = fcinfo->flinfo;

	if (call->fn_extra == NULL)
		call->fn_extra = MemoryContextAllocZero(call->fn_mcxt, sizeof(Kept));
	return call->fn_extra;
}

/* Returns NULL if the model is not calibrated.  The last argument is the options. */
static CknnConformal *
make_conformal(FunctionCallInfo fcinfo, CknnPredictor *predictor)
{
	const CknnModel *model = predictor->model;
	double confidence =
		DatumGetFloat8(cknn_required(fcinfo, ARG_CONFIDENCE, "confidence"));
	CknnConformal *conformal = palloc(sizeof(CknnConformal));

	if (!(confidence > 0 && confidence < 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("confidence must be more than 0 and less than 1, not %g",
					   confidence),
				errhint("Write 95%% as 0.95."));
	cknn_read_call_options(fcinfo, PG_NARGS() - 1, NULL, 0, NULL);
	if (model->calibration == NULL)
	{
		if (cknn_notice_is_first(model->relid, "calibration"))
			ereport(NOTICE, errmsg("model \"%s\" is not calibrated", model->name),
					errdetail("The columns that say how sure it is are NULL."),
					errhint("Run cknn_calibrate()."));
		return NULL;
	}
	if (model->calibration->sees_all_rows && model->scope == NULL &&
		model->match == NIL &&
		check_enable_rls(model->source, InvalidOid, true) == RLS_ENABLED)
	{
		if (cknn_notice_is_first(model->relid, "calibration"))
			ereport(
				NOTICE,
				errmsg(
					"model \"%s\" was calibrated on rows that a policy may hide from you",
					model->name),
				errdetail(
					"Its guarantees would not hold, so the columns that say how sure it is are NULL."),
				errhint(
					"Train it with scope_by, or calibrate it as a role that the policy applies to."));
		return NULL;
	}
	*conformal =
		cknn_conformal_make(predictor, confidence,
							cknn_labels_resume(&get_kept(fcinfo)->labels,
											   fcinfo->flinfo->fn_mcxt, predictor));
	return conformal;
}

static Call
begin_call(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	CknnPredictor *predictor = cknn_predictor_open(cknn_required_model(fcinfo));
	Call call = {{predictor, kind, .top = 1}, .next_argno = ARG_REST};

	if (kind == CKNN_ANSWER_CLASSES &&
		predictor->model->task != CKNN_TASK_CLASSIFICATION)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("model \"%s\" is a regression model", predictor->model->name),
			errhint(
				"Use cknn_regress(), cknn_regress_batch() or cknn_predict_value()."));
	if (kind == CKNN_ANSWER_VALUE && predictor->model->task != CKNN_TASK_REGRESSION)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("model \"%s\" is a classification model", predictor->model->name),
			errhint(
				"Use cknn_classify(), cknn_classify_batch() or cknn_predict_label()."));
	call.k = predictor->model->k;
	if (kind == CKNN_ANSWER_PREDICTION)
		call.question.conformal = make_conformal(fcinfo, predictor);
	else
		call.k = cknn_optional_int(fcinfo, ARG_K, call.k);
	cknn_model_check_k(predictor->model, call.k);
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
 * Leaves the query without a vector if the argument or one of its features is NULL, or
 * if its values for match can match no row.
 */
static void
read_query(FunctionCallInfo fcinfo, const CknnPredictor *predictor, CknnQuery *query)
{
	const CknnModel *model = predictor->model;
	CknnTransform transform = cknn_query_transform(model);
	Kept *kept = get_kept(fcinfo);
	CknnVector *vector;

	if (kept->input == NULL)
		kept->input = cknn_named_input(cknn_argument_type(fcinfo, ARG_QUERY),
									   fcinfo->flinfo->fn_mcxt);
	vector =
		cknn_transform_query(model, &transform, kept->input, fcinfo->args[ARG_QUERY]);
	if (PG_ARGISNULL(ARG_QUERY) && model->match != NIL)
		return;
	if (cknn_operands_read(&predictor->conditions, kept->input->record,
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
	if (call->question.conformal != NULL)
		cknn_query_check(&query, predictor->model, &get_kept(fcinfo)->input->cells);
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
keep_row(CknnResultRow *row, void *result)
{
	*(CknnResultRow *) result = *row;
}

/* For the kinds of answer that are one row */
static CknnResultRow
predict_row(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	Call call = begin_call(fcinfo, kind);
	CknnResultRow row = {0};

	call.question.receive = keep_row;
	call.question.arg = &row;
	answer_one(fcinfo, &call);
	return row;
}

static Datum
predict_scalar(FunctionCallInfo fcinfo, CknnAnswerKind kind)
{
	CknnResultRow row = predict_row(fcinfo, kind);

	fcinfo->isnull = row.nulls[0];
	return row.values[0];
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
		.checks_domains = call.question.conformal != NULL &&
						  call.question.predictor->model->domains != NULL,
	};

	call.question.desc = ((ReturnSetInfo *) fcinfo->resultinfo)->setDesc;
	cknn_answer_batch(&call.question, &queries, call.k);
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

PG_FUNCTION_INFO_V1(cknn_predict);
Datum
cknn_predict(PG_FUNCTION_ARGS)
{
	CknnResultRow row = predict_row(fcinfo, CKNN_ANSWER_PREDICTION);

	return cknn_form_row(fcinfo, &row);
}

PG_FUNCTION_INFO_V1(cknn_predict_batch);
Datum
cknn_predict_batch(PG_FUNCTION_ARGS)
{
	return predict_batch(fcinfo, CKNN_ANSWER_PREDICTION);
}

static CknnExplanation
read_explanation(FunctionCallInfo fcinfo, const CknnPredictor *predictor)
{
	static const char *const names[] = {"label", "sample", "seed"};
	const char *texts[lengthof(names)];
	CknnExplanation asked = {.label.isnull = true, .nsampled = EXPLAINING_ROWS};

	cknn_read_call_options(fcinfo, PG_NARGS() - 1, names, lengthof(names), texts);
	if (texts[0] != NULL && predictor->model->task == CKNN_TASK_REGRESSION)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("label has no effect on regression"));
	if (texts[0] != NULL)
		asked.label = (NullableDatum){
			cknn_value_convert((CknnValue){UNKNOWNOID, CStringGetDatum(texts[0])},
							   predictor->row_type.target->type)};
	if (texts[1] != NULL)
		asked.nsampled =
			DatumGetInt32(cknn_parse_call_option(names[1], texts[1], int4in));
	if (texts[2] != NULL)
		asked.seed = DatumGetInt64(cknn_parse_call_option(names[2], texts[2], int8in));
	if (asked.nsampled < 1 || asked.nsampled > MAX_EXPLAINING_ROWS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sample must be between 1 and %d, not %d", MAX_EXPLAINING_ROWS,
					   asked.nsampled));
	return asked;
}

/* A vector is the value of a sole feature, and cannot be divided among several. */
static const CknnCells *
explained_cells(FunctionCallInfo fcinfo, const CknnModel *model)
{
	CknnNamedInput *input = get_kept(fcinfo)->input;

	if (input->cells.count > 0)
		return &input->cells;
	if (list_length(model->features) > 1)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot explain a vector that stands for several columns"),
				errhint("Pass a row or a JSON object with the fields %s.",
						cknn_columns_sql(model->features)));
	input->cells = cknn_cells_make(1);
	input->cells.each[0] = (CknnCell){fcinfo->args[ARG_QUERY], input->type};
	return &input->cells;
}

static void
check_label(CknnPredictor *predictor, const CknnQuery *query, const CknnBallot *ballot,
			Datum label)
{
	CknnField *target = predictor->row_type.target;
	CknnVote vote = cknn_vote_take(predictor, query, ballot);
	ListCell *cell;

	if (cknn_label_position(predictor, vote.labels, vote.evidence.shares.count,
							label) >= 0 ||
		cknn_label_stratum(predictor, label) >= 0)
		return;
	foreach(cell, cknn_labels_of_model(cknn_labels_create(predictor)))
		if (cknn_field_compare(target, ((CknnMapEntry *) lfirst(cell))->key, label) ==
			0)
			return;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("no training row has label \"%s\"",
				   text_to_cstring(cknn_field_to_text(target, label))));
}

static int
largest_first(const void *left, const void *right, void *effects)
{
	int a = *(const int *) left;
	int b = *(const int *) right;
	int order = float8_cmp_internal(fabs(((double *) effects)[b]),
									fabs(((double *) effects)[a]));

	return order != 0 ? order : a - b;
}

static void
return_effect(FunctionCallInfo fcinfo, const char *feature, const text *value,
			  double effect)
{
	CknnResultRow row = {0};

	cknn_put_string(&row, feature);
	cknn_put_pointer(&row, value);
	cknn_put_number(&row, effect);
	cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &row);
}

/* A query that has no prediction has no rows. */
PG_FUNCTION_INFO_V1(cknn_explain);
Datum
cknn_explain(PG_FUNCTION_ARGS)
{
	CknnPredictor *predictor = cknn_predictor_open(cknn_required_model(fcinfo));
	const CknnModel *model = predictor->model;
	CknnField *target = predictor->row_type.target;
	CknnExplanation asked = read_explanation(fcinfo, predictor);
	CknnQuery query = {.scope = read_scope(fcinfo, ARG_EXPLAINED_SCOPE, predictor)};
	int count = list_length(model->features);
	int *order = palloc(sizeof(int) * count);
	CknnBallot ballot;
	double *effects;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	read_query(fcinfo, predictor, &query);
	cknn_search_one(fcinfo->flinfo->fn_mcxt, predictor, &query, model->k);
	ballot = cknn_ballot_cast(predictor, query.neighbors, model->k);
	if (ballot.count == 0)
		return (Datum) 0;
	if (asked.label.isnull && model->task == CKNN_TASK_CLASSIFICATION)
		asked.label = (NullableDatum){cknn_field_copy(
			target,
			cknn_vote_label(predictor, cknn_vote_take(predictor, &query, &ballot)))};
	else if (!asked.label.isnull)
		check_label(predictor, &query, &ballot, asked.label.value);
	asked.query = &query;
	asked.cells = explained_cells(fcinfo, model);
	effects = cknn_explanation_run(predictor, &asked);

	for (int i = 0; i < count; i++)
		order[i] = i;
	qsort_arg(order, count, sizeof(int), largest_first, effects);
	for (int i = 0; i < count; i++)
	{
		const CknnCell *cell = &asked.cells->each[order[i]];

		return_effect(
			fcinfo, ((CknnColumn *) list_nth(model->features, order[i]))->name,
			cell->value.isnull ? NULL
							   : cknn_type_to_text(cell->type, cell->value.value),
			effects[order[i]]);
	}
	return_effect(fcinfo, NULL,
				  asked.label.isnull ? NULL
									 : cknn_field_to_text(target, asked.label.value),
				  effects[count]);
	return (Datum) 0;
}

/*
 * Returns no row before the connection's first search, nor after another role's, which
 * may have counted rows that this one cannot read.
 */
PG_FUNCTION_INFO_V1(cknn_stats);
Datum
cknn_stats(PG_FUNCTION_ARGS)
{
	const CknnStats *stats = &cknn_last_stats;
	CknnResultRow row = {0};

	InitMaterializedSRF(fcinfo, 0);
	if (stats->route == NULL || (stats->role != GetUserId() && !superuser()))
		return (Datum) 0;
	cknn_put_string(&row, stats->route);
	cknn_put_string(&row, stats->kernel);
	cknn_put(&row, Int32GetDatum(stats->workers));
	cknn_put(&row, Int64GetDatum(stats->rows_scanned));
	cknn_put(&row, Int64GetDatum(stats->exact_distances));
	cknn_put(&row, Float8GetDatum(stats->elapsed_ms));
	cknn_put(&row, Int64GetDatum(stats->worker_rows));
	cknn_put(&row, Int32GetDatum(stats->query_workers));
	cknn_return_row((ReturnSetInfo *) fcinfo->resultinfo, &row);
	return (Datum) 0;
}
