/*
 * leakage.c
 *		Finding the columns that are the target in another form.
 *
 * A level is one value of the target.  For each level we keep the one value that the
 * column has in its rows, if there is just one.  When levels are too many, half are
 * dropped by a bit of their hash, as in Wegman's adaptive sampling (Flajolet, 1990).
 * Those that remain have seen all their rows, in whatever order they came.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "fit/leakage.h"

/* How often any of a table's unrelated columns may pass for a copy */
#define MAX_CHANCE 1e-4

/* The column at one level */
typedef struct Pair
{
	double key; /* to sort by */
	double value;
	int64 nrows;
} Pair;

/* Drops levels by the mask, and zeroes their places: trailing zeros are not sent. */
static void
widen_mask(CknnLevels *levels, uint64 mask)
{
	int nkept = 0;

	levels->mask |= mask;
	for (int i = 0; i < levels->count; i++)
		if (!(levels->items[i].hash & levels->mask))
			levels->items[nkept++] = levels->items[i];
	memset(levels->items + nkept, 0, sizeof(CknnLevel) * (levels->count - nkept));
	levels->count = nkept;
}

/* The first level whose hash is at least this one, or the end */
static CknnLevel *
find_level(CknnLevels *levels, uint64 hash)
{
	int64 low = 0;
	int64 high = levels->count;

	while (low < high)
	{
		int64 middle = (low + high) / 2;

		if (levels->items[middle].hash < hash)
			low = middle + 1;
		else
			high = middle;
	}
	return &levels->items[low];
}

void
cknn_levels_add(CknnLevels *levels, const CknnLevel *level)
{
	const CknnLevel *end = levels->items + levels->count;
	CknnLevel *kept;

	if (level->hash & levels->mask)
		return;
	kept = find_level(levels, level->hash);
	if (kept < end && kept->hash == level->hash)
	{
		if (level->nvalues > 0)
			kept->value =
				kept->nvalues == 0 || kept->value == level->value ? level->value : NAN;
		kept->nrows += level->nrows;
		kept->nvalues += level->nvalues;
		return;
	}
	memmove(kept + 1, kept, sizeof(CknnLevel) * (end - kept));
	*kept = *level;
	levels->count++;
	while (levels->count > CKNN_MAX_LEVELS)
		widen_mask(levels, levels->mask << 1 | 1);
}

void
cknn_levels_merge(CknnLevels *levels, const CknnLevels *other)
{
	Assert(other->count >= 0 && other->count <= CKNN_MAX_LEVELS);
	widen_mask(levels, other->mask);
	for (int i = 0; i < other->count; i++)
		cknn_levels_add(levels, &other->items[i]);
}

static int
compare_pairs(const void *a, const void *b)
{
	double left = ((const Pair *) a)->key;
	double right = ((const Pair *) b)->key;

	return (left > right) - (left < right);
}

/*
 * Returns how many pairs there are, or 0 if the target does not determine the column.
 * Rows with NULL are passed over, unless they are exactly those of one class: NULL is
 * then that class's other name.
 */
static int
collect_pairs(const CknnLevels *levels, bool is_ordered, Pair *pairs)
{
	const CknnLevel *with_nulls = NULL;
	int nwith_nulls = 0;
	int npairs = 0;
	bool is_determined = true;

	for (int i = 0; i < levels->count; i++)
	{
		const CknnLevel *level = &levels->items[i];

		is_determined &= !isnan(level->value);
		if (level->nvalues > 0)
			pairs[npairs++] = (Pair){is_ordered ? level->target : level->value,
									 level->value, level->nvalues};
		if (level->nvalues < level->nrows)
		{
			with_nulls = level;
			nwith_nulls++;
		}
	}
	if (!is_ordered && nwith_nulls == 1 && with_nulls->nvalues == 0)
		pairs[npairs++] = (Pair){INFINITY, INFINITY, with_nulls->nrows};
	return is_determined ? npairs : 0;
}

static double
log_factorial(int64 n)
{
	return lgamma((double) n + 1);
}

/*
 * A shuffle of the column's n rows gives its present order with chance
 * (n1! n2! ...) / n!, where n1, n2, ... count its values.  At most 2 orders are
 * monotone, and at most v! name the classes with its v values.
 */
bool
cknn_levels_leak_target(const CknnLevels *levels, int ncolumns, bool is_ordered)
{
	Pair pairs[CKNN_MAX_LEVELS];
	int npairs = collect_pairs(levels, is_ordered, pairs);
	int nrises = 0;
	int nfalls = 0;
	int nvalues;
	int64 nrows = 0;
	int64 nequal = 0;
	double log_chance = 0;

	CHECK_FOR_INTERRUPTS();
	qsort(pairs, npairs, sizeof(Pair), compare_pairs);
	for (int i = 0; i < npairs; i++)
	{
		nrows += pairs[i].nrows;
		nequal += pairs[i].nrows;
		if (i + 1 < npairs && pairs[i + 1].value == pairs[i].value)
			continue;
		log_chance += log_factorial(nequal);
		nequal = 0;
		if (i + 1 < npairs)
			++*(pairs[i + 1].value > pairs[i].value ? &nrises : &nfalls);
	}
	nvalues = nrises + nfalls + 1;

	/*
	 * A copy of a numeric target must be monotone, and have more than half as many
	 * values as the target: rounding may merge a few, but a column with few values may
	 * be a real cause.  A copy of a label must have one value for each class.
	 */
	if (is_ordered ? Min(nrises, nfalls) > 0 || nvalues * 2 <= npairs
				   : nvalues != npairs)
		return false;
	log_chance += log_factorial(is_ordered ? 2 : nvalues) - log_factorial(nrows);
	return log_chance < log(MAX_CHANCE / ncolumns);
}
