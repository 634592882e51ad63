/*
 * ensemble.c
 *		Training networks, and joining them into one layer.
 *
 * The networks follow ModernNCA (Ye and others, arXiv 2407.03257).  They depart from it
 * in being small, in learning within batches, and in having a weight and a lasso for
 * each column, which let them ignore the useless ones as trees do.
 */
#include "postgres.h"

#include <math.h>

#include "fit/ensemble.h"
#include "fit/fit.h"
#include "learn/descent.h"
#include "learn/pca.h"
#include "learn/terms.h"
#include "transform/network.h"
#include "type/reader.h"

/* Bounds the numbers that a member learns from.  Each takes 20 bytes as its inputs. */
#define MAX_NUMBERS (12 * 1024 * 1024)

/* The rows on which the members' outputs are reduced */
#define JOINED_ROWS 4096

/*
 * Steps are given for so many rows and features.  They grow with a power of the rows,
 * within these factors, and fall with the root of fewer features.
 */
#define USUAL_ROWS 6000
#define ROWS_POWER 0.4
#define LEAST_ROWS_FACTOR 0.25
#define MOST_ROWS_FACTOR 16
#define USUAL_FEATURES 8

/* The time for one row of a batch and one hidden value, for ordering the work */
#define HIDDEN_NS 15

typedef struct Effort
{
	int nmembers;
	int width;
	int nquantiles;
	CknnDescent descent;
} Effort;

/*
 * A network that knows its rows by heart puts each among its own class, and then every
 * vote is unanimous.  So noisy tables need the first effort, which is brief and heavily
 * penalized, and tables with much to learn need the last.
 */
/* clang-format off */
static const Effort table_efforts[CKNN_NETWORK_EFFORTS] = {
	{8, 64, 8, {200, 128, .rate = 0.015f, .weight_rate = 0.05f, .decay = 0.7f,
				.noise = {0.3f, 0.25f}, .unit_lasso = 100, .input_lasso = 10}},
	{8, 64, 8, {700, 256, .rate = 0.005f, .weight_rate = 0.01f, .decay = 0.5f,
				.noise = {0.03f, 0.05f}, .unit_lasso = 15, .input_lasso = 2}},
	{4, 128, 24, {1500, 256, .local_share = 0.5f, .rate = 0.012f, .weight_rate = 0.03f,
				  .decay = 0.4f, .noise = {0, 0.02f}, .unit_lasso = 6, .input_lasso = 2}},
};

/* Every element of a long vector says a little, so noise serves better than lasso. */
static const Effort vector_efforts[CKNN_NETWORK_EFFORTS] = {
	{8, 64, 8, {200, 128, .rate = 0.01f, .weight_rate = 0.02f, .decay = 0.5f,
				.noise = {0.2f, 0.2f, 0.2f}, .unit_lasso = 20}},
	{4, 128, 8, {600, 256, .rate = 0.006f, .weight_rate = 0.005f, .decay = 0.2f,
				 .noise = {0.05f, 0.1f, 0.15f}, .unit_lasso = 2}},
	{4, 256, 16, {2200, 256, .rate = 0.004f, .decay = 0.1f,
				  .noise = {0.02f, 0.06f, 0.14f}}},
};
/* clang-format on */

static Effort
plan_effort(const CknnTrainingSet *set, int number)
{
	int nfeatures = set->features.rows.ndims;
	double rows_factor = (double) set->examples.nrows / USUAL_ROWS;
	Effort effort = cknn_terms_count_long(set->origins, nfeatures, NULL) > 0
						? vector_efforts[number]
						: table_efforts[number];

	effort.descent.nsteps =
		(int) (effort.descent.nsteps *
			   sqrt(Min((double) nfeatures / USUAL_FEATURES, 1)) *
			   pow(Max(Min(rows_factor, MOST_ROWS_FACTOR), LEAST_ROWS_FACTOR),
				   ROWS_POWER));
	return effort;
}

int
cknn_ensemble_size(const CknnTrainingSet *set, int effort)
{
	return plan_effort(set, effort).nmembers;
}

double
cknn_ensemble_member_ns(const CknnTrainingSet *set, int effort)
{
	Effort plan = plan_effort(set, effort);

	return (double) plan.descent.nsteps *
		   Min(plan.descent.batch_nrows, set->examples.nrows) * plan.width * HIDDEN_NS;
}

