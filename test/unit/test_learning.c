/*
 * test_learning.c
 *		Losses equal their definitions, gradients their finite differences, and the
 *		learners find what was planted.
 */
#include "unit.h"

#include <math.h>

#include "learn/batches.h"
#include "learn/descent.h"
#include "learn/knots.h"
#include "learn/linear.h"
#include "learn/loss.h"
#include "learn/terms.h"

#define NDIMS 7
#define NKINDS 6

/* Five numbers, and a category of two values */
static const CknnOrigin origins[NDIMS] = {{0, 1}, {1, 1},		{2, 1},		 {3, 1},
										  {4, 1}, {5, 2, true}, {5, 2, true}};

/*
 * Kinds 0 to 2 are labels, values and medians.  3 to 5 add weights and conditions, by
 * which a row admits only earlier ones.
 */
static CknnExamples
make_examples(int nrows, int kind)
{
	bool is_plain = kind < 3;
	CknnExamples examples = {nrows,
							 .nclasses = kind % 3 == 0 ? 3 : 0,
							 .labels = CKNN_ALLOC(int, nrows),
							 .values = unit_random_floats(nrows),
							 .seeks_median = kind % 3 == 2,
							 .votes = CKNN_ALLOC(float, nrows),
							 .stakes = CKNN_ALLOC(float, nrows),
							 .scopes = CKNN_ALLOC(int, nrows),
							 .groups = CKNN_ALLOC(int, nrows),
							 .nconditions = !is_plain,
							 .conditions = CKNN_ALLOC(CknnRankRanges, 1),
							 .ranks = CKNN_ALLOC(int32_t, nrows)};

	*examples.conditions =
		(CknnRankRanges){CKNN_ALLOC(int, nrows + 1), CKNN_ALLOC(CknnRankRange, nrows)};
	examples.conditions->starts[nrows] = nrows;
	for (int i = 0; i < nrows; i++)
	{
		examples.labels[i] = examples.nclasses > 0 ? i % 3 : 0;
		examples.values[i] = examples.nclasses > 0 ? 1 : examples.values[i];
		examples.votes[i] = is_plain ? 1 : (float) (i % 5) / 4;
		examples.stakes[i] = is_plain ? 1 : (float) (1 + i % 7) / 4;
		examples.scopes[i] = is_plain ? 0 : i % 2;
		examples.groups[i] = is_plain ? i : i / 4;
		examples.conditions->starts[i] = examples.ranks[i] = i;
		examples.conditions->ranges[i] = (CknnRankRange){0, i};
	}
	return examples;
}

static CknnRows
make_rows(int nrows)
{
	CknnRows rows = {NDIMS, unit_random_floats((size_t) nrows * NDIMS)};

	for (int i = 0; i < nrows; i++)
	{
		float *row = cknn_rows_at(rows, i);

		row[5] = (float) (row[5] > 0);
		row[6] = 1 - row[5];
	}
	return rows;
}

static void
check_near(double actual, double expected, double tolerance)
{
	if (!(fabs(actual - expected) <= tolerance * (fabs(expected) + 0.05)))
		fail_msg("%g is not near %g", actual, expected);
}

/* The mean loss, by its definition, when all the points that a row admits vote */
static double
defined_loss(const CknnExamples *examples, const double *points, int ndims,
			 bool is_squared)
{
	double sum = 0;

	for (int query = 0; query < examples->nrows; query++)
	{
		double total = 0;
		double right = 0;
		double error = 0;

		for (int i = 0; i < (examples->nconditions > 0 ? query : examples->nrows); i++)
		{
			double dist_sq = 1e-3;
			double vote = examples->votes[i];

			for (int j = 0; j < ndims; j++)
				dist_sq += pow(points[query * ndims + j] - points[i * ndims + j], 2);
			vote *= examples->scopes[i] == examples->scopes[query] &&
					examples->groups[i] != examples->groups[query];
			vote *= exp(is_squared ? -dist_sq : -sqrt(dist_sq));
			total += vote;
			right += vote * (examples->labels[i] == examples->labels[query]);
			error += vote * (examples->values[i] - examples->values[query]);
		}
		if (total > 0)
			sum += examples->stakes[query] *
				   (examples->nclasses > 0	 ? -log(right / total + 1e-3)
					: examples->seeks_median ? hypot(error / total, 0.1)
											 : pow(error / total, 2));
	}
	return sum / examples->nrows;
}

