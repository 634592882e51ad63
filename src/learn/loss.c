/*
 * loss.c
 *		How wrong a batch of examples is, when each is predicted by the others.
 *
 * This is the loss of neighbourhood components analysis (Goldberger and others, 2004),
 * on batches as in Ye and others, arXiv 2407.03257: the log loss of the vote for
 * labels, and the error of its mean for values.
 *
 * A voter's share p is in proportion to exp(its logit) times its own weight.  If g is
 * the derivative of the loss by each share, then that by logit j is
 * p[j] * (g[j] - the sum of p * g).  If C has the derivatives by minus the squared
 * distances, then that by point u[i] is
 *
 *		2 * the sum over j of (C[i][j] + C[j][i]) * (u[j] - u[i]).
 */
#include "learn/loss.h"

#include <math.h>

#include "kernel/kernel.h"
#include "learn/loops.h"

/* A logit this far below the largest gets no share, so no product is subnormal. */
#define LOGIT_RANGE 25.0f

/* Bounds the log loss, so that a mislabelled row cannot pull without limit. */
#define LEAST_SHARE 1e-3f

/* An absolute error's corner at 0 is smoothed over this many standard deviations. */
#define ROUNDED_ERROR 0.1

/* Is added to squared distances, since their root has no derivative at 0. */
#define LEAST_DIST_SQ 1e-3f

struct CknnLoss
{
	const CknnExamples *examples;
	int count;
	int ndims;
	bool is_squared;

	/* The batch's own, side by side so that loops over them vectorize */
	int *labels;
	float *values;
	float *votes;
	int *scopes;
	int *groups;
	float *norms_sq;
	float *ones;

	float *pairs; /* dot products, and then C */
	float *sums;  /* of C's row and column */
	float *pulls;

	/* For one query */
	float *distances;
	float *is_right;
};

CknnLoss *
cknn_loss_begin(const CknnExamples *examples, int count, int ndims, bool is_squared)
{
	CknnLoss *loss = CKNN_ALLOC(CknnLoss, 1);

	*loss = (CknnLoss){examples,
					   count,
					   ndims,
					   is_squared,
					   .labels = CKNN_ALLOC(int, count),
					   .values = CKNN_ALLOC(float, count),
					   .votes = CKNN_ALLOC(float, count),
					   .scopes = CKNN_ALLOC(int, count),
					   .groups = CKNN_ALLOC(int, count),
					   .norms_sq = CKNN_ALLOC(float, count),
					   .pairs = cknn_host_alloc(count, sizeof(float) * count),
					   .sums = CKNN_ALLOC(float, count),
					   .pulls = cknn_host_alloc(count, sizeof(float) * ndims),
					   .distances = CKNN_ALLOC(float, count),
					   .ones = CKNN_ALLOC(float, count),
					   .is_right = CKNN_ALLOC(float, count)};
	for (int i = 0; i < count; i++)
		loss->ones[i] = 1;
	return loss;
}

/* The values are not negative, so their bits can be compared as integers. */
static float
least(const float *values, int count)
{
	int32_t best = INT32_MAX;
	float result;

	for (int i = 0; i < count; i++)
	{
		int32_t bits;

		memcpy(&bits, &values[i], sizeof(float));
		best = CKNN_MIN(bits, best);
	}
	memcpy(&result, &best, sizeof(float));
	return result;
}

/*
 * exp(x) to six digits for x in the range of logits, and 0 below that.  It has no
 * branch or call, so a loop over it vectorizes.
 */
static inline float
quick_exp(float x)
{
	/* Adding this rounds to a whole number, which the low bits then hold. */
	const float rounder = 0x1.8p23f;
	float shifted = x * (float) M_LOG2E + rounder;
	float t = x - (shifted - rounder) * (float) M_LN2;
	float series =
		1 +
		t * (1 + t * (1 / 2.0f + t * (1 / 6.0f + t * (1 / 24.0f + t * (1 / 120.0f)))));
	uint32_t exponent;
	uint32_t bits;

	memcpy(&exponent, &shifted, sizeof(float));
	memcpy(&bits, &series, sizeof(float));
	bits = (bits + (exponent << 23)) & -(uint32_t) (x > -LOGIT_RANGE);
	memcpy(&series, &bits, sizeof(float));
	return series;
}

static bool
admits(const CknnRankRanges *condition, int query, int32_t rank)
{
	int first = condition->starts[query];
	int count = condition->starts[query + 1] - first;
	const CknnRankRange *range = condition->ranges + first;

	for (; count > 1; count -= count / 2)
		range += range[count / 2].low <= rank ? count / 2 : 0;
	return count > 0 && rank >= range->low && rank < range->end;
}

