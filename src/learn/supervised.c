/*
 * supervised.c
 *		A projection that is learned from the rows' targets.
 *
 * 1. Long rows are reduced to their principal components.
 * 2. They are whitened by their covariance within classes.
 * 3. The leading principal directions of the result are kept.  These are the directions
 *	  of linear discriminant analysis, but are not limited by the number of classes.
 * 4. Those are refined by nca.c.
 *
 * Step 4 helps on some data and overfits on other.  So a trial run leaves some rows
 * out, and watches how well they are predicted.  The real run then takes the shrinkage
 * for step 2 and the number of steps that were best, which may be none.
 */
#include "learn/supervised.h"

#include <math.h>

#include "kernel/elementary.h"
#include "kernel/host.h"
#include "learn/nca.h"
#include "learn/nearby.h"
#include "learn/pca.h"
#include "stats/statistics.h"

#define MAX_UNREDUCED_DIMS 1024
#define REDUCED_DIMS 512

/*
 * The usual shrinkage hides a direction of very low variance, however well it tells
 * classes apart.  So the light shrinkage is taken if it is better by CLEAR_STD_ERRORS
 * standard errors.
 */
#define USUAL_SHRINKAGE 0.25f
#define LIGHT_SHRINKAGE 0.001f
#define CLEAR_STD_ERRORS 3

#define JUDGES_ONE_IN 6
#define MAX_JUDGES 2000
#define MIN_JUDGES 20
#define JUDGED_NEIGHBORS 50

/* The trial is judged after these numbers of steps. */
static const int checkpoints[] = {10, 25, 50, 100, 170, 250, 350, 500};

typedef struct Learning
{
	CknnExamples *examples;
	CknnEmbedding embedding; /* on whitened rows */
	CknnSubset judges;
	float *stakes;	/* of the judges */
	double *losses; /* of the judges, under the embedding that was judged last */
	double sharpness;
	const CknnEmbedding *judged;
	float shrinkage;
	int nsteps;
	bool has_converged;
} Learning;

/*
 * Chooses the judges, which are the rows that the trial holds out, and returns the
 * other rows.  Whole groups are held out, since a group's rows may be near copies.
 */
static CknnSubset
choose_judges(Learning *learning)
{
	const CknnExamples *examples = learning->examples;
	double share = fmin(1.0 / JUDGES_ONE_IN, (double) MAX_JUDGES / examples->nrows);
	uint64_t key = cknn_mix(~examples->seed);
	CknnSubset others = {0, CKNN_ALLOC(int, examples->nrows)};
	CknnSubset *judges = &learning->judges;

	judges->rows = CKNN_ALLOC(int, examples->nrows);
	learning->stakes = CKNN_ALLOC(float, examples->nrows);
	for (int i = 0; i < examples->nrows; i++)
		if ((double) cknn_mix(key + examples->groups[i]) >= share * 0x1p64)
			others.rows[others.count++] = i;
		else if (judges->count < 2 * MAX_JUDGES)
		{
			learning->stakes[judges->count] = examples->stakes[i];
			judges->rows[judges->count++] = i;
		}
	learning->losses = CKNN_ALLOC(double, judges->count);
	return others;
}

static void
find_losses(void *arg)
{
	Learning *learning = arg;
	const CknnExamples *examples = learning->examples;
	CknnExamples embedded = *examples;
	CknnNearby nearby;

	embedded.ndims = learning->judged->ncomponents;
	embedded.rows = CKNN_ALLOC(float, (size_t) embedded.nrows *embedded.ndims);
	cknn_embedding_apply(learning->judged, examples->rows, examples->nrows,
						 examples->ndims, embedded.rows, NULL);
	nearby = cknn_nearby_find(&embedded, learning->judges, JUDGED_NEIGHBORS);
	learning->sharpness =
		cknn_nearby_sharpness(&nearby, &embedded, learning->stakes, learning->losses);
}

static void
judge(Learning *learning, const CknnEmbedding *embedding)
{
	learning->judged = embedding;
	cknn_host_with_scratch(find_losses, learning);
}

