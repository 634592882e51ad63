/*
 * diagnose.c
 *		What a model's data allows, and what its projection costs.
 *
 * The sample is searched by up to three variants: the plain features, the projection,
 * and the model itself, which differs from the projection if it has candidates.  Each
 * row's neighbors are kept, so that the variants can be compared.
 *
 * A "length" here is the model's distance, except under cosine, where it is the
 * Euclidean distance between unit vectors.  A projection's guarantees are stated for
 * that, and not for the cosine distance.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "evaluate/evaluate.h"
#include "pg/guc.h"
#include "pg/notice.h"
#include "search/ballot.h"
#include "stats/statistics.h"

/* The neighborhoods may always take this much, so that the default sample fits. */
#define MIN_BUDGET_NBYTES ((Size) 1024 * 1024)

/* Each row is measured against this many of the sample's rows before it. */
#define PAIRS_PER_ROW 16

/* Where rows have many copies, the search goes deeper until it finds other rows. */
#define FIRST_DEPTH (2 * CKNN_DIMENSION_RADII)
#define DEPTH_FACTOR 8
#define MAX_DEPTH 2000

/* Of one sampled row */
typedef struct Neighborhood
{
	double pair_lengths[PAIRS_PER_ROW]; /* 0 where there is no such pair */
	double kth_length;					/* 0 if it has no neighbors */
	int nneighbors;
	uint32 *neighbors;		  /* hashes of their ids, in order of hash */
	NullableDatum prediction; /* float8 for regression */
} Neighborhood;

/* Of a whole sample, under one variant */
typedef struct Neighborhoods
{
	int count;
	Neighborhood *rows;
	CknnDimension dimension;
	bool is_cut_short; /* some row may have more neighbors than were searched for */

	/* For classification.  Each row adds 0 or 1, so the means are shares of rows. */
	CknnMoments nearest_is_wrong;
	CknnMoments is_near_tie;
} Neighborhoods;

typedef struct Collector
{
	Neighborhoods found;
	CknnPredictor *predictor;
	int depth;
	int capacity; /* of found.rows */
	MemoryContext context;
	CknnVector *recent[PAIRS_PER_ROW]; /* the last rows, as a ring */
} Collector;

typedef struct Diagnosis
{
	const CknnSample *sample;
	CknnField *target;
	Neighborhoods plain;
	Neighborhoods projected;
	Neighborhoods own;
	CknnReceiveMeasure receive;
	void *arg;
} Diagnosis;

static double
length(const CknnModel *model, double distance)
{
	return model->metric == CKNN_METRIC_COSINE ? sqrt(2 * distance) : distance;
}

/* Measures the row against the rows before it, then replaces the oldest of those. */
static void
measure_pairs(Collector *collector, const CknnVector *vector,
			  Neighborhood *neighborhood)
{
	const CknnModel *model = collector->predictor->model;
	CknnSpace space = {cknn_kernel, model->metric, model->power,
					   cknn_vector_ndims(vector)};
	CknnVector **oldest = &collector->recent[collector->found.count % PAIRS_PER_ROW];

	for (int i = 0; i < PAIRS_PER_ROW; i++)
		if (collector->recent[i] != NULL)
			neighborhood->pair_lengths[i] =
				length(model, cknn_distance(&space, vector->values,
											collector->recent[i]->values));
	if (*oldest == NULL)
		*oldest = MemoryContextAlloc(collector->context, VARSIZE(vector));
	memcpy(*oldest, vector, VARSIZE(vector));
}

static void
note_neighbors(Collector *collector, CknnNeighbors neighbors,
			   Neighborhood *neighborhood)
{
	const CknnModel *model = collector->predictor->model;
	const CknnKey *id = &collector->predictor->row_type.id;
	double *lengths = palloc(sizeof(double) * neighbors.count);

	Assert(neighbors.count > 0);
	for (int i = 0; i < neighbors.count; i++)
		lengths[i] = length(model, neighbors.hits[i].distance);
	cknn_dimension_add(&collector->found.dimension, lengths, neighbors.count);
	collector->found.is_cut_short |= neighbors.count == collector->depth;

	neighborhood->nneighbors = Min(neighbors.count, model->k);
	neighborhood->kth_length = lengths[neighborhood->nneighbors - 1];
	neighborhood->neighbors = MemoryContextAlloc(
		collector->context, sizeof(uint32) * neighborhood->nneighbors);
	for (int i = 0; i < neighborhood->nneighbors; i++)
	{
		uint32 hash = 0;

		for (int j = 0; j < id->nfields; j++)
			hash = hash_combine(
				hash, datum_image_hash(cknn_row_values(neighbors.hits[i].row)[j],
									   id->fields[j].by_value, id->fields[j].length));
		neighborhood->neighbors[i] = hash;
	}
	qsort(neighborhood->neighbors, neighborhood->nneighbors, sizeof(uint32), oid_cmp);
}

