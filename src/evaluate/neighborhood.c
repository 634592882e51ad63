/*
 * neighborhood.c
 *		Finding the neighbors of each sampled row, and summarizing them.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "evaluate/neighborhood.h"
#include "pg/guc.h"
#include "search/ballot.h"

/* The neighborhoods may always take this much, so that the default sample fits. */
#define MIN_BUDGET_NBYTES ((Size) 1024 * 1024)

typedef struct Collector
{
	CknnNeighborhoods found;
	CknnPredictor *predictor;
	int depth;
	int capacity; /* of found.rows */
	MemoryContext context;
	CknnVector *recent[CKNN_PAIRS_PER_ROW]; /* the last rows, as a ring */
} Collector;

static double
length(const CknnModel *model, double distance)
{
	return model->metric == CKNN_METRIC_COSINE ? sqrt(2 * distance) : distance;
}

/* Measures the row against the rows before it, then replaces the oldest of those. */
static void
measure_pairs(Collector *collector, const CknnVector *vector,
			  CknnNeighborhood *neighborhood)
{
	const CknnModel *model = collector->predictor->model;
	CknnSpace space = {cknn_kernel, model->metric, model->power,
					   cknn_vector_ndims(vector)};
	CknnVector **oldest =
		&collector->recent[collector->found.count % CKNN_PAIRS_PER_ROW];

	for (int i = 0; i < CKNN_PAIRS_PER_ROW; i++)
		if (collector->recent[i] != NULL)
			neighborhood->pair_lengths[i] =
				length(model, cknn_distance(&space, vector->values,
											collector->recent[i]->values));
	if (*oldest == NULL)
		*oldest = MemoryContextAlloc(collector->context, VARSIZE(vector));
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
note_neighbors(Collector *collector, CknnNeighbors neighbors,
			   CknnNeighborhood *neighborhood)
{
	const CknnModel *model = collector->predictor->model;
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
		neighborhood->neighbors[i] =
			hash_id(&collector->predictor->row_type.id, neighbors.hits[i].row);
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
note_vote(Collector *collector, const CknnQuery *query, CknnNeighborhood *neighborhood)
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
	CknnNeighborhood *neighborhood = &collector->found.rows[collector->found.count];

	Assert(collector->found.count < collector->capacity);
	*neighborhood = (CknnNeighborhood){.prediction.isnull = true};
	if (query->vector != NULL)
		measure_pairs(collector, query->vector, neighborhood);
	if (query->neighbors.count > 0)
	{
		note_neighbors(collector, query->neighbors, neighborhood);
		note_vote(collector, query, neighborhood);
	}
	collector->found.count++;
}

CknnNeighborhoods
cknn_neighborhoods_find(const CknnSample *sample, CknnPredictor *predictor, int depth)
{
	CknnQueries queries = sample->queries;
	Size count = queries.sample;
	Size row_nbytes = sizeof(CknnNeighborhood) +
					  sizeof(uint32) * Min(predictor->model->k, sample->nrows);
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
	collector.found.rows = palloc(sizeof(CknnNeighborhood) * count);
	queries.past_max_distance = true;
	cknn_search_batch(predictor, &queries, depth, collect_row, &collector);
	return collector.found;
}
