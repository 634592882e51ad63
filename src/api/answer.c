/*
 * answer.c
 *		From a query's neighbors to its answer.  Every route ends here.
 */
#include "postgres.h"

#include "api/answer.h"
#include "core/vote.h"

typedef struct Ballot
{
	const CknnQuestion *question;
	text *query_id;
	CknnRowType *type;
	int count;
	const CknnHit *hits;
	double *weights;
} Ballot;

static Datum
target(const Ballot *ballot, int neighbor)
{
	return cknn_row_target(ballot->type, ballot->hits[neighbor].row);
}

static int
compare_labels(int a, int b, void *arg)
{
	const Ballot *ballot = arg;

	return cknn_field_compare(ballot->type->target, target(ballot, a),
							  target(ballot, b));
}

static void
begin_row(const Ballot *ballot, CknnResultRow *row)
{
	row->ncolumns = 0;
	if (ballot->question->with_query_id)
		cknn_put_pointer(row, ballot->query_id);
}

/* Classes and values end with the same two columns. */
static void
end_prediction(const Ballot *ballot, CknnResultRow *row)
{
	cknn_put(row, Int32GetDatum(ballot->count));
	if (ballot->count > 0)
		cknn_put(row, Float8GetDatum(ballot->hits[0].distance));
	else
		cknn_put_null(row);
	ballot->question->receive(row, ballot->question->arg);
}

static void
answer_without_votes(const Ballot *ballot)
{
	CknnResultRow row;

	begin_row(ballot, &row);
	cknn_put_null(&row);
	cknn_put_null(&row);
	end_prediction(ballot, &row);
}

static void
answer_classes(Ballot *ballot)
{
	CknnClass *classes = palloc(sizeof(CknnClass) * ballot->count);
	int nclasses = cknn_vote_classes(ballot->weights, ballot->count, compare_labels,
									 ballot, classes);
	CknnResultRow row;

	for (int i = 0; i < Min(nclasses, ballot->question->top); i++)
	{
		begin_row(ballot, &row);
		cknn_put_pointer(&row, cknn_field_to_text(ballot->type->target,
												  target(ballot, classes[i].neighbor)));
		cknn_put(&row, Float8GetDatum(classes[i].probability));
		end_prediction(ballot, &row);
	}
}

static void
answer_value(const Ballot *ballot)
{
	double *values = palloc(sizeof(double) * ballot->count);
	CknnEstimate estimate;
	CknnResultRow row;

	for (int i = 0; i < ballot->count; i++)
		values[i] =
			cknn_number_to_double(ballot->type->target->type, target(ballot, i));
	estimate = cknn_vote_values(ballot->weights, values, ballot->count);

	begin_row(ballot, &row);
	cknn_put(&row, Float8GetDatum(estimate.mean));
	cknn_put(&row, Float8GetDatum(estimate.stddev));
	end_prediction(ballot, &row);
}

static void
answer_neighbors(const Ballot *ballot)
{
	double total = cknn_vote_total(ballot->weights, ballot->count);
	CknnResultRow row;

	for (int i = 0; i < ballot->count; i++)
	{
		begin_row(ballot, &row);
		cknn_put(&row, Int32GetDatum(i + 1));
		cknn_put_pointer(&row,
						 cknn_key_to_text(&ballot->type->id,
										  cknn_row_values(ballot->hits[i].row), NULL));
		cknn_put_pointer(&row,
						 cknn_field_to_text(ballot->type->target, target(ballot, i)));
		cknn_put(&row, Float8GetDatum(ballot->hits[i].distance));
		cknn_put(&row, Float8GetDatum(ballot->weights[i] / total));
		ballot->question->receive(&row, ballot->question->arg);
	}
}

void
cknn_answer(text *query_id, CknnNeighbors neighbors, void *question)
{
	Ballot ballot = {.question = question,
					 .query_id = query_id,
					 .count = neighbors.count,
					 .hits = neighbors.hits,
					 .weights = palloc(sizeof(double) * neighbors.count)};

	ballot.type = &ballot.question->predictor->row_type;
	for (int i = 0; i < ballot.count; i++)
		ballot.weights[i] = 1;

	if (ballot.question->kind == CKNN_ANSWER_NEIGHBORS)
		answer_neighbors(&ballot);
	else if (ballot.count == 0)
		answer_without_votes(&ballot);
	else if (ballot.question->kind == CKNN_ANSWER_CLASSES)
		answer_classes(&ballot);
	else
		answer_value(&ballot);
}
