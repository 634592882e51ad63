/*
 * evaluate.c
 *		Testing a model on rows whose targets are known.
 *
 * The metrics are defined as in scikit-learn's sklearn.metrics.  A calibrated model is
 * also audited, to see whether its confidence holds.
 */
#include "postgres.h"

#include <math.h>

#include "evaluate/evaluate.h"
#include "fit/pitfalls.h"
#include "pg/guc.h"
#include "search/confidence.h"

#define CONFIDENCE 0.9
#define ATYPICAL 0.05
#define NBINS 10

typedef struct Coverage
{
	CknnMapEntry label;
	CknnMoments is_covered;
} Coverage;

typedef struct Audit
{
	CknnConformal conformal;
	CknnMoments is_covered;
	CknnMoments is_atypical;
	double total_size; /* of the sets, or width of the intervals */

	/* For classification */
	CknnFieldMap *coverages;
	CknnRocAuc *roc_auc; /* this and the next are of the calibrated probabilities */
	CknnMoments log_losses;
	CknnMoments is_accepted;
	CknnMoments is_rightly_accepted;
	int64 nlabelled;
	double excess[NBINS]; /* the probabilities' sum, less the labels that are right */
} Audit;

typedef struct Evaluation
{
	CknnPredictor *predictor;
	CknnScorer *scorer;
	Audit *audit; /* may be NULL */
	CknnPitfalls pitfalls;
} Evaluation;

static void
audit_probabilities(Audit *audit, Datum truth, const CknnVote *vote,
					const double *probabilities)
{
	cknn_roc_auc_add(audit->roc_auc, truth, vote->labels, probabilities,
					 vote->evidence.shares.count);
	cknn_moments_add(&audit->log_losses,
					 cknn_log_loss(vote->evidence.has_votes
									   ? cknn_vote_probability(
											 audit->conformal.predictor, vote, truth)
									   : 0));
}

/* The query must have a vector. */
static void
audit_query(Audit *audit, const CknnQuery *query, const CknnBallot *ballot)
{
	CknnPredictor *predictor = audit->conformal.predictor;
	CknnVote vote = cknn_vote_take(predictor, query, ballot);
	CknnConfidence confidence = cknn_conformal_predict(&audit->conformal, query, &vote);
	double probability;
	bool is_covered;
	bool is_right;

	confidence.is_accepted &= !query->rests_on_unknown;
	cknn_moments_add(&audit->is_atypical,
					 cknn_typicality_given(predictor->model->calibration,
										   confidence.typicality,
										   query->rests_on_unknown) < ATYPICAL);
	if (predictor->model->task == CKNN_TASK_REGRESSION)
	{
		CknnInterval interval = confidence.interval;
		double truth = DatumGetFloat8(query->target);

		cknn_moments_add(&audit->is_covered,
						 interval.low <= truth && truth <= interval.high);
		audit->total_size += interval.high - interval.low;
		return;
	}

	is_covered = cknn_label_position(predictor, confidence.set, confidence.set_size,
									 query->target) >= 0;
	cknn_moments_add(&audit->is_covered, is_covered);
	cknn_moments_add(
		&((Coverage *) cknn_map_enter(audit->coverages, query->target))->is_covered,
		is_covered);
	audit_probabilities(audit, query->target, &vote, confidence.probabilities);
	audit->total_size += confidence.set_size;
	cknn_moments_add(&audit->is_accepted, confidence.is_accepted);
	if (!vote.evidence.has_votes)
		return;
	probability = confidence.probabilities[confidence.label];
	is_right = cknn_label_position(predictor, vote.labels + confidence.label, 1,
								   query->target) == 0;
	if (confidence.is_accepted)
		cknn_moments_add(&audit->is_rightly_accepted, is_right);
	audit->excess[Min((int) (probability * NBINS), NBINS - 1)] +=
		probability - is_right;
	audit->nlabelled++;
}

static void
count_query(const CknnQuery *query, void *arg)
{
	Evaluation *evaluation = arg;
	CknnBallot ballot = cknn_ballot_cast(evaluation->predictor, query->neighbors,
										 query->neighbors.count);

	cknn_scorer_add(evaluation->scorer, query->target, &ballot);
	cknn_pitfalls_note(query, &evaluation->pitfalls);
	if (evaluation->audit != NULL && query->vector != NULL)
		audit_query(evaluation->audit, query, &ballot);
	else if (evaluation->audit != NULL && evaluation->audit->roc_auc != NULL)
		audit_probabilities(evaluation->audit, query->target, &(CknnVote){0}, NULL);
}

static CknnScorer *
run(CknnPredictor *predictor, CknnQueries test, int k, int details, Audit *audit)
{
	Evaluation evaluation = {predictor, cknn_scorer_create(predictor, details, 1),
							 audit};

	test.with_targets = true;
	test.checks_domains = audit != NULL && predictor->model->domains != NULL;
	evaluation.pitfalls = cknn_pitfalls_begin(predictor, &test);
	cknn_search_batch(predictor, &test, k, count_query, &evaluation);
	cknn_pitfalls_report(&evaluation.pitfalls, evaluation.scorer->nunpredicted, k);
	return evaluation.scorer;
}

CknnScorer *
cknn_evaluation_run(CknnPredictor *predictor, CknnQueries test, int k, int details)
{
	return run(predictor, test, k, details, NULL);
}

