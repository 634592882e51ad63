/*
 * terms.c
 *		From a row's features to a network's inputs.
 *
 * A number has two terms: its z-score, and its knots.  Each value of a category has
 * one.  The elements of long vectors are too many for knots, and say little one by one,
 * so their principal components stand in for them.
 */
#include "learn/terms.h"

#include <math.h>

#include "kernel/kernel.h"
#include "learn/knots.h"
#include "learn/pca.h"

/* A longer vector is long.  So is every number, if there are more than MAX_NUMBERS. */
#define MAX_SHORT_WIDTH 64
#define MAX_NUMBERS 512
#define MAX_COMPONENTS 128
#define MAX_BASIS_ENTRIES (1 << 23)

/* The deviation of a typical component's z-score */
#define COMPONENT_SIZE 0.4

/* These bound the first layer.  The commonest of the categories' values are kept. */
#define MAX_ALL_KNOTS 4608
#define MAX_VALUES 2560
#define MAX_INPUTS (MAX_COMPONENTS + MAX_NUMBERS + MAX_ALL_KNOTS + 2 * MAX_VALUES)

/* The rows that knots and components are fitted to */
#define KNOT_ROWS 16384
#define PCA_ROWS 8192
#define PCA_ITERATIONS 3

/*
 * Extents take so many rows for each component, or new rows would lie beyond them.  A
 * sum reaches 1 at this quantile, but no sooner than at so many times its mean.  What
 * the components leave out counts as at least this share, lest it be only rounding.
 */
#define EXTENT_ROWS 8
#define EXTENT_QUANTILE 0.995
#define EXTENT_MEANS 3
#define LEAST_ACROSS_SHARE 0.01

typedef struct Fitting
{
	const CknnExamples *examples;
	CknnSubset subset;
	CknnRows rows;
	const CknnOrigin *origins;
	CknnReading *reading;
	bool *is_long; /* for each feature */

	/* Of the number that is being fitted */
	int dimension;
	int nquantiles;
	int most_knots;
	CknnKnots *knots;
} Fitting;

bool
cknn_terms_apply(CknnTerms terms, const double *features, int nfeatures, float *inputs,
				 int ninputs)
{
	const double *term = terms.numbers;
	int nleft = terms.length;

	while (nleft >= CKNN_TERM_FIELDS && term[CKNN_TERM_FEATURE] >= 0 &&
		   term[CKNN_TERM_FEATURE] < nfeatures && term[CKNN_TERM_NKNOTS] >= 0 &&
		   term[CKNN_TERM_NKNOTS] <= CKNN_MIN(nleft - CKNN_TERM_FIELDS, ninputs) &&
		   ninputs > 0)
	{
		const double *knots = term + CKNN_TERM_FIELDS;
		int nknots = (int) term[CKNN_TERM_NKNOTS];
		double z = (features[(int) term[CKNN_TERM_FEATURE]] - term[CKNN_TERM_SHIFT]) *
				   term[CKNN_TERM_FACTOR];
		int below = 0;

		/* Most terms are of values that the row lacks, so this branch predicts well. */
		if (nknots == 0 && z == 0)
		{
			inputs++;
			ninputs--;
			nleft -= CKNN_TERM_FIELDS;
			term += CKNN_TERM_FIELDS;
			continue;
		}
		for (int count = nknots; count > 1; count -= count / 2)
			below += knots[below + count / 2] <= z ? count / 2 : 0;
		if (nknots == 0)
			*inputs =
				(float) (fabs(z) < 1e9 ? z / sqrt(1 + z * z / 9) : copysign(3, z));
		else if (below < nknots - 1 && z > knots[below])
		{
			double share = (z - knots[below]) / (knots[below + 1] - knots[below]);

			inputs[below] = (float) (1 - share);
			inputs[below + 1] = (float) share;
		}
		else
			inputs[below] = 1;

		inputs += CKNN_MAX(nknots, 1);
		ninputs -= CKNN_MAX(nknots, 1);
		nleft -= CKNN_TERM_FIELDS + nknots;
		term = knots + nknots;
	}
	return nleft == 0 && ninputs == 0;
}

