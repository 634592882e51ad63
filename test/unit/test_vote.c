/*
 * test_vote.c
 *		Votes and their ties.
 */
#include "unit.h"

#include <math.h>

#include "stats/vote.h"

static int
compare_labels(int a, int b, void *labels)
{
	return ((int *) labels)[a] - ((int *) labels)[b];
}

static int
count_votes(const double *weights, int count, int *labels, CknnClass *classes)
{
	int *numbers = CKNN_ALLOC(int, count);
	int nlabels = cknn_vote_number_labels(count, compare_labels, labels, numbers);

	return cknn_vote_classes(weights, numbers, count, nlabels, classes);
}

static void
classes_order_by_weight_then_label(void **state)
{
	int labels[] = {10, 9, 3, 10, 9, 4, 1};
	const double weights[] = {1, 1, 1, 1, 1, 3, 0};
	const CknnClass expected[] = {
		{5, 2, 3, 0.375}, {1, 3, 2, 0.25}, {0, 4, 2, 0.25}, {2, 1, 1, 0.125}};
	CknnClass classes[lengthof(labels)];

	assert_int_equal(count_votes(weights, lengthof(labels), labels, classes),
					 lengthof(expected));
	for (int i = 0; i < lengthof(expected); i++)
	{
		assert_int_equal(classes[i].neighbor, expected[i].neighbor);
		assert_same_bits(classes[i].probability, expected[i].probability);
	}
}

/* In this order the small weights are rounded away, and the tie falls to label 1. */
static void
weights_are_summed_in_rank_order(void **state)
{
	int labels[] = {2, 1, 2, 2};
	const double weights[] = {1, 1, 0x1p-53, 0x1p-53};
	CknnClass classes[lengthof(labels)];

	count_votes(weights, lengthof(labels), labels, classes);
	assert_int_equal(labels[classes[0].neighbor], 1);
}

static void
values_are_averaged_by_weight(void **state)
{
	CknnEstimate estimate =
		cknn_vote_values((double[]){3, 1, 0}, (double[]){10, 30, NAN}, 3);

	assert_same_bits(estimate.mean, 15);
	assert_same_bits(estimate.stddev, sqrt(75));
}

static void
huge_values_do_not_overflow(void **state)
{
	CknnEstimate estimate =
		cknn_vote_values((double[]){1, 1}, (double[]){0x1p1023, 0x1.8p1023}, 2);

	assert_same_bits(estimate.mean, 0x1.4p1023);
	assert_same_bits(estimate.stddev, 0x1p1021);
}

static void
check_weights(CknnWeighting weighting, const CknnHit *hits, const double *expected)
{
	double weights[3];

	cknn_vote_weigh(&(CknnWeights){weighting, (double[]){3, 0, 1}}, hits,
					lengthof(weights), weights);
	assert_memory_equal(weights, expected, sizeof(weights));
}

static void
neighbors_are_weighed(void **state)
{
	const CknnHit apart[] = {{0.5}, {2}, {8}};
	const CknnHit touching[] = {{0}, {0}, {0x1p-149}};

	check_weights(CKNN_WEIGHTS_UNIFORM, touching, (double[]){1, 1, 1});
	check_weights(CKNN_WEIGHTS_RANK, touching, (double[]){3, 0, 1});
	check_weights(CKNN_WEIGHTS_DISTANCE, apart, (double[]){2, 0.5, 0.125});
	check_weights(CKNN_WEIGHTS_DISTANCE, touching, (double[]){1, 1, 0});
}

static void
softmax_is_relative_to_the_nearest(void **state)
{
	const CknnHit hits[] = {{1000}, {1001}, {1e30}};
	CknnWeights rule = {CKNN_WEIGHTS_SOFTMAX, NULL, 667, CKNN_METRIC_EUCLIDEAN};
	double weights[3];

	cknn_vote_weigh(&rule, hits, lengthof(hits), weights);
	assert_true(weights[0] == 1 && fabs(weights[1] - exp(-3)) < 1e-15 &&
				weights[2] == 0);
	rule.metric = CKNN_METRIC_COSINE;
	cknn_vote_weigh(&rule, hits, lengthof(hits), weights);
	assert_true(fabs(weights[1] - exp(-2.0 / 667)) < 1e-15);
}

int
test_vote(void)
{
	const struct CMUnitTest tests[] = {
		UNIT_TEST(classes_order_by_weight_then_label),
		UNIT_TEST(weights_are_summed_in_rank_order),
		UNIT_TEST(values_are_averaged_by_weight),
		UNIT_TEST(huge_values_do_not_overflow),
		UNIT_TEST(neighbors_are_weighed),
		UNIT_TEST(softmax_is_relative_to_the_nearest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
