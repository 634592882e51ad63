/*
 * prediction.c
 *		The columns of the type cknn_prediction.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/jsonb.h"
#include "utils/numeric.h"

#include "api/prediction.h"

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

static void
add_confidence(Prediction *prediction, const CknnConformal *conformal,
			   const CknnQuery *query, const CknnVote *vote)
{
	CknnField *field = conformal->predictor->row_type.target;
	CknnConfidence confidence = cknn_conformal_predict(conformal, query, vote);

	prediction->typicality = confidence.typicality;
	if (conformal->predictor->model->task == CKNN_TASK_REGRESSION)
	{
		prediction->interval = confidence.interval;
		return;
	}
	prediction->label_set = make_label_set(field, &confidence);
	prediction->is_accepted.value = BoolGetDatum(confidence.is_accepted);
	if (!vote->evidence.has_votes)
		return;
	prediction->probability = confidence.probabilities[0];
	prediction->probabilities =
		make_probabilities(field, vote, confidence.probabilities);
}

void
cknn_put_prediction(CknnResultRow *row, CknnPredictor *predictor,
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
	if (conformal != NULL && query->vector != NULL)
		add_confidence(&prediction, conformal, query, &vote);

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
}