double
cknn_strangeness(const CknnExtent *extents, const double *features, int count)
{
	double along = 0;
	double across = 0;

	for (int i = 0; i < count; i++)
	{
		double offset = features[i] - extents[i].center;

		along += offset * offset * extents[i].along;
		across += offset * offset * extents[i].across;
	}
	return fmax(along, across);
}

static void
add_term(CknnReading *reading, int feature, int unit, double shift, double factor,
		 const double *knots, int nknots)
{
	double *term = reading->terms.numbers + reading->terms.length;
	CknnInputs *inputs = &reading->inputs;

	term[CKNN_TERM_FEATURE] = feature;
	term[CKNN_TERM_SHIFT] = shift;
	term[CKNN_TERM_FACTOR] = factor;
	term[CKNN_TERM_NKNOTS] = nknots;
	for (int i = 0; i < nknots; i++)
		term[CKNN_TERM_FIELDS + i] = knots[i];
	reading->terms.length += CKNN_TERM_FIELDS + nknots;
	for (int i = 0; i < CKNN_MAX(nknots, 1); i++)
	{
		reading->shares[inputs->count] = 0;
		inputs->ramp_means[inputs->count] = i > 0 ? 0 : -1;
		inputs->units[inputs->count++] = unit;
	}
}

/*
 * Centers a sample, and gives each long column a variance of 1 and the others 0.
 * Returns what each feature was multiplied by.
 */
static double *
balance_columns(const Fitting *fitting, CknnRows sample, int nrows, const double *mean)
{
	const CknnOrigin *origins = fitting->origins;
	double *factors = CKNN_ALLOC_ZERO(double, sample.ndims);
	double *sums_sq = CKNN_ALLOC_ZERO(double, origins[sample.ndims - 1].column + 1);

	for (int i = 0; i < nrows; i++)
		for (int j = 0; j < sample.ndims; j++)
			factors[j] += pow(cknn_rows_at(sample, i)[j] - mean[j], 2);
	for (int j = 0; j < sample.ndims; j++)
		sums_sq[origins[j].column] += fitting->is_long[j] * factors[j];
	for (int j = 0; j < sample.ndims; j++)
		factors[j] = sums_sq[origins[j].column] > 0
						 ? sqrt(nrows / sums_sq[origins[j].column])
						 : 0;
	for (int i = 0; i < nrows; i++)
	{
		float *row = cknn_rows_at(sample, i);

		for (int j = 0; j < sample.ndims; j++)
			row[j] = (float) ((row[j] - mean[j]) * factors[j]);
	}
	return factors;
}

/* Sorts the sums. */
static double
find_limit(double *sums, int count, double least_mean)
{
	double mean = 0;

	for (int i = 0; i < count; i++)
		mean += sums[i] / count;
	cknn_host_sort(sums, count, sizeof(double), cknn_compare_doubles, NULL);
	return fmax(sums[(int) (EXTENT_QUANTILE * count)],
				EXTENT_MEANS * fmax(mean, least_mean));
}

/* dots has each component's values in turn, for the sample's rows. */
static void
scale_extents(CknnReading *reading, CknnRows sample, int nrows, const float *dots,
			  double variance)
{
	int ndims = sample.ndims;
	double *along = CKNN_ALLOC_ZERO(double, nrows);
	double *across = CKNN_ALLOC_ZERO(double, nrows);
	double along_limit;
	double across_limit;

	for (int i = 0; i < nrows; i++)
		for (int j = 0; j < ndims; j++)
			across[i] +=
				(double) cknn_rows_at(sample, i)[j] * cknn_rows_at(sample, i)[j];
	for (int c = 0; c < reading->ncomponents; c++)
		for (int i = 0; i < nrows; i++, dots++)
		{
			along[i] += (double) *dots * *dots * reading->extents[ndims + c].along;
			across[i] -= (double) *dots * *dots;
		}
	along_limit = find_limit(along, nrows, 0);
	across_limit =
		find_limit(across, nrows, LEAST_ACROSS_SHARE * variance * reading->ncomponents);
	for (int j = 0; j < ndims + reading->ncomponents; j++)
	{
		reading->extents[j].along /= along_limit;
		reading->extents[j].across /= across_limit;
	}
}

