/*
 * probability.c
 *		From the classes' shares of a vote to their probabilities of being right.
 *
 * This is Platt scaling (1999) for any number of classes: a class's probability is in
 * proportion to exp(coefficients . terms), with the same coefficients for all classes.
 * So it serves a class that was never seen, and has too few numbers to overfit.  The
 * terms of a class without votes are 0.  Newton's method finds the most likely
 * coefficients, under a Gaussian prior that keeps them moderate when rows are few.
 */
#include "stats/calibration.h"

#include "kernel/elementary.h"

#define NTERMS CKNN_PROBABILITY_TERMS

/* Shares are smoothed as if this much of a vote were spread over all classes. */
#define PSEUDO_VOTE 0.02

#define PRIOR_PRECISION 1.0
#define MAX_STEPS 100
#define MAX_HALVINGS 30
#define MIN_GAIN 1e-9

/* A logit is raised to within this of the largest, so that no weight underflows. */
#define MAX_LOGIT_GAP 600

static const double prior_means[NTERMS] = {0.5};

typedef struct Fit
{
	const CknnShares *votes;
	const int *truths;
	int nvotes;
	double *probabilities; /* room for any vote's */
} Fit;

/* The negative logarithm of the posterior, and its derivatives */
typedef struct Loss
{
	double value;
	double gradient[NTERMS];
	double hessian[NTERMS][NTERMS];
} Loss;

static void
find_terms(const CknnProbabilityModel *model, const CknnShares *vote, int position,
		   double *terms)
{
	double share = vote->values[position];
	double nearness = share > 0 ? vote->typicality - 0.5 : 0;

	terms[0] = cknn_log(1 + share * model->nclasses / PSEUDO_VOTE);
	terms[1] = share;
	terms[2] = share > 0;
	terms[3] = position == 0;
	terms[4] = nearness;
	terms[5] = nearness * terms[0];
	terms[6] = position == vote->marked;
}

static double
weigh(double logit, double largest)
{
	return cknn_exp2(fmax(logit - largest, -MAX_LOGIT_GAP) / CKNN_LN2);
}

double
cknn_probability_apply(const CknnProbabilityModel *model, const CknnShares *vote,
					   double *probabilities)
{
	double largest = 0;
	double total;

	for (int i = 0; i < vote->count; i++)
	{
		double terms[NTERMS];

		find_terms(model, vote, i, terms);
		probabilities[i] = 0;
		for (int j = 0; j < NTERMS; j++)
			probabilities[i] += model->coefficients[j] * terms[j];
		largest = fmax(largest, probabilities[i]);
	}
	total = fmax(model->nclasses - vote->count, 0) * weigh(0, largest);
	for (int i = 0; i < vote->count; i++)
	{
		probabilities[i] = weigh(probabilities[i], largest);
		total += probabilities[i];
	}
	for (int i = 0; i < vote->count; i++)
		probabilities[i] /= total;
	return weigh(0, largest) / total;
}

/*
 * Adds one vote to the loss.  Its gradient is the mean of the terms under the
 * probabilities, minus the true class's terms.  Its Hessian is the terms' covariance.
 */
static void
add_vote(Loss *loss, const CknnProbabilityModel *model, const CknnShares *vote,
		 int truth, double *probabilities)
{
	double unlisted = cknn_probability_apply(model, vote, probabilities);
	double means[NTERMS] = {0};

	loss->value -= cknn_log(truth >= 0 ? probabilities[truth] : unlisted);
	for (int i = 0; i < vote->count; i++)
	{
		double terms[NTERMS];

		find_terms(model, vote, i, terms);
		for (int j = 0; j < NTERMS; j++)
		{
			means[j] += probabilities[i] * terms[j];
			loss->gradient[j] += (probabilities[i] - (i == truth)) * terms[j];
			for (int k = 0; k < NTERMS; k++)
				loss->hessian[j][k] += probabilities[i] * terms[j] * terms[k];
		}
	}
	for (int j = 0; j < NTERMS; j++)
		for (int k = 0; k < NTERMS; k++)
			loss->hessian[j][k] -= means[j] * means[k];
}

static Loss
find_loss(const Fit *fit, const CknnProbabilityModel *model)
{
	Loss loss = {0};

	for (int j = 0; j < NTERMS; j++)
	{
		double deviation = model->coefficients[j] - prior_means[j];

		loss.value += PRIOR_PRECISION * deviation * deviation / 2;
		loss.gradient[j] = PRIOR_PRECISION * deviation;
		loss.hessian[j][j] = PRIOR_PRECISION;
	}
	for (int i = 0; i < fit->nvotes; i++)
	{
		cknn_host_check_interrupts();
		add_vote(&loss, model, &fit->votes[i], fit->truths[i], fit->probabilities);
	}
	return loss;
}

/* Solves by elimination.  The Hessian is positive definite, so it needs no pivoting. */
static void
find_step(Loss loss, double *step)
{
	for (int pivot = 0; pivot < NTERMS; pivot++)
		for (int row = 0; row < NTERMS; row++)
		{
			double factor = loss.hessian[row][pivot] / loss.hessian[pivot][pivot];

			if (row == pivot)
				continue;
			for (int k = 0; k < NTERMS; k++)
				loss.hessian[row][k] -= factor * loss.hessian[pivot][k];
			loss.gradient[row] -= factor * loss.gradient[pivot];
		}
	for (int j = 0; j < NTERMS; j++)
		step[j] = -loss.gradient[j] / loss.hessian[j][j];
}

CknnProbabilityModel
cknn_probability_fit(const CknnShares *votes, const int *truths, int nvotes,
					 double nclasses)
{
	CknnProbabilityModel model = {nclasses};
	Fit fit = {votes, truths, nvotes};
	bool has_moved = true;
	int longest = 0;
	Loss loss;

	for (int i = 0; i < nvotes; i++)
		longest = CKNN_MAX(longest, votes[i].count);
	fit.probabilities = CKNN_ALLOC(double, longest);
	memcpy(model.coefficients, prior_means, sizeof(prior_means));
	loss = find_loss(&fit, &model);
	for (int i = 0; i < MAX_STEPS && has_moved; i++)
	{
		double step[NTERMS];
		double promised = 0;

		find_step(loss, step);
		for (int j = 0; j < NTERMS; j++)
			promised -= step[j] * loss.gradient[j];

		/* Take as much of Newton's step as lowers the loss: at the minimum, none. */
		has_moved = false;
		for (int halvings = 0;
			 halvings < MAX_HALVINGS && promised > MIN_GAIN && !has_moved; halvings++)
		{
			CknnProbabilityModel moved = model;
			Loss moved_loss;

			for (int j = 0; j < NTERMS; j++)
				moved.coefficients[j] += ldexp(step[j], -halvings);
			moved_loss = find_loss(&fit, &moved);
			has_moved = moved_loss.value < loss.value;
			if (has_moved)
			{
				model = moved;
				loss = moved_loss;
			}
		}
	}
	return model;
}
