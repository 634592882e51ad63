/*
 * survey.c
 *		What each row of a sample finds around it.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "assess/survey.h"
#include "search/ballot.h"
#include "server/guc.h"

/* Enough for the default sample, however low cknn.work_mem is */
#define MIN_BUDGET_NBYTES ((Size) 1024 * 1024)

typedef struct Surveyor
{
	CknnSurvey survey;
	CknnPredictor *predictor;
	int depth;
	MemoryContext context;
	CknnVector *recent[CKNN_SURVEY_PAIRS]; /* a ring */
} Surveyor;

static double
length(const CknnModel *model, double distance)
{
	return model->metric == CKNN_METRIC_COSINE ? sqrt(2 * distance) : distance;
}

static void
measure_pairs(Surveyor *surveyor, const CknnVector *vector, CknnSighting *sighting)
{
	const CknnModel *model = surveyor->predictor->model;
	CknnSpace space = {cknn_kernel, model->metric, model->power,
					   cknn_vector_ndims(vector)};
	CknnVector **oldest = &surveyor->recent[surveyor->survey.count % CKNN_SURVEY_PAIRS];

	for (int i = 0; i < CKNN_SURVEY_PAIRS; i++)
		if (surveyor->recent[i] != NULL)
			sighting->pair_lengths[i] =
				length(model, cknn_distance(&space, vector->values,
											surveyor->recent[i]->values));
	if (*oldest == NULL)
		*oldest = MemoryContextAlloc(surveyor->context, VARSIZE(vector));
	memcpy(*oldest, vector, VARSIZE(vector));
}

static uint32
hash_id(const CknnKey *id, const CknnRow *row)
{
	uint32 hash = 0;

	for (int i = 0; i < id->nfields; i++)
		hash = hash_combine(hash, datum_image_hash(cknn_row_values(row)[i],
												   id->fields[i].by_value,
												   id->fields[i].length));
	return hash;
}

static void
note_neighbors(Surveyor *surveyor, CknnNeighbors neighbors, CknnSighting *sighting)
{
	const CknnModel *model = surveyor->predictor->model;
	double *lengths = palloc(sizeof(double) * neighbors.count);

	for (int i = 0; i < neighbors.count; i++)
		lengths[i] = length(model, neighbors.hits[i].distance);
	cknn_dimension_add(&surveyor->survey.dimension, lengths, neighbors.count);
	surveyor->survey.is_cut_short |= neighbors.count == surveyor->depth;

	sighting->nneighbors = Min(neighbors.count, model->k);
	sighting->kth_length = lengths[sighting->nneighbors - 1];
	sighting->neighbors =
		MemoryContextAlloc(surveyor->context, sizeof(uint32) * sighting->nneighbors);
	for (int i = 0; i < sighting->nneighbors; i++)
		sighting->neighbors[i] =
			hash_id(&surveyor->predictor->row_type.id, neighbors.hits[i].row);
	qsort(sighting->neighbors, sighting->nneighbors, sizeof(uint32), oid_cmp);
}

/*
 * Were the two leading classes equally likely, the variance of the lead would be the
 * sum of their votes' squares.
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
note_vote(Surveyor *surveyor, const CknnQuery *query, CknnSighting *sighting)
{
	CknnPredictor *predictor = surveyor->predictor;
	const CknnModel *model = predictor->model;
	CknnField *target = predictor->row_type.target;
	CknnBallot ballot =
		cknn_ballot_cast_as(predictor, query->neighbors, model->k, model->weighting);
	bool has_labels = model->task == CKNN_TASK_CLASSIFICATION;
	MemoryContext caller;
	Datum winner;

	if (has_labels)
		cknn_moments_add(&surveyor->survey.nearest_is_wrong,
						 cknn_field_compare(target, cknn_ballot_target(&ballot, 0),
											query->target) != 0);
	if (ballot.count == 0)
		return;
	if (has_labels && model->k > 1)
		cknn_moments_add(&surveyor->survey.is_near_tie, is_near_tie(&ballot));

	winner = has_labels ? cknn_ballot_winner(&ballot)
						: Float8GetDatum(cknn_ballot_estimate(&ballot).mean);
	caller = MemoryContextSwitchTo(surveyor->context);
	sighting->prediction = (NullableDatum){
		has_labels ? cknn_field_copy(target, winner)
				   : datumCopy(winner, FLOAT8PASSBYVAL, sizeof(float8))};
	MemoryContextSwitchTo(caller);
}

static void
sight(const CknnQuery *query, void *arg)
{
	Surveyor *surveyor = arg;
	CknnSighting *sighting = &surveyor->survey.sightings[surveyor->survey.count];

	*sighting = (CknnSighting){.prediction.isnull = true};
	if (query->vector != NULL)
		measure_pairs(surveyor, query->vector, sighting);
	if (query->neighbors.count > 0)
	{
		note_neighbors(surveyor, query->neighbors, sighting);
		note_vote(surveyor, query, sighting);
	}
	surveyor->survey.count++;
}

CknnSurvey
cknn_survey_run(const CknnStudy *study, CknnPredictor *predictor, int depth)
{
	Size count = study->sample.sample;
	Size row_nbytes =
		sizeof(CknnSighting) + sizeof(uint32) * Min(predictor->model->k, study->nrows);
	Surveyor surveyor = {
		.predictor = predictor, .depth = depth, .context = CurrentMemoryContext};

	if (count * row_nbytes >
		Min(Max(cknn_work_mem_nbytes() / 4, MIN_BUDGET_NBYTES), MaxAllocSize))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a sample of %zu rows does not fit in cknn.work_mem", count),
				errhint("Take a smaller sample, or raise cknn.work_mem."));
	surveyor.survey.sightings = palloc(sizeof(CknnSighting) * count);
	cknn_search_batch(predictor, &study->sample, depth, sight, &surveyor);
	return surveyor.survey;
}