/* Adds a term for each principal component, which is a unit. */
static bool
add_components(const Fitting *fitting, int nlong)
{
	CknnReading *reading = fitting->reading;
	CknnSubset subset = cknn_subset_first(fitting->subset, PCA_ROWS);
	CknnRows sample = cknn_rows_copy(fitting->rows, subset);
	int ndims = sample.ndims;
	int count = CKNN_MIN(CKNN_MIN(nlong, subset.count),
						 CKNN_MIN(MAX_COMPONENTS, MAX_BASIS_ENTRIES / ndims));
	double *mean = CKNN_ALLOC(double, ndims);
	CknnRows directions = {ndims, cknn_host_alloc(count, sizeof(float) * ndims)};
	float *dots = cknn_host_alloc(count, sizeof(float) * subset.count);
	const double *factors;
	double variance = 0;

	cknn_rows_mean(fitting->rows, subset, mean);
	factors = balance_columns(fitting, sample, subset.count, mean);
	if (!cknn_principal_directions(sample.values, subset.count, ndims, count,
								   PCA_ITERATIONS, directions.values))
		return false;
	cknn_blas_dots(directions.values, count, sample.values, subset.count, ndims, dots);
	for (size_t i = 0; i < (size_t) count * subset.count; i++)
		variance += (double) dots[i] * dots[i] / count / subset.count;

	reading->ncomponents = count;
	reading->basis = cknn_host_alloc(ndims, sizeof(float) * count);
	reading->extents = CKNN_ALLOC(CknnExtent, ndims + count);
	for (int j = 0; j < ndims; j++)
		reading->extents[j] = (CknnExtent){mean[j], 0, factors[j] * factors[j]};
	for (int c = 0; c < count; c++)
	{
		const float *own_dots = dots + (size_t) c * subset.count;
		double own = 0;
		double shift = 0;

		for (int j = 0; j < ndims; j++)
			shift +=
				mean[j] * (reading->basis[(size_t) j * count + c] =
							   (float) (cknn_rows_at(directions, c)[j] * factors[j]));
		for (int i = 0; i < subset.count; i++)
			own += (double) own_dots[i] * own_dots[i] / subset.count;

		/* The leading components stay larger than the rest, but by less. */
		add_term(reading, ndims + c, reading->inputs.nunits++, shift,
				 variance > 0
					 ? COMPONENT_SIZE / sqrt(sqrt(variance * (own + variance / 100)))
					 : 0,
				 NULL, 0);
		reading->extents[ndims + c] =
			(CknnExtent){shift, 1 / (own + variance / 100), -1};
	}
	if (variance > 0 && subset.count >= EXTENT_ROWS * count)
		scale_extents(reading, sample, subset.count, dots, variance);
	else
		reading->extents = NULL;
	return true;
}

static void
fit_knots(void *arg)
{
	Fitting *fitting = arg;

	*fitting->knots = cknn_knots_fit(
		fitting->examples, cknn_subset_first(fitting->subset, KNOT_ROWS), fitting->rows,
		fitting->dimension, fitting->nquantiles, fitting->most_knots);
}

