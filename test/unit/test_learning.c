/*
 * test_learning.c
 *		Losses equal their definitions, gradients their finite differences, and the
 *		learners find what was planted.
 */
#include "unit.h"

#include <math.h>

#include "learn/examples.h"
#include "learn/loss.h"
#include "learn/nca.h"
#include "learn/relevance.h"
#include "learn/supervised.h"

#define NDIMS 7
#define NCOMPONENTS 3
#define NKINDS 6

static bool
is_earlier(int query, int row, void *arg)
{
	return row < query;
}

/* Kinds 0 to 2 are labels, values and medians.  3 to 5 add weights and conditions. */
static CknnExamples
make_examples(int nrows, int ndims, int kind)
{
	bool is_plain = kind < 3;
	CknnExamples examples = {nrows,
							 ndims,
							 unit_random_floats((size_t) nrows * ndims),
							 .nclasses = kind % 3 == 0 ? 3 : 0,
							 .labels = CKNN_ALLOC(int, nrows),
							 .values = unit_random_floats(nrows),
							 .seeks_median = kind % 3 == 2,
							 .votes = CKNN_ALLOC(float, nrows),
							 .stakes = CKNN_ALLOC(float, nrows),
							 .scopes = CKNN_ALLOC(int, nrows),
							 .groups = CKNN_ALLOC(int, nrows),
							 .matches = is_plain ? NULL : is_earlier,
							 .has_conditions = !is_plain};

	for (int i = 0; i < nrows; i++)
	{
		examples.labels[i] = i % 3;
		examples.votes[i] = is_plain ? 1 : (float) (i % 5) / 4;
		examples.stakes[i] = is_plain ? 1 : (float) (1 + i % 7) / 4;
		examples.scopes[i] = is_plain ? 0 : i % 2;
		examples.groups[i] = is_plain ? i : i / 4;
	}
	return examples;
}

static double
distance_sq(const float *a, const float *b, const float *weights, int ndims)
{
	double sum = 0;

	for (int j = 0; j < ndims; j++)
		sum += (weights != NULL ? weights[j] : 1) * pow((double) a[j] - b[j], 2);
	return sum;
}

/* One row's loss, by its definition, when all the points that it admits vote */
static double
defined_loss(const CknnExamples *examples, CknnLoss loss, int query,
			 const float *points, int ndims, const float *weights, double sharpness)
{
	double of_class[3] = {0};
	double total = 0;
	double error = 0;

	for (int i = 0; i < examples->nrows; i++)
	{
		double vote =
			examples->votes[i] * cknn_examples_admit(examples, query, i) *
			exp(-sharpness * distance_sq(points + (size_t) query * ndims,
										 points + (size_t) i * ndims, weights, ndims));

		total += vote;
		of_class[examples->labels[i]] += vote;
		error += vote * (examples->values[i] - examples->values[query]);
	}
	if (total == 0)
		return 0;
	if (examples->nclasses == 0)
		return examples->seeks_median ? hypot(error / total, 0.1)
									  : pow(error / total, 2);
	if (loss == CKNN_LOSS_LOG)
		return -log(of_class[examples->labels[query]] / total + 1e-3);
	error = 0;
	for (int label = 0; label < 3; label++)
		error += pow(of_class[label] / total - (label == examples->labels[query]), 2);
	return error;
}

static double
defined_nca_loss(const CknnExamples *examples, const CknnEmbedding *embedding)
{
	float *points = CKNN_ALLOC(float, (size_t) examples->nrows *NCOMPONENTS);
	double total = 0;

	cknn_embedding_apply(embedding, examples->rows, examples->nrows, NDIMS, points,
						 NULL);
	for (int i = 0; i < examples->nrows; i++)
		total += examples->stakes[i] * defined_loss(examples, CKNN_LOSS_LOG, i, points,
													NCOMPONENTS, NULL,
													exp(2.0 * embedding->log_factor));
	return total / examples->nrows;
}

static double
nca_difference(const CknnExamples *examples, const CknnEmbedding *embedding,
			   float *parameter)
{
	const float step = 0x1p-10f;
	float middle = *parameter;
	double rise;

	*parameter = middle + step;
	rise = defined_nca_loss(examples, embedding);
	*parameter = middle - step;
	rise -= defined_nca_loss(examples, embedding);
	*parameter = middle;
	return rise / (2 * step);
}

static void
check_near(double actual, double expected, double tolerance)
{
	if (!(fabs(actual - expected) <= tolerance * (fabs(expected) + 0.05)))
		fail_msg("%g is not near %g", actual, expected);
}