/* A row's inputs by their definition: with ramps, and with the units' weights */
static void
define_inputs(const CknnNetwork *network, int row, double *values)
{
	const CknnInputs *inputs = network->inputs;
	double above = 0;

	for (int j = 0; j < inputs->count; j++)
		values[j] = j < inputs->dense.ndims ? cknn_rows_at(inputs->dense, row)[j] : 0;
	for (size_t e = 0; inputs->spans != NULL && e < inputs->spans[row].end; e++)
		if (e >= inputs->spans[row].first)
			values[inputs->entries[e].input] = inputs->entries[e].value;
	for (int j = inputs->count - 1; inputs->ramp_means != NULL && j >= 0; j--)
		if (inputs->ramp_means[j] >= 0)
			values[j] =
				CKNN_RAMP_HEIGHT * ((above += values[j]) - inputs->ramp_means[j]);
		else if (j + 1 < inputs->count && inputs->ramp_means[j + 1] >= 0)
			values[j] = above = 0;
	for (int j = 0; inputs->nunits > 0 && j < inputs->count; j++)
		values[j] *= exp((double) network->log_weights[inputs->units[j]]);
}

static double
defined_network_loss(const CknnExamples *examples, const CknnNetwork *network,
					 bool is_squared)
{
	CknnShape shape = network->shape;
	double points[64 * NDIMS];

	for (int row = 0; row < examples->nrows; row++)
	{
		double values[CKNN_MAX_DEPTH + 1][256] = {0};
		double *last = values[shape.nlayers];
		double norm_sq = 0;

		define_inputs(network, row, values[0]);
		for (int layer = 0; layer < shape.nlayers; layer++)
		{
			int ninputs = cknn_layer_ninputs(network, layer);
			int width = cknn_layer_noutputs(network, layer);
			bool is_hidden = layer < shape.nlayers - 1;

			for (int j = 0; j < width; j++)
			{
				double sum =
					is_hidden ? network->layers[layer][ninputs * width + j] : 0;

				for (int i = 0; i < ninputs; i++)
					sum += values[layer][i] * network->layers[layer][i * width + j];
				values[layer + 1][j] = is_hidden ? fmax(sum, 0) : sum;
			}
		}
		for (int j = 0; j < shape.noutputs; j++)
			norm_sq += last[j] * last[j];
		for (int j = 0; j < shape.noutputs; j++)
			points[row * shape.noutputs + j] = last[j] *
											   exp((double) *network->log_factor) /
											   (shape.is_angular ? sqrt(norm_sq) : 1);
	}
	return defined_loss(examples, points, shape.noutputs, is_squared);
}

static void
check_gradient(const CknnExamples *examples, const CknnInputs *inputs, CknnShape shape,
			   bool is_squared)
{
	const int *all = cknn_subset_all(examples).rows;
	CknnNetwork network = cknn_network_make(inputs, shape);
	CknnNetwork gradient = cknn_network_make(inputs, shape);
	CknnPass *pass = cknn_pass_begin(&network, examples->nrows);
	CknnLoss *loss =
		cknn_loss_begin(examples, examples->nrows, shape.noutputs, is_squared);

	cknn_descent_start(&network, 1);
	for (float *weight = network.log_weights; weight <= network.log_factor; weight++)
		*weight = (float) unit_random() / 2 + (shape.nlayers > 1 ? 1.0f : -0.25f);
	check_near(cknn_loss(loss, all, cknn_pass_forward(pass, all, NULL)),
			   defined_network_loss(examples, &network, is_squared), 1e-3);
	cknn_pass_backward(pass, all, &gradient);

	for (size_t i = 0; i < network.nparameters; i += unit_is_reduced ? 17 : 1)
	{
		float middle = network.parameters[i];
		float above = network.parameters[i] = middle + 0x1p-22f;
		double rise = defined_network_loss(examples, &network, is_squared);
		float below = network.parameters[i] = middle - 0x1p-22f;

		rise -= defined_network_loss(examples, &network, is_squared);
		network.parameters[i] = middle;
		check_near(gradient.parameters[i], rise / (above - below), 0.01);
	}
}

