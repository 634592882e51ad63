/*
 * loss.c
 *		How wrong a softmax vote is for one example, and the gradient of that.
 *
 * If p are the voters' shares and g is the derivative of the loss by each share, then
 * the derivative by logit j is p[j] * (g[j] - the sum of p * g).
 */
#include "learn/loss.h"

/* Without fast-math, a sum vectorizes only if it is written as several. */
#define LANES 16

/* A logit this far below the largest gets no share, so no product is subnormal. */
#define LOGIT_RANGE 25.0f

/* Bounds the log loss, so that a mislabelled row cannot pull without limit. */
#define LEAST_SHARE 1e-3f

/* An absolute error's corner at 0 is smoothed over this many standard deviations. */
#define ROUNDED_ERROR 0.1

CknnVoters
cknn_voters_make(const CknnExamples *examples, int capacity)
{
	return (CknnVoters){.examples = examples,
						.labels = CKNN_ALLOC(int, capacity),
						.values = CKNN_ALLOC(float, capacity),
						.votes = CKNN_ALLOC(float, capacity),
						.products = CKNN_ALLOC(float, capacity),
						.shares = CKNN_ALLOC_ZERO(float, examples->nclasses)};
}

void
cknn_voters_set(CknnVoters *voters, const int *rows, int count)
{
	const CknnExamples *examples = voters->examples;

	voters->count = count;
	for (int i = 0; i < count; i++)
	{
		voters->votes[i] = examples->votes[rows[i]];
		if (examples->nclasses > 0)
			voters->labels[i] = examples->labels[rows[i]];
		else
			voters->values[i] = examples->values[rows[i]];
	}
}

static float
dot(const float *a, const float *b, int count)
{
	float lanes[LANES] = {0};
	float sum = 0;
	int i = 0;

	for (; i + LANES <= count; i += LANES)
		for (int lane = 0; lane < LANES; lane++)
			lanes[lane] += a[i + lane] * b[i + lane];
	for (; i < count; i++)
		sum += a[i] * b[i];
	for (int lane = 0; lane < LANES; lane++)
		sum += lanes[lane];
	return sum;
}

float
cknn_sum_sq(const float *values, int count)
{
	return dot(values, values, count);
}

static float
largest(const float *values, int count)
{
	float lanes[LANES];
	float most = -INFINITY;
	int i = 0;

	for (int lane = 0; lane < LANES; lane++)
		lanes[lane] = -INFINITY;
	for (; i + LANES <= count; i += LANES)
		for (int lane = 0; lane < LANES; lane++)
			lanes[lane] = CKNN_MAX(values[i + lane], lanes[lane]);
	for (; i < count; i++)
		most = CKNN_MAX(values[i], most);
	for (int lane = 0; lane < LANES; lane++)
		most = CKNN_MAX(lanes[lane], most);
	return most;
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
		1 + t * (1 + t * (1 / 2.0f + t * (1 / 6.0f + t * (1 / 24.0f + t / 120))));
	uint32_t exponent;
	uint32_t bits;

	memcpy(&exponent, &shifted, sizeof(float));
	memcpy(&bits, &series, sizeof(float));
	bits = (bits + (exponent << 23)) & -(uint32_t) (x > -LOGIT_RANGE);
	memcpy(&series, &bits, sizeof(float));
	return series;
}

/* Replaces logits by shares.  Returns false if there is no vote. */
static bool
find_shares(const CknnVoters *voters, float *restrict logits)
{
	int count = voters->count;
	float most = largest(logits, count);
	float total;

	for (int i = 0; i < count; i++)
		logits[i] = quick_exp(logits[i] - most);
	total = dot(logits, voters->votes, count);
	if (!(total > 1e-20f))
		return false;
	total = 1 / total;
	for (int i = 0; i < count; i++)
		logits[i] *= voters->votes[i] * total;
	return true;
}

static double
log_loss(CknnVoters *voters, int label, float stake, float *restrict shares)
{
	float *restrict is_right = voters->products;
	int count = voters->count;
	float right;
	float slope;

	for (int i = 0; i < count; i++)
		is_right[i] = (float) (voters->labels[i] == label);
	right = dot(shares, is_right, count);
	slope = stake / (right + LEAST_SHARE);
	for (int i = 0; i < count; i++)
		shares[i] *= slope * (right - is_right[i]);
	return -logf(right + LEAST_SHARE);
}

static double
brier_score(CknnVoters *voters, int label, float stake, float *restrict shares)
{
	float *of_class = voters->shares;
	const int *labels = voters->labels;
	float sum_sq = 0;
	float right;

	for (int i = 0; i < voters->count; i++)
		of_class[labels[i]] += shares[i];
	for (int i = 0; i < voters->count; i++)
		sum_sq += shares[i] * of_class[labels[i]];
	right = of_class[label];
	for (int i = 0; i < voters->count; i++)
		shares[i] *=
			2 * stake *
			(of_class[labels[i]] - (float) (labels[i] == label) - (sum_sq - right));
	for (int i = 0; i < voters->count; i++)
		of_class[labels[i]] = 0;
	return sum_sq - 2 * right + 1;
}

static double
estimate_error(const CknnVoters *voters, float truth, float stake,
			   float *restrict shares)
{
	int count = voters->count;
	float mean = dot(shares, voters->values, count);
	double error = mean - truth;
	bool is_absolute = voters->examples->seeks_median;
	double loss = is_absolute ? hypot(error, ROUNDED_ERROR) : error * error;
	float slope = (float) (stake * (is_absolute ? error / loss : 2 * error));

	for (int i = 0; i < count; i++)
		shares[i] *= slope * (voters->values[i] - mean);
	return loss;
}

double
cknn_loss(CknnVoters *voters, CknnLoss loss, int query, float stake, float *logits)
{
	const CknnExamples *examples = voters->examples;

	if (!find_shares(voters, logits))
	{
		memset(logits, 0, sizeof(float) * voters->count);
		return 0;
	}
	if (examples->nclasses == 0)
		return stake * estimate_error(voters, examples->values[query], stake, logits);
	return stake * (loss == CKNN_LOSS_LOG ? log_loss : brier_score)(
					   voters, examples->labels[query], stake, logits);
}
