/*
 * ballot.c
 *		The vote of a query's neighbors, by a model's rules.
 */
#include "postgres.h"

#include "search/ballot.h"

CknnBallot
cknn_ballot_cast(CknnPredictor *predictor, CknnNeighbors neighbors)
{
	return cknn_ballot_cast_as(predictor, neighbors, neighbors.count,
							   predictor->model->weighting);
}

/*
 * Only a neighbor's weight is checked, as routes differ in the other rows that they
 * see.
 */
static double
row_weight(const CknnPredictor *predictor, const CknnRow *row)
{
	const CknnRowType *type = &predictor->row_type;
	double weight = cknn_row_weight(type, row);

	if (!(weight >= 0 && weight <= CKNN_MAX_ROW_WEIGHT))
		cknn_reject_row_weight(predictor->model,
							   cknn_key_describe(&type->id, cknn_row_values(row), NULL),
							   weight);
	return weight == 0 ? 0 : weight; /* not -0 */
}

CknnBallot
cknn_ballot_cast_as(CknnPredictor *predictor, CknnNeighbors neighbors, int k,
					CknnWeighting weighting)
{
	const CknnModel *model = predictor->model;
	int count = Min(neighbors.count, k);
	CknnBallot ballot = {&predictor->row_type, count, neighbors.hits,
						 palloc(sizeof(double) * count)};

	while (ballot.count > 0 &&
		   ballot.hits[ballot.count - 1].distance > model->max_distance)
		ballot.count--;
	cknn_vote_weigh(weighting, model->rank_weights.values, ballot.hits, ballot.count,
					ballot.weights);
	for (int i = 0; model->classes != NULL && i < ballot.count; i++)
		ballot.weights[i] /=
			cknn_predictor_class_size(predictor, cknn_ballot_target(&ballot, i));
	for (int i = 0; model->row_weights != NULL && i < ballot.count; i++)
		ballot.weights[i] *= row_weight(predictor, ballot.hits[i].row);
	if (cknn_vote_total(ballot.weights, ballot.count) == 0)
		ballot.count = 0;
	return ballot;
}

static int
compare_labels(int a, int b, void *arg)
{
	const CknnBallot *ballot = arg;

	return cknn_field_compare(ballot->type->target, cknn_ballot_target(ballot, a),
							  cknn_ballot_target(ballot, b));
}

int
cknn_ballot_classes(const CknnBallot *ballot, CknnClass **classes)
{
	*classes = palloc(sizeof(CknnClass) * ballot->count);
	return cknn_vote_classes(ballot->weights, ballot->count, compare_labels,
							 unconstify(CknnBallot *, ballot), *classes);
}

Datum
cknn_ballot_winner(const CknnBallot *ballot)
{
	CknnClass *classes;

	cknn_ballot_classes(ballot, &classes);
	return cknn_ballot_target(ballot, classes[0].neighbor);
}

CknnEstimate
cknn_ballot_estimate(const CknnBallot *ballot)
{
	double *values = palloc(sizeof(double) * ballot->count);

	for (int i = 0; i < ballot->count; i++)
		values[i] = cknn_number_to_double(ballot->type->target->type,
										  cknn_ballot_target(ballot, i));
	return cknn_vote_values(ballot->weights, values, ballot->count);
}