static double
ratio(double part, int64 whole, double if_empty)
{
	return whole > 0 ? part / (double) whole : if_empty;
}

static double
f1(const CknnLabel *label)
{
	return ratio(2 * (double) label->nright, label->support + label->npredicted, 0);
}

static void
report_audit(const Audit *audit, CknnReceiveMetric receive, void *arg)
{
	bool has_labels =
		audit->conformal.predictor->model->task == CKNN_TASK_CLASSIFICATION;
	double total_gap = 0;

	for (int i = 0; i < NBINS; i++)
		total_gap += fabs(audit->excess[i]);
	if (has_labels)
		receive("calibration_error", NULL, ratio(total_gap, audit->nlabelled, NAN),
				arg);
	receive("coverage", NULL, cknn_moments_mean(&audit->is_covered), arg);
	receive(has_labels ? "mean_set_size" : "mean_width", NULL,
			ratio(audit->total_size, audit->is_covered.count, NAN), arg);
	if (has_labels)
	{
		receive("accepted_share", NULL, cknn_moments_mean(&audit->is_accepted), arg);
		receive("accepted_accuracy", NULL,
				cknn_moments_mean(&audit->is_rightly_accepted), arg);
	}
	receive("atypical_share", NULL, cknn_moments_mean(&audit->is_atypical), arg);
}

void
cknn_evaluation_report(CknnPredictor *predictor, CknnQueries test, int k,
					   CknnReceiveMetric receive, void *arg)
{
	const CknnModel *model = predictor->model;
	bool is_audited = model->calibration != NULL && k == model->k;
	Audit audit = {0};
	const CknnScorer *scorer;
	List *labels = NIL;
	int64 nskipped;
	ListCell *cell;

	if (is_audited)
		audit.conformal =
			cknn_conformal_make(predictor, CONFIDENCE, cknn_labels_create(predictor));
	if (is_audited && model->task == CKNN_TASK_CLASSIFICATION)
	{
		audit.coverages = cknn_map_create(predictor->row_type.target, sizeof(Coverage),
										  CurrentMemoryContext);
		audit.roc_auc =
			cknn_roc_auc_begin(predictor->row_type.target, cknn_work_mem_nbytes() / 8);
	}
	scorer = run(predictor, test, k,
				 CKNN_DETAIL_LABELS | (is_audited ? 0 : CKNN_DETAIL_ROC_AUC),
				 is_audited ? &audit : NULL);
	nskipped = cknn_count_skipped(model, &test);
	cknn_pitfalls_report_skipped(model, scorer->nrows, nskipped);

	if (model->task == CKNN_TASK_CLASSIFICATION)
	{
		CknnMoments f1s = {0};
		int64 commonest = 0;

		labels = cknn_map_entries(scorer->labels);
		foreach(cell, labels)
		{
			const CknnLabel *label = lfirst(cell);

			commonest = Max(commonest, label->support);
			cknn_moments_add(&f1s, f1(label));
		}
		receive("accuracy", NULL, cknn_score_accuracy(scorer).value, arg);
		receive("balanced_accuracy", NULL, cknn_score_balanced_accuracy(scorer).value,
				arg);
		receive("macro_f1", NULL, cknn_moments_mean(&f1s), arg);
		receive("baseline_accuracy", NULL,
				ratio((double) commonest, scorer->nrows, NAN), arg);
	}
	else
	{
		const CknnErrors *errors = &scorer->errors;

		receive("mae", NULL, cknn_moments_mean(&errors->absolute), arg);
		receive("rmse", NULL, sqrt(cknn_moments_mean(&errors->squared)), arg);
		receive("r2", NULL, cknn_errors_r2(errors), arg);
		receive("baseline_rmse", NULL, sqrt(cknn_moments_variance(&errors->actual)),
				arg);
	}
	receive("rows", NULL, (double) scorer->nrows, arg);
	receive("unpredicted", NULL, (double) scorer->nunpredicted, arg);
	receive("skipped", NULL, (double) nskipped, arg);
	if (model->task == CKNN_TASK_CLASSIFICATION)
	{
		CknnRocAuc *auc = is_audited ? audit.roc_auc : scorer->roc_auc;

		receive("roc_auc", NULL, cknn_roc_auc_end(auc, false).value, arg);
		receive("average_precision", NULL, cknn_roc_auc_precision(auc).value, arg);
		receive("log_loss", NULL,
				cknn_moments_mean(is_audited ? &audit.log_losses : &scorer->log_losses),
				arg);
		receive("top3_accuracy", NULL,
				ratio((double) scorer->nin_top3, scorer->nrows, NAN), arg);
	}
	if (is_audited)
		report_audit(&audit, receive, arg);
	foreach(cell, labels)
	{
		const CknnLabel *label = lfirst(cell);
		text *name = cknn_field_to_text(scorer->target, label->entry.key);
		const Coverage *coverage =
			is_audited ? cknn_map_find(audit.coverages, label->entry.key) : NULL;

		receive("precision", name, ratio((double) label->nright, label->npredicted, 0),
				arg);
		receive("recall", name, ratio((double) label->nright, label->support, 0), arg);
		receive("f1", name, f1(label), arg);
		receive("support", name, (double) label->support, arg);
		if (coverage != NULL)
			receive("coverage", name, cknn_moments_mean(&coverage->is_covered), arg);
	}
}
