/*
 * linear.c
 *		The linear distances: a multiplier for each feature, and a projection.
 *
 * The first is a network with no layer.  The second has one, and a good start:
 *
 * 1. Long rows are reduced to their principal components.
 * 2. They are whitened, which makes their covariance within classes the identity.
 *	  Shrinking that covariance keeps directions in which the sample hardly varies from
 *	  being blown up.
 * 3. The leading principal directions of the result are kept.  These are the directions
 *	  of linear discriminant analysis, but are not limited by the number of classes.
 */
#include "learn/linear.h"

#include <math.h>

#include "kernel/kernel.h"
#include "learn/descent.h"
#include "learn/loops.h"
#include "learn/pca.h"

#define MAX_UNREDUCED_DIMS 1024
#define REDUCED_DIMS 512

/* The most rows that the covariance is fitted to */
#define COVARIANCE_ROWS 16384

#define TILE_ROWS 256

/* A regression's classes are bins of its target. */
#define MAX_BINS 16
#define MIN_BIN_ROWS 10

/* The rows have unit scale, so a variance below this is rounding. */
#define LEAST_VARIANCE 1e-14

/* Descent starts with points whose mean square is this. */
#define START_NORM_SQ 10

#define MIN_BATCH_ROWS 256
#define MAX_BATCH_ROWS 1024

/* Gives the network the factor at which it starts. */
static void
set_factor(CknnNetwork *network, CknnSubset subset)
{
	CknnSubset batch = cknn_subset_first(subset, TILE_ROWS);
	const float *points =
		cknn_pass_forward(cknn_pass_begin(network, batch.count), batch.rows, NULL);
	double sum_sq = cknn_dot(points, points, batch.count * network->shape.noutputs);

	if (sum_sq > 0)
		*network->log_factor = (float) log(START_NORM_SQ * batch.count / sum_sq) / 2;
}

/*
 * A category's values share a unit, and every other feature has its own.  They start so
 * that each column counts the same, however many features it has.
 */
bool
cknn_linear_scale(const CknnExamples *examples, CknnSubset subset, CknnRows rows,
				  const CknnOrigin *origins, uint64_t seed, double *factors)
{
	int ndims = rows.ndims;
	int *units = CKNN_ALLOC(int, ndims);
	CknnInputs inputs = {.dense = rows};
	CknnNetwork network;
	double largest = 0;

	for (int j = 0; j < ndims; j++)
	{
		inputs.nunits += j == 0 || !origins[j].is_category ||
						 origins[j].column != origins[j - 1].column;
		units[j] = inputs.nunits - 1;
		factors[j] = origins[j].is_category ? 1 : 1 / sqrt(origins[j].width);
	}
	cknn_rows_center(rows, cknn_subset_all(examples), examples->scopes);
	for (int i = 0; i < examples->nrows; i++)
		for (int j = 0; j < ndims; j++)
			cknn_rows_at(rows, i)[j] *= (float) factors[j];
	inputs.units = cknn_rows_compact(&inputs.dense, examples->nrows);
	inputs.count = inputs.dense.ndims;
	for (int j = 0; j < inputs.count; j++)
		inputs.units[j] = units[inputs.units[j]];

	network = cknn_network_make(&inputs, (CknnShape){.noutputs = inputs.count});
	if (inputs.count > 0)
	{
		set_factor(&network, subset);
		if (!cknn_descend(&network, examples, subset,
						  &(CknnDescent){.nsteps = CKNN_SCALE_STEPS,
										 .batch_nrows = MIN_BATCH_ROWS,
										 .local_share = 0.875f,
										 .weight_rate = 0.1f,
										 .factor_rate = 0.05f,
										 .weight_prior = 2,
										 .seed = seed}))
			return false;
	}
	for (int j = 0; j < ndims; j++)
	{
		factors[j] *= exp((double) network.log_weights[units[j]]);
		largest = fmax(largest, factors[j]);
	}
	for (int j = 0; j < ndims; j++)
		factors[j] /= largest;
	return true;
}

static int
by_value(const void *left, const void *right, void *arg)
{
	const float *values = arg;
	int a = *(const int *) left;
	int b = *(const int *) right;

	return values[a] != values[b] ? (values[a] > values[b] ? 1 : -1) : a - b;
}

/* Bins have equally many rows, but equal values stay together. */
static int *
bin_values(const CknnExamples *examples, CknnSubset subset)
{
	int nbins = CKNN_MAX(CKNN_MIN(subset.count / MIN_BIN_ROWS, MAX_BINS), 2);
	int *bins = CKNN_ALLOC(int, examples->nrows);
	int *rows = cknn_subset_sort(subset, examples->labels).rows;

	cknn_host_sort(rows, subset.count, sizeof(int), by_value, examples->values);
	for (int i = 0; i < subset.count; i++)
		bins[rows[i]] =
			i > 0 && examples->values[rows[i]] == examples->values[rows[i - 1]]
				? bins[rows[i - 1]]
				: (int) ((int64_t) i * nbins / subset.count);
	return bins;
}

