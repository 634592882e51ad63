/*
 * knots.c
 *		Where a network's function of one number may bend.
 *
 * Quantiles make it fine where the rows are many, whatever the number's skew.  Close
 * pairs of knots let it jump: around a threshold that a decision tree finds, and around
 * a value that stands out, such as 0, a code for "unknown", or the mean that fills
 * gaps.
 */
#include "learn/knots.h"

#include <math.h>

#include "kernel/host.h"

#define MAX_SPLITS 7
#define MAX_MODES 2

/* A number with no more values than this has a knot at each. */
#define FEW_VALUES 32

/* A split must remove so many times the variance, which chance seldom does. */
#define LEAST_GAIN 12
#define MIN_LEAF_ROWS 3

/* A value stands out with this many rows, and this many times the mean value's. */
#define MIN_MODE_ROWS 8
#define MODE_FACTOR 4

/* Knots differ by this share of their size, so that float4's rounding is far less. */
#define LEAST_GAP 1e-6

typedef struct Point
{
	float value;
	int label;
	float target;
} Point;

/* The points from first to end, and their best split */
typedef struct Leaf
{
	int first;
	int end;
	int split;
	double gain;
} Leaf;

typedef struct Column
{
	int count;
	Point *points; /* in order of value */
	bool *is_knot;

	/* Sums of the targets of each label, and 0 between uses */
	double *left;
	double *right;
} Column;

static int
by_value(const void *left, const void *right, void *arg)
{
	const Point *a = left;
	const Point *b = right;

	return (a->value > b->value) - (a->value < b->value);
}

/* Returns how much the sum of the squares of all such sums grows. */
static double
add_to_sum(double *sum, double addend)
{
	*sum += addend;
	return addend * (2 * *sum - addend);
}

/* With a target of 1 for each label, the squared error is Gini's impurity. */
static Leaf
find_split(const Column *column, int first, int end)
{
	const Point *points = column->points;
	Leaf leaf = {first, end};
	double sum_sq = 0;
	double left_sq = 0;
	double right_sq = 0;
	double explained;

	for (int i = first; i < end; i++)
	{
		sum_sq += (double) points[i].target * points[i].target;
		right_sq += add_to_sum(&column->right[points[i].label], points[i].target);
	}
	explained = right_sq / (end - first);
	for (int i = first + 1; i <= end - MIN_LEAF_ROWS; i++)
	{
		const Point *last = &points[i - 1];
		double gain;

		left_sq += add_to_sum(&column->left[last->label], last->target);
		right_sq += add_to_sum(&column->right[last->label], -last->target);
		gain = left_sq / (i - first) + right_sq / (end - i) - explained;
		if (i - first >= MIN_LEAF_ROWS && last->value < points[i].value &&
			gain > leaf.gain)
			leaf = (Leaf){first, end, i, gain};
	}
	for (int i = first; i < end; i++)
		column->left[points[i].label] = column->right[points[i].label] = 0;
	if (leaf.gain <= LEAST_GAIN * (sum_sq - explained) / (end - first) + 1e-9 * sum_sq)
		leaf.gain = 0;
	return leaf;
}

static void
mark_splits(const Column *column, int nsplits)
{
	Leaf leaves[MAX_SPLITS + 1] = {find_split(column, 0, column->count)};

	for (int nleaves = 1; nleaves <= nsplits; nleaves++)
	{
		Leaf *best = leaves;

		for (int i = 1; i < nleaves; i++)
			best = leaves[i].gain > best->gain ? &leaves[i] : best;
		if (best->gain == 0)
			return;
		column->is_knot[best->split - 1] = column->is_knot[best->split] = true;
		leaves[nleaves] = find_split(column, best->split, best->end);
		*best = find_split(column, best->first, best->split);
	}
}

/* Marks the commonest value that has fewer rows than limit, and returns its rows. */
static int
mark_mode(const Column *column, int nvalues, int limit)
{
	Leaf mode = {0};

	for (int first = 0, end = 0; first < column->count; first = end)
	{
		while (end < column->count &&
			   column->points[end].value == column->points[first].value)
			end++;
		if (end - first < limit && end - first > mode.end - mode.first)
			mode = (Leaf){first, end};
	}
	if (mode.end - mode.first >=
		CKNN_MAX(MIN_MODE_ROWS, MODE_FACTOR * column->count / nvalues))
		column->is_knot[CKNN_MAX(mode.first - 1, 0)] = column->is_knot[mode.first] =
			column->is_knot[CKNN_MIN(mode.end, column->count - 1)] = true;
	return mode.end - mode.first;
}

/* By the median and the quartiles, or if those are equal, by the deviation from them */
static CknnKnots
standardize(const Point *points, int count)
{
	double median = points[count / 2].value;
	double spread = (double) points[count * 3 / 4].value - points[count / 4].value;
	double sum_sq = 0;

	for (int i = 0; i < count; i++)
		sum_sq += (points[i].value - median) * (points[i].value - median);
	if (spread == 0)
		spread = sqrt(sum_sq / count);
	return (CknnKnots){median, spread > 0 ? 1 / spread : 0};
}

CknnKnots
cknn_knots_fit(const CknnExamples *examples, CknnSubset subset, CknnRows rows,
			   int dimension, int nquantiles, int most)
{
	int count = subset.count;
	Point *points = CKNN_ALLOC(Point, count);
	Column column = {count, points, CKNN_ALLOC_ZERO(bool, count),
					 CKNN_ALLOC_ZERO(double, examples->nclasses + 1),
					 CKNN_ALLOC_ZERO(double, examples->nclasses + 1)};
	int nvalues = 1;
	double last = 0;
	CknnKnots knots;

	for (int i = 0; i < count; i++)
		points[i] =
			(Point){cknn_rows_at(rows, subset.rows[i])[dimension],
					examples->labels[subset.rows[i]], examples->values[subset.rows[i]]};
	cknn_host_sort(points, count, sizeof(Point), by_value, NULL);
	for (int i = 1; i < count; i++)
		nvalues += points[i].value > points[i - 1].value;

	if (nvalues <= CKNN_MIN(FEW_VALUES, most))
		memset(column.is_knot, true, count);
	else
	{
		nquantiles = CKNN_MIN(nquantiles, most * 4 / 7);
		for (int i = 0; i <= nquantiles; i++)
			column.is_knot[(int64_t) (count - 1) * i / nquantiles] = true;
		mark_splits(&column, CKNN_MIN(MAX_SPLITS, (most - nquantiles - 1) / 2));
		for (int i = 0, limit = count; most == CKNN_MAX_KNOTS && i < MAX_MODES; i++)
			limit = mark_mode(&column, nvalues, limit);
	}

	knots = standardize(points, count);
	for (int i = 0; i < count; i++)
		if (column.is_knot[i] &&
			(knots.count == 0 || points[i].value - last > LEAST_GAP * fabs(last)))
		{
			last = points[i].value;
			knots.scores[knots.count++] = (last - knots.shift) * knots.factor;
		}
	CKNN_ASSERT(knots.count <= most);
	if (knots.count < 2)
		knots.factor = 0;
	return knots;
}
