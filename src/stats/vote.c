/*
 * vote.c
 *		From a query's neighbors to its prediction.
 */
#include "stats/vote.h"

#include <math.h>

#include "kernel/elementary.h"

/* A weight below 2 to the minus this is 0. */
#define MAX_HALVINGS 1000

/* A tenth, and a little more, so that rounding cannot decide whether that is passed */
#define USUAL_TAIL 0.100000001

#define COMMON_LABELS 4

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

void
cknn_vote_weigh(const CknnWeights *rule, const CknnHit *hits, int count,
				double *weights)
{
	int nvoting = 0;

	if (!cknn_weighting_has_temperature(rule->weighting))
	{
		for (int i = 0; i < count; i++)
			if (rule->weighting == CKNN_WEIGHTS_UNIFORM)
				weights[i] = 1;
			else if (rule->weighting == CKNN_WEIGHTS_RANK)
				weights[i] = rule->by_rank[i];
			else if (hits[0].distance == 0)
				weights[i] = hits[i].distance == 0;
			else
				weights[i] = 1 / hits[i].distance;
		return;
	}

	/*
	 * Weights are relative to the nearest hit's.  That changes no share, and keeps one
	 * weight from underflowing to 0.
	 */
	for (int i = 0; i < count; i++)
	{
		double exponent = cknn_vote_excess(rule, hits[i].distance, hits[0].distance) /
						  rule->temperature / CKNN_LN2;

		weights[i] = exponent < MAX_HALVINGS ? -exponent : 0;
		nvoting += exponent < MAX_HALVINGS;
	}

	/* The hits are in order of distance, so those that vote come first. */
	for (; nvoting >= CKNN_EXP2_BATCH; nvoting -= CKNN_EXP2_BATCH)
		cknn_exp2_batch(weights + nvoting - CKNN_EXP2_BATCH, CKNN_EXP2_BATCH);
	cknn_exp2_batch(weights, nvoting);
}

double
cknn_vote_total(const double *weights, int count)
{
	double total = 0;

	for (int i = 0; i < count; i++)
		total += weights[i];
	return total;
}

/* Most neighbors share a label with one of the first few, and need not be sorted. */
int
cknn_vote_number_labels(int count, CknnCompareLabels compare, void *arg, int *labels)
{
	int *order = CKNN_ALLOC(int, (size_t) 2 * count);
	int *twins = order + count;
	int nsorted = 0;
	int nlabels = 0;

	for (int i = 0; i < count; i++)
	{
		twins[i] = i;
		for (int j = 0; j < CKNN_MIN(nsorted, COMMON_LABELS) && twins[i] == i; j++)
			twins[i] = compare(order[j], i, arg) == 0 ? order[j] : i;
		if (twins[i] == i)
			order[nsorted++] = i;
	}
	cknn_host_sort(order, nsorted, sizeof(int), by_label, &(LabelOrder){compare, arg});
	for (int i = 0; i < nsorted; i++)
	{
		nlabels += i == 0 || compare(order[i - 1], order[i], arg) != 0;
		labels[order[i]] = nlabels - 1;
	}
	for (int i = 0; i < count; i++)
		labels[i] = labels[twins[i]];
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
	double factor;
	int exponent = 0;

	/* Scaling by a power of two keeps the sums in range, and rounds nothing. */
	for (int i = 0; i < count; i++)
		if (weights[i] > 0 && isfinite(values[i]))
			largest = CKNN_MAX(largest, fabs(values[i]));
	frexp(largest, &exponent);
	exponent = CKNN_MAX(exponent, -MAX_HALVINGS);
	factor = ldexp(1, -exponent);

	for (int i = 0; i < count; i++)
		if (weights[i] > 0)
			mean += weights[i] * (values[i] * factor);
	CKNN_ASSERT(total > 0);
	mean /= total;
	for (int i = 0; i < count; i++)
		if (weights[i] > 0)
		{
			double deviation = values[i] * factor - mean;

			variance += weights[i] * deviation * deviation;
		}
	return (CknnEstimate){ldexp(mean, exponent),
						  ldexp(sqrt(variance / total), exponent)};
}

static int
by_value(const void *left, const void *right, void *values)
{
	double a = ((const double *) values)[*(const int *) left];
	double b = ((const double *) values)[*(const int *) right];

	return a != b ? (a > b) - (a < b) : *(const int *) left - *(const int *) right;
}

CknnInterval
cknn_vote_usual(const double *weights, const double *values, int count)
{
	int *order = CKNN_ALLOC(int, count);
	double tail = cknn_vote_total(weights, count) * USUAL_TAIL;
	int low = 0;
	int high = count - 1;

	for (int i = 0; i < count; i++)
		order[i] = i;
	cknn_host_sort(order, count, sizeof(int), by_value, (void *) values);
	for (double sum = weights[order[low]]; sum <= tail && low < count - 1;)
		sum += weights[order[++low]];
	for (double sum = weights[order[high]]; sum <= tail && high > 0;)
		sum += weights[order[--high]];
	return (CknnInterval){values[order[low]], values[order[high]]};
}
