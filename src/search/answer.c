/*
 * answer.c
 *		The rows that answer a query.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "search/answer.h"

/* How many columns before a prediction's last, "unknown", these two come */
#define ACCEPTED_BEFORE_UNKNOWN 4
#define TYPICALITY_BEFORE_UNKNOWN 3

/* A NULL pointer or a NaN is returned as SQL's NULL. */
typedef struct Prediction
{
	text *label;
	double value;
	double probability;
	Jsonb *probabilities;
	ArrayType *label_set;
	CknnInterval interval;
	NullableDatum is_accepted;
	double typicality;
} Prediction;

typedef struct Answer
{
	const CknnQuestion *question;
	bool has_query_id;
	text *query_id;
	CknnBallot ballot;
	CknnResultRow row;
} Answer;

typedef struct Packing
{
	const CknnSentQuestion *sent;
	StringInfo out;
} Packing;

static Jsonb *
make_probabilities(CknnField *field, const CknnVote *vote, const double *probabilities)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < vote->evidence.shares.count; i++)
	{
		text *label = cknn_field_to_text(field, vote->labels[i]);
		Numeric probability = int64_div_fast_to_numeric(
			llrint(probabilities[i] * CKNN_PROBABILITY_UNITS), CKNN_PROBABILITY_DIGITS);

		if (label == NULL)
			continue;
		pushJsonbValue(&state, WJB_KEY,
					   &(JsonbValue){jbvString, .val.string = {VARSIZE_ANY_EXHDR(label),
															   VARDATA_ANY(label)}});
		pushJsonbValue(&state, WJB_VALUE,
					   &(JsonbValue){jbvNumeric, .val.numeric = probability});
	}
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

static ArrayType *
make_label_set(CknnField *field, const CknnConfidence *confidence)
{
	Datum *labels = palloc(sizeof(Datum) * confidence->set_size);
	bool *nulls = palloc(sizeof(bool) * confidence->set_size);

	for (int i = 0; i < confidence->set_size; i++)
	{
		text *label = cknn_field_to_text(field, confidence->set[i]);

		labels[i] = PointerGetDatum(label);
		nulls[i] = label == NULL;
	}
	return construct_md_array(labels, nulls, 1, (int[]){confidence->set_size},
							  (int[]){1}, TEXTOID, -1, false, TYPALIGN_INT);
}

/* Returns false if that takes every label, and there is nothing to read them with. */
static bool
add_confidence(Prediction *prediction, const CknnConformal *conformal,
			   const CknnQuery *query, const CknnVote *vote)
{
	CknnField *field = conformal->predictor->row_type.target;
	CknnConfidence confidence = cknn_conformal_predict(conformal, query, vote);

	if (confidence.lacks_labels)
		return false;
	prediction->typicality = confidence.typicality;
	if (conformal->predictor->model->task == CKNN_TASK_REGRESSION)
	{
		prediction->interval = confidence.interval;
		return true;
	}
	prediction->label_set = make_label_set(field, &confidence);
	prediction->is_accepted.value = BoolGetDatum(confidence.is_accepted);
	if (!vote->evidence.has_votes)
		return true;
	prediction->label = cknn_field_to_text(field, vote->labels[confidence.label]);
	prediction->probability = confidence.probabilities[confidence.label];
	prediction->probabilities =
		make_probabilities(field, vote, confidence.probabilities);
	return true;
}

