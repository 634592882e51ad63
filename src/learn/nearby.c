/*
 * nearby.c
 *		The nearest neighbors of some examples, and how well they predict them.
 */
#include "learn/nearby.h"

#include <math.h>

#include "kernel/kernel.h"
#include "kernel/queue.h"
#include "learn/loss.h"

#define TILE_QUERIES 128
#define TILE_ROWS 1024

/* The sharpnesses tried, as multiples of 1 / the mean spread of the distances */
#define LEAST_SHARPNESS 0.5
#define SHARPNESS_STEP 1.5
#define NSHARPNESSES 16

typedef struct Search
{
	const CknnExamples *examples;
	CknnNearby *nearby;
	float *norms_sq;
	float *tile; /* of queries */
	float *dots;
	CknnQueue queues[TILE_QUERIES]; /* by minus the distance, so the farthest first */
} Search;

/* A key is minus the squared distance, without the query's own norm: a constant. */
static void
offer_rows(const Search *search, int query, CknnQueue *queue, const float *dots,
		   int first, int count)
{
	int k = search->nearby->k;
	float worst = queue->count < k ? -INFINITY : (float) queue->items[0].key;

	for (int i = 0; i < count; i++)
	{
		float key = 2 * dots[i] - search->norms_sq[first + i];

		if (!(key > worst) || !cknn_examples_admit(search->examples, query, first + i))
			continue;
		if (queue->count == k)
			cknn_queue_pop(queue);
		cknn_queue_push(queue, key, first + i);
		if (queue->count == k)
			worst = (float) queue->items[0].key;
	}
}

static void
search_tile(Search *search, int first_query, int nqueries)
{
	const CknnExamples *examples = search->examples;
	CknnNearby *nearby = search->nearby;
	const int *queries = nearby->queries.rows + first_query;
	size_t ndims = examples->ndims;

	for (int i = 0; i < nqueries; i++)
	{
		memcpy(search->tile + i * ndims, cknn_examples_row(examples, queries[i]),
			   sizeof(float) * ndims);
		search->queues[i].count = 0;
	}
	for (int first = 0; first < examples->nrows; first += TILE_ROWS)
	{
		int count = CKNN_MIN(TILE_ROWS, examples->nrows - first);

		cknn_host_check_interrupts();
		cknn_blas_dots(search->tile, nqueries, cknn_examples_row(examples, first),
					   count, examples->ndims, search->dots);
		for (int i = 0; i < nqueries; i++)
			offer_rows(search, queries[i], &search->queues[i],
					   search->dots + (size_t) i * count, first, count);
	}
	for (int i = 0; i < nqueries; i++)
	{
		const CknnQueue *queue = &search->queues[i];
		size_t slot = (size_t) (first_query + i) * nearby->k;

		nearby->counts[first_query + i] = queue->count;
		for (int j = 0; j < queue->count; j++)
		{
			nearby->rows[slot + j] = queue->items[j].number;
			nearby->dist_sq[slot + j] =
				(float) (search->norms_sq[queries[i]] - queue->items[j].key);
		}
	}
}

CknnNearby
cknn_nearby_find(const CknnExamples *examples, CknnSubset queries, int k)
{
	size_t nslots = (size_t) queries.count * k;
	CknnNearby nearby = {queries, k, CKNN_ALLOC(int, queries.count),
						 CKNN_ALLOC(int, nslots), CKNN_ALLOC(float, nslots)};
	Search search = {examples, &nearby, CKNN_ALLOC(float, examples->nrows),
					 CKNN_ALLOC(float, (size_t) TILE_QUERIES * examples->ndims),
					 cknn_host_alloc(TILE_QUERIES, sizeof(float) * TILE_ROWS)};

	for (int i = 0; i < TILE_QUERIES; i++)
		search.queues[i].items = CKNN_ALLOC(CknnQueued, k);
	for (int i = 0; i < examples->nrows; i++)
		search.norms_sq[i] =
			cknn_sum_sq(cknn_examples_row(examples, i), examples->ndims);
	for (int first = 0; first < queries.count; first += TILE_QUERIES)
		search_tile(&search, first, CKNN_MIN(TILE_QUERIES, queries.count - first));
	return nearby;
}

/*
 * The geometric mean of how much farther a query's last neighbor is than its first.
 * An outlier would dominate the arithmetic mean.
 */
static double
typical_spread(const CknnNearby *nearby)
{
	double log_sum = 0;
	int count = 0;

	for (int i = 0; i < nearby->queries.count; i++)
	{
		const float *dist_sq = nearby->dist_sq + (size_t) i * nearby->k;
		float least = INFINITY;
		float most = -INFINITY;

		for (int j = 0; j < nearby->counts[i]; j++)
		{
			least = CKNN_MIN(least, dist_sq[j]);
			most = CKNN_MAX(most, dist_sq[j]);
		}
		if (most > least)
		{
			log_sum += log((double) most - least);
			count++;
		}
	}
	return count > 0 ? exp(log_sum / count) : 1;
}

static double
total_loss(const CknnNearby *nearby, CknnVoters *voters, const float *stakes,
		   double sharpness, float *logits, double *losses)
{
	double total = 0;

	cknn_host_check_interrupts();
	for (int i = 0; i < nearby->queries.count; i++)
	{
		size_t slot = (size_t) i * nearby->k;
		double loss;

		cknn_voters_set(voters, nearby->rows + slot, nearby->counts[i]);
		for (int j = 0; j < voters->count; j++)
			logits[j] = (float) (-sharpness * nearby->dist_sq[slot + j]);
		loss = cknn_loss(voters, CKNN_LOSS_SQUARED, nearby->queries.rows[i], stakes[i],
						 logits);
		if (losses != NULL)
			losses[i] = loss;
		total += loss;
	}
	return total;
}

double
cknn_nearby_sharpness(const CknnNearby *nearby, const CknnExamples *examples,
					  const float *stakes, double *losses)
{
	CknnVoters voters = cknn_voters_make(examples, nearby->k);
	float *logits = CKNN_ALLOC(float, nearby->k);
	double sharpness = LEAST_SHARPNESS / typical_spread(nearby);
	double best = sharpness;
	double least_loss = INFINITY;

	for (int i = 0; i < NSHARPNESSES; i++)
	{
		double loss = total_loss(nearby, &voters, stakes, sharpness, logits, NULL);

		if (loss < least_loss)
		{
			least_loss = loss;
			best = sharpness;
		}
		sharpness *= SHARPNESS_STEP;
	}
	if (losses != NULL)
		total_loss(nearby, &voters, stakes, best, logits, losses);
	return best;
}