static void
nca_gradient_is_its_finite_difference(void **state)
{
	for (int kind = 0; kind < 2 * NKINDS; kind++)
	{
		CknnExamples examples = make_examples(41, NDIMS, kind / 2);
		CknnSubset all = cknn_examples_all(&examples);
		CknnEmbedding embedding = {NCOMPONENTS,
								   unit_random_floats((size_t) NCOMPONENTS * NDIMS),
								   kind % 2, -0.25f};
		CknnEmbedding gradient = {.components =
									  CKNN_ALLOC(float, (size_t) NCOMPONENTS *NDIMS)};

		check_near(cknn_nca_loss(cknn_nca_begin(&examples, all, &embedding), &embedding,
								 all.rows, &gradient),
				   defined_nca_loss(&examples, &embedding), 1e-4);
		check_near(gradient.log_factor,
				   nca_difference(&examples, &embedding, &embedding.log_factor), 0.01);
		for (int i = 0; i < NCOMPONENTS * NDIMS; i++)
			check_near(gradient.components[i],
					   nca_difference(&examples, &embedding, &embedding.components[i]),
					   0.01);
	}
}

static double
defined_relevance_loss(const CknnExamples *examples, const float *weights)
{
	double total = 0;

	for (int i = 0; i < examples->nrows; i++)
		total += examples->stakes[i] * defined_loss(examples, CKNN_LOSS_SQUARED, i,
													examples->rows, NDIMS, weights, 1);
	return total;
}

static void
relevance_gradient_is_its_finite_difference(void **state)
{
	const float step = 0x1p-10f;

	for (int kind = 0; kind < NKINDS; kind++)
	{
		CknnExamples examples = make_examples(41, NDIMS, kind);
		CknnNearby nearby =
			cknn_nearby_find(&examples, cknn_examples_all(&examples), 50);
		float weights[NDIMS] = {1, 0.5f, 2, 0.125f, 1.5f, 0.25f, 0.75f};
		float gradient[NDIMS];

		check_near(cknn_relevance_loss(&examples, &nearby, examples.stakes, 5,
									   examples.nrows, weights, gradient),
				   defined_relevance_loss(&examples, weights), 1e-4);
		for (int j = 0; j < NDIMS; j++)
		{
			double rise;

			weights[j] += step;
			rise = defined_relevance_loss(&examples, weights);
			weights[j] -= 2 * step;
			rise -= defined_relevance_loss(&examples, weights);
			weights[j] += step;
			check_near(gradient[j], rise / (2 * step), 0.002);
		}
	}
}

static void
nearby_rows_are_the_nearest_admitted(void **state)
{
	const int k = 5;
	CknnExamples examples = make_examples(unit_is_reduced ? 150 : 1300, NDIMS, 3);
	CknnNearby nearby = cknn_nearby_find(&examples, cknn_examples_all(&examples), k);

	for (int query = 0; query < examples.nrows; query++)
	{
		const float *row = cknn_examples_row(&examples, query);
		double radius_sq = 0;
		int nadmitted = 0;
		int nwithin = 0;

		for (int i = query * k; i < query * k + nearby.counts[query]; i++)
		{
			double exact = distance_sq(
				row, cknn_examples_row(&examples, nearby.rows[i]), NULL, NDIMS);

			assert_true(cknn_examples_admit(&examples, query, nearby.rows[i]));
			check_near(nearby.dist_sq[i], exact, 1e-4);
			radius_sq = fmax(radius_sq, exact);
		}
		for (int i = 0; i < examples.nrows; i++)
			if (cknn_examples_admit(&examples, query, i))
			{
				nadmitted++;
				nwithin += distance_sq(row, cknn_examples_row(&examples, i), NULL,
									   NDIMS) < radius_sq - 1e-5;
			}
		assert_int_equal(nearby.counts[query], CKNN_MIN(nadmitted, k));
		assert_true(nwithin < k);
	}
}

/* Rows at +-(3, 3) and +-(1, -1) from their mean have covariance [5 4; 4 5]. */
static void
whitening_factors_the_shrunk_covariance(void **state)
{
	const float deviations[4][2] = {{3, 3}, {-3, -3}, {1, -1}, {-1, 1}};
	CknnExamples examples = make_examples(12, 2, 0);
	const float *triangle;

	for (int row = 0; row < 12; row++)
		for (int j = 0; j < 2; j++)
			examples.rows[2 * row + j] =
				deviations[row / 3][j] + 10 * (float) examples.labels[row];
	triangle = cknn_whitening_fit(&examples, cknn_examples_all(&examples), 0.25f);

	/* Shrinking by a quarter gives [5 3; 3 5]. */
	check_near(triangle[0], sqrt(5), 1e-6);
	check_near(triangle[2], 3 / sqrt(5), 1e-6);
	check_near(triangle[3], 4 / sqrt(5), 1e-6);
	cknn_whitening_apply(&examples, triangle, false);
	check_near(examples.rows[0], 3 / sqrt(5), 1e-6);
	check_near(examples.rows[1], 0.3 * sqrt(5), 1e-6);
	cknn_whitening_apply(&examples, triangle, true);
	check_near(examples.rows[1], 3, 1e-6);
}

