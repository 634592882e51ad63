/*
 * relevance.c
 *		Learning a multiplier for each feature, by how well it predicts the target.
 *
 * This is neighbourhood components analysis (Goldberger and others, 2004) with a
 * diagonal matrix, and with squared error as its loss.  Only a query's nearest rows
 * vote.  They are found again in each round, and within a round no multiplier moves so
 * far that other rows would matter much.
 */
#include "learn/relevance.h"

#include <math.h>

#include "kernel/elementary.h"
#include "kernel/kernel.h"
#include "learn/loss.h"

#define NROUNDS 8
#define NNEIGHBORS 100
#define STEPS_PER_ROUND 48
#define QUERIES_PER_STEP 250
#define RATE 0.15

/* The most that the logarithm of a multiplier can change in one round */
#define MAX_MOVE 1.0f

/* A round has fewer queries if their features would number more than this. */
#define MAX_QUERIES 3000
#define MIN_QUERIES 100
#define MAX_QUERY_ENTRIES 600000

/* The weight of the penalty on unequal multipliers, as a number of rows' losses */
#define PENALTY_ROWS 3.0

typedef struct Learner
{
	CknnExamples *examples; /* its rows have the multipliers applied */
	const int *units;		/* of its dimensions */
	int nunits;
	int round;
	float *applied; /* each unit's logarithm, less that of its first guess */
	double *class_sizes;
} Learner;

/* What cknn_relevance_loss() works on, in memory that lasts for the call */
typedef struct Batch
{
	const CknnExamples *examples;
	const CknnNearby *nearby;
	const float *stakes;
	int first;
	int count;
	const float *weights;
	float *gradient;
	double loss;
} Batch;

static void
differentiate(void *arg)
{
	Batch *batch = arg;
	const CknnExamples *examples = batch->examples;
	const CknnNearby *nearby = batch->nearby;
	int ndims = examples->ndims;
	CknnVoters voters = cknn_voters_make(examples, nearby->k);
	float *logits = CKNN_ALLOC(float, nearby->k);

	/* Minus the squared differences from each neighbor */
	float *restrict terms = cknn_host_alloc(nearby->k, sizeof(float) * ndims);

	memset(batch->gradient, 0, sizeof(float) * ndims);
	for (int n = 0; n < batch->count; n++)
	{
		int position = (batch->first + n) % nearby->queries.count;
		int query = nearby->queries.rows[position];
		const float *a = cknn_examples_row(examples, query);
		const int *rows = nearby->rows + (size_t) position * nearby->k;

		if (nearby->counts[position] == 0)
			continue;
		cknn_host_check_interrupts();
		cknn_voters_set(&voters, rows, nearby->counts[position]);
		for (int i = 0; i < voters.count; i++)
		{
			const float *b = cknn_examples_row(examples, rows[i]);

			for (int j = 0; j < ndims; j++)
				terms[(size_t) i * ndims + j] = (a[j] - b[j]) * (b[j] - a[j]);
		}
		cknn_blas_dots(batch->weights, 1, terms, voters.count, ndims, logits);
		batch->loss += cknn_loss(&voters, CKNN_LOSS_SQUARED, query,
								 batch->stakes[position], logits);
		cknn_blas_combine(logits, 1, terms, voters.count, ndims, batch->gradient);
	}
}

double
cknn_relevance_loss(const CknnExamples *examples, const CknnNearby *nearby,
					const float *stakes, int first, int count, const float *weights,
					float *gradient)
{
	Batch batch = {examples, nearby, stakes, first, count, weights, gradient};

	cknn_host_with_scratch(differentiate, &batch);
	return batch.loss;
}

static double
rarity(const Learner *learner, int row)
{
	const CknnExamples *examples = learner->examples;

	return examples->nclasses == 0
			   ? 1
			   : 1 / sqrt(learner->class_sizes[examples->labels[row]]);
}

/*
 * Rows of rare classes are drawn more often, since they say more.  Their stakes are
 * less in proportion, so the expected loss is that of all the rows.
 */
static CknnSubset
draw_queries(const Learner *learner, float *stakes)
{
	const CknnExamples *examples = learner->examples;
	double nwanted = fmax(
		fmin(MAX_QUERIES, (double) MAX_QUERY_ENTRIES / examples->ndims), MIN_QUERIES);
	uint64_t key = cknn_mix(examples->seed + learner->round);
	CknnSubset queries = {0, CKNN_ALLOC(int, examples->nrows)};
	double total = 0;

	for (int i = 0; i < examples->nrows; i++)
		total += rarity(learner, i);
	for (int i = 0; i < examples->nrows; i++)
	{
		double chance = examples->nrows <= nwanted
							? 1
							: fmin(nwanted * rarity(learner, i) / total, 1);

		if ((double) cknn_mix(key + i) >= chance * 0x1p64)
			continue;
		stakes[queries.count] = (float) (examples->stakes[i] / chance);
		queries.rows[queries.count++] = i;
	}
	return queries;
}