static void
gradients_are_finite_differences(void **state)
{
	for (int kind = 0; kind < NKINDS; kind++)
	{
		CknnExamples examples = make_examples(37, kind);
		CknnRows rows = make_rows(examples.nrows);
		CknnInputs scaled = {NDIMS, rows, .nunits = 6,
							 .units = (int[]){0, 1, 2, 3, 4, 5, 5}};
		CknnReading reading;

		check_gradient(&examples, &scaled, (CknnShape){.noutputs = NDIMS}, false);
		for (int is_angular = 0; is_angular < 2; is_angular++)
			check_gradient(&examples, &(CknnInputs){NDIMS, rows},
						   (CknnShape){1, .noutputs = 3, .is_angular = is_angular},
						   true);
		assert_true(cknn_terms_fit(&examples, cknn_subset_all(&examples), rows, origins,
								   4, &reading));
		check_gradient(&examples, &reading.inputs, (CknnShape){3, 6, 3}, false);
	}
}

static void
terms_give_their_inputs(void **state)
{
	double numbers[] = {1, 10, 0.5, 0, 0, 0, 2, 3, -2, 0, 8};
	const CknnTerms terms = {lengthof(numbers), numbers};
	const struct
	{
		double features[2];
		float inputs[4];
	} cases[] = {{{1, 18}, {2.4f, 0, 0.75f, 0.25f}},
				 {{0, 10}, {0, 0, 1, 0}},
				 {{-5, -1e308}, {-3, 1, 0, 0}},
				 {{1e308, 2}, {-2.4f, 0, 0, 1}}};
	float inputs[5];

	for (int i = 0; i < lengthof(cases); i++)
	{
		memset(inputs, 0, sizeof(inputs));
		assert_true(cknn_terms_apply(terms, cases[i].features, 2, inputs, 4));
		assert_memory_equal(inputs, cases[i].inputs, sizeof(cases[i].inputs));
	}
	assert_false(cknn_terms_apply(terms, cases[0].features, 1, inputs, 4));
	assert_false(cknn_terms_apply(terms, cases[0].features, 2, inputs, 3));
	assert_false(cknn_terms_apply(terms, cases[0].features, 2, inputs, 5));
	assert_false(
		cknn_terms_apply((CknnTerms){10, numbers}, cases[0].features, 2, inputs, 4));
}

static bool
has_knot(const CknnKnots *knots, double value)
{
	for (int i = 0; i < knots->count; i++)
		if (fabs(knots->scores[i] / knots->factor + knots->shift - value) < 1e-6)
			return true;
	return false;
}

/* The class changes between 332 and 333, and 50 rows have the value 700. */
static void
knots_surround_a_threshold_and_a_mode(void **state)
{
	CknnExamples examples = make_examples(1000, 0);
	CknnRows rows = {1, CKNN_ALLOC(float, 1000)};
	CknnKnots knots;

	for (int i = 0; i < 1000; i++)
	{
		rows.values[i] = (float) (i < 950 ? i : 700);
		examples.labels[i] = i > 332;
	}
	knots = cknn_knots_fit(&examples, cknn_subset_all(&examples), rows, 0, 2,
						   CKNN_MAX_KNOTS);
	assert_int_equal(knots.count, 8);
	for (const int *value = (const int[]){949, 499, 332, 333, 699, 700, 701, 0};
		 *value > 0; value++)
		assert_true(has_knot(&knots, *value));
}

