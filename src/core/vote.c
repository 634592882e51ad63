/*
 * vote.c
 *		From a query's neighbors to its prediction.
 */
#include "core/vote.h"

#include <math.h>

#include "core/elementary.h"
#include "core/host.h"

/* A softmax weight below 2 to the minus this is 0. */
#define MAX_HALVINGS 1000

typedef struct LabelOrder
{
	CknnCompareLabels compare;
	void *arg;
} LabelOrder;

static int
by_label(const void *left, const void *right, void *arg)
{
	const LabelOrder *labels = arg;

	return labels->compare(*(const int *) left, *(const int *) right, labels->arg);
}

static int
by_weight_then_label(const void *left, const void *right, void *arg)
{
	const CknnClass *a = left;
	const CknnClass *b = right;

	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	return a->label - b->label;
}

/* Dividing every weight by the nearest's changes no share, and leaves one positive. */
static double
softmax_weight(const CknnWeights *rule, double distance, double nearest)
{
	double exponent =
		cknn_excess_sq(rule->metric, distance, nearest) / rule->temperature / CKNN_LN2;

	return exponent < MAX_HALVINGS ? cknn_exp2(-exponent) : 0;
}

void
cknn_vote_weigh(const CknnWeights *rule, const CknnHit *hits, int count,
				double *weights)
{
	for (int i = 0; i < count; i++)
		if (rule->weighting == CKNN_WEIGHTS_UNIFORM)
			weights[i] = 1;
		else if (rule->weighting == CKNN_WEIGHTS_RANK)
			weights[i] = rule->by_rank[i];
		else if (rule->weighting == CKNN_WEIGHTS_SOFTMAX)
			weights[i] = softmax_weight(rule, hits[i].distance, hits[0].distance);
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
cknn_vote_number_labels(int count, CknnCompareLabels compare, void *arg, int *labels)
{
	int *order = CKNN_ALLOC(int, count);
	int nlabels = 0;

	for (int i = 0; i < count; i++)
		order[i] = i;
	cknn_host_sort(order, count, sizeof(int), by_label, &(LabelOrder){compare, arg});
	for (int i = 0; i < count; i++)
	{
		nlabels += i == 0 || compare(order[i - 1], order[i], arg) != 0;
		labels[order[i]] = nlabels - 1;
	}
	return nlabels;
}

int
cknn_vote_classes(const double *weights, const int *labels, int count, int nlabels,
				  CknnClass *classes)
{
	double total = cknn_vote_total(weights, count);
	int nclasses = 0;

	CKNN_ASSERT(total > 0);
	memset(classes, 0, sizeof(CknnClass) * nlabels);
	for (int i = 0; i < count; i++)
	{
		CknnClass *class = &classes[labels[i]];

		if (class->weight == 0)
			*class = (CknnClass){.neighbor = i, .label = labels[i]};
		class->weight += weights[i];
	}
	for (int i = 0; i < nlabels; i++)
		if (classes[i].weight > 0)
			classes[nclasses++] = classes[i];
	cknn_host_sort(classes, nclasses, sizeof(CknnClass), by_weight_then_label, NULL);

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
