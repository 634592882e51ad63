/*
 * job.c
 *		Learning a distance from some of a training set.
 */
#include "postgres.h"

#include <math.h>

#include "fit/job.h"
#include "learn/linear.h"
#include "learn/pca.h"
#include "pg/guc.h"

#define PCA_ROWS 10000

/* Rough times, for ordering jobs and deciding on workers */
#define PRODUCT_NS 0.03
#define PAIR_NS 1.0
#define HIT_NS 100

/*
 * The usual shrinkage hides a direction of very low variance, however well it tells
 * classes apart.  Descent helps on some data, and overfits on other.
 */
static const CknnLinearPlan supervised_efforts[CKNN_SUPERVISED_EFFORTS] = {
	{.shrinkage = 0.25f},
	{.shrinkage = 0.001f},
	{.shrinkage = 0.25f, .nsteps = 80},
	{.shrinkage = 0.25f, .nsteps = 300},
};

static CknnRows
all_vectors(const CknnTrainingSet *set, const CknnTransform *transform)
{
	return cknn_training_set_vectors(set, transform, set->examples.nrows);
}

static bool
learn_scale(const CknnTrainingSet *set, CknnJob *job)
{
	CknnTransform standard = cknn_transform_unprojected(job->transform);
	CknnDoubles factor = {standard.input_dims,
						  palloc(sizeof(double) * standard.input_dims)};

	cknn_transform_remove(&standard, CKNN_LAYER_CENTER);
	if (!cknn_linear_scale(&set->examples, job->subset, all_vectors(set, &standard),
						   set->origins, job->scale_seed, factor.values))
		return false;
	for (int j = 0; j < factor.ndims; j++)
		factor.values[j] *= cknn_transform_factor(&standard).values[j];
	cknn_transform_set_scale(&job->transform, cknn_transform_shift(&standard), factor);
	return true;
}

/*
 * Nothing was learned of a category's value that no example has, and it would land far
 * from every row.  So it is projected as the commonest value is.
 */
static void
place_unseen_values(const CknnTrainingSet *set, CknnProjection *projection)
{
	CknnRows rows = set->features.rows;
	Size ncomponents = projection->recipe.output_dims;
	int *counts = palloc0(sizeof(int) * rows.ndims);

	for (int i = 0; i < set->examples.nrows; i++)
		for (int j = 0; j < rows.ndims; j++)
			counts[j] += cknn_rows_at(rows, i)[j] != 0 || set->features.shifts[j] != 0;
	for (int first = 0, end = 0; first < rows.ndims; first = end)
	{
		int commonest = first;

		for (;
			 end < rows.ndims && set->origins[end].column == set->origins[first].column;
			 end++)
			commonest = counts[end] > counts[commonest] && set->origins[end].code == 0
							? end
							: commonest;
		for (int j = first; set->origins[first].is_category && j < end; j++)
		{
			int code = set->origins[j].code;
			const float *model = projection->entries + commonest * ncomponents;
			const float *other =
				projection->entries +
				(first + code % Max(j - code - first, 1)) * ncomponents;

			for (Size c = 0; counts[j] == 0 && c < ncomponents; c++)
				projection->entries[j * ncomponents + c] =
					code == 0					   ? model[c]
					: code <= CKNN_SHORT_CODE_DIMS ? (other[c] - model[c]) / 4
												   : 0;
		}
	}
}

static bool
learn_projection(const CknnTrainingSet *set, CknnJob *job)
{
	CknnSpace space = {cknn_kernel, job->metric, .ndims = job->transform.input_dims};
	CknnProjection *projection =
		cknn_projection_make((CknnRecipe){.method = CKNN_METHOD_MATRIX,
										  .input_dims = space.ndims,
										  .output_dims = job->ndims});
	CknnLinearPlan plan = supervised_efforts[job->effort];
	int npca_rows = Min(set->examples.nrows, PCA_ROWS);
	bool is_sound;

	plan.ncomponents = job->ndims;
	plan.seed = job->seed;
	if (job->learning == CKNN_LEARN_PCA)
		is_sound = cknn_pca(
			&space, cknn_training_set_vectors(set, &job->transform, npca_rows).values,
			npca_rows, plan.ncomponents, projection->entries);
	else
	{
		is_sound = cknn_linear_projection(&set->examples, job->subset,
										  all_vectors(set, &job->transform), &space,
										  plan, projection->entries);
		place_unseen_values(set, projection);
	}
	for (Size i = 0; i < (Size) space.ndims * plan.ncomponents; i++)
		is_sound &= isfinite(projection->entries[i]) != 0;
	cknn_transform_set_projection(&job->transform, projection);
	return is_sound;
}

void
cknn_job_do(const CknnTrainingSet *set, CknnJob *job)
{
	if (job->k > 0)
	{
		cknn_job_search(set, job);
		return;
	}
	job->has_converged = !job->learns_scale || learn_scale(set, job);
	if (job->has_converged && job->learning == CKNN_LEARN_NETWORK)
		job->has_converged = cknn_ensemble_train(
			set, job->subset, job->effort, job->ndims, job->seed, &job->transform);
	else if (job->has_converged && job->learning == CKNN_LEARN_EMBEDDING)
		job->has_converged = cknn_embedding_train(
			set, job->subset, job->effort, job->ndims, job->seed, &job->transform);
	else if (job->has_converged && job->learning != CKNN_LEARN_NOTHING)
		job->has_converged = learn_projection(set, job);
}

double
cknn_job_ns(const CknnTrainingSet *set, const CknnJob *job)
{
	double nrows = set->examples.nrows;
	double nfeatures = set->features.rows.ndims;
	double ns =
		nrows * (nfeatures + cknn_transform_nproducts(&job->transform) * PRODUCT_NS);

	if (job->k > 0)
		return ns +
			   job->subset.count *
				   (job->k * HIT_NS + nrows * (PAIR_NS + job->ndims * PRODUCT_NS) / 8);
	if (job->learns_scale)
		ns += CKNN_SCALE_STEPS * pow(Min(nrows, 256), 2) *
			  (PAIR_NS + 3 * nfeatures * PRODUCT_NS);
	if (job->learning == CKNN_LEARN_NETWORK)
		ns += cknn_ensemble_member_ns(set, job->effort);
	else if (job->learning == CKNN_LEARN_EMBEDDING)
		ns += cknn_embedding_ns(set, job->effort);
	else if (job->learning != CKNN_LEARN_NOTHING)
		ns += nrows * nfeatures * Min(nfeatures, 1024) * PRODUCT_NS +
			  supervised_efforts[job->effort].nsteps *
				  pow(cknn_linear_batch_nrows(job->subset), 2) *
				  (PAIR_NS + 3 * job->ndims * PRODUCT_NS);
	return ns;
}