/* Each number is a unit.  The z-scores are the last dense inputs. */
static void
add_numbers(Fitting *fitting, int nnumbers)
{
	CknnReading *reading = fitting->reading;
	CknnKnots *knots = CKNN_ALLOC(CknnKnots, nnumbers);
	int *features = CKNN_ALLOC(int, nnumbers);
	int count = 0;

	fitting->most_knots =
		CKNN_MIN(MAX_ALL_KNOTS / CKNN_MAX(nnumbers, 1), CKNN_MAX_KNOTS);
	for (int j = 0; j < fitting->rows.ndims; j++)
		if (!fitting->origins[j].is_category && !fitting->is_long[j])
		{
			fitting->dimension = features[count] = j;
			fitting->knots = &knots[count];
			cknn_host_with_scratch(fit_knots, fitting);
			count += knots[count].factor > 0;
		}
	for (int i = 0; i < count; i++)
		add_term(reading, features[i], reading->inputs.nunits + i, knots[i].shift,
				 knots[i].factor, NULL, 0);
	reading->inputs.dense.ndims = reading->inputs.count;
	for (int i = 0; i < count; i++)
		add_term(reading, features[i], reading->inputs.nunits++, knots[i].shift,
				 knots[i].factor, knots[i].scores, knots[i].count);
}

/* Each category is a unit.  Returns how many entries they give in all. */
static size_t
add_categories(const Fitting *fitting)
{
	CknnReading *reading = fitting->reading;
	int ndims = fitting->rows.ndims;
	int *counts = CKNN_ALLOC_ZERO(int, ndims);
	float *heights = CKNN_ALLOC_ZERO(float, ndims);
	int least_count = 0;
	int column = -1;
	int ncodes = 0;
	size_t nentries = 0;

	for (int i = 0; i < fitting->subset.count; i++)
	{
		const float *row = cknn_rows_at(fitting->rows, fitting->subset.rows[i]);

		for (int j = 0; j < ndims; j++)
		{
			counts[j] += row[j] != 0;
			heights[j] = row[j] != 0 ? row[j] : heights[j];
		}
	}
	for (int nvalues = INT32_MAX; nvalues > MAX_VALUES;)
	{
		least_count += 1 + least_count / 4;
		nvalues = 0;
		for (int j = 0; j < ndims; j++)
			nvalues += fitting->origins[j].is_category &&
					   fitting->origins[j].code == 0 && counts[j] >= least_count;
	}
	for (int j = 0; j < ndims; j++)
		if (fitting->origins[j].is_category &&
			(fitting->origins[j].code == 0
				 ? counts[j] >= least_count
				 : fitting->origins[j].code <= CKNN_SHORT_CODE_DIMS &&
					   ncodes++ < MAX_VALUES))
		{
			bool is_code = fitting->origins[j].code > 0;

			reading->inputs.nunits += fitting->origins[j].column != column;
			column = fitting->origins[j].column;
			nentries += counts[j];

			/* Unscaled, a short code is about a third as long as a listed value. */
			add_term(reading, j, reading->inputs.nunits - 1, 0,
					 is_code ? 1 : 1.0 / heights[j], NULL, 0);
			reading->shares[reading->inputs.count - 1] =
				!is_code		 ? (float) counts[j] / (float) fitting->subset.count
				: counts[j] == 0 ? -1
								 : 0;
		}
	return nentries;
}

