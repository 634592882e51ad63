/*
 * fit_scale.c
 *		Learning the number of a model's features, and their scale.
 */
#include "postgres.h"

#include <float.h>

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "features/blame.h"
#include "features/row_vector.h"
#include "model/fit.h"
#include "model/rows.h"
#include "model/source.h"

/* Rows that are read to learn how long the vectors are */
#define DIMS_SAMPLE 100

/* The relative error that a few operations in float4 leave, or a long sum in float8 */
#define REAL_ROUNDING (4 * FLT_EPSILON)
#define DOUBLE_ROUNDING (1024 * DBL_EPSILON)
#define MAX_RESIDUE 0x1p-40
#define RESIDUE_BITS 10
#define MAX_EXACT_INTEGER 0x1p53

typedef struct FeatureScan FeatureScan;
struct FeatureScan
{
	/* Returns false to stop. */
	bool (*receive)(FeatureScan *scan, CknnDoubles features);
	int64 nrows; /* counting this one */

	/* private */
	MemoryContext context;
	const CknnTransform *transform;
	CknnReader *reader;
	TupleTableSlot *slot;
	CknnDoubles features;
};

typedef struct Lengths
{
	FeatureScan scan;
	int of_row[DIMS_SAMPLE];
} Lengths;

typedef struct Moments
{
	FeatureScan scan;
	CknnDoubles mean;
	CknnDoubles sum_sq; /* of deviations from it */
	double *least;
	double *most;
} Moments;

static void
read_features(void *arg)
{
	FeatureScan *scan = arg;
	CknnDoubles features = cknn_read_doubles(scan->reader, scan->slot->tts_values[0]);

	cknn_check_doubles(features, false);
	scan->features = features;
}

static char *
describe_row(void *arg)
{
	const TupleTableSlot *slot = ((FeatureScan *) arg)->slot;

	return slot->tts_isnull[1] ? "NULL" : TextDatumGetCString(slot->tts_values[1]);
}

/* The slot holds the features, and the id as text. */
static bool
receive_features(TupleTableSlot *slot, void *arg)
{
	FeatureScan *scan = arg;

	if (slot->tts_isnull[0])
		return true;
	if (scan->reader == NULL)
		scan->reader = cknn_reader_create(
			TupleDescAttr(slot->tts_tupleDescriptor, 0)->atttypid, scan->context);
	scan->slot = slot;
	cknn_blame_run(&(CknnBlame){describe_row, scan}, read_features);
	if (scan->transform->input_dims != 0 &&
		scan->features.ndims != scan->transform->input_dims)
		cknn_reject_length(describe_row(scan), scan->features.ndims, scan->transform);
	scan->nrows++;
	return scan->receive(scan, scan->features);
}

/* Passes the features on in float8, which cknn_row_vector() would narrow. */
static void
scan_features(FeatureScan *scan, const CknnModel *model)
{
	CknnStatement statement;

	cknn_rows_begin(&statement, model);
	statement.is_serial = true;
	cknn_rows_select(
		&statement, model,
		psprintf("%s, (%s)::pg_catalog.text",
				 cknn_row_features_sql(model->features, false, cknn_rows_id_sql(model)),
				 cknn_rows_id_sql(model)));
	scan->transform = &model->transform;
	scan->context = CurrentMemoryContext;
	cknn_statement_run(&statement, receive_features, scan);
}

/*
 * 0 unless every column's type tells its length.  Types that are not ours may mean
 * something else by their modifier, so it counts only as a last resort.
 */
static int
declared_dims(const CknnModel *model, bool trust_any_type)
{
	bool is_known = true;
	int64 total = 0;
	ListCell *cell;

	foreach(cell, model->features)
	{
		const CknnFeature *feature = lfirst(cell);
		int32 typmod = feature->column.typmod;

		getBaseTypeAndTypmod(feature->column.type, &typmod);
		if (cknn_feature_width(feature) != 0)
			total += cknn_feature_width(feature);
		else if (cknn_reader_create(feature->column.type, CurrentMemoryContext)->kind ==
					 CKNN_INPUT_CAST &&
				 typmod > 0 && trust_any_type)
			total += typmod;
		else
			is_known = false;
	}
	if (is_known)
		cknn_check_ndims(total);
	return is_known ? (int) total : 0;
}

static bool
note_length(FeatureScan *scan, CknnDoubles features)
{
	((Lengths *) scan)->of_row[scan->nrows - 1] = features.ndims;
	return scan->nrows < DIMS_SAMPLE;
}

