/*
 * nca.c
 *		Refining a projection so that rows' neighbors predict them.
 *
 * This is neighbourhood components analysis (Goldberger and others, 2004), on batches
 * and with the log loss, as in Ye and others, arXiv 2407.03257.  It departs from them
 * in two ways.  It learns the softmax's temperature apart from the matrix, because
 * normalized points ignore the matrix's scale.  And its result is a running mean of the
 * matrices that it visits.
 *
 * For points u, the logit of row j for query i is 2 u[i].u[j] - |u[j]|^2.  That is
 * minus their squared distance, but for a term that all of i's logits share.  If G has
 * the derivatives of the loss by the logits, then the derivative by u[i] is
 *
 *		2 * the sum over j of (G[i][j] + G[j][i]) * u[j] - G[j][i] * u[i].
 */
#include "learn/nca.h"

#include <math.h>

#include "kernel/elementary.h"
#include "kernel/kernel.h"
#include "learn/loss.h"

#define MAX_BATCH_ROWS 1024
#define MIN_BATCH_ROWS 256

/* Learning rates.  The matrix's is a share of its typical entry. */
#define RATE 0.05
#define FACTOR_RATE 0.03

/* The newest matrix's share of the running mean */
#define AVERAGING 0.05f

struct CknnNca
{
	const CknnExamples *examples;
	CknnSubset order;
	uint64_t order_key;
	int nrows; /* of a batch */
	int nsteps;

	CknnEmbedding current;
	CknnEmbedding average;
	CknnEmbedding gradient;
	CknnAdam matrix_adam;
	CknnAdam factor_adam;

	/* For a batch */
	CknnVoters voters;
	float *rows;
	float *points;
	float *norms;
	float *norms_sq; /* of the points, with their factor */
	float *logits;
	float *column_sums;
	float *pulls; /* the derivatives by the points */
};

void
cknn_embedding_apply(const CknnEmbedding *embedding, const float *rows, int count,
					 int ndims, float *points, float *norms)
{
	int ncomponents = embedding->ncomponents;

	cknn_blas_dots(rows, count, embedding->components, ncomponents, ndims, points);
	for (int i = 0; i < count; i++)
	{
		float *point = points + (size_t) i * ncomponents;
		float norm = embedding->is_angular ? sqrtf(cknn_sum_sq(point, ncomponents)) : 1;

		norm = norm > 1e-10f ? norm : 1;
		for (int j = 0; j < ncomponents; j++)
			point[j] /= norm;
		if (norms != NULL)
			norms[i] = norm;
	}
}

static int
batch_nrows(int nrows)
{
	return CKNN_MIN(nrows,
					CKNN_MAX(CKNN_MIN(nrows / 6, MAX_BATCH_ROWS), MIN_BATCH_ROWS));
}

static CknnEmbedding
copy_embedding(const CknnEmbedding *embedding, size_t nentries)
{
	CknnEmbedding copy = *embedding;

	copy.components = memcpy(CKNN_ALLOC(float, nentries), embedding->components,
							 sizeof(float) * nentries);
	return copy;
}

CknnNca *
cknn_nca_begin(const CknnExamples *examples, CknnSubset subset,
			   const CknnEmbedding *start)
{
	CknnNca *nca = CKNN_ALLOC(CknnNca, 1);
	size_t nentries = (size_t) start->ncomponents * examples->ndims;
	size_t nrows = batch_nrows(subset.count);

	*nca = (CknnNca){.examples = examples,
					 .order = {subset.count, CKNN_ALLOC(int, subset.count)},
					 .nrows = (int) nrows,
					 .current = copy_embedding(start, nentries),
					 .average = copy_embedding(start, nentries),
					 .gradient = copy_embedding(start, nentries),
					 .matrix_adam = cknn_adam_begin(nentries),
					 .factor_adam = cknn_adam_begin(1),
					 .voters = cknn_voters_make(examples, (int) nrows),
					 .rows = CKNN_ALLOC(float, nrows * examples->ndims),
					 .points = CKNN_ALLOC(float, nrows * start->ncomponents),
					 .norms = CKNN_ALLOC(float, nrows),
					 .norms_sq = CKNN_ALLOC(float, nrows),
					 .logits = cknn_host_alloc(nrows, sizeof(float) * nrows),
					 .column_sums = CKNN_ALLOC(float, nrows),
					 .pulls = CKNN_ALLOC(float, nrows * start->ncomponents)};
	memcpy(nca->order.rows, subset.rows, sizeof(int) * subset.count);
	return nca;
}

static void
embed_batch(CknnNca *nca, const CknnEmbedding *embedding, const int *batch)
{
	size_t ndims = nca->examples->ndims;
	int ncomponents = embedding->ncomponents;
	float factor = expf(embedding->log_factor);

	for (int i = 0; i < nca->nrows; i++)
		memcpy(nca->rows + i * ndims, cknn_examples_row(nca->examples, batch[i]),
			   sizeof(float) * ndims);
	cknn_embedding_apply(embedding, nca->rows, nca->nrows, (int) ndims, nca->points,
						 nca->norms);
	for (int i = 0; i < nca->nrows; i++)
	{
		float *point = nca->points + (size_t) i * ncomponents;

		for (int j = 0; j < ncomponents; j++)
			point[j] *= factor;
		nca->norms_sq[i] = cknn_sum_sq(point, ncomponents);
	}
}