/* Makes the terms, extents and basis read the features, not their stored form. */
static void
export_reading(const CknnReading *reading, CknnFeatureRows features, CknnLayer *layer)
{
	int nfeatures = features.rows.ndims;
	Size ncomponents = reading->ncomponents;
	CknnProjection *basis =
		cknn_matrix_of_zeros(nfeatures, Max(reading->ncomponents, 1));
	double *offsets = palloc0(sizeof(double) * ncomponents);
	CknnDoubles terms = {reading->terms.length, reading->terms.numbers};

	for (Size i = 0; i < nfeatures * ncomponents; i++)
	{
		basis->entries[i] =
			(float) (reading->basis[i] * features.factors[i / ncomponents]);
		offsets[i % ncomponents] +=
			basis->entries[i] * features.shifts[i / ncomponents];
	}
	for (double *term = terms.values; term < terms.values + terms.ndims;
		 term += CKNN_TERM_FIELDS + (int) term[CKNN_TERM_NKNOTS])
	{
		int j = (int) term[CKNN_TERM_FEATURE];

		if (j >= nfeatures)
			term[CKNN_TERM_SHIFT] += offsets[j - nfeatures];
		else
		{
			term[CKNN_TERM_SHIFT] =
				features.shifts[j] + term[CKNN_TERM_SHIFT] / features.factors[j];
			term[CKNN_TERM_FACTOR] *= features.factors[j];
		}
	}
	for (int j = 0; reading->extents != NULL && j < nfeatures + reading->ncomponents;
		 j++)
	{
		CknnExtent *extent = &reading->extents[j];

		if (j >= nfeatures)
			extent->center += offsets[j - nfeatures];
		else if (extent->across > 0)
			*extent = (CknnExtent){
				features.shifts[j] + extent->center / features.factors[j], 0,
				extent->across * features.factors[j] * features.factors[j]};
	}
	layer->constants[CKNN_NETWORK_EXTENTS] = cknn_doubles_to_array(
		reading->extents != NULL
			? (CknnDoubles){(nfeatures + reading->ncomponents) * CKNN_EXTENT_FIELDS,
							(double *) reading->extents}
			: (CknnDoubles){1, &(double){0}});
	layer->constants[CKNN_NETWORK_TERMS] = cknn_doubles_to_array(terms);
	layer->constants[CKNN_NETWORK_BASIS] = basis;
}

/*
 * A category's value that no example has sets no input.  It should count as the mean of
 * the values, so that mean moves from their rows to the bias.
 */
static void
center_categories(const CknnReading *reading, int width, float *matrix)
{
	const CknnInputs *inputs = &reading->inputs;
	float *bias = matrix + (Size) inputs->count * width;
	float *means = palloc0(sizeof(float) * width * inputs->nunits);

	for (Size i = 0; i < (Size) inputs->count; i++)
		for (int j = 0; reading->shares[i] > 0 && j < width; j++)
		{
			float part = reading->shares[i] * matrix[i * width + j];

			means[(Size) inputs->units[i] * width + j] += part;
			bias[j] += CKNN_CATEGORY_INPUT * part;
		}
	for (Size i = 0; i < (Size) inputs->count; i++)
		for (int j = 0; reading->shares[i] > 0 && j < width; j++)
			matrix[i * width + j] -= means[(Size) inputs->units[i] * width + j];

	/* A category's values come before its code. */
	for (int i = 0, first = 0, nvalues = 0; i < inputs->count; i++)
	{
		if (inputs->units[i] != inputs->units[first])
		{
			first = i;
			nvalues = 0;
		}
		nvalues += reading->shares[i] > 0;
		for (Size j = 0; reading->shares[i] < 0 && nvalues > 0 && j < (Size) width; j++)
			matrix[(Size) i * width + j] =
				matrix[(Size) (first + i % nvalues) * width + j];
	}
}

static void
export_network(const CknnNetwork *network, const CknnReading *reading, CknnLayer *layer)
{
	int width = network->shape.width;
	CknnProjection *first = cknn_matrix_of_zeros(reading->inputs.count + 1, width);
	CknnProjection *second = cknn_matrix_of_zeros(width + 1, width);
	CknnProjection *last = cknn_matrix_of_zeros(width, network->shape.noutputs);

	cknn_network_first_layer(network, first->entries);
	center_categories(reading, width, first->entries);
	memcpy(second->entries, network->layers[1], sizeof(float) * (width + 1) * width);
	memcpy(last->entries, network->layers[2],
		   sizeof(float) * width * network->shape.noutputs);
	layer->constants[CKNN_NETWORK_FIRST] = first;
	layer->constants[CKNN_NETWORK_SECOND] = second;
	layer->constants[CKNN_NETWORK_LAST] = last;
}

static CknnFeatureRows
transformed_features(const CknnTrainingSet *set, const CknnTransform *transform)
{
	int ndims = transform->input_dims;
	CknnFeatureRows features = {
		cknn_training_set_vectors(set, transform, set->examples.nrows),
		palloc0(sizeof(double) * ndims), palloc(sizeof(double) * ndims)};

	for (int j = 0; j < ndims; j++)
		features.factors[j] = 1;
	return features;
}