/* The columns of cknn_prediction.  conformal is NULL for an uncalibrated model. */
static bool
put_prediction(CknnResultRow *row, CknnPredictor *predictor,
			   const CknnConformal *conformal, const CknnQuery *query,
			   const CknnBallot *ballot)
{
	bool has_labels = predictor->model->task == CKNN_TASK_CLASSIFICATION;
	CknnVote vote = cknn_vote_take(predictor, query, ballot);
	Prediction prediction = {
		.value = NAN,
		.probability = NAN,
		.interval = {NAN, NAN},
		.is_accepted = {BoolGetDatum(false), conformal == NULL || !has_labels},
		.typicality = NAN};

	if (vote.evidence.has_votes && has_labels)
		prediction.label =
			cknn_field_to_text(predictor->row_type.target, vote.labels[0]);
	else if (vote.evidence.has_votes)
		prediction.value = vote.evidence.estimate.mean;
	if (conformal != NULL && query->vector != NULL &&
		!add_confidence(&prediction, conformal, query, &vote))
		return false;

	cknn_put_pointer(row, prediction.label);
	cknn_put_number(row, prediction.value);
	cknn_put_number(row, prediction.probability);
	cknn_put_pointer(row, prediction.probabilities);
	cknn_put_pointer(row, prediction.label_set);
	cknn_put_number(row, prediction.interval.low);
	cknn_put_number(row, prediction.interval.high);
	cknn_put_nullable(row, prediction.is_accepted.value, prediction.is_accepted.isnull);
	cknn_put_number(row, prediction.typicality);
	cknn_put(row, Int32GetDatum(ballot->count));
	cknn_put_number(row, query->neighbors.count > 0 ? query->neighbors.hits[0].distance
													: NAN);
	cknn_put_null(row);
	return true;
}

/* Completes a prediction, by what only the process that read the query knows. */
static void
note_unknown(CknnResultRow *row, const CknnQuestion *question, const CknnQuery *query)
{
	int last = row->ncolumns - 1;
	Datum *typicality = &row->values[last - TYPICALITY_BEFORE_UNKNOWN];

	if (question->conformal == NULL || question->predictor->model->domains == NULL)
		return;
	row->values[last] = PointerGetDatum(
		query->unknown != NULL ? query->unknown : construct_empty_array(TEXTOID));
	row->nulls[last] = false;
	if (query->rests_on_unknown)
		row->values[last - ACCEPTED_BEFORE_UNKNOWN] = BoolGetDatum(false);
	if (!row->nulls[last - TYPICALITY_BEFORE_UNKNOWN])
		*typicality = Float8GetDatum(cknn_typicality_given(
			question->predictor->model->calibration, DatumGetFloat8(*typicality),
			query->rests_on_unknown));
}

static CknnResultRow *
begin_row(Answer *answer)
{
	answer->row.ncolumns = 0;
	if (answer->has_query_id)
		cknn_put_pointer(&answer->row, answer->query_id);
	return &answer->row;
}

static void
put_target(Answer *answer, int neighbor)
{
	cknn_put_pointer(&answer->row,
					 cknn_field_to_text(answer->ballot.type->target,
										cknn_ballot_target(&answer->ballot, neighbor)));
}

/* Classes and values end with the same two columns. */
static void
end_prediction(Answer *answer)
{
	const CknnBallot *ballot = &answer->ballot;

	cknn_put(&answer->row, Int32GetDatum(ballot->count));
	if (ballot->count > 0)
		cknn_put(&answer->row, Float8GetDatum(ballot->hits[0].distance));
	else
		cknn_put_null(&answer->row);
	answer->question->receive(&answer->row, answer->question->arg);
}

static void
answer_neighbors(Answer *answer)
{
	const CknnBallot *ballot = &answer->ballot;
	double total = cknn_vote_total(ballot->weights, ballot->count);

	for (int i = 0; i < ballot->count; i++)
	{
		CknnResultRow *row = begin_row(answer);

		cknn_put(row, Int32GetDatum(i + 1));
		cknn_put_pointer(row,
						 cknn_key_to_text(&ballot->type->id,
										  cknn_row_values(ballot->hits[i].row), NULL));
		put_target(answer, i);
		cknn_put(row, Float8GetDatum(ballot->hits[i].distance));
		cknn_put(row, Float8GetDatum(ballot->weights[i] / total));
		answer->question->receive(row, answer->question->arg);
	}
}