int
cknn_fit_input_dims(const CknnModel *model)
{
	Lengths lengths = {{note_length}};
	int commonest = declared_dims(model, false);
	int most = 0;

	if (commonest != 0)
		return commonest;
	if (cknn_source_is_readable(model))
		scan_features(&lengths.scan, model);
	for (int i = 0; i < lengths.scan.nrows; i++)
	{
		int count = 0;

		for (int j = i; j < lengths.scan.nrows; j++)
			count += lengths.of_row[j] == lengths.of_row[i];
		if (count > most)
		{
			most = count;
			commonest = lengths.of_row[i];
		}
	}
	return commonest != 0 ? commonest : declared_dims(model, true);
}

/* Welford's method, which leaves a constant feature a deviation of exactly 0 */
static bool
add_to_moments(FeatureScan *scan, CknnDoubles features)
{
	Moments *moments = (Moments *) scan;
	double *mean = moments->mean.values;

	for (int i = 0; i < features.ndims; i++)
	{
		double step = features.values[i] - mean[i];

		mean[i] += step / (double) scan->nrows;
		moments->sum_sq.values[i] += step * (features.values[i] - mean[i]);
		if (scan->nrows == 1 || features.values[i] < moments->least[i])
			moments->least[i] = features.values[i];
		if (scan->nrows == 1 || features.values[i] > moments->most[i])
			moments->most[i] = features.values[i];
	}
	return true;
}

/*
 * Numbers that should cancel, as in 0.1 + 0.2 - 0.3, leave a few units of their
 * last place.
 */
static bool
is_residue(double value)
{
	int exponent;
	double digits = ldexp(frexp(value, &exponent), RESIDUE_BITS);

	return fabs(value) < MAX_RESIDUE && rint(digits) == digits;
}

/*
 * Whether a feature's extremes differ only by rounding, which standardizing would blow
 * up to a whole deviation.  Whole numbers are taken to be exact.  Values that both fit
 * float4 were most likely computed in it, and one may be the other's copy in float4.
 */
static bool
is_constant(double least, double most)
{
	double size = Max(fabs(least), fabs(most));
	bool are_real = (float) least == least && (float) most == most;

	if (rint(least) == least && rint(most) == most && size <= MAX_EXACT_INTEGER)
		return least == most;
	if (is_residue(least) && is_residue(most))
		return true;
	if (((float) least == most && rint(most) != most) ||
		((float) most == least && rint(least) != least))
		return true;
	return most - least <= size * (are_real ? REAL_ROUNDING : DOUBLE_ROUNDING);
}

/* Two categories are already one deviation apart. */
static void
leave_categories(const CknnModel *model, CknnDoubles shift, CknnDoubles factor)
{
	const int *widths =
		cknn_features_are_encoded(model->features) ? cknn_fit_widths(model) : NULL;
	int position = 0;

	for (int i = 0; widths != NULL && i < list_length(model->features);
		 position += widths[i++])
	{
		const CknnFeature *feature = list_nth(model->features, i);

		for (int j = position;
			 feature->categories != NULL && j < Min(position + widths[i], factor.ndims);
			 j++)
		{
			shift.values[j] = 0;
			factor.values[j] = 1;
		}
	}
}

void
cknn_fit_scale(CknnModel *model)
{
	int ndims = model->transform.input_dims;
	Moments moments = {{add_to_moments},
					   {ndims, palloc0(sizeof(double) * ndims)},
					   {ndims, palloc0(sizeof(double) * ndims)},
					   palloc(sizeof(double) * ndims),
					   palloc(sizeof(double) * ndims)};
	CknnDoubles factor = {ndims, palloc(sizeof(double) * ndims)};

	scan_features(&moments.scan, model);
	if (moments.scan.nrows == 0)
		cknn_fit_reject_empty("a standard scale");
	for (int i = 0; i < ndims; i++)
	{
		double deviation = sqrt(moments.sum_sq.values[i] / (double) moments.scan.nrows);

		if (!isfinite(deviation))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("the variance of feature %d is out of range", i + 1));
		factor.values[i] =
			deviation > 0 && !is_constant(moments.least[i], moments.most[i])
				? 1 / deviation
				: 0;
	}
	leave_categories(model, moments.mean, factor);
	cknn_transform_set_scale(&model->transform, moments.mean, factor);
}

void
cknn_fit_multipliers(CknnModel *model)
{
	CknnDoubles given = model->multipliers;
	CknnDoubles factor = {0};
	const int *widths;

	if (given.ndims != model->transform.input_dims &&
		given.ndims == list_length(model->features) && model->transform.input_dims != 0)
	{
		widths = cknn_fit_widths(model);
		for (int i = 0; i < given.ndims; i++)
			factor.ndims += widths[i];
		factor.values = palloc(sizeof(double) * factor.ndims);
		for (int i = 0, position = 0; i < given.ndims; i++)
			for (int j = 0; j < widths[i]; j++)
				factor.values[position++] = given.values[i];
	}
	cknn_transform_set_scale(
		&model->transform, (CknnDoubles){0},
		factor.ndims == model->transform.input_dims && factor.ndims > 0 ? factor
																		: given);
}
