/*
 * diagnose.c
 *		What a model's data allows, and what its projection costs.
 *
 * The sample is searched in up to three spaces: the plain features, the projection, and
 * the model itself, which differs from the projection if it has candidates.
 */
#include "postgres.h"

#include "evaluate/diagnose.h"
#include "evaluate/neighborhood.h"
#include "pg/progress.h"

/* Where rows have many copies, the search goes deeper until it finds other rows. */
#define FIRST_DEPTH (2 * CKNN_DIMENSION_RADII)
#define DEPTH_FACTOR 8
#define MAX_DEPTH 2000

typedef struct Diagnosis
{
	const CknnSample *sample;
	CknnField *target;
	CknnNeighborhoods plain;
	CknnNeighborhoods projected;
	CknnNeighborhoods own;
	CknnReceiveMeasure receive;
	void *arg;
} Diagnosis;

static void
report(const Diagnosis *diagnosis, const char *measure, double value,
	   const char *meaning)
{
	diagnosis->receive(measure, value, meaning, diagnosis->arg);
}

static CknnNeighborhoods
search_past_copies(const CknnSample *sample, CknnPredictor *predictor)
{
	for (int depth = Max(sample->model->k, FIRST_DEPTH);; depth *= DEPTH_FACTOR)
	{
		CknnNeighborhoods found = cknn_neighborhoods_find(sample, predictor, depth);

		if (found.dimension.nterms >= (int64) found.count * CKNN_DIMENSION_RADII / 2 ||
			!found.is_cut_short || depth * DEPTH_FACTOR > MAX_DEPTH)
			return found;
	}
}

static void
search_spaces(Diagnosis *diagnosis)
{
	const CknnSample *sample = diagnosis->sample;
	const CknnModel *model = sample->model;
	bool is_projected = model->transform.projection != NULL;
	CknnPredictor *plain =
		cknn_sample_variant(sample, "{\"projection\": null, \"candidates\": null}");
	CknnProgress progress;

	cknn_progress_begin(&progress, model->relid, "spaces searched",
						1 + is_projected + (model->candidates > 0));
	diagnosis->target = plain->row_type.target;
	diagnosis->projected = diagnosis->plain = search_past_copies(sample, plain);
	progress.done++;
	if (is_projected)
		diagnosis->projected = cknn_neighborhoods_find(
			sample, cknn_sample_variant(sample, "{\"candidates\": null}"), model->k);
	diagnosis->own = diagnosis->projected;
	progress.done++;
	if (model->candidates > 0)
		diagnosis->own =
			cknn_neighborhoods_find(sample, cknn_predictor_make(model), model->k);
	cknn_progress_end(&progress);

	/* The reports pair rows by position, which a volatile filter could upset. */
	if (diagnosis->projected.count != diagnosis->plain.count ||
		diagnosis->own.count != diagnosis->plain.count)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the rows of model \"%s\" changed from one search to the next",
					   model->name));
}

/*
 * In D dimensions, the squared bias of k-NN grows as (k/n)^(2/D) and its variance as
 * 1/k.  The suggested k is where they meet.
 */
static void
report_dimension(const Diagnosis *diagnosis)
{
	double dimension = cknn_dimension_estimate(&diagnosis->plain.dimension);
	double nrows =
		(double) diagnosis->sample->nrows / (double) diagnosis->sample->nscopes;

	report(
		diagnosis, "intrinsic_dimension", dimension,
		"The number of directions in which nearby rows differ, which limits accuracy more than the number of features does.");
	report(
		diagnosis, "suggested_k",
		isnan(dimension) ? NAN : rint(pow(nrows, 2 / (2 + dimension))),
		"The k that theory favors at this size and dimension, up to an unknown factor, so a place to start tuning.");
}

/*
 * The distortion is the largest relative change in a squared distance.  If a row's k-th
 * distance changes by some factor, then some pair's distance changes by at least as
 * much (Zhang and Li, "Improved Bound on Generalization Error of Compressed KNN
 * Estimator", Lemma 1).  So the k-th distances count along with the measured pairs.
 */