/*
 * Whether the winner leads the runner-up by less than one standard error.  If both
 * classes were equally likely, each of their votes would add to the lead or subtract
 * from it at random, so its variance would be the sum of the squared weights.
 */
static bool
is_near_tie(const CknnBallot *ballot)
{
	CknnClass *classes;
	int nleaders = cknn_ballot_classes(ballot, &classes) > 1 ? 2 : 1;
	double lead = classes[0].weight - (nleaders > 1 ? classes[1].weight : 0);
	double variance = 0;

	for (int leader = 0; leader < nleaders; leader++)
		for (int i = 0; i < ballot->count; i++)
			if (cknn_field_compare(
					ballot->type->target, cknn_ballot_target(ballot, i),
					cknn_ballot_target(ballot, classes[leader].neighbor)) == 0)
				variance += ballot->weights[i] * ballot->weights[i];
	return lead * lead < variance;
}

static void
note_vote(Collector *collector, const CknnQuery *query, Neighborhood *neighborhood)
{
	CknnPredictor *predictor = collector->predictor;
	const CknnModel *model = predictor->model;
	CknnField *target = predictor->row_type.target;
	CknnBallot ballot = cknn_ballot_cast(predictor, query->neighbors, model->k);
	bool has_labels = model->task == CKNN_TASK_CLASSIFICATION;
	MemoryContext caller;
	Datum winner;

	if (has_labels)
		cknn_moments_add(&collector->found.nearest_is_wrong,
						 cknn_field_compare(target, cknn_ballot_target(&ballot, 0),
											query->target) != 0);
	if (ballot.count == 0)
		return;
	if (has_labels && model->k > 1)
		cknn_moments_add(&collector->found.is_near_tie, is_near_tie(&ballot));

	winner = has_labels ? cknn_ballot_winner(&ballot)
						: Float8GetDatum(cknn_ballot_estimate(&ballot).mean);
	caller = MemoryContextSwitchTo(collector->context);
	neighborhood->prediction = (NullableDatum){
		has_labels ? cknn_field_copy(target, winner)
				   : datumCopy(winner, FLOAT8PASSBYVAL, sizeof(float8))};
	MemoryContextSwitchTo(caller);
}

static void
collect_row(const CknnQuery *query, void *arg)
{
	Collector *collector = arg;
	Neighborhood *neighborhood = &collector->found.rows[collector->found.count];

	Assert(collector->found.count < collector->capacity);
	*neighborhood = (Neighborhood){.prediction.isnull = true};
	if (query->vector != NULL)
		measure_pairs(collector, query->vector, neighborhood);
	if (query->neighbors.count > 0)
	{
		note_neighbors(collector, query->neighbors, neighborhood);
		note_vote(collector, query, neighborhood);
	}
	collector->found.count++;
}

/* Searches for depth neighbors, which must be at least the model's k. */
static Neighborhoods
find_neighborhoods(const CknnSample *sample, CknnPredictor *predictor, int depth)
{
	CknnQueries queries = sample->queries;
	Size count = queries.sample;
	Size row_nbytes =
		sizeof(Neighborhood) + sizeof(uint32) * Min(predictor->model->k, sample->nrows);
	Collector collector = {.predictor = predictor,
						   .depth = depth,
						   .capacity = (int) count,
						   .context = CurrentMemoryContext};

	Assert(depth >= predictor->model->k);
	if (count * row_nbytes >
		Min(Max(cknn_work_mem_nbytes() / 4, MIN_BUDGET_NBYTES), MaxAllocSize))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a sample of %zu rows does not fit in cknn.work_mem", count),
				errhint("Take a smaller sample, lower k, or raise cknn.work_mem."));
	collector.found.rows = palloc(sizeof(Neighborhood) * count);
	queries.past_max_distance = true;
	cknn_search_batch(predictor, &queries, depth, collect_row, &collector);
	return collector.found;
}

