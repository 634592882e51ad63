/*
 * vote.c
 *		From a query's neighbors to its prediction.
 */
#include "core/vote.h"

#include <math.h>

#include "core/host.h"

typedef struct LabelOrder
{
	CknnCompareLabels compare;
	void *arg;
} LabelOrder;

static int
by_label_then_rank(const void *left, const void *right, void *arg)
{
	const CknnClass *a = left;
	const CknnClass *b = right;
	const LabelOrder *labels = arg;
	int order = labels->compare(a->neighbor, b->neighbor, labels->arg);

	return order != 0 ? order : a->neighbor - b->neighbor;
}

static int
by_weight_then_label(const void *left, const void *right, void *arg)
{
	const CknnClass *a = left;
	const CknnClass *b = right;

	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	return by_label_then_rank(left, right, arg);
}

void
cknn_vote_weigh(CknnWeighting weighting, const double *by_rank, const CknnHit *hits,
				int count, double *weights)
{
	for (int i = 0; i < count; i++)
		if (weighting == CKNN_WEIGHTS_UNIFORM)
			weights[i] = 1;
		else if (weighting == CKNN_WEIGHTS_RANK)
			weights[i] = by_rank[i];
		else if (hits[0].distance == 0)
			weights[i] = hits[i].distance == 0;
		else
			weights[i] = 1 / hits[i].distance;
}

double
cknn_vote_total(const double *weights, int count)
{
	double total = 0;

	for (int i = 0; i < count; i++)
		total += weights[i];
	return total;
}

int
cknn_vote_classes(const double *weights, int count, CknnCompareLabels compare,
				  void *arg, CknnClass *classes)
{
	LabelOrder labels = {compare, arg};
	double total = cknn_vote_total(weights, count);
	int nvoters = 0;
	int nclasses = 0;

	CKNN_ASSERT(total > 0);
	for (int i = 0; i < count; i++)
		if (weights[i] > 0)
			classes[nvoters++] = (CknnClass){.neighbor = i, .weight = weights[i]};
	cknn_host_sort(classes, nvoters, sizeof(CknnClass), by_label_then_rank, &labels);

	for (int i = 0; i < nvoters; i++)
		if (nclasses > 0 &&
			compare(classes[nclasses - 1].neighbor, classes[i].neighbor, arg) == 0)
			classes[nclasses - 1].weight += classes[i].weight;
		else
			classes[nclasses++] = classes[i];
	cknn_host_sort(classes, nclasses, sizeof(CknnClass), by_weight_then_label, &labels);

	for (int i = 0; i < nclasses; i++)
		classes[i].probability = classes[i].weight / total;
	return nclasses;
}

CknnEstimate
cknn_vote_values(const double *weights, const double *values, int count)
{
	double total = cknn_vote_total(weights, count);
	double largest = 0;
	double mean = 0;
	double variance = 0;
	int exponent = 0;

	/* Scaling by a power of two keeps the sums in range, and rounds nothing. */
	for (int i = 0; i < count; i++)
		if (weights[i] > 0 && isfinite(values[i]))
			largest = CKNN_MAX(largest, fabs(values[i]));
	frexp(largest, &exponent);

	for (int i = 0; i < count; i++)
		if (weights[i] > 0)
			mean += weights[i] * ldexp(values[i], -exponent);
	CKNN_ASSERT(total > 0);
	mean /= total;
	for (int i = 0; i < count; i++)
		if (weights[i] > 0)
		{
			double deviation = ldexp(values[i], -exponent) - mean;

			variance += weights[i] * deviation * deviation;
		}
	return (CknnEstimate){ldexp(mean, exponent),
						  ldexp(sqrt(variance / total), exponent)};
}