static void
find_directions(void *arg)
{
	Learning *learning = arg;
	const CknnExamples *examples = learning->examples;

	learning->has_converged =
		cknn_principal_directions(examples->rows, examples->nrows, examples->ndims,
								  learning->embedding.ncomponents, CKNN_PCA_ITERATIONS,
								  learning->embedding.components);
}

/* Steps 2 and 3.  Returns the triangle that the rows were whitened by, or NULL. */
static float *
discriminate(Learning *learning, CknnSubset subset)
{
	float *triangle =
		cknn_whitening_fit(learning->examples, subset, learning->shrinkage);

	learning->has_converged = triangle != NULL;
	if (triangle == NULL)
		return NULL;
	cknn_whitening_apply(learning->examples, triangle, false);
	cknn_host_with_scratch(find_directions, learning);
	return triangle;
}

static double *
copy_losses(const Learning *learning)
{
	size_t count = learning->judges.count;

	return memcpy(CKNN_ALLOC(double, count), learning->losses, sizeof(double) * count);
}

static CknnMoments
find_gains(const Learning *learning, const double *before, const double *after)
{
	CknnMoments gains = {0};

	for (int i = 0; i < learning->judges.count; i++)
		cknn_moments_add(&gains, before[i] - after[i]);
	return gains;
}

/* Leaves the rows whitened and the embedding judged.  Returns the triangle. */
static const float *
try_shrinkage(Learning *learning, CknnSubset others, float shrinkage)
{
	const float *triangle;

	learning->shrinkage = shrinkage;
	triangle = discriminate(learning, others);
	if (learning->has_converged)
		judge(learning, &learning->embedding);
	return triangle;
}

static void
unwhiten(Learning *learning, const float *triangle)
{
	if (triangle != NULL)
		cknn_whitening_apply(learning->examples, triangle, true);
}

static const float *
choose_shrinkage(Learning *learning, CknnSubset others)
{
	const float *triangle = try_shrinkage(learning, others, LIGHT_SHRINKAGE);
	const double *light_losses = learning->has_converged ? copy_losses(learning) : NULL;
	CknnMoments gains;

	unwhiten(learning, triangle);
	triangle = try_shrinkage(learning, others, USUAL_SHRINKAGE);
	if (light_losses == NULL || !learning->has_converged)
		return triangle;
	gains = find_gains(learning, learning->losses, light_losses);
	if (!(cknn_moments_mean(&gains) >
		  CLEAR_STD_ERRORS * cknn_moments_std_error(&gains)))
		return triangle;
	unwhiten(learning, triangle);
	return try_shrinkage(learning, others, LIGHT_SHRINKAGE);
}

/* Sets nsteps to the best checkpoint that gains more than its standard error. */
static void
count_steps(Learning *learning, CknnSubset others)
{
	const double *before = copy_losses(learning);
	double best_gain = 0;
	double last_gain = 0;
	int nworse = 0;
	CknnNca *nca;

	learning->embedding.log_factor = (float) log(learning->sharpness) / 2;
	nca = cknn_nca_begin(learning->examples, others, &learning->embedding);
	for (size_t i = 0; i < sizeof(checkpoints) / sizeof(int) && nworse < 2; i++)
	{
		CknnMoments gains;
		double gain;

		judge(learning,
			  cknn_nca_advance(nca, checkpoints[i] - (i > 0 ? checkpoints[i - 1] : 0)));
		gains = find_gains(learning, before, learning->losses);
		gain = cknn_moments_mean(&gains);
		if (gain > best_gain && gain > cknn_moments_std_error(&gains))
		{
			best_gain = gain;
			learning->nsteps = checkpoints[i];
		}
		nworse = gain > last_gain && gain > 0 ? 0 : nworse + 1;
		last_gain = gain;
	}
}

static void
run_trial(void *arg)
{
	Learning *learning = arg;
	CknnSubset others = choose_judges(learning);
	const float *triangle;

	if (learning->judges.count < MIN_JUDGES || others.count < MIN_JUDGES)
		return;
	triangle = choose_shrinkage(learning, others);
	if (learning->has_converged)
		count_steps(learning, others);
	unwhiten(learning, triangle);
}