/* The rows lie on a line, in random order, so a leaf is 64 in a row. */
static void
batches_are_local_or_cover_the_rows(void **state)
{
	CknnExamples examples = make_examples(1024, 0);
	CknnInputs inputs = {1, {1, CKNN_ALLOC(float, 1024)}};
	CknnNetwork network = cknn_network_make(&inputs, (CknnShape){.noutputs = 1});
	CknnPass *pass = cknn_pass_begin(&network, 128);
	CknnBatches *batches =
		cknn_batches_begin(&examples, cknn_subset_all(&examples), 128, 1);
	int ndrawn[1024] = {0};

	for (int i = 0; i < 1024; i++)
		inputs.dense.values[i] = (float) (i * 389 % 1024);
	for (int turn = 0; turn < 16; turn++)
	{
		const int *batch = turn < 8 ? cknn_batches_random(batches)
									: cknn_batches_local(batches, pass, 1);

		for (int i = 0; i < 128; i++)
		{
			assert_int_equal(ndrawn[batch[i]]++, turn / 8);
			if (turn >= 8)
				assert_int_equal(batch[i] * 389 % 1024 / 64,
								 batch[i / 64 * 64] * 389 % 1024 / 64);
		}
	}
}

/* Rows at +-(3, 3) and +-(1, -1) from their mean have covariance [5 4; 4 5]. */
static void
whitening_factors_the_shrunk_covariance(void **state)
{
	const float deviations[4][2] = {{3, 3}, {-3, -3}, {1, -1}, {-1, 1}};
	CknnExamples examples = make_examples(12, 0);
	CknnRows rows = {2, CKNN_ALLOC(float, 24)};
	const float *triangle;

	for (int row = 0; row < 12; row++)
		for (int j = 0; j < 2; j++)
			rows.values[2 * row + j] =
				deviations[row / 3][j] + 10 * (float) examples.labels[row];
	triangle = cknn_whitening_fit(&examples, cknn_subset_all(&examples), rows, 0.25f);

	/* Shrinking by a quarter gives [5 3; 3 5]. */
	check_near(triangle[0], sqrt(5), 1e-6);
	check_near(triangle[2], 3 / sqrt(5), 1e-6);
	check_near(triangle[3], 4 / sqrt(5), 1e-6);
}

/* The target follows the product of dimensions 1 and 4, which no linear test sees. */
static void
scale_finds_the_dimensions_that_matter(void **state)
{
	for (int kind = 0; kind < (unit_is_reduced ? 1 : 3); kind++)
	{
		CknnExamples examples = make_examples(unit_is_reduced ? 100 : 600, kind);
		CknnRows rows = make_rows(examples.nrows);
		double factors[NDIMS];

		for (int i = 0; i < examples.nrows; i++)
		{
			float product = 3 * cknn_rows_at(rows, i)[1] * cknn_rows_at(rows, i)[4];

			examples.values[i] = kind == 0 ? 1 : product;
			examples.labels[i] = kind == 0 && product > 0;
		}
		assert_true(cknn_linear_scale(&examples, cknn_subset_all(&examples), rows,
									  origins, 0, factors));
		for (int j = 0; j < NDIMS; j++)
			assert_true(j == 1 || j == 4 ? factors[j] > 0.5 : factors[j] < 0.3);
		assert_true(factors[5] == factors[6]);
	}
}