static bool
make_answer(const CknnQuestion *question, const CknnQuery *query, bool has_query_id)
{
	Answer answer = {question, has_query_id, query->id_text};

	answer.ballot =
		cknn_ballot_cast(question->predictor, query->neighbors, query->neighbors.count);
	if (question->kind == CKNN_ANSWER_NEIGHBORS)
		answer_neighbors(&answer);
	else if (question->kind == CKNN_ANSWER_PREDICTION)
	{
		if (!put_prediction(begin_row(&answer), question->predictor,
							question->conformal, query, &answer.ballot))
			return false;
		note_unknown(&answer.row, question, query);
		question->receive(&answer.row, question->arg);
	}
	else if (answer.ballot.count == 0)
	{
		cknn_put_null(begin_row(&answer));
		cknn_put_null(&answer.row);
		end_prediction(&answer);
	}
	else if (question->kind == CKNN_ANSWER_CLASSES)
	{
		CknnClass *classes;
		int nclasses = cknn_ballot_classes(&answer.ballot, &classes);

		for (int i = 0; i < Min(nclasses, question->top); i++)
		{
			begin_row(&answer);
			put_target(&answer, classes[i].neighbor);
			cknn_put(&answer.row, Float8GetDatum(classes[i].probability));
			end_prediction(&answer);
		}
	}
	else
	{
		CknnEstimate estimate = cknn_ballot_estimate(&answer.ballot);

		cknn_put(begin_row(&answer), Float8GetDatum(estimate.mean));
		cknn_put(&answer.row, Float8GetDatum(estimate.stddev));
		end_prediction(&answer);
	}
	return true;
}

/* Listing neighbors is no more work than taking the rows from a worker would be. */
CknnSentQuestion
cknn_question_send(const CknnQuestion *question)
{
	const CknnModel *model = question != NULL ? question->predictor->model : NULL;
	CknnSentQuestion sent = {0};

	if (model == NULL || question->kind == CKNN_ANSWER_NEIGHBORS ||
		model->candidates > 0 ||
		get_rel_persistence(model->relid) == RELPERSISTENCE_TEMP)
		return sent;
	sent = (CknnSentQuestion){model->relid, question->kind, question->top,
							  question->conformal != NULL ? question->conformal->level
														  : 0};
	for (int i = 0; i < Min(question->desc->natts, CKNN_MAX_RESULT_COLUMNS); i++)
	{
		sent.lengths[i] = TupleDescAttr(question->desc, i)->attlen;
		sent.are_by_value[i] = TupleDescAttr(question->desc, i)->attbyval;
	}
	return sent;
}

/* A row is its number of columns, in a byte, and then the columns. */
static void
pack_row(CknnResultRow *row, void *arg)
{
	const CknnSentQuestion *sent = ((Packing *) arg)->sent;
	StringInfo out = ((Packing *) arg)->out;

	appendStringInfoCharMacro(out, (char) row->ncolumns);
	for (int i = 0; i < row->ncolumns; i++)
		cknn_datum_append(out, (NullableDatum){row->values[i], row->nulls[i]},
						  sent->are_by_value[i], sent->lengths[i]);
}

/* The rows end with one of no columns. */
bool
cknn_answer_pack(const CknnSentQuestion *sent, CknnPredictor *predictor,
				 const CknnQuery *query, StringInfo out)
{
	CknnQuestion question = {predictor, sent->kind, sent->top, .receive = pack_row,
							 .arg = &(Packing){sent, out}};
	CknnConformal conformal;

	if (sent->level > 0)
	{
		conformal = cknn_conformal_make(predictor, sent->level, NULL);
		question.conformal = &conformal;
	}
	if (!make_answer(&question, query, true))
		return false;
	appendStringInfoCharMacro(out, 0);
	return true;
}

void
cknn_answer(const CknnQuery *query, void *arg)
{
	const CknnQuestion *question = arg;
	char *packed = query->packed_answer;
	CknnResultRow row;

	if (packed == NULL)
		make_answer(question, query, question->desc != NULL);
	while (packed != NULL && (row.ncolumns = (uint8) *packed++) > 0)
	{
		for (int i = 0; i < row.ncolumns; i++)
			row.values[i] = datumRestore(&packed, &row.nulls[i]);
		row.values[0] = PointerGetDatum(query->id_text);
		row.nulls[0] = query->id_text == NULL;
		note_unknown(&row, question, query);
		question->receive(&row, question->arg);
	}
}
