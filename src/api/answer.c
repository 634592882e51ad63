/*
 * answer.c
 *		The rows that answer a query.
 */
#include "postgres.h"

#include "api/answer.h"
#include "api/prediction.h"

typedef struct Answer
{
	const CknnQuestion *question;
	text *query_id;
	CknnBallot ballot;
	CknnResultRow row;
} Answer;

static CknnResultRow *
begin_row(Answer *answer)
{
	answer->row.ncolumns = 0;
	if (answer->question->with_query_id)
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
answer_without_votes(Answer *answer)
{
	CknnResultRow *row = begin_row(answer);

	cknn_put_null(row);
	cknn_put_null(row);
	end_prediction(answer);
}

static void
answer_classes(Answer *answer)
{
	CknnClass *classes;
	int nclasses = cknn_ballot_classes(&answer->ballot, &classes);

	for (int i = 0; i < Min(nclasses, answer->question->top); i++)
	{
		CknnResultRow *row = begin_row(answer);

		put_target(answer, classes[i].neighbor);
		cknn_put(row, Float8GetDatum(classes[i].probability));
		end_prediction(answer);
	}
}

static void
answer_value(Answer *answer)
{
	CknnEstimate estimate = cknn_ballot_estimate(&answer->ballot);
	CknnResultRow *row = begin_row(answer);

	cknn_put(row, Float8GetDatum(estimate.mean));
	cknn_put(row, Float8GetDatum(estimate.stddev));
	end_prediction(answer);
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

static void
answer_prediction(Answer *answer, const CknnQuery *query)
{
	const CknnQuestion *question = answer->question;

	cknn_put_prediction(begin_row(answer), question->predictor, question->conformal,
						query, &answer->ballot);
	question->receive(&answer->row, question->arg);
}

void
cknn_answer(const CknnQuery *query, void *question)
{
	Answer answer = {question, query->id_text};

	answer.ballot = cknn_ballot_cast(answer.question->predictor, query->neighbors,
									 query->neighbors.count);
	if (answer.question->kind == CKNN_ANSWER_NEIGHBORS)
		answer_neighbors(&answer);
	else if (answer.question->kind == CKNN_ANSWER_PREDICTION)
		answer_prediction(&answer, query);
	else if (answer.ballot.count == 0)
		answer_without_votes(&answer);
	else if (answer.question->kind == CKNN_ANSWER_CLASSES)
		answer_classes(&answer);
	else
		answer_value(&answer);
}