bool
cknn_ensemble_train(const CknnTrainingSet *set, CknnSubset subset, int effort,
					int ndims, uint64 seed, CknnTransform *transform)
{
	CknnFeatureRows features =
		transform->nlayers > 0 ? transformed_features(set, transform) : set->features;
	Effort plan = plan_effort(set, effort);
	CknnLayer layer = {CKNN_LAYER_NETWORK};
	CknnReading reading;
	CknnNetwork network;
	int nnumbers = -cknn_terms_count_long(set->origins, features.rows.ndims, NULL);

	for (int j = 0; j < features.rows.ndims; j++)
		nnumbers += !set->origins[j].is_category;
	subset = cknn_subset_first(subset, MAX_NUMBERS / Max(nnumbers, 1));
	if (!cknn_terms_fit(&set->examples, subset, features.rows, set->origins,
						plan.nquantiles, &reading))
		return false;
	network =
		cknn_network_make(&reading.inputs, (CknnShape){CKNN_MAX_DEPTH, plan.width,
													   Max(ndims, CKNN_NETWORK_DIMS)});
	plan.descent.seed = seed;
	cknn_descent_start(&network, seed);
	if (!cknn_descend(&network, &set->examples, subset, &plan.descent))
		return false;
	export_reading(&reading, features, &layer);
	export_network(&network, &reading, &layer);
	cknn_transform_set(transform, layer);
	return cknn_matrix_is_finite(cknn_network_matrix(&layer, CKNN_NETWORK_BASIS)) &&
		   cknn_matrix_is_finite(cknn_network_matrix(&layer, CKNN_NETWORK_FIRST));
}

/*
 * The members side by side, with the outputs of each.  Those are scaled so that squared
 * distances are the mean of the members' own.
 */
static CknnLayer
concatenate(const List *members)
{
	CknnLayer layer = *cknn_transform_find(linitial(members), CKNN_LAYER_NETWORK);
	int count = list_length(members);
	int ninputs = cknn_network_matrix(&layer, CKNN_NETWORK_FIRST)->recipe.input_dims;
	int width = cknn_network_matrix(&layer, CKNN_NETWORK_LAST)->recipe.input_dims;
	int noutputs = cknn_network_output_dims(&layer);
	CknnProjection *first = cknn_matrix_of_zeros(ninputs, count * width);
	CknnProjection *second = cknn_matrix_of_zeros(count * (width + 1), width);
	CknnProjection *last = cknn_matrix_of_zeros(count * width, count * noutputs);

	for (Size m = 0; m < (Size) count; m++)
	{
		const CknnLayer *member =
			cknn_transform_find(list_nth(members, (int) m), CKNN_LAYER_NETWORK);

		for (Size i = 0; i < (Size) ninputs; i++)
			memcpy(first->entries + (i * count + m) * width,
				   cknn_network_matrix(member, CKNN_NETWORK_FIRST)->entries + i * width,
				   sizeof(float) * width);
		memcpy(second->entries + m * (width + 1) * width,
			   cknn_network_matrix(member, CKNN_NETWORK_SECOND)->entries,
			   sizeof(float) * (width + 1) * width);
		for (Size i = 0; i < (Size) width * noutputs; i++)
			last->entries[((m * width + i / noutputs) * count + m) * noutputs +
						  i % noutputs] =
				cknn_network_matrix(member, CKNN_NETWORK_LAST)->entries[i] /
				sqrtf((float) count);
	}
	layer.constants[CKNN_NETWORK_FIRST] = first;
	layer.constants[CKNN_NETWORK_SECOND] = second;
	layer.constants[CKNN_NETWORK_LAST] = last;
	return layer;
}

bool
cknn_ensemble_reduce(const CknnTrainingSet *set, CknnLayer layer, int ndims,
					 CknnTransform *transform)
{
	int position = cknn_layer_kind(&layer)->nconstants - 1;
	const CknnProjection *outputs = layer.constants[position];
	int nhidden = outputs->recipe.input_dims;
	CknnSubset sample = cknn_subset_first(cknn_subset_all(&set->examples), JOINED_ROWS);
	CknnProjection *last = cknn_matrix_of_zeros(nhidden, ndims);
	CknnRows points;
	float *directions;

	cknn_transform_set(transform, layer);
	points = cknn_training_set_vectors(set, transform, sample.count);
	cknn_rows_center(points, sample, set->examples.scopes);
	directions = palloc(sizeof(float) * ndims * points.ndims);
	if (!cknn_principal_directions(points.values, sample.count, points.ndims, ndims,
								   CKNN_PCA_ITERATIONS, directions))
		return false;
	cknn_blas_dots(outputs->entries, nhidden, directions, ndims, points.ndims,
				   last->entries);
	layer.constants[position] = last;
	cknn_transform_set(transform, layer);
	return cknn_matrix_is_finite(last);
}

bool
cknn_ensemble_join(const CknnTrainingSet *set, const List *members, int ndims,
				   CknnTransform *transform)
{
	*transform = *(CknnTransform *) linitial(members);
	return cknn_ensemble_reduce(set, concatenate(members), ndims, transform);
}
