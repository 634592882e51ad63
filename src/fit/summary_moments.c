/*
 * summary_moments.c
 *		The mean, spread and extremes of each element of a vector.
 *
 * Rows are added by Welford's method (1962), and summaries merged by that of Chan,
 * Golub and LeVeque (1979).  Unlike sums, these leave a constant exactly its value as a
 * mean, and no deviation.
 */
#include "postgres.h"

#include <math.h>

#include "fit/summary.h"
#include "transform/error_context.h"
#include "transform/row_vector.h"

static Size
nbytes(const CknnSummary *summary)
{
	return sizeof(CknnSpread) * summary->ndims;
}

/*
 * Moves the mean parts / whole of the way to a value, even if value - mean overflows.
 */
static double
move_mean(double mean, double value, double parts, double whole)
{
	return isinf(value - mean) ? mean + (value / whole - mean / whole) * parts
							   : mean + (value - mean) / whole * parts;
}

static void
widen(CknnSpread *spread, double least, double most)
{
	if (spread->count == 0 || least < spread->least)
		spread->least = least;
	if (spread->count == 0 || most > spread->most)
		spread->most = most;
}

static void
add_number(CknnSpread *spread, double value)
{
	double step = value - spread->mean;

	widen(spread, value, value);
	spread->mean = move_mean(spread->mean, value, 1, (double) ++spread->count);
	spread->sum_sq += step * (value - spread->mean);
}

typedef struct Row
{
	CknnSummary *summary;
	Datum value;
	CknnDoubles numbers;
} Row;

static void
read_numbers(void *arg)
{
	Row *row = arg;
	const CknnSummary *summary = row->summary;

	row->numbers = summary->allows_gaps
					   ? cknn_read_with_gaps(summary->reader, row->value)
					   : cknn_read_doubles(summary->reader, row->value);
	if (summary->column != NULL && row->numbers.ndims != summary->ndims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("value has %d dimensions, but earlier rows have %d",
					   row->numbers.ndims, summary->ndims));
	cknn_check_with_gaps(row->numbers);
}

static char *
describe_row(void *arg)
{
	return cknn_summary_describe_row(((Row *) arg)->summary);
}

static void
add(CknnSummary *summary, NullableDatum value, NullableDatum target)
{
	CknnSpread *spreads = summary->data;
	Row row = {summary, value.value};

	if (value.isnull || cknn_is_blank(summary->reader, value.value))
		return;
	cknn_with_error_context(&(CknnErrorContext){describe_row, &row, summary->column},
							read_numbers);
	if (row.numbers.ndims != summary->ndims)
		cknn_reject_length(describe_row(&row), row.numbers.ndims, summary->ndims);
	for (int i = 0; i < summary->ndims; i++)
		if (!cknn_is_gap(row.numbers.values[i]))
			add_number(&spreads[i], row.numbers.values[i]);
}

static void
merge_spread(CknnSpread *spread, const CknnSpread *other)
{
	double step = other->mean - spread->mean;
	double parts = (double) other->count;
	double whole = (double) spread->count + parts;

	cknn_summary_require(other->count >= 0 && isfinite(other->mean));
	if (spread->count == 0)
		*spread = *other;
	else if (other->count > 0)
	{
		widen(spread, other->least, other->most);
		spread->mean = move_mean(spread->mean, other->mean, parts, whole);
		spread->sum_sq +=
			other->sum_sq + step * (step * (parts * (double) spread->count / whole));
		spread->count += other->count;
	}
}

static void
merge(CknnSummary *summary, const void *other)
{
	for (int i = 0; i < summary->ndims; i++)
		merge_spread((CknnSpread *) summary->data + i, (const CknnSpread *) other + i);
}

const CknnSummarizer cknn_moments_summarizer = {nbytes, add, merge};

const CknnSpread *
cknn_summarize_moments(const CknnModel *model, const char *vector_sql, int ndims)
{
	CknnSummary summary = {CKNN_SUMMARY_MOMENTS, vector_sql, .ndims = ndims};

	cknn_summarize(model, list_make1(&summary));
	return summary.data;
}