/* Only dimension 2 tells the classes apart, and it varies least. */
static void
check_planted(double unit, int nsteps)
{
	CknnExamples examples = make_examples(150, 0);
	CknnRows rows = {NDIMS, unit_random_floats((size_t) 150 * NDIMS)};
	CknnSpace space = {.ndims = NDIMS};
	float matrix[NDIMS];

	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &space.kernel);
	for (int i = 0; i < examples.nrows; i++)
	{
		float *row = cknn_rows_at(rows, i);

		row[2] = 0.01f * row[2] + 0.6f * (float) examples.labels[i];
		row[3] = 5;
		for (int j = 0; j < NDIMS; j++)
			row[j] = (float) (row[j] * unit);
	}
	assert_true(cknn_linear_projection(&examples, cknn_subset_all(&examples), rows,
									   &space, (CknnLinearPlan){1, 0.25f, nsteps},
									   matrix));
	assert_true(matrix[3] == 0);
	for (int j = 0; j < NDIMS; j++)
		assert_true(j == 2 || fabsf(matrix[j]) < fabsf(matrix[2]) / 2);
}

static void
projection_finds_the_classes_at_any_scale(void **state)
{
	check_planted(1, 0);
	check_planted(1e37, 10);
	check_planted(1e-30, 10);
}

static void
divergence_is_caught(void **state)
{
	CknnExamples examples = make_examples(30, 0);
	CknnInputs inputs = {NDIMS, make_rows(30), .nunits = 1, .units = (int[NDIMS]){0}};

	for (int is_wild = 0; is_wild < 2; is_wild++)
	{
		CknnNetwork network = cknn_network_make(&inputs, (CknnShape){3, 8, 2});

		cknn_descent_start(&network, 0);
		assert_true(
			cknn_descend(&network, &examples, cknn_subset_all(&examples),
						 &(CknnDescent){20, 30, .rate = is_wild ? 1e20f : 0.01f}) !=
			is_wild);
	}
}

static void
degenerate_examples_give_finite_numbers(void **state)
{
	for (int trial = 0; trial < 4 * NKINDS; trial++)
	{
		int nrows = trial % 4 == 0 ? 1 : trial % 4 == 1 ? 3 : 12;
		CknnExamples examples = make_examples(nrows, trial / 4);
		CknnSubset all = cknn_subset_all(&examples);
		CknnRows rows = make_rows(nrows);
		CknnSpace space = {.metric = trial / 4 % 2, .ndims = NDIMS};
		double factors[NDIMS];
		float matrix[NDIMS * NDIMS];
		CknnReading reading;
		CknnNetwork network;

		cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &space.kernel);
		for (int i = 0; trial % 4 == 3 && i < nrows * NDIMS; i++)
			rows.values[i] = i % NDIMS < 5 ? (float) (i % NDIMS) : 0;
		assert_true(cknn_linear_projection(&examples, all, cknn_rows_copy(rows, all),
										   &space, (CknnLinearPlan){NDIMS, 0.25f, 5},
										   matrix));
		assert_true(cknn_linear_scale(&examples, all, cknn_rows_copy(rows, all),
									  origins, 0, factors));
		for (int i = 0; i < NDIMS * NDIMS; i++)
			assert_true(isfinite(matrix[i]) && factors[i % NDIMS] > 0 &&
						factors[i % NDIMS] <= 1);

		assert_true(cknn_terms_fit(&examples, all, rows, origins, 8, &reading));
		network = cknn_network_make(&reading.inputs, (CknnShape){3, 8, 2});
		cknn_descent_start(&network, 0);
		assert_true(
			cknn_descend(&network, &examples, all,
						 &(CknnDescent){10, 64, .local_share = 0.5f, .rate = 0.01f,
										.noise = {0.1f, 0.1f, 0.1f}, .unit_lasso = 1}));
	}
}

int
test_learning(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(gradients_are_finite_differences),
		UNIT_TEST(terms_give_their_inputs),
		UNIT_TEST(knots_surround_a_threshold_and_a_mode),
		UNIT_TEST(batches_are_local_or_cover_the_rows),
		UNIT_TEST(whitening_factors_the_shrunk_covariance),
		UNIT_TEST(scale_finds_the_dimensions_that_matter),
		UNIT_TEST(projection_finds_the_classes_at_any_scale),
		UNIT_TEST(divergence_is_caught),
		UNIT_TEST(degenerate_examples_give_finite_numbers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
