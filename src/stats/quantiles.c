/*
 * quantiles.c
 *		A bounded summary of many scores, for split conformal prediction.
 *
 * Among n exchangeable scores and a new one, the new one's rank is uniform.  So it is
 * within the score of rank ceil((n + 1) c) with a chance of at least c (Vovk, Gammerman
 * and Shafer, 2005).  Where that rank was not kept, the next one up stands for it.
 */
#include "stats/calibration.h"

/* A product such as 20 * 0.95 must not round up past the integer that it stands for. */
#define RANK_TOLERANCE 1e-9

static int
compare_scores(const void *left, const void *right, void *arg)
{
	double a = *(const double *) left;
	double b = *(const double *) right;

	return (a > b) - (a < b);
}

CknnQuantiles
cknn_quantiles_make(double *scores, int nrows)
{
	int count = CKNN_MIN(nrows, CKNN_MAX_QUANTILES);
	CknnQuantiles quantiles = {nrows, count, CKNN_ALLOC(double, count)};

	cknn_host_sort(scores, nrows, sizeof(double), compare_scores, NULL);
	for (int i = 0; i < count; i++)
		quantiles.values[i] = scores[((int64_t) (i + 1) * nrows - 1) / count];
	return quantiles;
}

static double
at_rank(const CknnQuantiles *quantiles, double fractional_rank)
{
	int64_t rank = (int64_t) fmax(ceil(fractional_rank - RANK_TOLERANCE), 1);

	if (rank > quantiles->nrows)
		return INFINITY;
	return quantiles->values[(rank - 1) * quantiles->count / quantiles->nrows];
}

double
cknn_quantiles_at(const CknnQuantiles *quantiles, double share)
{
	CKNN_ASSERT(quantiles->nrows > 0 && share <= 1);
	return at_rank(quantiles, quantiles->nrows * share);
}

double
cknn_quantiles_bound(const CknnQuantiles *quantiles, double confidence)
{
	return at_rank(quantiles, (quantiles->nrows + 1.0) * confidence);
}

double
cknn_quantiles_share_from(const CknnQuantiles *quantiles, double value)
{
	int nbelow = 0;
	int end = quantiles->count;

	while (nbelow < end)
	{
		int middle = (nbelow + end) / 2;

		if (quantiles->values[middle] < value)
			nbelow = middle + 1;
		else
			end = middle;
	}
	return (double) (quantiles->count - nbelow) / CKNN_MAX(quantiles->count, 1);
}