/* Multiplies each unit's dimensions by exp(its move + common). */
static void
apply(Learner *learner, const float *moves, double common)
{
	CknnExamples *examples = learner->examples;
	float *factors = CKNN_ALLOC(float, examples->ndims);

	for (int j = 0; j < examples->ndims; j++)
		factors[j] = (float) exp(moves[learner->units[j]] + common);
	for (int i = 0; i < examples->nrows; i++)
	{
		float *row = cknn_examples_row(examples, i);

		for (int j = 0; j < examples->ndims; j++)
			row[j] *= factors[j];
	}
}

static void
descend(const Learner *learner, const CknnNearby *nearby, const float *stakes,
		double mean_loss, float *moves)
{
	int ndims = learner->examples->ndims;
	int nqueries = nearby->queries.count;
	int nsteps = STEPS_PER_ROUND;
	int count = CKNN_MIN(CKNN_MIN(QUERIES_PER_STEP, nqueries), nqueries / 8 + 16);
	float *weights = CKNN_ALLOC(float, ndims);
	float *by_dim = CKNN_ALLOC(float, ndims);
	float *by_unit = CKNN_ALLOC(float, learner->nunits);
	CknnAdam adam = cknn_adam_begin(learner->nunits);
	double rate = RATE * (1 - learner->round / (NROUNDS + 1.0));

	for (int step = 0; step < nsteps; step++)
	{
		double mean = 0;

		for (int j = 0; j < ndims; j++)
			weights[j] = expf(2 * moves[learner->units[j]]);
		cknn_relevance_loss(learner->examples, nearby, stakes, step * count % nqueries,
							count, weights, by_dim);
		memset(by_unit, 0, sizeof(float) * learner->nunits);
		for (int j = 0; j < ndims; j++)
			by_unit[learner->units[j]] +=
				(float) (2 * weights[j] * by_dim[j] / (mean_loss * count));

		/* The penalty is a Gaussian prior on the logarithms, about their mean. */
		for (int i = 0; i < learner->nunits; i++)
			mean += (double) (learner->applied[i] + moves[i]) / learner->nunits;
		for (int i = 0; i < learner->nunits; i++)
			by_unit[i] += (float) (PENALTY_ROWS / learner->examples->nrows *
								   (learner->applied[i] + moves[i] - mean));
		cknn_adam_step(&adam, by_unit, rate * (1 - (double) step / nsteps), moves);
		for (int i = 0; i < learner->nunits; i++)
			moves[i] = CKNN_MAX(-MAX_MOVE, CKNN_MIN(moves[i], MAX_MOVE));
	}
}

static void
run_round(void *arg)
{
	Learner *learner = arg;
	const CknnExamples *examples = learner->examples;
	float *stakes = CKNN_ALLOC(float, examples->nrows);
	CknnNearby nearby =
		cknn_nearby_find(examples, draw_queries(learner, stakes), NNEIGHBORS);
	float *moves = CKNN_ALLOC_ZERO(float, learner->nunits);
	double *losses = CKNN_ALLOC(double, nearby.queries.count);
	double sharpness = cknn_nearby_sharpness(&nearby, examples, stakes, losses);
	double mean_loss = 0;

	for (int i = 0; i < nearby.queries.count; i++)
		mean_loss += losses[i] / nearby.queries.count;
	if (!(mean_loss > 0))
		return;
	apply(learner, moves, log(sharpness) / 2);
	descend(learner, &nearby, stakes, mean_loss, moves);
	apply(learner, moves, 0);
	for (int i = 0; i < learner->nunits; i++)
		learner->applied[i] += moves[i];
}

void
cknn_relevance_learn(CknnExamples *examples, const int *units, int nunits,
					 double *factors)
{
	Learner learner = {examples, .nunits = nunits,
					   .applied = CKNN_ALLOC_ZERO(float, nunits),
					   .class_sizes = CKNN_ALLOC_ZERO(double, examples->nclasses)};
	float *guesses = CKNN_ALLOC(float, nunits);
	double largest = 0;
	int *kept;

	cknn_examples_center(examples);
	kept = cknn_examples_compact(examples);
	if (examples->ndims == 0)
		return;
	for (int j = 0; j < examples->ndims; j++)
		kept[j] = units[kept[j]];
	learner.units = kept;
	for (int i = 0; i < examples->nrows && examples->nclasses > 0; i++)
		learner.class_sizes[examples->labels[i]]++;
	for (int i = 0; i < nunits; i++)
		guesses[i] = (float) log(factors[i]);
	apply(&learner, guesses, 0);

	for (; learner.round < NROUNDS; learner.round++)
		cknn_host_with_scratch(run_round, &learner);
	for (int i = 0; i < nunits; i++)
	{
		factors[i] *= exp((double) learner.applied[i]);
		largest = fmax(largest, factors[i]);
	}
	for (int i = 0; i < nunits; i++)
		factors[i] /= largest;
}
