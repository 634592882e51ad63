/*
 * confidence.c
 *		A prediction, with how sure a calibrated model is of it.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_class.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "search/confidence.h"

/* A class is rare beside one that has so many times its rows. */
#define RARITY 3

/* A table of more rows is not read for its labels, if the model has them all. */
#define MOST_LISTED_ROWS 20000

int
cknn_label_position(CknnPredictor *predictor, const Datum *labels, int count,
					Datum label)
{
	for (int i = 0; i < count; i++)
		if (cknn_field_compare(predictor->row_type.target, labels[i], label) == 0)
			return i;
	return -1;
}

int
cknn_label_stratum(CknnPredictor *predictor, Datum label)
{
	return cknn_label_position(predictor, predictor->rated_labels,
							   predictor->model->base_rates.ndims, label);
}

/* A label that is not rated is no commoner than the rarest one that is. */
static double
base_rate(CknnPredictor *predictor, Datum label)
{
	CknnDoubles rates = predictor->model->base_rates;
	int stratum = cknn_label_stratum(predictor, label);

	return stratum >= 0 ? rates.values[stratum]
						: fmax(fmin(1 - cknn_vote_total(rates.values, rates.ndims),
									rates.values[rates.ndims - 1]),
							   0);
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

	vote->evidence.keeps_winner =
		predictor->model->base_rates.ndims == 0 || predictor->model->weighs_classes;
	if (predictor->model->base_rates.ndims > 0)
		shares->base_rates = palloc(sizeof(double) * shares->count);
	for (int i = 0; shares->base_rates != NULL && i < shares->count; i++)
		shares->base_rates[i] = base_rate(predictor, vote->labels[i]);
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
	{
		vote.evidence.estimate = cknn_ballot_estimate(ballot);
		vote.evidence.usual = cknn_ballot_usual(ballot);
	}
	return vote;
}

/* The labels that got no votes share what the others leave. */
double
cknn_vote_probability(CknnPredictor *predictor, const CknnVote *vote, Datum label)
{
	const CknnCalibration *calibration = predictor->model->calibration;
	int count = vote->evidence.shares.count;
	int position = cknn_label_position(predictor, vote->labels, count, label);
	double *probabilities = palloc(sizeof(double) * count);
	double left = 1;

	if (calibration == NULL)
		return position >= 0 ? vote->shares[position] : 0;
	cknn_calibration_probabilities(calibration, &vote->evidence, probabilities);
	for (int i = 0; i < count; i++)
		left -= probabilities[i];
	return position >= 0 ? probabilities[position]
						 : fmax(left, 0) /
							   fmax(calibration->probability_model.nclasses - count, 1);
}

Datum
cknn_vote_label(CknnPredictor *predictor, CknnVote vote)
{
	const CknnCalibration *calibration = predictor->model->calibration;
	double *probabilities = palloc(sizeof(double) * vote.evidence.shares.count);

	if (calibration == NULL)
		return vote.labels[0];
	return vote.labels[cknn_calibration_probabilities(calibration, &vote.evidence,
													  probabilities)];
}

CknnConformal
cknn_conformal_make(CknnPredictor *predictor, double level, CknnLabels *labels)
{
	const CknnCalibration *calibration = predictor->model->calibration;

	Assert(calibration != NULL && level > 0 && level < 1);
	return (CknnConformal){predictor, level,
						   cknn_thresholds_find(&calibration->thresholds, level),
						   labels};
}

static int
compare_labels(const void *a, const void *b, void *field)
{
	return cknn_field_compare(field, *(const Datum *) a, *(const Datum *) b);
}

/* A view or a filter can depend on the role, or on another table's policy. */
static bool
may_hide_rows(const CknnModel *model)
{
	return check_enable_rls(model->source, InvalidOid, true) == RLS_ENABLED ||
		   get_rel_relkind(model->source) == RELKIND_VIEW ||
		   checkExprHasSubLink(model->filter) ||
		   contain_mutable_functions(model->filter);
}

/*
 * Reading a large table's labels would cost far more than the search.  If all are
 * rated, those do in their place.
 */
static bool
knows_every_label(const CknnPredictor *predictor)
{
	const CknnModel *model = predictor->model;

	return model->base_rates.ndims > 0 && model->base_rates.ndims < CKNN_MAX_STRATA &&
		   model->scope == NULL && model->calibration->sees_all_rows &&
		   isfinite(predictor->layout.nrows) &&
		   predictor->layout.nrows > MOST_LISTED_ROWS && !may_hide_rows(model);
}