static void
report(const Diagnosis *diagnosis, const char *measure, double value,
	   const char *meaning)
{
	diagnosis->receive(measure, value, meaning, diagnosis->arg);
}

static void
search_variants(Diagnosis *diagnosis)
{
	const CknnSample *sample = diagnosis->sample;
	const CknnModel *model = sample->model;
	bool is_projected = cknn_transform_is_projected(&model->transform);
	CknnPredictor *plain =
		cknn_sample_variant(sample, "{\"projection\": null, \"candidates\": null}");
	CknnProgress progress;

	cknn_progress_begin(&progress, model->relid, "search done", "searches done",
						1 + is_projected + (model->candidates > 0));
	diagnosis->target = plain->row_type.target;
	for (int depth = Max(model->k, FIRST_DEPTH);; depth *= DEPTH_FACTOR)
	{
		Neighborhoods found = find_neighborhoods(sample, plain, depth);

		diagnosis->projected = diagnosis->plain = found;
		if (found.dimension.nterms >= (int64) found.count * CKNN_DIMENSION_RADII / 2 ||
			!found.is_cut_short || depth * DEPTH_FACTOR > MAX_DEPTH)
			break;
	}
	progress.done++;
	if (is_projected)
		diagnosis->projected = find_neighborhoods(
			sample, cknn_sample_variant(sample, "{\"candidates\": null}"), model->k);
	diagnosis->own = diagnosis->projected;
	progress.done++;
	if (model->candidates > 0)
		diagnosis->own =
			find_neighborhoods(sample, cknn_predictor_make(model), model->k);
	cknn_progress_end(&progress);

	/* The reports pair rows by position, which a volatile filter could upset. */
	if (diagnosis->projected.count != diagnosis->plain.count ||
		diagnosis->own.count != diagnosis->plain.count)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the rows of model \"%s\" changed from one search to the next",
					   model->name));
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
		const Neighborhood *before = &diagnosis->plain.rows[i];
		const Neighborhood *after = &diagnosis->projected.rows[i];

		for (int j = 0; j < PAIRS_PER_ROW; j++)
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
count_shared(const Neighborhood *a, const Neighborhood *b)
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
		const Neighborhood *plain = &diagnosis->plain.rows[i];
		const Neighborhood *own = &diagnosis->own.rows[i];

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

void
cknn_diagnosis_run(const CknnSample *sample, CknnReceiveMeasure receive, void *arg)
{
	Diagnosis diagnosis = {.sample = sample, .receive = receive, .arg = arg};
	double nrows = (double) sample->nrows / (double) sample->nscopes;
	double dimension;
	double nearest_error;

	search_variants(&diagnosis);

	/*
	 * In D dimensions, the squared bias of k-NN grows as (k/n)^(2/D) and its variance
	 * as 1/k.  The suggested k is where they meet.
	 */
	dimension = cknn_dimension_estimate(&diagnosis.plain.dimension);
	report(
		&diagnosis, "intrinsic_dimension", dimension,
		"The number of directions in which nearby rows differ, which limits accuracy more than the number of features does.");
	report(
		&diagnosis, "suggested_k",
		isnan(dimension) ? NAN : rint(pow(nrows, 2 / (2 + dimension))),
		"The k that theory favors at this size and dimension, up to an unknown factor, so a place to start tuning.");
	report_distortion(&diagnosis);
	report_agreement(&diagnosis);
	if (sample->model->task != CKNN_TASK_CLASSIFICATION)
		return;

	nearest_error = cknn_moments_mean(&diagnosis.plain.nearest_is_wrong);
	report(
		&diagnosis, "bayes_error_min",
		cknn_least_bayes_error(nearest_error, sample->nclasses),
		"A low estimate of the least error that any classifier can reach with these features, which is too high if rows are few.");
	report(
		&diagnosis, "bayes_error_max", nearest_error,
		"A high estimate of that least error: how often the one nearest uncompressed row has another label.");
	report(
		&diagnosis, "boundary_share", cknn_moments_mean(&diagnosis.own.is_near_tie),
		"The share of rows whose winning label leads by less than one standard error, so that other data could change it.");
}