static void
report_distortion(const Diagnosis *diagnosis)
{
	double distortion = NAN;
	double least = NAN;
	double most = NAN;

	for (int i = 0; i < diagnosis->plain.count; i++)
	{
		const CknnNeighborhood *before = &diagnosis->plain.rows[i];
		const CknnNeighborhood *after = &diagnosis->projected.rows[i];

		for (int j = 0; j < CKNN_PAIRS_PER_ROW; j++)
			if (before->pair_lengths[j] > 0)
				distortion = fmax(
					distortion,
					fabs(pow(after->pair_lengths[j] / before->pair_lengths[j], 2) - 1));
		if (before->kth_length > 0)
		{
			least = fmin(least, after->kth_length / before->kth_length);
			most = fmax(most, after->kth_length / before->kth_length);
		}
	}
	distortion = fmax(distortion, fmax(1 - least * least, most * most - 1));
	report(
		diagnosis, "distortion", distortion,
		"The largest relative change that the projection was seen to make in a squared distance.");
	report(
		diagnosis, "kth_distance_ratio_min", least,
		"The smallest ratio seen of the distance to the k-th neighbor after projection to that before.");
	report(
		diagnosis, "kth_distance_ratio_max", most,
		"The largest ratio seen of the distance to the k-th neighbor after projection to that before.");
}

/* The number of neighbors that both have, by a merge of their sorted hashes */
static int
count_shared(const CknnNeighborhood *a, const CknnNeighborhood *b)
{
	int nshared = 0;

	for (int i = 0, j = 0; i < a->nneighbors && j < b->nneighbors;)
	{
		uint32 left = a->neighbors[i];
		uint32 right = b->neighbors[j];

		nshared += left == right;
		i += left <= right;
		j += right <= left;
	}
	return nshared;
}

static void
report_agreement(const Diagnosis *diagnosis)
{
	bool has_labels = diagnosis->sample->model->task == CKNN_TASK_CLASSIFICATION;
	CknnMoments recall = {0};
	CknnMoments is_same = {0};
	CknnErrors errors = {0};

	for (int i = 0; i < diagnosis->plain.count; i++)
	{
		const CknnNeighborhood *plain = &diagnosis->plain.rows[i];
		const CknnNeighborhood *own = &diagnosis->own.rows[i];

		if (plain->nneighbors > 0)
			cknn_moments_add(&recall,
							 (double) count_shared(plain, own) / plain->nneighbors);
		if (plain->prediction.isnull || own->prediction.isnull)
			cknn_moments_add(&is_same,
							 plain->prediction.isnull == own->prediction.isnull);
		else if (has_labels)
			cknn_moments_add(&is_same, cknn_field_compare(diagnosis->target,
														  plain->prediction.value,
														  own->prediction.value) == 0);
		else
			cknn_errors_add(&errors, DatumGetFloat8(plain->prediction.value),
							DatumGetFloat8(own->prediction.value));
	}
	report(
		diagnosis, "neighbor_recall", cknn_moments_mean(&recall),
		"The share of a row's k nearest, by the uncompressed features, that the model finds.");
	if (has_labels)
		report(
			diagnosis, "prediction_agreement", cknn_moments_mean(&is_same),
			"The share of rows that get the same label as they would without compression.");
	else
		report(
			diagnosis, "prediction_agreement", cknn_errors_r2(&errors),
			"The share of the variance in the uncompressed predictions that the model's own reproduce.");
}

static void
report_difficulty(const Diagnosis *diagnosis)
{
	double nearest_error = cknn_moments_mean(&diagnosis->plain.nearest_is_wrong);

	report(
		diagnosis, "bayes_error_min",
		cknn_least_bayes_error(nearest_error, diagnosis->sample->nclasses),
		"A low estimate of the least error that any classifier can reach with these features, which is too high if rows are few.");
	report(
		diagnosis, "bayes_error_max", nearest_error,
		"A high estimate of that least error: how often the one nearest uncompressed row has another label.");
	report(
		diagnosis, "boundary_share", cknn_moments_mean(&diagnosis->own.is_near_tie),
		"The share of rows whose winning label leads by less than one standard error, so that other data could change it.");
}

void
cknn_diagnosis_run(const CknnSample *sample, CknnReceiveMeasure receive, void *arg)
{
	Diagnosis diagnosis = {.sample = sample, .receive = receive, .arg = arg};

	search_spaces(&diagnosis);
	report_dimension(&diagnosis);
	report_distortion(&diagnosis);
	report_agreement(&diagnosis);
	if (sample->model->task == CKNN_TASK_CLASSIFICATION)
		report_difficulty(&diagnosis);
}
