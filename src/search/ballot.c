/*
 * ballot.c
 *		The vote of a query's neighbors, by a model's rules.
 */
#include "postgres.h"

#include "search/ballot.h"

static CknnBallot
open_ballot(CknnPredictor *predictor, const CknnHit *hits, int count)
{
	const CknnModel *model = predictor->model;
	CknnBallot ballot = {&predictor->row_type, .hits = hits};

	while (count > 0 && hits[count - 1].distance > model->max_distance)
		count--;
	ballot.nneighbors = count;
	for (int i = 0; i < count; i++)
		__builtin_prefetch(cknn_row_values(hits[i].row) + 1);
	ballot.weights = palloc(sizeof(double) * count);
	if (model->classes != NULL)
		ballot.class_sizes = palloc(sizeof(double) * count);
	if (model->row_weights != NULL)
		ballot.row_weights = palloc(sizeof(double) * count);
	for (int i = 0; model->classes != NULL && i < count; i++)
		ballot.class_sizes[i] =
			cknn_predictor_class_size(predictor, cknn_ballot_target(&ballot, i));

	/*
	 * A weight is checked only once its row is a neighbor.  Routes differ in the other
	 * rows that they see, and an error must not depend on the route.
	 */
	for (int i = 0; model->row_weights != NULL && i < count; i++)
	{
		double weight = cknn_row_weight(ballot.type, hits[i].row);

		if (!(weight >= 0 && weight <= CKNN_MAX_ROW_WEIGHT))
			cknn_reject_row_weight(
				model,
				cknn_key_describe(&ballot.type->id, cknn_row_values(hits[i].row), NULL),
				weight);
		ballot.row_weights[i] = weight == 0 ? 0 : weight; /* not -0 */
	}
	return ballot;
}

void
cknn_ballot_recast(CknnBallot *ballot, int k, const CknnWeights *rule)
{
	int count = Min(ballot->nneighbors, k);
	int first = 0;

	/*
	 * A temperature's weights are relative to the nearest row.  Skip near rows that
	 * have no vote, or the weights of all the others could underflow.
	 */
	while (cknn_weighting_has_temperature(rule->weighting) &&
		   ballot->row_weights != NULL && first < count &&
		   ballot->row_weights[first] == 0)
		ballot->weights[first++] = 0;
	cknn_vote_weigh(rule, ballot->hits + first, count - first, ballot->weights + first);
	for (int i = 0; ballot->class_sizes != NULL && i < count; i++)
		ballot->weights[i] /= ballot->class_sizes[i];
	for (int i = 0; ballot->row_weights != NULL && i < count; i++)
		ballot->weights[i] *= ballot->row_weights[i];
	ballot->count = cknn_vote_total(ballot->weights, count) > 0 ? count : 0;
}

CknnBallot
cknn_ballot_cast(CknnPredictor *predictor, CknnNeighbors neighbors, int k)
{
	CknnWeights rule = cknn_model_weights(predictor->model);
	CknnBallot ballot = open_ballot(predictor, neighbors.hits, Min(neighbors.count, k));

	cknn_ballot_recast(&ballot, k, &rule);
	return ballot;
}

static int
compare_labels(int a, int b, void *arg)
{
	const CknnBallot *ballot = arg;

	return cknn_field_compare(ballot->type->target, cknn_ballot_target(ballot, a),
							  cknn_ballot_target(ballot, b));
}

static void
number_labels(CknnBallot *ballot)
{
	ballot->labels = palloc(sizeof(int) * ballot->nneighbors);
	ballot->nlabels = cknn_vote_number_labels(ballot->nneighbors, compare_labels,
											  ballot, ballot->labels);
}

static double *
read_values(const CknnBallot *ballot)
{
	double *values = ballot->values;

	if (values != NULL)
		return values;
	values = palloc(sizeof(double) * ballot->nneighbors);
	for (int i = 0; i < ballot->nneighbors; i++)
		values[i] = cknn_number_to_double(ballot->type->target->type,
										  cknn_ballot_target(ballot, i));
	return values;
}

CknnBallot
cknn_ballot_prepare(CknnPredictor *predictor, CknnNeighbors neighbors)
{
	CknnBallot ballot = open_ballot(predictor, neighbors.hits, neighbors.count);

	if (predictor->model->task == CKNN_TASK_CLASSIFICATION)
		number_labels(&ballot);
	else
		ballot.values = read_values(&ballot);
	return ballot;
}

int
cknn_ballot_classes(const CknnBallot *ballot, CknnClass **classes)
{
	CknnBallot numbered = *ballot;

	if (numbered.labels == NULL)
		number_labels(&numbered);
	*classes = palloc(sizeof(CknnClass) * numbered.nlabels);
	return cknn_vote_classes(ballot->weights, numbered.labels, ballot->count,
							 numbered.nlabels, *classes);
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
	return cknn_vote_values(ballot->weights, read_values(ballot), ballot->count);
}

CknnInterval
cknn_ballot_usual(const CknnBallot *ballot)
{
	return cknn_vote_usual(ballot->weights, read_values(ballot), ballot->count);
}
