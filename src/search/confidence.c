/*
 * confidence.c
 *		A prediction, with how sure a calibrated model is of it.
 */
#include "postgres.h"

#include <math.h>

#include "search/confidence.h"

int
cknn_label_position(CknnPredictor *predictor, const Datum *labels, int count,
					Datum label)
{
	for (int i = 0; i < count; i++)
		if (cknn_field_compare(predictor->row_type.target, labels[i], label) == 0)
			return i;
	return -1;
}

static void
count_classes(CknnPredictor *predictor, const CknnBallot *ballot, CknnVote *vote)
{
	CknnShares *shares = &vote->evidence.shares;
	CknnClass *classes;
	int count = cknn_ballot_classes(ballot, &classes);
	double total = 0;

	*shares = (CknnShares){count, palloc0(sizeof(double) * (count + 2)), .marked = -1};
	vote->labels = palloc(sizeof(Datum) * (count + 2));
	vote->shares = palloc0(sizeof(double) * (count + 2));
	for (int i = 0; i < count; i++)
	{
		vote->labels[i] = cknn_ballot_target(ballot, classes[i].neighbor);
		vote->shares[i] = classes[i].probability;
		shares->values[i] =
			vote->shares[i] * cknn_predictor_class_size(predictor, vote->labels[i]);
		total += shares->values[i];
	}
	for (int i = 0; i < count; i++)
		shares->values[i] /= total;

	/* Of two classes, both are listed even if one got no votes. */
	for (int i = 0; predictor->two_labels != NULL && i < 2; i++)
	{
		Datum label = predictor->two_labels[i];

		shares->marked =
			cknn_label_position(predictor, vote->labels, shares->count, label);
		if (shares->marked >= 0)
			continue;
		shares->marked = shares->count++;
		vote->labels[shares->marked] = label;
	}
}

/* A vector with no direction ties with every row, so its neighbors mean nothing. */
CknnVote
cknn_vote_take(CknnPredictor *predictor, const CknnQuery *query,
			   const CknnBallot *ballot)
{
	CknnVote vote = {{cknn_remoteness(query->neighbors.hits, query->neighbors.count),
					  .has_votes = ballot->count > 0}};

	if (query->vector != NULL &&
		cknn_lacks_direction(predictor->model->metric, query->vector->values,
							 cknn_vector_ndims(query->vector)))
		vote.evidence.remoteness = INFINITY;
	if (ballot->count > 0 && predictor->model->task == CKNN_TASK_CLASSIFICATION)
		count_classes(predictor, ballot, &vote);
	else if (ballot->count > 0)
		vote.evidence.estimate = cknn_ballot_estimate(ballot);
	return vote;
}

CknnConformal
cknn_conformal_make(CknnPredictor *predictor, double level, CknnLabels *labels)
{
	const CknnCalibration *calibration = predictor->model->calibration;

	Assert(calibration != NULL && level > 0 && level < 1);
	return (CknnConformal){
		predictor, level, cknn_quantiles_bound(&calibration->scores, level),
		cknn_thresholds_find(&calibration->thresholds, level), labels};
}

static int
compare_labels(const void *a, const void *b, void *field)
{
	return cknn_field_compare(field, *(const Datum *) a, *(const Datum *) b);
}

static void
list_every_label(const CknnConformal *conformal, const CknnQuery *query,
				 const CknnVote *vote, CknnConfidence *confidence)
{
	CknnField *field = conformal->predictor->row_type.target;
	const List *all =
		cknn_calibration_needs_strays(conformal->predictor->model->calibration,
									  conformal->score_bound)
			? cknn_labels_of_model(conformal->labels)
			: cknn_labels_of_scope(conformal->labels, query->scope);
	int most_voted = vote->evidence.shares.count;
	Datum *voted = palloc(sizeof(Datum) * most_voted);
	int nvoted = 0;
	ListCell *cell;

	confidence->set = palloc(sizeof(Datum) * (most_voted + list_length(all)));
	for (; nvoted < most_voted && vote->shares[nvoted] > 0; nvoted++)
		voted[nvoted] = confidence->set[nvoted] = vote->labels[nvoted];
	confidence->set_size = nvoted;
	qsort_arg(voted, nvoted, sizeof(Datum), compare_labels, field);
	foreach(cell, all)
	{
		Datum label = ((CknnMapEntry *) lfirst(cell))->key;

		if (cknn_field_search(field, voted, nvoted, label) < 0)
			confidence->set[confidence->set_size++] = label;
	}
}

static void
predict_labels(const CknnConformal *conformal, const CknnQuery *query,
			   const CknnVote *vote, CknnConfidence *confidence)
{
	const CknnCalibration *calibration = conformal->predictor->model->calibration;
	const CknnEvidence *evidence = &vote->evidence;
	bool is_foreign = cknn_calibration_is_foreign(calibration, evidence);
	int count = evidence->shares.count;

	if (evidence->has_votes)
	{
		confidence->probabilities = palloc(sizeof(double) * count);
		cknn_calibration_probabilities(calibration, evidence,
									   confidence->probabilities);
		confidence->is_accepted =
			!is_foreign && confidence->probabilities[0] >= conformal->least_accepted;
	}
	if (is_foreign ||
		cknn_label_score(0, evidence->remoteness) <= conformal->score_bound)
	{
		confidence->lacks_labels = conformal->labels == NULL;
		if (!confidence->lacks_labels)
			list_every_label(conformal, query, vote, confidence);
		return;
	}
	confidence->set = palloc(sizeof(Datum) * count);
	for (int i = 0; i < count; i++)
		if (cknn_label_score(vote->shares[i], evidence->remoteness) <=
			conformal->score_bound)
			confidence->set[confidence->set_size++] = vote->labels[i];
}

CknnConfidence
cknn_conformal_predict(const CknnConformal *conformal, const CknnQuery *query,
					   const CknnVote *vote)
{
	const CknnModel *model = conformal->predictor->model;
	CknnConfidence confidence = {
		cknn_calibration_typicality(model->calibration, vote->evidence.remoteness)};

	Assert(query->vector != NULL);
	if (model->task == CKNN_TASK_CLASSIFICATION)
		predict_labels(conformal, query, vote, &confidence);
	else
		confidence.interval = cknn_calibration_interval(
			model->calibration, &vote->evidence, conformal->score_bound);
	return confidence;
}
