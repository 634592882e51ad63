/*
 * audit.c
 *		Testing whether a calibrated model's confidence holds.
 */
#include "postgres.h"

#include <math.h>

#include "evaluate/audit.h"
#include "search/confidence.h"

#define CONFIDENCE 0.9
#define ATYPICAL 0.05
#define NBINS 10

struct CknnAudit
{
	CknnConformal conformal;
	CknnMoments is_covered;
	CknnMoments is_atypical;
	double total_size; /* of the sets, or width of the intervals */

	/* For classification */
	CknnMoments is_accepted;
	CknnMoments is_rightly_accepted;
	int64 nlabelled;
	double excess[NBINS]; /* the probabilities' sum, less the labels that are right */
};

CknnAudit *
cknn_audit_begin(CknnPredictor *predictor)
{
	CknnAudit *audit = palloc0(sizeof(CknnAudit));

	audit->conformal =
		cknn_conformal_make(predictor, CONFIDENCE, cknn_labels_create(predictor));
	return audit;
}

static void
add_label(CknnAudit *audit, Datum truth, const CknnVote *vote,
		  const CknnConfidence *confidence)
{
	CknnPredictor *predictor = audit->conformal.predictor;
	double probability;
	bool is_right;

	cknn_moments_add(&audit->is_covered,
					 cknn_label_position(predictor, confidence->set,
										 confidence->set_size, truth) >= 0);
	audit->total_size += confidence->set_size;
	cknn_moments_add(&audit->is_accepted, confidence->is_accepted);
	if (!vote->evidence.has_votes)
		return;
	probability = confidence->probabilities[0];
	is_right = cknn_label_position(predictor, vote->labels, 1, truth) == 0;
	if (confidence->is_accepted)
		cknn_moments_add(&audit->is_rightly_accepted, is_right);
	audit->excess[Min((int) (probability * NBINS), NBINS - 1)] +=
		probability - is_right;
	audit->nlabelled++;
}

static void
add_value(CknnAudit *audit, double truth, CknnInterval interval)
{
	cknn_moments_add(&audit->is_covered,
					 interval.low <= truth && truth <= interval.high);
	audit->total_size += interval.high - interval.low;
}

void
cknn_audit_add(CknnAudit *audit, const CknnQuery *query, const CknnBallot *ballot)
{
	CknnConfidence confidence;
	CknnVote vote;

	if (query->vector == NULL)
		return;
	vote = cknn_vote_take(audit->conformal.predictor, query, ballot);
	confidence = cknn_conformal_predict(&audit->conformal, query, &vote);
	cknn_moments_add(&audit->is_atypical, confidence.typicality < ATYPICAL);
	if (audit->conformal.predictor->model->task == CKNN_TASK_CLASSIFICATION)
		add_label(audit, query->target, &vote, &confidence);
	else
		add_value(audit, DatumGetFloat8(query->target), confidence.interval);
}

static double
mean(double total, int64 count)
{
	return count > 0 ? total / (double) count : NAN;
}

void
cknn_audit_report(const CknnAudit *audit, CknnReceiveMetric receive, void *arg)
{
	bool has_labels =
		audit->conformal.predictor->model->task == CKNN_TASK_CLASSIFICATION;
	double total_gap = 0;

	for (int i = 0; i < NBINS; i++)
		total_gap += fabs(audit->excess[i]);
	if (has_labels)
		receive("calibration_error", NULL, mean(total_gap, audit->nlabelled), arg);
	receive("coverage", NULL, cknn_moments_mean(&audit->is_covered), arg);
	receive(has_labels ? "mean_set_size" : "mean_width", NULL,
			mean(audit->total_size, audit->is_covered.count), arg);
	if (has_labels)
	{
		receive("accepted_share", NULL, cknn_moments_mean(&audit->is_accepted), arg);
		receive("accepted_accuracy", NULL,
				cknn_moments_mean(&audit->is_rightly_accepted), arg);
	}
	receive("atypical_share", NULL, cknn_moments_mean(&audit->is_atypical), arg);
}