/* Gives the subset's rows their inputs, and the ramps their means. */
static void
read_rows(const Fitting *fitting, size_t max_entries)
{
	CknnReading *reading = fitting->reading;
	CknnInputs *inputs = &reading->inputs;
	CknnSubset subset = fitting->subset;
	int ndims = fitting->rows.ndims;
	int ndense = inputs->dense.ndims;
	double *features = CKNN_ALLOC(double, ndims + reading->ncomponents);
	float *values = CKNN_ALLOC(float, inputs->count + reading->ncomponents);
	double *sums = CKNN_ALLOC_ZERO(double, inputs->count);
	size_t nentries = 0;
	CknnKernel kernel;

	cknn_kernel_choose(CKNN_KERNEL_AUTO, &kernel);
	inputs->dense.values =
		cknn_host_alloc(fitting->examples->nrows, sizeof(float) * ndense);
	inputs->spans = CKNN_ALLOC(CknnSpan, fitting->examples->nrows);
	inputs->entries = cknn_host_alloc(max_entries, sizeof(CknnNonzero));
	for (int i = 0; i < subset.count; i++)
	{
		const float *row = cknn_rows_at(fitting->rows, subset.rows[i]);
		CknnSpan *span = &inputs->spans[subset.rows[i]];

		cknn_host_check_interrupts();
		if (reading->ncomponents > 0)
			kernel.routines->project(row, reading->basis, ndims, reading->ncomponents,
									 values);
		for (int j = 0; j < ndims + reading->ncomponents; j++)
			features[j] = j < ndims ? row[j] : values[j - ndims];
		memset(values, 0, sizeof(float) * inputs->count);
		cknn_terms_apply(reading->terms, features, ndims + reading->ncomponents, values,
						 inputs->count);

		memcpy(cknn_rows_at(inputs->dense, subset.rows[i]), values,
			   sizeof(float) * ndense);
		span->first = nentries;
		for (int j = ndense; j < inputs->count; j++)
			if (values[j] != 0 && nentries < max_entries)
			{
				inputs->entries[nentries++] = (CknnNonzero){j, values[j]};
				sums[j] += values[j];
			}
		span->end = nentries;
	}

	/* A ramp's height is the sum of the inputs from its upper knot on. */
	for (int j = inputs->count - 1; j > 0; j--)
		if (inputs->ramp_means[j] >= 0)
		{
			inputs->ramp_means[j] = (float) (sums[j] / subset.count);
			sums[j - 1] += sums[j];
		}
}

int
cknn_terms_count_long(const CknnOrigin *origins, int nfeatures, bool *is_long)
{
	int nshort = 0;
	int nlong = 0;

	for (int j = 0; j < nfeatures; j++)
		nshort += !origins[j].is_category && origins[j].width <= MAX_SHORT_WIDTH;
	for (int j = 0; j < nfeatures; j++)
	{
		bool counts = !origins[j].is_category &&
					  (origins[j].width > MAX_SHORT_WIDTH || nshort > MAX_NUMBERS);

		nlong += counts;
		if (is_long != NULL)
			is_long[j] = counts;
	}
	return nlong;
}

bool
cknn_terms_fit(const CknnExamples *examples, CknnSubset subset, CknnRows rows,
			   const CknnOrigin *origins, int nquantiles, CknnReading *reading)
{
	bool *is_long = CKNN_ALLOC(bool, rows.ndims);
	Fitting fitting = {
		examples, subset, rows, origins, reading, is_long, .nquantiles = nquantiles};
	size_t nvalues;
	int nshort = 0;
	int nlong = cknn_terms_count_long(origins, rows.ndims, is_long);

	*reading = (CknnReading){
		{0, cknn_host_alloc(MAX_INPUTS, sizeof(double) * CKNN_TERM_FIELDS)},
		.inputs = {.units = CKNN_ALLOC(int, MAX_INPUTS),
				   .ramp_means = CKNN_ALLOC(float, MAX_INPUTS)},
		.shares = CKNN_ALLOC(float, MAX_INPUTS)};
	for (int j = 0; j < rows.ndims; j++)
		nshort += !origins[j].is_category && !is_long[j];

	if (nlong > 0 && !add_components(&fitting, nlong))
		return false;
	add_numbers(&fitting, nshort);
	nvalues = add_categories(&fitting);
	if (reading->inputs.count == 0)
		add_term(reading, 0, reading->inputs.nunits++, 0, 0, NULL, 0);
	read_rows(&fitting, (size_t) 2 * nshort * subset.count + nvalues);
	return true;
}