/* Sums the outer products of rows' deviations from their mean, a tile at a time. */
typedef struct Scatter
{
	float *matrix;
	CknnRows tile;
	int nwaiting; /* deviations in the tile */
	double *mean;
} Scatter;

static void
flush(Scatter *scatter)
{
	CknnRows tile = scatter->tile;

	cknn_host_check_interrupts();
	if (scatter->nwaiting > 0)
		cknn_blas_outer(tile.values, tile.ndims, tile.values, tile.ndims,
						scatter->nwaiting, scatter->matrix);
	scatter->nwaiting = 0;
}

static void
add_class(Scatter *scatter, CknnRows rows, CknnSubset members)
{
	cknn_rows_mean(rows, members, scatter->mean);
	for (int i = 0; i < members.count; i++)
	{
		const float *row = cknn_rows_at(rows, members.rows[i]);
		float *deviation = cknn_rows_at(scatter->tile, scatter->nwaiting++);

		for (int j = 0; j < rows.ndims; j++)
			deviation[j] = (float) (row[j] - scatter->mean[j]);
		if (scatter->nwaiting == TILE_ROWS)
			flush(scatter);
	}
}

float *
cknn_whitening_fit(const CknnExamples *examples, CknnSubset subset, CknnRows rows,
				   float shrinkage)
{
	size_t ndims = rows.ndims;
	const int *scopes = examples->scopes;
	const int *classes =
		examples->nclasses > 0 ? examples->labels : bin_values(examples, subset);
	const int *order = cknn_subset_sort(subset, scopes).rows;
	Scatter scatter = {CKNN_ALLOC_ZERO(float, (ndims * ndims)),
					   {rows.ndims, cknn_host_alloc(TILE_ROWS, sizeof(float) * ndims)},
					   .mean = CKNN_ALLOC(double, ndims)};
	double variance = 0;

	for (int first = 0, end = 0; first < subset.count; first = end)
	{
		CknnSubset scope;

		while (end < subset.count && scopes[order[end]] == scopes[order[first]])
			end++;
		scope =
			cknn_subset_sort((CknnSubset){end - first, (int *) order + first}, classes);
		for (int i = 0, next = 0; i < scope.count; i = next)
		{
			while (next < scope.count &&
				   classes[scope.rows[next]] == classes[scope.rows[i]])
				next++;
			add_class(&scatter, rows, (CknnSubset){next - i, scope.rows + i});
		}
	}
	flush(&scatter);

	for (size_t j = 0; j < ndims; j++)
		variance +=
			scatter.matrix[j * ndims + j] / ((double) subset.count * (double) ndims);
	for (size_t i = 0; i < ndims * ndims; i++)
		scatter.matrix[i] *= (1 - shrinkage) / (float) subset.count;
	for (size_t j = 0; j < ndims; j++)
		scatter.matrix[j * ndims + j] +=
			variance > LEAST_VARIANCE ? (float) (shrinkage * variance) : 1;
	return cknn_blas_cholesky(scatter.matrix, rows.ndims) ? scatter.matrix : NULL;
}

int
cknn_linear_batch_nrows(CknnSubset subset)
{
	return CKNN_MIN(
		CKNN_MAX(CKNN_MIN(subset.count / 6, MAX_BATCH_ROWS), MIN_BATCH_ROWS),
		subset.count);
}

/* Refines components, which lie one after another. */
static bool
refine(const CknnExamples *examples, CknnSubset subset, CknnRows rows, bool is_angular,
	   CknnLinearPlan plan, float *components)
{
	size_t count = plan.ncomponents;
	size_t ndims = rows.ndims;
	CknnInputs inputs = {rows.ndims, rows};
	CknnNetwork network =
		cknn_network_make(&inputs, (CknnShape){1, .noutputs = plan.ncomponents,
											   .is_angular = is_angular});

	for (size_t i = 0; i < count * ndims; i++)
		network.layers[0][i % ndims * count + i / ndims] = components[i];
	set_factor(&network, subset);
	if (!cknn_descend(&network, examples, subset,
					  &(CknnDescent){.nsteps = plan.nsteps,
									 .batch_nrows = cknn_linear_batch_nrows(subset),
									 .is_squared = true,
									 .rate = (float) (0.1 / sqrt(rows.ndims)),
									 .factor_rate = 0.05f,
									 .seed = plan.seed}))
		return false;
	for (size_t i = 0; i < count * ndims; i++)
		components[i] = network.layers[0][i % ndims * count + i / ndims];
	return true;
}