/*
 * Replaces the points' dot products by G (see the top of the file).  Returns the loss.
 */
static double
vote(CknnNca *nca, const int *batch)
{
	const CknnExamples *examples = nca->examples;
	int nrows = nca->nrows;
	float *restrict column_sums = memset(nca->column_sums, 0, sizeof(float) * nrows);
	double total = 0;

	cknn_voters_set(&nca->voters, batch, nrows);
	for (int i = 0; i < nrows; i++)
	{
		float *restrict logits = nca->logits + (size_t) i * nrows;

		for (int j = 0; j < nrows; j++)
			logits[j] = 2 * logits[j] - nca->norms_sq[j];
		logits[i] = -INFINITY;
		for (int j = 0; examples->has_conditions && j < nrows; j++)
			if (!cknn_examples_admit(examples, batch[i], batch[j]))
				logits[j] = -INFINITY;
		total += cknn_loss(&nca->voters, CKNN_LOSS_LOG, batch[i],
						   examples->stakes[batch[i]] / (float) nrows, logits);
		for (int j = 0; j < nrows; j++)
			column_sums[j] += logits[j];
	}
	return total;
}

/*
 * Completes the derivatives by the points, and carries them back through the factor and
 * any normalizing.  Returns the derivative by log_factor.
 */
static double
pull_back(CknnNca *nca, const CknnEmbedding *embedding)
{
	int ncomponents = embedding->ncomponents;
	float factor = expf(embedding->log_factor);
	double by_factor = 0;

	for (int i = 0; i < nca->nrows; i++)
	{
		const float *point = nca->points + (size_t) i * ncomponents;
		float *pull = nca->pulls + (size_t) i * ncomponents;
		float outward = 0;

		for (int j = 0; j < ncomponents; j++)
		{
			pull[j] = 2 * (pull[j] - nca->column_sums[i] * point[j]);
			outward += pull[j] * point[j];
		}
		by_factor += outward;
		outward = embedding->is_angular ? outward / (factor * factor) : 0;
		for (int j = 0; j < ncomponents; j++)
			pull[j] = (pull[j] - outward * point[j]) * (factor / nca->norms[i]);
	}
	return by_factor;
}

double
cknn_nca_loss(CknnNca *nca, const CknnEmbedding *embedding, const int *batch,
			  CknnEmbedding *gradient)
{
	int nrows = nca->nrows;
	int ndims = nca->examples->ndims;
	int ncomponents = embedding->ncomponents;
	double loss;

	embed_batch(nca, embedding, batch);
	cknn_blas_dots(nca->points, nrows, nca->points, nrows, ncomponents, nca->logits);
	loss = vote(nca, batch);

	memset(nca->pulls, 0, sizeof(float) * nrows * ncomponents);
	cknn_blas_combine(nca->logits, nrows, nca->points, nrows, ncomponents, nca->pulls);
	cknn_blas_outer(nca->logits, nrows, nca->points, ncomponents, nrows, nca->pulls);
	gradient->log_factor = (float) pull_back(nca, embedding);

	memset(gradient->components, 0, sizeof(float) * ncomponents * ndims);
	cknn_blas_outer(nca->pulls, ncomponents, nca->rows, ndims, nrows,
					gradient->components);
	return loss;
}

/* A random order, in which each scope's rows lie together so that they share batches */
static int
by_scope_at_random(const void *left, const void *right, void *arg)
{
	const CknnNca *nca = arg;
	const int *scopes = nca->examples->scopes;
	int a = *(const int *) left;
	int b = *(const int *) right;

	if (scopes[a] != scopes[b])
	{
		a = scopes[a];
		b = scopes[b];
	}
	return a == b														 ? 0
		   : cknn_mix(nca->order_key + a) > cknn_mix(nca->order_key + b) ? 1
																		 : -1;
}

static const int *
draw_batch(CknnNca *nca)
{
	uint64_t key = cknn_mix(nca->examples->seed + nca->nsteps);
	int nbatches = nca->order.count / nca->nrows;
	int turn = nca->nsteps % nbatches;
	int nspare = nca->order.count - nbatches * nca->nrows;

	if (turn == 0)
	{
		nca->order_key = key;
		cknn_host_sort(nca->order.rows, nca->order.count, sizeof(int),
					   by_scope_at_random, nca);
	}
	return nca->order.rows + (size_t) turn * nca->nrows + nca->order_key % (nspare + 1);
}

const CknnEmbedding *
cknn_nca_advance(CknnNca *nca, int nsteps)
{
	float *current = nca->current.components;
	float *average = nca->average.components;

	for (int step = 0; step < nsteps; step++)
	{
		float share;

		cknn_host_check_interrupts();
		cknn_nca_loss(nca, &nca->current, draw_batch(nca), &nca->gradient);
		cknn_adam_step(&nca->matrix_adam, nca->gradient.components,
					   RATE / sqrt(nca->examples->ndims), current);
		cknn_adam_step(&nca->factor_adam, &nca->gradient.log_factor, FACTOR_RATE,
					   &nca->current.log_factor);
		share = fmaxf(AVERAGING, 4.0f / (float) (++nca->nsteps + 3));
		for (size_t i = 0; i < nca->matrix_adam.count; i++)
			average[i] += share * (current[i] - average[i]);
	}
	return &nca->average;
}