/* Steps 2 to 4.  Returns the components, or NULL. */
static float *
learn(CknnExamples *examples, int ncomponents, bool is_angular)
{
	CknnSubset all = cknn_examples_all(examples);
	Learning learning = {examples,
						 {ncomponents,
						  CKNN_ALLOC(float, (size_t) ncomponents * examples->ndims),
						  is_angular},
						 .shrinkage = USUAL_SHRINKAGE};
	float *components = learning.embedding.components;
	const float *triangle;

	cknn_host_with_scratch(run_trial, &learning);
	triangle = discriminate(&learning, all);
	if (triangle == NULL && learning.shrinkage == LIGHT_SHRINKAGE)
	{
		learning.shrinkage = USUAL_SHRINKAGE;
		triangle = discriminate(&learning, all);
	}
	if (!learning.has_converged)
		return NULL;
	if (learning.nsteps > 0)
		components =
			cknn_nca_advance(cknn_nca_begin(examples, all, &learning.embedding),
							 learning.nsteps)
				->components;
	cknn_blas_triangular(CKNN_TRIANGLE_INVERSE_TRANSPOSED, triangle, examples->ndims,
						 components, ncomponents);
	return components;
}

/* All four steps.  ncomponents is at most the number of rows, and of dimensions. */
static float *
reduce_and_learn(CknnExamples *examples, int ncomponents, bool is_angular)
{
	int ndims = examples->ndims;
	int width = CKNN_MIN(CKNN_MAX(REDUCED_DIMS, ncomponents), examples->nrows);
	float *basis;
	const float *reduced;
	float *components;

	if (ndims <= CKNN_MIN(MAX_UNREDUCED_DIMS, examples->nrows) || ndims <= width)
		return learn(examples, ncomponents, is_angular);

	/* Step 1 finds an orthonormal basis. */
	basis = CKNN_ALLOC(float, (size_t) width *ndims);
	if (width == examples->nrows)
	{
		memcpy(basis, examples->rows, sizeof(float) * width * ndims);
		cknn_blas_orthonormalize(basis, width, ndims);
	}
	else if (!cknn_principal_directions(examples->rows, examples->nrows, ndims, width,
										CKNN_PCA_ITERATIONS, basis))
		return NULL;
	cknn_examples_reduce(examples, basis, width);

	reduced = learn(examples, ncomponents, is_angular);
	if (reduced == NULL)
		return NULL;
	components = CKNN_ALLOC_ZERO(float, (size_t) ncomponents *ndims);
	cknn_blas_combine(reduced, ncomponents, basis, width, ndims, components);
	return components;
}

bool
cknn_supervised(const CknnSpace *space, CknnExamples *examples, int ncomponents,
				float *matrix)
{
	bool is_angular = space->metric == CKNN_METRIC_COSINE;
	double factor = is_angular ? 1 : cknn_examples_center(examples);
	const float *components;
	const int *kept;
	int nkept;
	int nlearned;

	CKNN_ASSERT(examples->nrows > 0 && space->ndims == examples->ndims);
	memset(matrix, 0, sizeof(float) * space->ndims * ncomponents);
	for (int i = 0; is_angular && i < examples->nrows; i++)
		cknn_point(space, cknn_examples_row(examples, i),
				   cknn_examples_row(examples, i));
	kept = cknn_examples_compact(examples);
	nkept = examples->ndims;
	nlearned = CKNN_MIN(ncomponents, CKNN_MIN(nkept, examples->nrows));
	if (nlearned == 0)
		return true;
	components = reduce_and_learn(examples, nlearned, is_angular);
	if (components == NULL)
		return false;
	for (int i = 0; i < nlearned; i++)
		for (int j = 0; j < nkept; j++)
			matrix[(size_t) kept[j] * ncomponents + i] =
				(float) (components[(size_t) i * nkept + j] * factor);
	return true;
}
