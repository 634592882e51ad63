/*
 * job.c
 *		Learning a distance from some of a training set, or searching it by one.
 *
 * A search is the scan that predictions use.  A row's scope and group are two more
 * conditions beside those of match, and the second keeps a row from finding itself.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "fit/fit.h"
#include "fit/job.h"
#include "knn/flat.h"
#include "learn/linear.h"
#include "learn/pca.h"
#include "pg/guc.h"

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

/* For the rows that a search has yet to measure */
#define BUFFER_NBYTES ((Size) 16 * 1024 * 1024)

enum
{
	CONDITION_SCOPE,
	CONDITION_GROUP,
	CONDITION_MATCH,
};

/* A hit's row is just a place in an array, so it needs no copying or freeing. */
static int
compare_rows(const CknnRowMethods *methods, const CknnRow *a, const CknnRow *b)
{
	return (a > b) - (a < b);
}

static void
keep_row(CknnRowMethods *methods, CknnRow *row)
{
}

static CknnRow *
take_row(void *row, int number)
{
	((CknnRow *) row)->nrefs = 1;
	return row;
}

static int
by_distance(const void *left, const void *right)
{
	const CknnHit *a = left;
	const CknnHit *b = right;

	return a->distance != b->distance ? (a->distance > b->distance ? 1 : -1)
									  : compare_rows(NULL, a->row, b->row);
}

static CknnRankRanges
list_ranges(const CknnExamples *examples, CknnSubset queries, int condition)
{
	const CknnRankRanges *match =
		condition >= CONDITION_MATCH
			? &examples->conditions[condition - CONDITION_MATCH]
			: NULL;
	CknnRankRanges own = {
		palloc(sizeof(int) * (queries.count + 1)),
		palloc(sizeof(CknnRankRange) *
			   (match != NULL ? match->starts[examples->nrows] : 2 * queries.count))};
	int count = 0;

	for (int i = 0; i < queries.count; i++)
	{
		int row = queries.rows[i];

		own.starts[i] = count;
		if (match != NULL)
			for (int j = match->starts[row]; j < match->starts[row + 1]; j++)
				own.ranges[count++] = match->ranges[j];
		else if (condition == CONDITION_SCOPE)
			own.ranges[count++] =
				(CknnRankRange){examples->scopes[row], examples->scopes[row] + 1};
		else
		{
			own.ranges[count++] = (CknnRankRange){0, examples->groups[row]};
			own.ranges[count++] =
				(CknnRankRange){examples->groups[row] + 1, CKNN_END_RANK};
		}
	}
	own.starts[queries.count] = count;
	return own;
}