/* Sets the distances from a query of the batch: infinite to rows that may not vote. */
static void
measure(CknnLoss *loss, const int *batch, int query)
{
	const CknnExamples *examples = loss->examples;
	const float *dots = loss->pairs + (size_t) query * loss->count;
	const float *norms_sq = loss->norms_sq;
	const int *scopes = loss->scopes;
	const int *groups = loss->groups;
	float *restrict distances = loss->distances;
	int count = loss->count;
	int nrooted = loss->is_squared ? 0 : count;

	for (int j = 0; j < count; j++)
		distances[j] =
			fabsf(norms_sq[query] + norms_sq[j] - 2 * dots[j]) + LEAST_DIST_SQ +
			((scopes[j] == scopes[query]) & (groups[j] != groups[query]) ? 0
																		 : INFINITY);
	for (int j = 0; j < nrooted; j++)
		distances[j] = sqrtf(distances[j]);
	for (int c = 0; c < examples->nconditions; c++)
		for (int j = 0; j < count; j++)
			if (!admits(&examples->conditions[c], batch[query],
						examples->ranks[(size_t) batch[j] * examples->nconditions + c]))
				distances[j] = INFINITY;
}

/* Returns false if there is no vote. */
static bool
find_shares(const CknnLoss *loss, float *restrict shares)
{
	int count = loss->count;
	float nearest = least(loss->distances, count);
	float total;

	for (int j = 0; j < count; j++)
		shares[j] = quick_exp(nearest - loss->distances[j]);
	total = cknn_dot(shares, loss->votes, count);
	if (!(total > 1e-20f))
		return false;
	total = 1 / total;
	for (int j = 0; j < count; j++)
		shares[j] *= loss->votes[j] * total;
	return true;
}

/* These two replace each share by stake times the derivative by its logit. */

static double
log_loss(CknnLoss *loss, int label, float stake, float *restrict shares)
{
	float *restrict is_right = loss->is_right;
	const int *labels = loss->labels;
	int count = loss->count;
	float right;
	float slope;

	for (int j = 0; j < count; j++)
		is_right[j] = (float) (labels[j] == label);
	right = cknn_dot(shares, is_right, count);
	slope = stake / (right + LEAST_SHARE);
	for (int j = 0; j < count; j++)
		shares[j] *= slope * (right - is_right[j]);
	return -logf(right + LEAST_SHARE);
}

static double
estimate_error(const CknnLoss *loss, float truth, float stake, float *restrict shares)
{
	int count = loss->count;
	float mean = cknn_dot(shares, loss->values, count);
	double error = mean - truth;
	bool is_absolute = loss->examples->seeks_median;
	double size = is_absolute ? hypot(error, ROUNDED_ERROR) : error * error;
	float slope = (float) (stake * (is_absolute ? error / size : 2 * error));

	for (int j = 0; j < count; j++)
		shares[j] *= slope * (loss->values[j] - mean);
	return size;
}

/* Replaces the query's dot products by its row of C.  Returns its part of the loss. */
static double
vote(CknnLoss *loss, const int *batch, int query)
{
	int count = loss->count;
	float *restrict row = loss->pairs + (size_t) query * count;
	float *restrict sums = loss->sums;
	const float *distances = loss->distances;
	float stake = loss->examples->stakes[batch[query]] / (float) count;
	double size;

	measure(loss, batch, query);
	if (!find_shares(loss, row))
	{
		memset(row, 0, sizeof(float) * count);
		return 0;
	}
	size = loss->examples->nclasses > 0
			   ? log_loss(loss, loss->labels[query], stake, row)
			   : estimate_error(loss, loss->values[query], stake, row);

	/* The derivatives by a row's logits sum to 0. */
	if (!loss->is_squared)
	{
		for (int j = 0; j < count; j++)
			row[j] /= 2 * distances[j];
		sums[query] += cknn_dot(row, loss->ones, count);
	}
	for (int j = 0; j < count; j++)
		sums[j] += row[j];
	return stake * size;
}

CKNN_EVERY_WIDTH double
cknn_loss(CknnLoss *loss, const int *batch, float *points)
{
	const CknnExamples *examples = loss->examples;
	int count = loss->count;
	int ndims = loss->ndims;
	const float *sums = loss->sums;
	float *pulls = memset(loss->pulls, 0, sizeof(float) * count * ndims);
	double total = 0;

	/* Dot products lose less to rounding if the points are near the origin. */
	for (int i = count - 1; i >= 0; i--)
	{
		float *point = points + (size_t) i * ndims;

		for (int j = 0; j < ndims; j++)
			point[j] -= points[j];
		loss->norms_sq[i] = cknn_dot(point, point, ndims);
		loss->labels[i] = examples->labels[batch[i]];
		loss->values[i] = examples->values[batch[i]];
		loss->votes[i] = examples->votes[batch[i]];
		loss->scopes[i] = examples->scopes[batch[i]];
		loss->groups[i] = examples->groups[batch[i]];
		loss->sums[i] = 0;
	}
	cknn_blas_dots(points, count, points, count, ndims, loss->pairs);
	for (int i = 0; i < count; i++)
		total += vote(loss, batch, i);

	cknn_blas_combine(loss->pairs, count, points, count, ndims, pulls);
	cknn_blas_outer(loss->pairs, count, points, ndims, count, pulls);
	for (size_t i = 0; i < (size_t) count; i++)
		for (size_t j = i * ndims; j < (i + 1) * ndims; j++)
			points[j] = 2 * (pulls[j] - sums[i] * points[j]);
	return total;
}