static void
list_every_label(const CknnConformal *conformal, const CknnQuery *query,
				 const CknnVote *vote, CknnConfidence *confidence)
{
	CknnPredictor *predictor = conformal->predictor;
	CknnField *field = predictor->row_type.target;
	const List *all;
	int most_voted = vote->evidence.shares.count;
	Datum *voted = palloc(sizeof(Datum) * most_voted);
	int nvoted = 0;
	ListCell *cell;

	if (knows_every_label(predictor))
	{
		CknnFieldMap *rated =
			cknn_map_create(field, sizeof(CknnMapEntry), CurrentMemoryContext);

		for (int i = 0; i < predictor->model->base_rates.ndims; i++)
			cknn_map_enter(rated, predictor->rated_labels[i]);
		all = cknn_map_entries(rated);
	}
	else if (cknn_calibration_needs_strays(predictor->model->calibration,
										   conformal->level))
		all = cknn_labels_of_model(conformal->labels);
	else
		all = cknn_labels_of_scope(conformal->labels, query->scope);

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

static bool
is_within(const CknnConformal *conformal, const CknnVote *vote, int stratum,
		  double share)
{
	return cknn_label_score(share, vote->evidence.remoteness) <=
		   cknn_calibration_bound(conformal->predictor->model->calibration, stratum,
								  conformal->level);
}

/* Whether a set could hold a label that the vote does not list */
static bool
needs_every_label(const CknnConformal *conformal, const CknnVote *vote)
{
	const CknnModel *model = conformal->predictor->model;
	bool admits_unvoted = false;

	for (int stratum = -1; stratum < model->calibration->nstrata; stratum++)
		admits_unvoted |= is_within(conformal, vote, stratum, 0);
	return admits_unvoted && !(model->base_rates.ndims == 2 && model->scope == NULL);
}

/* A class that the calibration barely knows may be in every set, and so needs votes. */
static bool
counts_in_set(CknnPredictor *predictor, const CknnVote *vote, Datum label)
{
	int position = cknn_label_position(predictor, vote->labels,
									   vote->evidence.shares.count, label);

	return !cknn_calibration_barely_knows(predictor->model->calibration,
										  cknn_label_stratum(predictor, label)) ||
		   (position >= 0 && vote->shares[position] > 0);
}

/*
 * Accepting by accuracy alone would take nearly all of a rare class for a common one.
 * So no label is accepted while a rarer one is in the set.  The labels that are left
 * then cannot lean on the common one's accuracy, and must be sure by themselves.
 */
static bool
respects_rare_classes(const CknnConformal *conformal, const CknnVote *vote,
					  const CknnConfidence *confidence)
{
	CknnPredictor *predictor = conformal->predictor;
	CknnDoubles rates = predictor->model->base_rates;

	if (rates.ndims == 0 || predictor->model->calibration->strata[0].nrows == 0 ||
		rates.values[0] < RARITY * rates.values[rates.ndims - 1])
		return true;
	for (int i = 0; i < confidence->set_size; i++)
		if (RARITY * base_rate(predictor, confidence->set[i]) <=
				vote->evidence.shares.base_rates[confidence->label] &&
			counts_in_set(predictor, vote, confidence->set[i]))
			return false;
	return confidence->probabilities[confidence->label] >= conformal->level;
}

static void
predict_labels(const CknnConformal *conformal, const CknnQuery *query,
			   const CknnVote *vote, CknnConfidence *confidence)
{
	const CknnCalibration *calibration = conformal->predictor->model->calibration;
	bool is_foreign = cknn_calibration_is_foreign(calibration, &vote->evidence);
	int count = vote->evidence.shares.count;
	int nkept = 0;

	confidence->probabilities = palloc(sizeof(double) * count);
	if (vote->evidence.has_votes)
		confidence->label = cknn_calibration_probabilities(calibration, &vote->evidence,
														   confidence->probabilities);
	if (is_foreign || needs_every_label(conformal, vote))
	{
		confidence->lacks_labels =
			conformal->labels == NULL && !knows_every_label(conformal->predictor);
		if (confidence->lacks_labels)
			return;
		list_every_label(conformal, query, vote, confidence);
	}
	else
	{
		confidence->set =
			memcpy(palloc(sizeof(Datum) * count), vote->labels, sizeof(Datum) * count);
		confidence->set_size = count;
	}
	if (is_foreign)
		return;

	/* Either way the labels that got votes come first, and the others' shares are 0. */
	for (int i = 0; i < confidence->set_size; i++)
		if (is_within(conformal, vote,
					  cknn_label_stratum(conformal->predictor, confidence->set[i]),
					  i < count ? vote->shares[i] : 0))
			confidence->set[nkept++] = confidence->set[i];
	if (nkept == 0 && calibration->group_size > 0)
		confidence->set[nkept++] = vote->labels[confidence->label];
	confidence->set_size = nkept;
	confidence->is_accepted =
		confidence->probabilities[confidence->label] >= conformal->least_accepted &&
		cknn_calibration_may_accept(calibration, &vote->evidence) &&
		respects_rare_classes(conformal, vote, confidence);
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
			model->calibration, &vote->evidence, conformal->level);
	return confidence;
}