/* Steps 2 and 3, and descent.  Returns the components, one after another, or NULL. */
static float *
discriminate(const CknnExamples *examples, CknnSubset subset, CknnRows rows,
			 bool is_angular, CknnLinearPlan plan)
{
	const float *triangle = cknn_whitening_fit(
		examples, cknn_subset_first(subset, COVARIANCE_ROWS), rows, plan.shrinkage);
	float *components = cknn_host_alloc(plan.ncomponents, sizeof(float) * rows.ndims);
	int nleading = CKNN_MIN(examples->nrows, CKNN_PCA_ROWS);
	int nneeded = plan.nsteps > 0 ? examples->nrows : nleading;

	if (triangle == NULL)
		return NULL;
	for (int first = 0; first < nneeded; first += TILE_ROWS)
	{
		cknn_host_check_interrupts();
		cknn_blas_triangular(CKNN_TRIANGLE_INVERSE, triangle, rows.ndims,
							 cknn_rows_at(rows, first),
							 CKNN_MIN(TILE_ROWS, nneeded - first));
	}
	if (!cknn_principal_directions(rows.values, nleading, rows.ndims, plan.ncomponents,
								   CKNN_PCA_ITERATIONS, components) ||
		(plan.nsteps > 0 &&
		 !refine(examples, subset, rows, is_angular, plan, components)))
		return NULL;
	cknn_blas_triangular(CKNN_TRIANGLE_INVERSE_TRANSPOSED, triangle, rows.ndims,
						 components, plan.ncomponents);
	return components;
}

/* The same after step 1.  There are no more components than rows, or dimensions. */
static float *
reduce_and_discriminate(const CknnExamples *examples, CknnSubset subset, CknnRows rows,
						bool is_angular, CknnLinearPlan plan)
{
	int nrows = examples->nrows;
	int ndims = rows.ndims;
	int width = CKNN_MIN(CKNN_MAX(REDUCED_DIMS, plan.ncomponents), nrows);
	float *basis;
	float *tile;
	const float *reduced;
	float *components;

	if (ndims <= CKNN_MIN(MAX_UNREDUCED_DIMS, nrows) || ndims <= width)
		return discriminate(examples, subset, rows, is_angular, plan);

	basis = cknn_host_alloc(width, sizeof(float) * ndims);
	if (width == nrows)
	{
		memcpy(basis, rows.values, sizeof(float) * width * ndims);
		cknn_blas_orthonormalize(basis, width, ndims);
	}
	else if (!cknn_principal_directions(rows.values, CKNN_MIN(nrows, CKNN_PCA_ROWS),
										ndims, width, CKNN_PCA_ITERATIONS, basis))
		return NULL;
	tile = cknn_host_alloc(TILE_ROWS, sizeof(float) * width);
	for (int first = 0; first < nrows; first += TILE_ROWS)
	{
		int count = CKNN_MIN(TILE_ROWS, nrows - first);

		cknn_host_check_interrupts();
		cknn_blas_dots(cknn_rows_at(rows, first), count, basis, width, ndims, tile);
		memcpy(rows.values + (size_t) first * width, tile,
			   sizeof(float) * count * width);
	}

	reduced = discriminate(examples, subset, (CknnRows){width, rows.values}, is_angular,
						   plan);
	if (reduced == NULL)
		return NULL;
	components = CKNN_ALLOC_ZERO(float, ((size_t) plan.ncomponents * ndims));
	cknn_blas_combine(reduced, plan.ncomponents, basis, width, ndims, components);
	return components;
}

bool
cknn_linear_projection(const CknnExamples *examples, CknnSubset subset, CknnRows rows,
					   const CknnSpace *space, CknnLinearPlan plan, float *matrix)
{
	bool is_angular = space->metric == CKNN_METRIC_COSINE;
	double factor = is_angular ? 1
							   : cknn_rows_center(rows, cknn_subset_all(examples),
												  examples->scopes);
	size_t stride = plan.ncomponents;
	const float *components;
	const int *kept;

	CKNN_ASSERT(subset.count > 0 && space->ndims == rows.ndims);
	memset(matrix, 0, sizeof(float) * rows.ndims * stride);
	for (int i = 0; is_angular && i < examples->nrows; i++)
		cknn_point(space, cknn_rows_at(rows, i), cknn_rows_at(rows, i));
	kept = cknn_rows_compact(&rows, examples->nrows);
	plan.ncomponents =
		CKNN_MIN(plan.ncomponents, CKNN_MIN(rows.ndims, examples->nrows));
	if (plan.ncomponents == 0)
		return true;
	components = reduce_and_discriminate(examples, subset, rows, is_angular, plan);
	if (components == NULL)
		return false;
	for (int i = 0; i < plan.ncomponents; i++)
		for (int j = 0; j < rows.ndims; j++)
			matrix[kept[j] * stride + i] =
				(float) (components[(size_t) i * rows.ndims + j] * factor);
	return true;
}