/* The target follows the product of dimensions 1 and 4, which no linear test sees. */
static void
relevance_finds_the_dimensions_that_matter(void **state)
{
	const int units[NDIMS] = {0, 1, 2, 3, 4, 5, 5};

	for (int kind = 0; kind < (unit_is_reduced ? 1 : 3); kind++)
	{
		CknnExamples examples = make_examples(unit_is_reduced ? 200 : 600, NDIMS, kind);
		double factors[] = {1, 1, 1, 1, 1, 1};

		for (int i = 0; i < examples.nrows; i++)
		{
			const float *row = cknn_examples_row(&examples, i);

			examples.values[i] = 3 * row[1] * row[4];
			examples.labels[i] = examples.values[i] > 0;
		}
		cknn_relevance_learn(&examples, units, lengthof(factors), factors);
		for (int i = 0; i < lengthof(factors); i++)
			assert_true(i == 1 || i == 4 ? factors[i] > 0.5 : factors[i] < 0.3);
	}
}

/* Only dimension 2 tells the classes apart, and it varies least. */
static void
check_planted(int nrows, int ndims, double unit)
{
	CknnExamples examples = make_examples(nrows, ndims, 0);
	CknnSpace space = {.ndims = ndims};
	float *matrix = CKNN_ALLOC(float, ndims);

	cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &space.kernel);
	for (int i = 0; i < nrows; i++)
	{
		float *row = cknn_examples_row(&examples, i);

		row[2] = 0.01f * row[2] + 0.6f * (float) examples.labels[i];
		row[3] = 5;
		for (int j = 0; j < ndims; j++)
			row[j] = (float) (row[j] * unit);
	}
	assert_true(cknn_supervised(&space, &examples, 1, matrix));
	assert_true(matrix[3] == 0);
	for (int j = 0; j < ndims; j++)
		assert_true(j == 2 || fabsf(matrix[j]) < fabsf(matrix[2]) / 2);
}

static void
projection_finds_the_classes_at_any_scale(void **state)
{
	check_planted(150, NDIMS, 1);
	check_planted(150, NDIMS, 1e37);
	check_planted(150, NDIMS, 1e-30);
}

static void
degenerate_examples_give_finite_numbers(void **state)
{
	const int units[NDIMS] = {0, 1, 2, 3, 4, 5, 6};

	for (int trial = 0; trial < 4 * NKINDS; trial++)
	{
		int nrows = trial % 4 == 0 ? 1 : trial % 4 == 1 ? 3 : 30;
		CknnExamples examples = make_examples(nrows, NDIMS, trial / 4);
		CknnExamples copy = make_examples(nrows, NDIMS, trial / 4);
		CknnSpace space = {.metric = trial / 4 % 2, .ndims = NDIMS};
		double factors[NDIMS] = {1, 1, 1, 1, 1, 1, 1};
		float matrix[NDIMS * NDIMS];

		cknn_kernel_choose(CKNN_KERNEL_PORTABLE, &space.kernel);
		for (int i = 0; trial % 4 == 3 && i < nrows * NDIMS; i++)
			examples.rows[i] = copy.rows[i] = (float) (i % NDIMS);
		assert_true(cknn_supervised(&space, &examples, NDIMS, matrix));
		cknn_relevance_learn(&copy, units, NDIMS, factors);
		for (int i = 0; i < NDIMS * NDIMS; i++)
			assert_true(isfinite(matrix[i]) && factors[i % NDIMS] > 0 &&
						factors[i % NDIMS] <= 1);
	}
}

int
test_learning(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(nca_gradient_is_its_finite_difference),
		UNIT_TEST(relevance_gradient_is_its_finite_difference),
		UNIT_TEST(nearby_rows_are_the_nearest_admitted),
		UNIT_TEST(whitening_factors_the_shrunk_covariance),
		UNIT_TEST(relevance_finds_the_dimensions_that_matter),
		UNIT_TEST(projection_finds_the_classes_at_any_scale),
		UNIT_TEST(degenerate_examples_give_finite_numbers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