/* With candidates, the distance that decides is the one without the projection. */
static void
rank_again(const CknnTrainingSet *set, const CknnJob *job, int query,
		   const CknnRow *rows, CknnHit *hits, int count)
{
	CknnTransform transform = cknn_transform_unprojected(job->transform);
	CknnSpace space = {cknn_kernel, job->metric, job->power, transform.input_dims};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cknn hits",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const CknnVector *own = cknn_training_set_vector(set, &transform, query);

	for (int i = 0; i < count; i++)
		hits[i].distance = cknn_distance(
			&space, own->values,
			cknn_training_set_vector(set, &transform, (int) (hits[i].row - rows))
				->values);
	qsort(hits, count, sizeof(CknnHit), by_distance);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
scan(const CknnTrainingSet *set, const CknnJob *job, CknnRow *rows, CknnTopK *topk)
{
	const CknnExamples *examples = &set->examples;
	int nconditions = CONDITION_MATCH + examples->nconditions;
	CknnRankRanges conditions[CONDITION_MATCH + CKNN_MAX_COMPARISONS];
	int32 ranks[CONDITION_MATCH + CKNN_MAX_COMPARISONS];
	CknnRows vectors = cknn_training_set_vectors(set, &job->transform, examples->nrows);
	CknnRows queries = {job->ndims,
						cknn_host_alloc(job->subset.count, sizeof(float) * job->ndims)};
	CknnQuerySet query_set = {{cknn_kernel, job->metric, job->power, job->ndims},
							  queries.values,
							  1,
							  &job->subset.count,
							  nconditions,
							  conditions,
							  topk};
	CknnFlatScan *flat;

	for (int i = 0; i < job->subset.count; i++)
		memcpy(cknn_rows_at(queries, i), cknn_rows_at(vectors, job->subset.rows[i]),
			   sizeof(float) * job->ndims);
	for (int c = 0; c < nconditions; c++)
		conditions[c] = list_ranges(examples, job->subset, c);
	flat = cknn_flat_begin(&query_set, BUFFER_NBYTES);
	for (int row = 0; row < examples->nrows; row++)
	{
		bool is_admitted = true;

		ranks[CONDITION_SCOPE] = examples->scopes[row];
		ranks[CONDITION_GROUP] = examples->groups[row];
		for (int c = 0; c < examples->nconditions; c++)
			is_admitted &=
				(ranks[CONDITION_MATCH + c] =
					 examples->ranks[(Size) row * examples->nconditions + c]) >= 0;
		CHECK_FOR_INTERRUPTS();
		if (is_admitted)
			cknn_flat_add(flat, 0, cknn_rows_at(vectors, row), ranks, take_row,
						  &rows[row]);
	}
	cknn_flat_flush(flat);
}

/* Finds the neighbors of the subset's rows, among all the others. */
static void
search(const CknnTrainingSet *set, CknnJob *job)
{
	int nqueries = job->subset.count;
	CknnRow *rows = palloc(sizeof(CknnRow) * set->examples.nrows);
	CknnRowMethods methods = {compare_rows, keep_row};
	CknnTopK topk;

	cknn_topk_init(&topk, &methods, nqueries, Max(job->k, job->candidates), INFINITY);
	scan(set, job, rows, &topk);

	job->counts = palloc(sizeof(int) * nqueries);
	job->rows = palloc0(sizeof(int) * nqueries * job->k);
	job->distances = palloc0(sizeof(float) * nqueries * job->k);
	for (int i = 0; i < nqueries; i++)
	{
		CknnHit *hits = cknn_topk_rank(&topk, i);

		CHECK_FOR_INTERRUPTS();
		if (job->candidates > 0)
			rank_again(set, job, job->subset.rows[i], rows, hits, topk.heaps[i].count);
		job->counts[i] = Min(topk.heaps[i].count, job->k);
		for (int j = 0; j < job->counts[i]; j++)
		{
			job->rows[(Size) i * job->k + j] = (int) (hits[j].row - rows);
			job->distances[(Size) i * job->k + j] =
				(float) Min(hits[j].distance, FLT_MAX);
		}
	}
}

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
	CknnProjection *projection = cknn_matrix_of_zeros(space.ndims, job->ndims);
	CknnLinearPlan plan = supervised_efforts[job->effort];
	int npca_rows = Min(set->examples.nrows, CKNN_PCA_ROWS);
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
	cknn_transform_set_projection(&job->transform, projection);
	return is_sound && cknn_matrix_is_finite(projection);
}

void
cknn_job_do(const CknnTrainingSet *set, CknnJob *job)
{
	if (job->k > 0)
		search(set, job);
	else if (job->learns_scale && !learn_scale(set, job))
		job->has_converged = false;
	else if (job->learning == CKNN_LEARN_NETWORK)
		job->has_converged = cknn_ensemble_train(
			set, job->subset, job->effort, job->ndims, job->seed, &job->transform);
	else if (job->learning == CKNN_LEARN_EMBEDDING)
		job->has_converged = cknn_embedding_train(
			set, job->subset, job->effort, job->ndims, job->seed, &job->transform);
	else
		job->has_converged =
			job->learning == CKNN_LEARN_NOTHING || learn_projection(set, job);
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
